//! A pod as telemetry sees it: its attributes, encoded once.

use std::net::IpAddr;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue};

use super::objects::{ContainerSpec, PodObject};
use crate::otlp::{Attribute, AttributeValue};

macro_rules! pod_fields {
    ($($field:ident $key:literal;)*) => {
        /// An attribute that a pod can give.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
        pub enum PodField { $(#[serde(rename = $key)] $field),* }

        impl PodField {
            pub const ALL: &[Self] = &[$(Self::$field),*];

            pub fn key(self) -> &'static str {
                match self { $(Self::$field => $key),* }
            }
        }
    };
}

pod_fields! {
    Namespace "k8s.namespace.name";
    Name "k8s.pod.name";
    Uid "k8s.pod.uid";
    Ip "k8s.pod.ip";
    Hostname "k8s.pod.hostname";
    StartTime "k8s.pod.start_time";
    NodeName "k8s.node.name";
    DeploymentName "k8s.deployment.name";
    ReplicaSetName "k8s.replicaset.name";
    ReplicaSetUid "k8s.replicaset.uid";
    StatefulSetName "k8s.statefulset.name";
    StatefulSetUid "k8s.statefulset.uid";
    DaemonSetName "k8s.daemonset.name";
    DaemonSetUid "k8s.daemonset.uid";
    JobName "k8s.job.name";
    JobUid "k8s.job.uid";
    CronJobName "k8s.cronjob.name";
    ContainerName "k8s.container.name";
    ImageName "container.image.name";
    ImageTags "container.image.tags";
}

impl PodField {
    pub fn is_of_container(self) -> bool {
        matches!(self, Self::ContainerName | Self::ImageName | Self::ImageTags)
    }
}

#[derive(Debug)]
pub struct Pod {
    pub attributes: Box<[(PodField, Attribute)]>,
    /// Ordinary containers first, then init containers.
    containers: Box<[Container]>,
    ordinary_containers: usize,
    /// Empty on the host's network, where an address names the node and not the pod.
    pub addresses: Box<[IpAddr]>,
    pub(super) has_finished: bool,
    pub(super) started: Option<Timestamp>,
}

#[derive(Debug)]
pub struct Container {
    pub attributes: Box<[(PodField, Attribute)]>,
}

impl Pod {
    pub(super) fn new(PodObject { metadata, spec, status }: &PodObject) -> Self {
        let start_time = status.start_time.map(|time| time.to_string());
        let mut values = vec![
            (PodField::Namespace, metadata.namespace.as_deref().unwrap_or("default")),
            (PodField::Name, metadata.name.as_deref().unwrap_or_default()),
            (PodField::Uid, metadata.uid.as_deref().unwrap_or_default()),
            (PodField::Ip, &status.pod_ip),
            (PodField::Hostname, &spec.hostname),
            (PodField::StartTime, start_time.as_deref().unwrap_or_default()),
            (PodField::NodeName, &spec.node_name),
        ];
        values.extend(owners(metadata));
        let addresses = status.pod_ips.iter().map(|entry| &entry.ip).chain([&status.pod_ip]);
        let mut addresses: Vec<_> =
            addresses.filter(|_| !spec.host_network).filter_map(|ip| ip.parse().ok()).collect();
        addresses.sort();
        addresses.dedup();
        Self {
            attributes: encode(values).collect(),
            containers: spec.containers.iter().chain(&spec.init_containers).map(Container::new).collect(),
            ordinary_containers: spec.containers.len(),
            addresses: addresses.into(),
            has_finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            started: status.start_time.or(metadata.creation_timestamp.as_ref().map(|time| time.0)),
        }
    }

    pub fn text(&self, field: PodField) -> Option<&str> {
        text_of(&self.attributes, field)
    }

    /// The container of that name or, with no name, the only one.
    pub fn container(&self, name: Option<&str>) -> Option<&Container> {
        match name {
            Some(_) => self
                .containers
                .iter()
                .find(|container| text_of(&container.attributes, PodField::ContainerName) == name),
            None => self.containers.first().filter(|_| self.ordinary_containers == 1),
        }
    }
}

impl Container {
    fn new(spec: &ContainerSpec) -> Self {
        let (image, tag) = split_image(&spec.image);
        let tags = tag.map(|tag| {
            let values = vec![AnyValue { value: Some(AttributeValue::StringValue(tag.to_owned())) }];
            let field = PodField::ImageTags;
            (field, Attribute::new(field.key(), AttributeValue::ArrayValue(ArrayValue { values })))
        });
        let names = vec![(PodField::ContainerName, spec.name.as_str()), (PodField::ImageName, image)];
        Self { attributes: encode(names).chain(tags).collect() }
    }
}

fn encode(values: Vec<(PodField, &str)>) -> impl Iterator<Item = (PodField, Attribute)> {
    values
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(field, value)| (field, Attribute::text(field.key(), value)))
}

fn text_of(attributes: &[(PodField, Attribute)], wanted: PodField) -> Option<&str> {
    attributes.iter().find(|(field, _)| *field == wanted)?.1.as_text()
}

/// The pod's owners, and theirs. Controllers build a child's name from their own, so a Deployment
/// or CronJob is known without watching ReplicaSets or Jobs.
fn owners(metadata: &ObjectMeta) -> Vec<(PodField, &str)> {
    use PodField::*;
    let mut values = Vec::new();
    for owner in metadata.owner_references.iter().flatten() {
        let (name, uid, parent) = match owner.kind.as_str() {
            "ReplicaSet" => (
                ReplicaSetName,
                ReplicaSetUid,
                Some(DeploymentName).zip(deployment_of(&owner.name, metadata)),
            ),
            "Job" => (JobName, JobUid, Some(CronJobName).zip(cron_job_of(&owner.name, metadata))),
            "StatefulSet" => (StatefulSetName, StatefulSetUid, None),
            "DaemonSet" => (DaemonSetName, DaemonSetUid, None),
            _ => continue,
        };
        values.extend(parent.into_iter().chain([(name, owner.name.as_str()), (uid, owner.uid.as_str())]));
    }
    values
}

fn deployment_of<'a>(replica_set: &'a str, pod: &ObjectMeta) -> Option<&'a str> {
    replica_set.strip_suffix(pod.labels.as_ref()?.get("pod-template-hash")?)?.strip_suffix('-')
}

/// A CronJob's Job ends in its scheduled time, in Unix minutes. A date such as `-20260101` has as
/// many digits, so the time must also lie within a day of the pod's creation.
fn cron_job_of<'a>(job: &'a str, pod: &ObjectMeta) -> Option<&'a str> {
    let (cron_job, minutes) = job.rsplit_once('-')?;
    let created = pod.creation_timestamp.as_ref()?.0.as_second() / 60;
    (created.abs_diff(minutes.parse().ok()?) <= 24 * 60).then_some(cron_job)
}

/// The name and tag of `host:5000/name:tag@sha256:...`.
fn split_image(reference: &str) -> (&str, Option<&str>) {
    let (image, has_digest) =
        reference.split_once('@').map_or((reference, false), |(image, _)| (image, true));
    match image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((name, tag)) => (name, Some(tag)),
        None => (image, (!has_digest && !image.is_empty()).then_some("latest")),
    }
}
