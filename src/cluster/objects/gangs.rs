//! The object behind a gang. The systems' fields do not clash, so one type reads them all.

use kube::api::ObjectMeta;

use super::{Condition, Kind, PodClaim, objects, structs};

objects! {
    GroupObject: "scheduling.k8s.io" "PodGroup" "podgroups" .in_versions(&["v1", "v1beta1", "v1alpha3", "v1alpha2"])
        .switched_on_by("they need the feature gate GenericWorkload, and --runtime-config=scheduling.k8s.io/v1beta1=true");
}

pub const COMPOSITES: Kind = Kind::new("scheduling.k8s.io", "CompositePodGroup", "compositepodgroups")
    .in_versions(&["v1", "v1beta1", "v1alpha3"]);
/// Kubernetes 1.35 has no PodGroup, and lists the groups in their Workload.
pub const INLINE_GROUPS: Kind =
    Kind::new("scheduling.k8s.io", "Workload", "workloads").in_versions(&["v1alpha1"]);
pub const VOLCANO: Kind =
    Kind::new("scheduling.volcano.sh", "PodGroup", "podgroups").in_versions(&["v1beta1"]);
pub const COSCHEDULING: Kind =
    Kind::new("scheduling.x-k8s.io", "PodGroup", "podgroups").in_versions(&["v1alpha1"]);
pub const KAI: Kind = Kind::new("scheduling.run.ai", "PodGroup", "podgroups").in_versions(&["v2alpha2"]);
pub const KUEUE: Kind =
    Kind::new("kueue.x-k8s.io", "Workload", "workloads").in_versions(&["v1beta2", "v1beta1"]);
pub const JOBSET: Kind = Kind::new("jobset.x-k8s.io", "JobSet", "jobsets").in_versions(&["v1alpha2"]);

structs! {
    // Add-ons check little of what tenants write, and one odd object must not fail the list of all.
    GroupObject { metadata: ObjectMeta, spec: serde_json::Value, status: serde_json::Value }
    GroupSpec {
        scheduling_policy: Policy,
        workload_ref: WorkloadRef,
        pod_group_template_ref: TemplateRef,
        parent_composite_pod_group_name: String,
        // A string in 1.36, and a map with one key in 1.37.
        disruption_mode: serde_json::Value,
        scheduling_constraints: Constraints,
        pod_groups: Vec<InlineSpec>,
        min_member: Option<u32>,
        pod_sets: Vec<PodSet>,
        replicated_jobs: Vec<ReplicatedJob>,
    }
    Policy { gang: Option<GangPolicy>, basic: Option<serde_json::Value> }
    GangPolicy { #[serde(alias = "minGroupCount")] min_count: Option<u32> }
    WorkloadRef { workload_name: String }
    TemplateRef { workload: WorkloadRef }
    Constraints { topology: Vec<Topology> }
    Topology { key: String }
    InlineSpec { name: String, policy: Policy }
    PodSet { count: Option<u32>, min_count: Option<u32> }
    ReplicatedJob { replicas: Option<u32>, template: JobTemplate }
    JobTemplate { spec: JobSpec }
    JobSpec { parallelism: Option<u32> }
    GroupStatus { conditions: Vec<Condition>, resource_claim_statuses: Vec<PodClaim> }
}
