//! The Prometheus Operator's kinds, and those in which they keep their credentials.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;

use super::{objects, structs};

objects! {
    ServiceMonitor: "monitoring.coreos.com" "ServiceMonitor" "servicemonitors".in_versions(&["v1"]);
    PodMonitor: "monitoring.coreos.com" "PodMonitor" "podmonitors".in_versions(&["v1"]);
    Secret: "" "Secret" "secrets";
    ConfigMap: "" "ConfigMap" "configmaps";
}

// A monitor's `spec` stays untyped, so that one which is not valid cannot fail the list of all.
structs! {
    ServiceMonitor { metadata: ObjectMeta, spec: serde_json::Value }
    PodMonitor { metadata: ObjectMeta, spec: serde_json::Value }
    Secret { metadata: ObjectMeta, data: BTreeMap<String, String>, string_data: BTreeMap<String, String> }
    ConfigMap { metadata: ObjectMeta, data: BTreeMap<String, String> }
}
