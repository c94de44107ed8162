//! The kinds that every cluster has.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;

use super::{objects, structs};

objects! {
    PodObject: "" "Pod" "pods";
    Node: "" "Node" "nodes";
    Namespace: "" "Namespace" "namespaces";
    ReplicaSet: "apps" "ReplicaSet" "replicasets";
    Job: "batch" "Job" "jobs";
    Service: "" "Service" "services";
    Endpoints: "" "Endpoints" "endpoints";
    EndpointSlice: "discovery.k8s.io" "EndpointSlice" "endpointslices";
    Ingress: "networking.k8s.io" "Ingress" "ingresses";
}

structs! {
    PodObject { metadata: ObjectMeta, spec: PodSpec, status: PodStatus }
    PodSpec {
        node_name: String,
        hostname: String,
        host_network: bool,
        containers: Vec<ContainerSpec>,
        init_containers: Vec<ContainerSpec>,
    }
    ContainerSpec { name: String, image: String, ports: Vec<Port> }
    PodStatus {
        phase: String,
        start_time: Option<jiff::Timestamp>,
        #[serde(rename = "hostIP")] host_ip: String,
        #[serde(rename = "podIP")] pod_ip: String,
        #[serde(rename = "podIPs")] pod_ips: Vec<Ip>,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
    }
    ContainerStatus { name: String, #[serde(rename = "containerID")] container_id: String }
    Ip { ip: String }
    Condition { r#type: String, status: String }
    Port { name: String, #[serde(alias = "containerPort")] port: Option<u16>, protocol: String, app_protocol: String }

    Node { metadata: ObjectMeta, spec: NodeSpec, status: NodeStatus }
    NodeSpec { #[serde(rename = "providerID")] provider_id: String }
    NodeStatus { addresses: Vec<NodeAddress>, conditions: Vec<Condition>, daemon_endpoints: Daemons }
    NodeAddress { r#type: String, address: String }
    Daemons { kubelet_endpoint: Daemon }
    Daemon { #[serde(rename = "Port")] port: u16 }

    Namespace { metadata: ObjectMeta }
    ReplicaSet { metadata: ObjectMeta }
    Job { metadata: ObjectMeta }

    Service { metadata: ObjectMeta, spec: ServiceSpec, status: ServiceStatus }
    ServiceSpec {
        r#type: String,
        ports: Vec<Port>,
        #[serde(rename = "clusterIP")] cluster_ip: String,
        #[serde(rename = "loadBalancerIP")] load_balancer_ip: String,
        external_name: String,
        ip_families: Vec<String>,
    }
    ServiceStatus { load_balancer: LoadBalancer }
    LoadBalancer { ingress: Vec<Ip> }

    Endpoints { metadata: ObjectMeta, subsets: Vec<Subset> }
    Subset { addresses: Vec<Address>, not_ready_addresses: Vec<Address>, ports: Vec<Port> }
    Address { ip: String, hostname: String, node_name: String, target_ref: Reference }
    Reference { kind: String, namespace: String, name: String }

    EndpointSlice { metadata: ObjectMeta, address_type: String, endpoints: Option<Vec<Endpoint>>, ports: Option<Vec<Port>> }
    Endpoint {
        addresses: Vec<String>,
        conditions: BTreeMap<String, bool>,
        hostname: String,
        node_name: String,
        zone: String,
        target_ref: Reference,
        deprecated_topology: BTreeMap<String, String>,
    }

    Ingress { metadata: ObjectMeta, spec: IngressSpec }
    IngressSpec { ingress_class_name: String, rules: Vec<IngressRule>, tls: Vec<IngressTls> }
    IngressRule { host: String, http: Option<IngressPaths> }
    IngressPaths { paths: Vec<IngressPath> }
    IngressPath { path: String }
    IngressTls { hosts: Vec<String> }
}
