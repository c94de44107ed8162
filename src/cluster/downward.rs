//! This process's own pod, as the downward API tells it. That takes no permission.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::objects::PodObject;
use super::{Pod, Scope};
use crate::files;

const DEFAULT_FOLDER: &str = "/etc/podinfo";
const MAX_FILE_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub struct OwnPod {
    pub namespace: String,
    pub name: String,
    /// Where a volume has the files `labels` and `annotations`, if not in the usual place.
    folder: Option<PathBuf>,
}

/// The first of these that is set. The later ones are what charts and the Operator set.
fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

fn node() -> Option<String> {
    variable(&["K8S_NODE_NAME", "NODE_NAME", "OTEL_RESOURCE_ATTRIBUTES_NODE_NAME"])
}

impl OwnPod {
    pub fn from_environment(folder: Option<PathBuf>) -> Option<Self> {
        Some(Self {
            namespace: variable(&[
                "K8S_NAMESPACE_NAME",
                "K8S_POD_NAMESPACE",
                "K8S_NAMESPACE",
                "POD_NAMESPACE",
            ])?,
            name: variable(&["K8S_POD_NAME", "POD_NAME", "OTEL_RESOURCE_ATTRIBUTES_POD_NAME"])?,
            folder,
        })
    }

    pub fn scope(&self) -> Scope {
        Scope { node: node(), namespace: Some(self.namespace.clone()), pod: Some(self.name.clone()) }
    }

    pub fn is(&self, pod: &Pod) -> bool {
        *pod.namespace == self.namespace && *pod.name == self.name
    }

    pub(super) fn object(&self) -> Result<PodObject> {
        let mut pod = PodObject::default();
        let labels = self.pairs("labels")?;
        pod.metadata.namespace = Some(self.namespace.clone());
        pod.metadata.name = Some(self.name.clone());
        pod.metadata.uid = variable(&["K8S_POD_UID", "POD_UID", "OTEL_RESOURCE_ATTRIBUTES_POD_UID"]);
        pod.metadata.owner_references = owner(&self.name, &labels).map(|owner| vec![owner]);
        pod.metadata.labels = Some(labels);
        pod.metadata.annotations = Some(self.pairs("annotations")?);
        pod.spec.node_name = node().unwrap_or_default();
        pod.status.pod_ip = variable(&["K8S_POD_IP", "POD_IP"]).unwrap_or_default();
        Ok(pod)
    }

    /// Each line is `key="value"`, quoted as Go does it, which is JSON but for rare control characters.
    fn pairs(&self, file: &str) -> Result<BTreeMap<String, String>> {
        let folder = self.folder.as_deref().unwrap_or(Path::new(DEFAULT_FOLDER));
        let path = folder.join(file);
        let text = match files::read_text(&path, MAX_FILE_BYTES) {
            Err(error)
                if error.kind() == ErrorKind::NotFound && (self.folder.is_none() || folder.is_dir()) =>
            {
                String::new()
            }
            outcome => outcome.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let value = |quoted: &str| {
            serde_json::from_str(quoted).unwrap_or_else(|_| quoted.trim_matches('"').to_owned())
        };
        Ok(text
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(|(key, quoted)| (key.to_owned(), value(quoted)))
            .collect())
    }
}

/// The downward API tells no owner, but each controller leaves a label on its pods.
fn owner(pod: &str, labels: &BTreeMap<String, String>) -> Option<OwnerReference> {
    let prefix = pod.rsplit_once('-').map(|(prefix, _)| prefix);
    let (kind, name) = if let Some(job) = labels.get("batch.kubernetes.io/job-name") {
        ("Job", job.as_str())
    } else if labels.contains_key("statefulset.kubernetes.io/pod-name") {
        ("StatefulSet", prefix?)
    } else if labels.contains_key("pod-template-generation") {
        ("DaemonSet", prefix?)
    } else {
        let hash = labels.get("pod-template-hash")?;
        ("ReplicaSet", prefix.filter(|prefix| prefix.ends_with(hash))?)
    };
    Some(OwnerReference { kind: kind.to_owned(), name: name.to_owned(), ..OwnerReference::default() })
}
