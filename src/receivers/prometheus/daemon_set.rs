//! Notices a DaemonSet of which every pod scrapes the whole cluster.
//!
//! It asks the API server nothing: it looks for Otolith's own pod in what the jobs discover anyway.

use crate::prometheus::{Labels, Target};

const POD_NAME_VARIABLES: [&str; 3] = ["K8S_POD_NAME", "POD_NAME", "HOSTNAME"];

#[derive(Default)]
pub struct DaemonSetCheck {
    /// `None` if it is not known, or once the warning has been given.
    own_pod: Option<String>,
    is_in_daemon_set: bool,
    first_node: Option<String>,
    /// A job that scrapes a pod on some other node than `first_node`.
    wide_job: Option<String>,
}

impl DaemonSetCheck {
    pub fn new() -> Self {
        Self {
            own_pod: POD_NAME_VARIABLES.iter().find_map(|name| std::env::var(name).ok()),
            ..Self::default()
        }
    }

    pub fn see(&mut self, discovered: &Labels<'_>, scraped: Option<&Target>) {
        let Some(own_pod) = &self.own_pod else { return };
        self.is_in_daemon_set |= discovered.get("__meta_kubernetes_pod_name") == own_pod
            && discovered.get("__meta_kubernetes_pod_controller_kind") == "DaemonSet";
        let node = discovered.get("__meta_kubernetes_pod_node_name");
        if let Some(target) = scraped.filter(|_| !node.is_empty())
            && self.first_node.get_or_insert_with(|| node.to_owned()) != node
        {
            self.wide_job.get_or_insert_with(|| target.job.name.clone());
        }
        if let Some(job) = self.wide_job.as_ref().filter(|_| self.is_in_daemon_set) {
            tracing::warn!(
                "job {job:?} scrapes pods on several nodes, and so does every other pod of this DaemonSet; \
                 add --node-local to scrape each target once"
            );
            self.own_pod = None;
        }
    }
}
