//! Pod enrichment from a real API server.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api_server::{ApiServer, path_of};
use super::collector::{Collector, to_backend};
use crate::kubernetes::objects::{node, object, pod};
use crate::processors::{Pairs, process};
use crate::support::backend::Backend;
use crate::support::client::send;
use crate::support::otolith::{Folder, Otolith, relay};
use crate::support::telemetry::{span, traces};
use crate::support::{assert_has, eventually};

const PODS: &str = "/api/v1/namespaces/default/pods";

/// Creates a pod of the Deployment `web`, gives it `ip`, and returns its UID.
pub async fn run_pod(api: &ApiServer, name: &str, node: &str, ip: &str) -> String {
    let owner = json!({ "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d8f7c9b6", "uid": "set", "controller": true });
    let pod = json!({
        "metadata": { "name": name, "labels": { "pod-template-hash": "5d8f7c9b6" }, "ownerReferences": [owner] },
        "spec": { "nodeName": node, "containers": [{ "name": "app", "image": "example.com/web:1.2" }] },
    });
    let created = api.call("POST", PODS, pod).await;
    let status = json!({ "phase": "Running", "podIP": ip, "podIPs": [{ "ip": ip }], "startTime": created["metadata"]["creationTimestamp"] });
    api.call("PATCH", &format!("{PODS}/{name}/status"), json!({ "status": status })).await;
    created["metadata"]["uid"].as_str().unwrap().to_owned()
}

async fn enriched(
    entry: std::net::SocketAddr,
    backend: &Backend,
    resource: Pairs<'_>,
) -> BTreeMap<String, String> {
    let before = backend.accepted().len();
    send(entry, &traces(resource, vec![span(0)])).await;
    backend.records(before + 1).await[before].resource()
}

fn config(backend: &Backend, settings: &str) -> String {
    relay(&format!("{{k8s_attributes: {{auth_type: kubeConfig, {settings}}}}}"), &to_backend(backend))
}

#[tokio::test]
#[ignore = "needs kube-apiserver"]
async fn pods_are_followed_as_they_come_and_go() {
    let (api, backend) = (ApiServer::start().await, Backend::start().await);
    let first = run_pod(&api, "first", "node-1", "127.0.0.1").await;
    run_pod(&api, "elsewhere", "node-2", "127.0.0.9").await;
    let mut command = Otolith::configured(&config(&backend, "filter: {node_from_env_var: NODE}"), &[]);
    let otolith = Otolith::spawn(command.env("KUBECONFIG", api.kubeconfig("admin")).env("NODE", "node-1"));
    assert_has(&otolith.line_with("listed the pods").await, &["count=1"]);
    let http = otolith.http().await;
    let name_for =
        async |resource: Pairs<'_>| enriched(http, &backend, resource).await.remove("k8s.pod.name");

    assert_eq!(name_for(&[]).await.as_deref(), Some("first"), "by connection");
    api.call("DELETE", &format!("{PODS}/first?gracePeriodSeconds=0"), Value::Null).await;
    run_pod(&api, "second", "node-1", "127.0.0.1").await;
    eventually("the address to pass to the new pod", async || {
        name_for(&[]).await.filter(|name| name == "second")
    })
    .await;
    assert_eq!(
        name_for(&[("k8s.pod.uid", &first)]).await.as_deref(),
        Some("first"),
        "late data of a deleted pod"
    );
}

#[tokio::test]
#[ignore = "needs kube-apiserver and the Collector"]
async fn a_watch_a_snapshot_and_the_collector_give_the_same_attributes() {
    let (api, ours, theirs) = (ApiServer::start().await, Backend::start().await, Backend::start().await);
    let uid = run_pod(&api, "web-5d8f7c9b6-x2k4p", "node-1", "127.0.0.5").await;
    let kubeconfig = api.kubeconfig("admin");
    let settings = "wait_for_metadata: true, pod_association: [{sources: [{from: resource_attribute, name: k8s.pod.uid}]}]";
    let otolith =
        Otolith::spawn(Otolith::configured(&config(&ours, settings), &[]).env("KUBECONFIG", &kubeconfig));
    let collector = Collector::start(&config(&theirs, settings), &[("KUBECONFIG", &kubeconfig)]).await;

    let resource = [("k8s.pod.uid", &*uid), ("k8s.container.name", "app")];
    let mut watched = enriched(otolith.http().await, &ours, &resource).await;
    let folder = Folder::new();
    let snapshot = folder.write("pods.json", api.call("GET", PODS, Value::Null).await.to_string());
    assert_eq!(process("{k8s_attributes: }", &["--k8s-snapshot", &snapshot], &resource), watched);

    assert_eq!(
        watched.remove("k8s.replicaset.name").as_deref(),
        Some("web-5d8f7c9b6"),
        "a default of Otolith alone"
    );
    assert_eq!(watched, enriched(collector.http, &theirs, &resource).await);
}

#[tokio::test]
#[ignore = "needs kube-apiserver"]
async fn a_missing_permission_is_one_line_and_mends_when_granted() {
    let (api, backend) = (ApiServer::start().await, Backend::start().await);
    run_pod(&api, "web", "node-1", "127.0.0.1").await;
    let otolith = Otolith::spawn(
        Otolith::configured(&config(&backend, ""), &[]).env("KUBECONFIG", api.kubeconfig("nobody")),
    );
    assert_has(
        &otolith.line_with("WARN").await,
        &["pods is forbidden", "ClusterRole with `list` and `watch` on `pods`"],
    );
    assert!(enriched(otolith.http().await, &backend, &[]).await.is_empty(), "data passes meanwhile");

    let (rbac, metadata) = ("/apis/rbac.authorization.k8s.io/v1", json!({ "name": "otolith" }));
    let rules = json!([{ "apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"] }]);
    api.call("POST", &format!("{rbac}/clusterroles"), json!({ "metadata": metadata, "rules": rules })).await;
    let binding = json!({
        "metadata": metadata,
        "roleRef": { "kind": "ClusterRole", "name": "otolith" },
        "subjects": [{ "kind": "User", "name": "nobody" }],
    });
    api.call("POST", &format!("{rbac}/clusterrolebindings"), binding).await;
    otolith.line_with("listed the pods").await;
    assert_eq!(enriched(otolith.http().await, &backend, &[]).await["k8s.pod.name"], "web");
    assert_eq!(otolith.output().matches("WARN").count(), 1);
}

#[tokio::test]
#[ignore = "needs kube-apiserver and the Collector"]
async fn what_is_extracted_on_request_is_what_the_collector_extracts() {
    let api = ApiServer::start().await;
    let tags = |word: &str| {
        [
            ("/metadata/labels", json!({ "tier": word, "example.com/team": word })),
            ("/metadata/annotations", json!({ "note": word })),
        ]
    };
    let template = json!({ "metadata": { "labels": { "a": "b" } }, "spec": { "containers": [{ "name": "app", "image": "app" }] } });
    let spec = ("/spec", json!({ "selector": { "matchLabels": { "a": "b" } }, "template": template }));
    let owned_by = |owner: &Value| {
        let Value::Object(metadata) = &owner["metadata"] else { unreachable!() };
        (
            "/metadata/ownerReferences",
            json!([{ "apiVersion": "apps/v1", "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true }]),
        )
    };
    api.create(object("v1", "Namespace", "shop", &tags("namespace"))).await;
    api.create(node("node-1", &tags("node"))).await;
    let deployment = api
        .create(object(
            "apps/v1",
            "Deployment",
            "shop/web",
            &[&tags("deployment")[..], std::slice::from_ref(&spec)].concat(),
        ))
        .await;
    let set = api
        .create(object("apps/v1", "ReplicaSet", "shop/web-5d8f7c9b6", &[spec, owned_by(&deployment)]))
        .await;
    let status = json!({ "name": "app", "containerID": "containerd://abc", "image": "app:1", "imageID": format!("example.com/app@sha256:{:064}", 1), "ready": true, "restartCount": 0 });
    let own = [
        owned_by(&set),
        ("/metadata/labels/pod-template-hash", json!("5d8f7c9b6")),
        (
            "/metadata/annotations",
            json!({ "note": "pod", "resource.opentelemetry.io/deployment.environment.name": "test" }),
        ),
        ("/status/containerStatuses", json!([status])),
    ];
    let created = api.create(pod("shop", "web-x", "127.0.0.5", &[&tags("pod")[..], &own].concat())).await;

    let rules = |key| {
        Value::from_iter(
            ["pod", "namespace", "node", "deployment"].map(|from| json!({ "key": key, "from": from })),
        )
    };
    let mut labels = rules("tier");
    labels.as_array_mut().unwrap().push(json!({ "key_regex": "example.com/(.*)", "tag_name": "org.$$1" }));
    let metadata = "k8s.pod.name k8s.pod.ip k8s.namespace.name k8s.node.name k8s.node.uid k8s.cluster.uid k8s.deployment.name k8s.deployment.uid \
        k8s.replicaset.name k8s.replicaset.uid k8s.container.name container.id container.image.name container.image.tags \
        container.image.repo_digests service.name service.namespace service.version service.instance.id";
    let extract = json!({ "metadata": Vec::from_iter(metadata.split(' ')), "labels": labels, "annotations": rules("note"), "otel_annotations": true });
    let settings = format!(
        "wait_for_metadata: true, extract: {extract}, pod_association: [{{sources: [{{from: resource_attribute, name: k8s.pod.uid}}]}}]"
    );
    let (kubeconfig, theirs) = (api.kubeconfig("admin"), Backend::start().await);
    let collector = Collector::start(&config(&theirs, &settings), &[("KUBECONFIG", &kubeconfig)]).await;
    let resource = [("k8s.pod.uid", created["metadata"]["uid"].as_str().unwrap())];
    let is_whole = |attributes: &BTreeMap<_, _>| attributes.len() == 30;
    let expected = eventually("the Collector's caches", async || {
        Some(enriched(collector.http, &theirs, &resource).await).filter(is_whole)
    })
    .await;
    let reads = |groups: &str, kinds: &[&str], verbs: &[&str]| json!({ "apiGroups": [groups], "resources": kinds, "verbs": verbs });
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", &[]);
    let grant = [
        ("/roleRef", json!({ "kind": "ClusterRole", "name": "reader" })),
        ("/subjects", json!([{ "kind": "User", "name": "nobody" }])),
    ];
    api.create(object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "reader", &grant)).await;
    api.create(role.clone()).await;
    let (kubeconfig, watch) = (api.kubeconfig("nobody"), &["list", "watch"][..]);
    for (scope, verbs) in [("", watch), (", filter: {node: node-1}", &["get"])] {
        let rules = [
            reads("", &["pods", "nodes", "namespaces"], watch),
            reads("", &["namespaces"], verbs),
            reads("apps", &["replicasets", "deployments"], verbs),
        ];
        api.call("PATCH", &path_of(&role), json!({ "rules": rules })).await;
        let ours = Backend::start().await;
        let otolith = Otolith::spawn(
            Otolith::configured(&config(&ours, &format!("{settings}{scope}")), &[])
                .env("KUBECONFIG", &kubeconfig),
        );
        assert_eq!(enriched(otolith.http().await, &ours, &resource).await, expected, "{scope}");
    }
}
