//! The object that defines a gang, read into one form for every system.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Deserialize;

use super::{GangId, System};
use crate::cluster::objects::gangs::{GroupObject, GroupSpec, GroupStatus, Policy};
use crate::cluster::objects::{Condition, Conditions, PodClaim, namespace_of};

const SCHEDULED_CONDITIONS: [&str; 2] = ["PodGroupInitiallyScheduled", "PodGroupScheduled"];

/// The object behind a gang of any system, or a composite of gangs.
#[derive(Debug, Default, PartialEq)]
pub struct Group {
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    /// Of pods or, for a composite, of groups.
    pub min: Option<u32>,
    pub is_basic: bool,
    pub workload: Option<String>,
    pub parent: Option<String>,
    pub disruption_mode: Option<String>,
    pub topology_keys: Vec<String>,
    pub conditions: Conditions,
    pub(super) claims: Vec<PodClaim>,
    pub(super) created: Option<Timestamp>,
    pub(super) scheduled: Option<Timestamp>,
    /// Since when it is a target of preemption.
    pub(super) preempted: Option<Timestamp>,
}

impl Group {
    pub(super) fn new(object: &GroupObject) -> Self {
        let (spec, status) = (
            GroupSpec::deserialize(&object.spec).unwrap_or_default(),
            GroupStatus::deserialize(&object.status).unwrap_or_default(),
        );
        let text = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let pod_sets = spec.pod_sets.iter().map(|set| set.min_count.or(set.count).unwrap_or(1));
        let jobs = spec
            .replicated_jobs
            .iter()
            .map(|job| job.replicas.unwrap_or(1).saturating_mul(job.template.spec.parallelism.unwrap_or(1)));
        let mode =
            spec.disruption_mode.as_str().or_else(|| Some(spec.disruption_mode.as_object()?.keys().next()?));
        let by_policy = Self::with_policy(&spec.scheduling_policy);
        Self {
            namespace: namespace_of(&object.metadata).to_owned(),
            name: object.name_any(),
            uid: object.uid(),
            min: by_policy.min.or(spec.min_member).or(pod_sets.chain(jobs).reduce(u32::saturating_add)),
            workload: text(&spec.workload_ref.workload_name)
                .or(text(&spec.pod_group_template_ref.workload.workload_name)),
            parent: text(&spec.parent_composite_pod_group_name),
            disruption_mode: mode.map(|mode| match mode {
                "Pod" => "single".to_owned(),
                "PodGroup" => "all".to_owned(),
                mode => mode.to_lowercase(),
            }),
            topology_keys: spec
                .scheduling_constraints
                .topology
                .iter()
                .map(|level| level.key.clone())
                .collect(),
            conditions: Condition::statuses(&status.conditions),
            claims: status.resource_claim_statuses.clone(),
            created: object.metadata.creation_timestamp.as_ref().map(|time| time.0),
            scheduled: SCHEDULED_CONDITIONS
                .iter()
                .find_map(|r#type| Condition::since(&status.conditions, r#type)),
            preempted: Condition::holding(&status.conditions, "DisruptionTarget")
                .map(|condition| condition.last_transition_time.unwrap_or(Timestamp::MAX)),
            ..by_policy
        }
    }

    /// The groups that a Workload of Kubernetes 1.35 lists.
    pub(super) fn inline(workload: &GroupObject) -> Vec<Arc<Self>> {
        let groups = GroupSpec::deserialize(&workload.spec).unwrap_or_default().pod_groups.into_iter();
        groups
            .map(|group| Arc::new(Self { name: group.name.clone(), ..Self::with_policy(&group.policy) }))
            .collect()
    }

    fn with_policy(policy: &Policy) -> Self {
        Self {
            min: policy.gang.as_ref().and_then(|gang| gang.min_count),
            is_basic: policy.basic.is_some(),
            ..Self::default()
        }
    }

    pub(super) fn index_keys(&self) -> Vec<String> {
        self.parent.iter().map(|parent| format!("{}/{parent}", self.namespace)).collect()
    }

    pub(super) fn as_native_gang(&self) -> GangId {
        GangId { namespace: self.namespace.clone(), name: self.name.clone(), system: System::Kubernetes }
    }
}
