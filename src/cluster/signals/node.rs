//! How near a node is to going away.

use kube::ResourceExt;

use crate::cluster::objects::{Condition, Conditions, Node};

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lifecycle {
    ShuttingDown,
    Maintenance,
    Drained,
    Draining,
    MaintenancePlanned,
    Cordoned,
    Active,
}

impl Lifecycle {
    pub const ALL: [Self; 7] = [
        Self::ShuttingDown,
        Self::Maintenance,
        Self::Drained,
        Self::Draining,
        Self::MaintenancePlanned,
        Self::Cordoned,
        Self::Active,
    ];

    pub fn name(self) -> &'static str {
        ["shutting_down", "maintenance", "drained", "draining", "maintenance_planned", "cordoned", "active"]
            [self as usize]
    }
}

pub const LIFECYCLE_CONDITIONS: [(&str, Lifecycle); 5] = [
    ("GracefulNodeShutdownInProgress", Lifecycle::ShuttingDown),
    ("MaintenanceInProgress", Lifecycle::Maintenance),
    ("Drained", Lifecycle::Drained),
    ("DrainInProgress", Lifecycle::Draining),
    ("MaintenancePlanned", Lifecycle::MaintenancePlanned),
];

/// Nothing in Kubernetes sets those conditions yet, so the older signs count too. Those that are
/// often withdrawn, such as the autoscaler's deletion candidate, do not.
const OLDER_SIGNS: &[(Sign, Lifecycle)] = &[
    (Sign::ConditionMessage("Ready", "node is shutting down"), Lifecycle::ShuttingDown),
    (Sign::Taint("node.kubernetes.io/out-of-service"), Lifecycle::ShuttingDown),
    (Sign::Taint("node.cloudprovider.kubernetes.io/shutdown"), Lifecycle::ShuttingDown),
    (Sign::Taint("aws-node-termination-handler/spot-itn"), Lifecycle::ShuttingDown),
    (Sign::Taint("cloud.google.com/impending-node-termination"), Lifecycle::ShuttingDown),
    (Sign::Label("cloud.google.com/active-node-maintenance", Some("ONGOING")), Lifecycle::Maintenance),
    (Sign::Taint("karpenter.sh/disrupted"), Lifecycle::Draining),
    (Sign::Taint("karpenter.sh/disruption"), Lifecycle::Draining),
    (Sign::Annotation("karpenter.sh/nodeclaim-termination-timestamp"), Lifecycle::Draining),
    (Sign::Taint("ToBeDeletedByClusterAutoscaler"), Lifecycle::Draining),
    (Sign::Taint("aws-node-termination-handler/asg-lifecycle-termination"), Lifecycle::Draining),
    (Sign::Taint("remediator.kubernetes.azure.com/unschedulable"), Lifecycle::Draining),
    (Sign::EvictingTaint("node.kubernetes.io/unreachable"), Lifecycle::Draining),
    (Sign::EvictingTaint("node.kubernetes.io/not-ready"), Lifecycle::Draining),
    (Sign::Deletion, Lifecycle::Draining),
    (Sign::Taint("aws-node-termination-handler/scheduled-maintenance"), Lifecycle::MaintenancePlanned),
    (Sign::Label("cloud.google.com/scheduled-maintenance-time", None), Lifecycle::MaintenancePlanned),
    (Sign::Condition("VMEventScheduled"), Lifecycle::MaintenancePlanned),
    (Sign::Cordon, Lifecycle::Cordoned),
    (Sign::Taint("node.kubernetes.io/unschedulable"), Lifecycle::Cordoned),
];

#[derive(Clone, Copy)]
enum Sign {
    Condition(&'static str),
    ConditionMessage(&'static str, &'static str),
    Taint(&'static str),
    EvictingTaint(&'static str),
    Label(&'static str, Option<&'static str>),
    Annotation(&'static str),
    Deletion,
    Cordon,
}

impl Sign {
    /// Its name, if the node shows it.
    fn on(self, node: &Node) -> Option<String> {
        let conditions = &node.status.conditions;
        match self {
            Self::Condition(r#type) => {
                Condition::holding(conditions, r#type).map(|_| format!("condition {type}"))
            }
            Self::ConditionMessage(r#type, text) => {
                let says =
                    |condition: &Condition| condition.r#type == r#type && condition.message.contains(text);
                conditions.iter().any(says).then(|| format!("condition {type}: {text}"))
            }
            Self::Taint(key) => {
                node.spec.taints.iter().any(|taint| taint.key == key).then(|| format!("taint {key}"))
            }
            Self::EvictingTaint(key) => node
                .spec
                .taints
                .iter()
                .any(|taint| taint.key == key && taint.effect == "NoExecute")
                .then(|| format!("taint {key}")),
            Self::Label(key, wanted) => node
                .labels()
                .get(key)
                .filter(|value| wanted.is_none_or(|wanted| wanted == *value))
                .map(|_| format!("label {key}")),
            Self::Annotation(key) => node.annotations().get(key).map(|_| format!("annotation {key}")),
            Self::Deletion => node.metadata.deletion_timestamp.as_ref().map(|_| "deletion".to_owned()),
            Self::Cordon => node.spec.unschedulable.then(|| "cordon".to_owned()),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct NodeState {
    pub name: String,
    pub uid: String,
    pub lifecycle: Lifecycle,
    /// All that says that it is going away, the most urgent first.
    pub signs: Vec<String>,
    pub conditions: Conditions,
    pub is_rootless: bool,
}

impl NodeState {
    pub(super) fn new(node: &Node) -> Self {
        let standard = LIFECYCLE_CONDITIONS.map(|(r#type, state)| (Sign::Condition(r#type), state));
        let mut signs: Vec<_> = standard
            .iter()
            .chain(OLDER_SIGNS)
            .filter_map(|&(sign, state)| Some((state, sign.on(node)?)))
            .collect();
        signs.sort_by_key(|&(state, _)| state as usize);
        Self {
            name: node.name_any(),
            uid: node.uid().unwrap_or_default(),
            lifecycle: signs.first().map_or(Lifecycle::Active, |&(state, _)| state),
            signs: signs.into_iter().map(|(_, sign)| sign).collect(),
            conditions: Condition::statuses(&node.status.conditions),
            is_rootless: node.status.node_info.running_in_user_namespace,
        }
    }

    pub fn is_going_away(&self) -> bool {
        self.lifecycle != Lifecycle::Active
    }
}
