//! Which of the discovered targets are this process's to scrape, when several share a configuration.

use std::fmt;

use serde::Deserialize;

use super::{Labels, relabel};
use crate::cluster::own_node;
use crate::config::Section;

/// Where discovery tells a target's node, the most telling first.
const NODE_LABELS: [&str; 4] = [
    "__meta_kubernetes_pod_node_name",
    "__meta_kubernetes_endpoint_node_name",
    "__meta_kubernetes_endpointslice_endpoint_node_name",
    "__meta_kubernetes_node_name",
];

#[derive(Clone, Debug, Default)]
pub struct Share {
    /// If set, only targets whose node is this one; the empty name stands for "no node".
    node: Option<String>,
    shard: Option<Shard>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Targets {
    #[default]
    All,
    NodeLocal,
    Nodeless,
}

/// `I/N`, counted from 0 as a StatefulSet's pods are.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Shard {
    index: u64,
    count: u64,
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once('/').map(|(index, count)| (index.parse(), count.parse())) {
            Some((Ok(index), Ok(count))) if index < count => Ok(Self { index, count }),
            _ => Err(format!("`{text}` is not a shard; write I/N with I counted from 0, like `0/3`")),
        }
    }
}

impl Share {
    pub fn read(config: &Section<'_>) -> Self {
        let at_targets = config.child("targets");
        let node = match at_targets.read().flatten().unwrap_or_default() {
            Targets::All => None,
            Targets::Nodeless => Some(String::new()),
            Targets::NodeLocal => own_node(&at_targets),
        };
        Self { node, shard: config.child("shard").read().flatten() }
    }

    pub(super) fn local_node(&self) -> Option<&str> {
        self.node.as_deref().filter(|node| !node.is_empty())
    }

    pub(super) fn has_node_of(&self, discovered: &Labels<'_>) -> bool {
        self.node.as_ref().is_none_or(|own| own == node_of(discovered))
    }

    /// By final labels, so that probes which share one exporter's address are spread too.
    pub(super) fn has_shard_of(&self, target: &Labels<'_>) -> bool {
        self.shard.is_none_or(|Shard { index, count }| relabel::hash(&target.to_string()) % count == index)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.node.as_deref() {
            None => f.write_str("all targets")?,
            Some("") => f.write_str("targets that have no node")?,
            Some(node) => write!(f, "targets on node {node}")?,
        }
        self.shard.map_or(Ok(()), |Shard { index, count }| write!(f, ", shard {index}/{count}"))
    }
}

pub(super) fn node_of<'a>(discovered: &'a Labels<'_>) -> &'a str {
    NODE_LABELS.iter().map(|name| discovered.get(name)).find(|node| !node.is_empty()).unwrap_or_default()
}
