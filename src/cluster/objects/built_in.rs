//! The kinds that every cluster has.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;

use super::{objects, structs};

objects! {
    PodObject: "" "Pod" "pods";
    Node: "" "Node" "nodes" .cluster_wide();
    Namespace: "" "Namespace" "namespaces" .cluster_wide();
    ReplicaSet: "apps" "ReplicaSet" "replicasets";
    Deployment: "apps" "Deployment" "deployments";
    StatefulSet: "apps" "StatefulSet" "statefulsets";
    DaemonSet: "apps" "DaemonSet" "daemonsets";
    Job: "batch" "Job" "jobs";
    CronJob: "batch" "CronJob" "cronjobs";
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
        restart_policy: String,
        scheduler_name: String,
        service_account_name: String,
        resource_claims: Vec<PodClaim>,
        scheduling_gates: Vec<Reference>,
        scheduling_group: Option<Box<SchedulingGroup>>,
        workload_ref: Option<Box<InlineGroup>>,
    }
    PodClaim { name: String, resource_claim_name: String }
    SchedulingGroup { pod_group_name: String }
    InlineGroup { name: String, pod_group: String, pod_group_replica_key: String }
    ContainerSpec { name: String, image: String, ports: Vec<Port>, resources: ContainerResources }
    ContainerResources { limits: Quantities, claims: Vec<ContainerClaim> }
    ContainerClaim { name: String, request: String }
    PodStatus {
        phase: String,
        start_time: Option<jiff::Timestamp>,
        #[serde(rename = "hostIP")] host_ip: String,
        #[serde(rename = "podIP")] pod_ip: String,
        #[serde(rename = "podIPs")] pod_ips: Vec<Ip>,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        resource_claim_statuses: Vec<PodClaim>,
        extended_resource_claim_status: Option<Box<ExtendedClaim>>,
    }
    ExtendedClaim { resource_claim_name: String, request_mappings: Vec<RequestMapping> }
    RequestMapping { container_name: String, request_name: String }
    ContainerStatus {
        name: String,
        #[serde(rename = "containerID")] container_id: String,
        #[serde(rename = "imageID")] image_id: String,
        restart_count: i64,
        state: ContainerState,
        last_state: ContainerState,
        allocated_resources_status: Vec<AllocatedResource>,
    }
    ContainerState { running: Started, terminated: Terminated }
    Started { started_at: Option<jiff::Timestamp> }
    Terminated { #[serde(rename = "containerID")] container_id: String }
    AllocatedResource { name: String, resources: Vec<ResourceHealth> }
    ResourceHealth { #[serde(rename = "resourceID")] resource_id: String, health: String }
    Ip { ip: String }
    Condition { r#type: String, status: String, reason: String, message: String, last_transition_time: Option<jiff::Timestamp> }
    Port { name: String, #[serde(alias = "containerPort")] port: Option<u16>, protocol: String, app_protocol: String }

    Node { metadata: ObjectMeta, spec: NodeSpec, status: NodeStatus }
    NodeSpec { #[serde(rename = "providerID")] provider_id: String, unschedulable: bool, taints: Vec<Taint> }
    Taint { key: String, value: String, effect: String }
    NodeStatus {
        addresses: Vec<NodeAddress>,
        allocatable: Quantities,
        conditions: Vec<Condition>,
        daemon_endpoints: Daemons,
        node_info: NodeInfo,
    }
    NodeInfo { #[serde(rename = "machineID")] machine_id: String, running_in_user_namespace: bool }
    NodeAddress { r#type: String, address: String }
    Daemons { kubelet_endpoint: Daemon }
    Daemon { #[serde(rename = "Port")] port: u16 }

    Namespace { metadata: ObjectMeta }
    ReplicaSet { metadata: ObjectMeta }
    Deployment { metadata: ObjectMeta }
    StatefulSet { metadata: ObjectMeta }
    DaemonSet { metadata: ObjectMeta }
    Job { metadata: ObjectMeta }
    CronJob { metadata: ObjectMeta }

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
    Reference { kind: String, namespace: String, name: String, uid: String }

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

/// By the name of a resource, such as `cpu`.
pub type Quantities = BTreeMap<String, serde_json::Value>;

/// The GPUs among the resources of device plugins.
pub fn gpus_in(quantities: &Quantities) -> u32 {
    let is_gpu = |resource: &str| {
        resource.starts_with("nvidia.com/gpu.")
            || resource.starts_with("nvidia.com/mig-")
            // AMD's partitions, such as `cpx_nps4`.
            || (resource.starts_with("amd.com/") && resource.contains("_nps"))
            || resource.ends_with("/gpu")
    };
    let counts = quantities.iter().filter(|(resource, _)| is_gpu(resource));
    counts
        .filter_map(|(_, count)| count.to_string().trim_matches('"').parse().ok())
        .fold(0, u32::saturating_add)
}

/// `true`, `false` or `unknown`, by type.
pub type Conditions = BTreeMap<String, &'static str>;

impl Condition {
    pub fn statuses(conditions: &[Self]) -> Conditions {
        let status = |condition: &Self| match condition.status.as_str() {
            "True" => "true",
            "False" => "false",
            _ => "unknown",
        };
        conditions.iter().map(|condition| (condition.r#type.clone(), status(condition))).collect()
    }

    /// Since when the one of that type has been true.
    pub fn since(conditions: &[Self], r#type: &str) -> Option<jiff::Timestamp> {
        Self::holding(conditions, r#type)?.last_transition_time
    }

    /// The one of that type, if it is true.
    pub fn holding<'a>(conditions: &'a [Self], r#type: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == r#type && condition.status == "True")
    }
}

impl PodObject {
    /// Ordinary containers first, then init containers.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerSpec> {
        self.spec.containers.iter().chain(&self.spec.init_containers)
    }

    pub fn status_of(&self, container: &ContainerSpec) -> Option<&ContainerStatus> {
        let mut statuses = self.status.container_statuses.iter().chain(&self.status.init_container_statuses);
        statuses.find(|status| status.name == container.name)
    }
}
