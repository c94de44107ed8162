//! The `gpu` processor.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use otolith::internal::Signal;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::objects::*;
use super::series::{Series, until};
use crate::scraping::{TEXT, target};
use crate::support::backend::Backend;
use crate::support::client::{frame, post, send};
use crate::support::otolith::{Folder, Otolith, relay};
use crate::support::server::{Server, response};
use crate::support::telemetry::{Export, field};

const POD: &str = "k8s.pod.name";
const UTILIZATION: &str = "hw.gpu.utilization";
const HOLDERS: &str = "otolith.gpu.holders";
const REASON: &str = "otolith.gpu.unattributed_reason";

fn preview(processors: &str, objects: &[Value], page: &str) -> Series {
    let folder = Folder::new();
    folder.write("config.yaml", relay(processors, "{debug: }"));
    folder.write("cluster.json", list(objects));
    folder.write("page.prom", page);
    let json = folder
        .run(&["preview", "--config", "config.yaml", "--k8s-snapshot", "cluster.json", "page.prom"])
        .success();
    Series::of(&[Export::from_json(Signal::Metrics, json.as_bytes())])
}

/// One line for each `FIELD VALUE`.
fn page(prefix: &str, labels: &str, fields: &str) -> String {
    fields
        .split(", ")
        .map(|field| field.split_once(' ').unwrap())
        .map(|(name, value)| format!("{prefix}{name}{{{labels}}} {value}\n"))
        .collect()
}

fn idle(gpus: u32) -> String {
    (0..gpus)
        .map(|gpu| format!("DCGM_FI_DEV_GPU_UTIL{{UUID=\"GPU-{gpu}\",device=\"nvidia{gpu}\"}} 0\n"))
        .collect()
}

/// The pod under which a GPU's use is, or why there is none.
fn owner(series: &Series, id: &str) -> String {
    let holders = series.select(HOLDERS, &[("hw.id", id)]);
    let name = |point: &&super::series::Point| {
        point.resource.get(POD).or(point.attributes.get(REASON)).unwrap().clone()
    };
    let owner = series.one(UTILIZATION, &[("hw.id", id)]).resource.get(POD);
    assert_eq!(owner, holders[0].resource.get(POD).filter(|_| holders.len() == 1), "{id}");
    Vec::from_iter(holders.iter().map(name)).join("+")
}

#[test]
fn old_new_and_amd_fields_give_the_same_conventions() {
    let pages = [
        page(
            "DCGM_FI_DEV_",
            r#"UUID="A""#,
            "GPU_UTIL 70, FB_USED 1024, FB_FREE 2816, FB_RESERVED 256, POWER_USAGE 250.5, TOTAL_ENERGY_CONSUMPTION 9000, GPU_TEMP 61",
        ),
        page(
            "DCGM_FI_DEV_",
            r#"UUID="A""#,
            "GPU_UTIL_RATIO 0.7, FB_USED_BYTES 1073741824, FB_CAPACITY_BYTES 4294967296, BOARD_POWER_WATTS 250.5, GPU_ENERGY_JOULES_TOTAL 9, GPU_TEMP_CELSIUS 61",
        ),
        page(
            "amd_gpu_",
            r#"gpu_id="0",serial_number="A",gpu_partition_id="0""#,
            "gfx_activity 70, used_vram 1024, total_vram 4096, power_usage 250.5, energy_consumed 9000000, junction_temperature 61",
        ),
    ];
    let expected = [
        (UTILIZATION, 0.7),
        ("hw.gpu.memory.usage", 1_073_741_824.0),
        ("hw.gpu.memory.limit", 4_294_967_296.0),
        ("hw.gpu.memory.utilization", 0.25),
        ("hw.power", 250.5),
        ("hw.energy", 9.0),
        ("hw.temperature", 61.0),
    ];
    for page in pages {
        let series = preview("{gpu: }", &[], &format!("{page}gpu_queue{{gpu_id=\"0\"}} 1\n"));
        expected.iter().for_each(|&(name, value)| {
            assert_eq!(series.one(name, &[("hw.id", "A")]).value, value, "{name} of {page}")
        });
        assert_eq!(series.0.len(), page.lines().count() + 1 + expected.len() + 1, "the originals stay, once");
        assert_eq!(owner(&series, "A"), "unknown_device");
        let only_added = preview("{gpu: {only_added: true}}", &[], &page);
        assert_eq!(only_added.0.len(), expected.len() + 1);
    }
}

#[test]
fn dra_tells_who_holds_each_gpu() {
    let template = [("/spec/resourceClaims", json!([{ "name": "gpu", "resourceClaimTemplateName": "t" }]))];
    let extended = json!({ "resourceClaimName": "extended", "requestMappings": [{ "containerName": "app", "requestName": "gpu" }] });
    let reserved = |resource, name: &str| {
        [(
            "/status/reservedFor",
            json!([{ "resource": resource, "name": name, "uid": format!("ml-{name}") }]),
        )]
    };
    let objects = [
        slice(9, &[]),
        slice(
            2,
            &[
                ("/metadata/name", json!("old")),
                ("/spec/pool/generation", json!(1)),
                ("/spec/devices/0/name", json!("gpu-1")),
            ],
        ),
        member("named", "a", "node-1", &using("named")),
        claim("named", "gpu-0", &[]),
        member(
            "templated",
            "a",
            "node-1",
            &[
                template[0].clone(),
                ("/status/resourceClaimStatuses", json!([{ "name": "gpu", "resourceClaimName": "made" }])),
            ],
        ),
        claim("made", "gpu-1", &[]),
        pod("ml", "extended", "", &[("/status/extendedResourceClaimStatus", extended)]),
        claim("extended", "gpu-2", &[]),
        member("grouped", "b", "node-1", &template),
        member("bystander", "b", "node-1", &[]),
        gang(
            "b",
            1,
            &[("/status/resourceClaimStatuses", json!([{ "name": "gpu", "resourceClaimName": "of-group" }]))],
        ),
        claim("of-group", "gpu-3", &reserved("podgroups", "b")),
        pod("ml", "reserved", "", &[]),
        claim("reserved", "gpu-4", &reserved("pods", "reserved")),
        pod("ml", "one", "", &using("shared")),
        pod("ml", "two", "", &using("shared")),
        claim("shared", "gpu-5", &[]),
        pod("ml", "monitor", "", &using("admin")),
        claim("admin", "gpu-6", &[("/status/allocation/devices/results/0/adminAccess", json!(true))]),
        changed(pod("ml", "done", "", &using("left")), &[("/status/phase", json!("Succeeded"))]),
        claim("left", "gpu-7", &[]),
    ];
    let series = preview("{gpu: , k8s_attributes: , k8s_signals: }", &objects, &idle(10));
    let expected = [
        "named",
        "templated",
        "extended",
        "grouped",
        "reserved",
        "one+two",
        "unallocated",
        "unknown_pod",
        "unallocated",
        "unknown_device",
    ];
    assert_eq!(Vec::from_iter((0..10).map(|gpu| owner(&series, &format!("GPU-{gpu}")))), expected);
    let original = series.one("DCGM_FI_DEV_GPU_UTIL", &[("UUID", "GPU-0")]);
    for (key, value) in [
        ("k8s.container.name", "app"),
        ("k8s.job.name", "a"),
        ("otolith.podgroup.name", "a"),
        ("otolith.resourceclaim.name", "named"),
    ] {
        assert_eq!(
            (
                original.resource[key].as_str(),
                series.one(UTILIZATION, &[("hw.id", "GPU-0")]).attributes[key].as_str()
            ),
            (value, value)
        );
    }
    assert_eq!(
        series.one(UTILIZATION, &[("otolith.gpu.shared", "BoolValue(true)")]).get("hw.id"),
        Some("GPU-5")
    );
}

#[test]
fn slices_are_devices_and_what_is_shared_counts_once() {
    let mig = |name, profile| json!({ "name": name, "attributes": { "parentUUID": { "string": "M" }, "profile": { "string": profile } } });
    let objects = [
        slice(
            0,
            &[(
                "/spec/devices",
                json!([mig("big", "3g.40gb"), mig("small-0", "1g.10gb"), mig("small-1", "1g.10gb")]),
            )],
        ),
        pod("ml", "by-dra", "", &using("big")),
        claim("big", "big", &[]),
    ];
    let slices =
        [(1, "3g.40gb", ""), (7, "1g.10gb", "labelled"), (8, "1g.10gb", "")].map(|(id, profile, pod)| {
            let labels = format!(
                r#"UUID="M",GPU_I_ID="{id}",GPU_I_PROFILE="{profile}",pod_name="{pod}",pod_namespace="ml""#
            );
            page("DCGM_FI_", &labels, "PROF_GR_ENGINE_ACTIVE 0.5, DEV_POWER_USAGE 300")
        });
    let shared = ["a", "b", "c"]
        .map(|pod| page("DCGM_FI_", &format!(r#"UUID="S",pod="{pod}",namespace="ml""#), "DEV_GPU_UTIL 70"));
    let whole_card = page("DCGM_FI_", r#"gpu_uuid="M""#, "DEV_NVLINK_BANDWIDTH_TOTAL 1");
    let series = preview("{gpu: }", &objects, &([slices, shared].concat().concat() + &whole_card));
    assert!(series.select(HOLDERS, &[("hw.id", "M")]).is_empty());
    assert_eq!(
        ["M/1", "M/7", "M/8", "S"].map(|id| owner(&series, id)),
        ["by-dra", "labelled", "ambiguous_mig", "a+b+c"]
    );
    assert_eq!(series.one(UTILIZATION, &[("hw.id", "M/7")]).get("hw.parent"), Some("M"));
    let power = series.one("hw.power", &[]);
    assert_eq!((power.get("hw.id"), power.get(POD)), (Some("M"), None));
    assert_eq!(series.values(UTILIZATION, &[("hw.id", "S")]), [0.7]);
    assert_eq!(series.one("DCGM_FI_DEV_GPU_UTIL", &[("pod", "b")]).resource[POD], "b");
}

async fn scraper(
    folder: &Folder,
    exporter: &Server,
    backend: &Backend,
    honor_labels: bool,
    processors: Value,
    devices: &[Value],
) -> Otolith {
    let own = [("/metadata/labels", json!({ "team": "platform" })), ("/status/podIPs", json!([]))];
    let objects = [
        pod("ops", "gpu-metrics", "127.0.0.1", &own),
        member("train-0", "tune", "node-1", &[]),
        member("train-1", "tune", "node-1", &[]),
    ];
    let labels = json!({ "pod": "gpu-metrics", "namespace": "ops", "container": "exporter" });
    let job = json!({ "job_name": "dcgm", "scrape_interval": "200ms", "honor_labels": honor_labels, "static_configs": [{ "targets": [exporter.address], "labels": labels }] });
    let ids = Vec::from_iter(processors.as_object().unwrap().keys());
    let config = json!({
        "receivers": { "prometheus": { "config": { "scrape_configs": [job] } } },
        "processors": processors,
        "exporters": { "otlp_http": { "endpoint": format!("http://{}", backend.address), "sending_queue": { "num_consumers": 1 } } },
        "service": {
            "kubernetes": { "snapshot": folder.write("cluster.json", list(&[&objects, devices].concat())) },
            "pipelines": { "metrics": { "receivers": ["prometheus"], "processors": ids, "exporters": ["otlp_http"] } },
        },
    });
    Otolith::spawn(Otolith::configured(&config.to_string(), &[]).env("K8S_NODE_NAME", "node-1")).ready().await
}

#[tokio::test]
async fn the_holder_is_the_same_in_any_order_and_never_the_exporter() {
    let attributes = json!({
        "pod_association": [{ "sources": [{ "from": "connection" }] }],
        "extract": { "labels": [{ "key": "team", "tag_name": "team" }], "metadata": ["k8s.pod.name", "k8s.node.name", "k8s.job.name", "service.namespace"] },
    });
    let resource =
        json!({ "attributes": [{ "action": "insert", "key": "k8s.cluster.name", "value": "east" }] });
    for (honor_labels, processors) in [
        (
            false,
            json!({ "k8s_attributes": attributes, "resource": resource, "k8s_signals": null, "gpu": null }),
        ),
        (
            true,
            json!({ "gpu": null, "k8s_attributes": attributes, "k8s_signals": null, "resource": resource }),
        ),
    ] {
        let holder = Arc::new(Mutex::new(Some("train-0")));
        let shown = holder.clone();
        let exporter = target(move |_| match *shown.lock() {
            Some(pod) => {
                let held = format!(
                    "DCGM_FI_DEV_GPU_UTIL{{UUID=\"H\",pod=\"{pod}\",namespace=\"ml\",container=\"app\"}} 0\n"
                );
                response(200, &[TEXT], held + &idle(1))
            }
            None => response(500, &[], ""),
        });
        let (folder, backend, exporter) = (Folder::new(), Backend::start().await, exporter.await);
        let otolith = scraper(&folder, &exporter, &backend, honor_labels, processors, &[]).await;
        let series = until(&backend, UTILIZATION, &[(POD, "train-0")], &[0.0]).await;
        let mut held = series.one("DCGM_FI_DEV_GPU_UTIL", &[("UUID", "H")]).resource.clone();
        held.retain(|key, _| {
            !key.starts_with("server.") && !key.starts_with("url.") && key != "otolith.attributed"
        });
        let expected = [
            ("service.name", "dcgm"),
            ("service.instance.id", &exporter.address.to_string()),
            ("k8s.cluster.name", "east"),
            ("k8s.node.name", "node-1"),
            ("k8s.namespace.name", "ml"),
            (POD, "train-0"),
            ("k8s.pod.uid", "ml-train-0"),
            ("k8s.container.name", "app"),
            ("k8s.job.name", "tune"),
            ("otolith.podgroup.name", "tune"),
            ("otolith.podgroup.system", "kubernetes"),
        ];
        assert_eq!(held, crate::support::telemetry::map_of(&expected));
        let free = series.one("DCGM_FI_DEV_GPU_UTIL", &[("UUID", "GPU-0")]);
        assert_eq!(
            [POD, "team", "k8s.node.name"].map(|key| free.resource.get(key).map(String::as_str)),
            [None, None, Some("node-1")]
        );
        assert_eq!(series.one("up", &[]).resource["team"], "platform");
        assert!(
            otolith.metric("otolith_gpu_unattributed_devices", &[("reason", "unknown_device")]).await > 0
        );

        *holder.lock() = Some("train-1");
        let series = until(&backend, UTILIZATION, &[(POD, "train-1")], &[0.0]).await;
        assert_eq!(owner(&series, "H"), "train-1", "the former holder's series have ended");
        *holder.lock() = None;
        until(&backend, UTILIZATION, &[], &[]).await;
    }
}

#[tokio::test]
async fn a_holders_series_end_even_if_the_gpu_changes_hands_at_a_reload() {
    let (holder, folder, backend) = (Arc::new(Mutex::new("train-0")), Folder::new(), Backend::start().await);
    let shown = holder.clone();
    let exporter = target(move |_| {
        let page =
            format!("DCGM_FI_DEV_GPU_UTIL{{UUID=\"H\",pod=\"{}\",namespace=\"ml\"}} 0\n", shown.lock());
        response(200, &[TEXT], page)
    })
    .await;
    let otolith = scraper(&folder, &exporter, &backend, true, json!({ "gpu": null }), &[]).await;
    until(&backend, UTILIZATION, &[(POD, "train-0")], &[0.0]).await;
    otolith.signal(rustix::process::Signal::HUP);
    *holder.lock() = "train-1";
    otolith.line_with("reloaded").await;
    let series = until(&backend, UTILIZATION, &[(POD, "train-1")], &[0.0]).await;
    assert_eq!(owner(&series, "H"), "train-1");
}

/// A pod in the kubelet's list, whose container has `resources`.
fn listed(pod: &str, resources: &[u8]) -> Vec<u8> {
    let container = [&field(1, b"app"), resources].concat();
    field(1, &[field(1, pod.as_bytes()), field(2, b"ml"), field(3, &container)].concat())
}

fn from_plugin(id: &str) -> Vec<u8> {
    field(2, &[field(1, b"nvidia.com/gpu"), field(2, id.as_bytes())].concat())
}

/// Serves the list, and returns processors that ask for it.
fn kubelet(folder: &Folder, pods: &[Vec<u8>]) -> Value {
    let (reply, socket) = (bytes::Bytes::from(frame(false, &pods.concat())), folder.path("kubelet.sock"));
    let listener = tokio::net::UnixListener::bind(&socket).unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let answer = hyper::service::service_fn(|request: http::Request<_>| {
                assert_eq!(request.uri().path(), "/v1.PodResourcesLister/List");
                let trailers =
                    http::HeaderMap::from_iter([(http::HeaderName::from_static("grpc-status"), 0.into())]);
                let body = Full::new(reply.clone()).with_trailers(std::future::ready(Some(Ok(trailers))));
                std::future::ready(Ok::<_, Infallible>(http::Response::new(body)))
            });
            _ = hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), answer)
                .await;
        }
    });
    json!({ "gpu": { "pod_resources_socket": socket } })
}

#[tokio::test]
async fn the_kubelet_tells_who_holds_a_device_plugins_gpu() {
    let (folder, backend) = (Folder::new(), Backend::start().await);
    let pods = [
        ("train-0", "GPU-0"),
        ("train-0", "GPU-1::0"),
        ("train-1", "GPU-1::1"),
        ("train-1", "nvidia2/vgpu0"),
    ];
    let processors = kubelet(&folder, &pods.map(|(pod, id)| listed(pod, &from_plugin(id))));
    let exporter = target(|_| response(200, &[TEXT], idle(4))).await;
    let _otolith = scraper(&folder, &exporter, &backend, false, processors, &[]).await;
    let series = until(&backend, HOLDERS, &[(REASON, "unallocated")], &[0.0]).await;
    assert_eq!(
        [0, 1, 2, 3].map(|gpu| owner(&series, &format!("GPU-{gpu}"))),
        ["train-0", "train-0+train-1", "train-1", "unallocated"]
    );
}

#[tokio::test]
async fn admin_access_holds_no_gpu_though_the_kubelet_lists_it() {
    let (folder, backend) = (Folder::new(), Backend::start().await);
    let device = [field(2, DRIVER.as_bytes()), field(3, b"node-1"), field(4, b"gpu-0")].concat();
    let pods = [listed("monitor", &field(5, &field(4, &device))), listed("train-0", &from_plugin("GPU-1"))];
    let devices = [
        slice(1, &[]),
        pod("ml", "monitor", "", &using("admin")),
        claim("admin", "gpu-0", &[("/status/allocation/devices/results/0/adminAccess", json!(true))]),
    ];
    let exporter = target(|_| response(200, &[TEXT], idle(2))).await;
    let _otolith = scraper(&folder, &exporter, &backend, false, kubelet(&folder, &pods), &devices).await;
    let series = until(&backend, UTILIZATION, &[(POD, "train-0")], &[0.0]).await;
    assert_eq!(owner(&series, "GPU-0"), "unallocated");
}

#[tokio::test]
async fn a_request_that_would_be_copied_for_too_many_holders_is_refused() {
    let otolith = Otolith::start(&relay("{gpu: }", "{debug: }"), &[]).await;
    let text = |key: &str, value: &str| json!({ "key": key, "value": { "stringValue": value } });
    let point =
        |pod| json!({ "attributes": [text("UUID", "A"), text("pod", &format!("pod-{pod}"))], "asInt": 1 });
    let large = "x".repeat(1 << 20);
    for (pods, [resource, scope, description], status) in [
        (300, [&*large, "", ""], 400),
        (300, ["", &large, ""], 400),
        (300, ["", "", &large], 400),
        (300, ["", "", ""], 200),
        (2, [&large, &large, &large], 200),
    ] {
        let gauge = json!({ "dataPoints": Value::from_iter((0..pods).map(point)) });
        let metric = json!({ "name": "DCGM_FI_DEV_GPU_UTIL", "description": description, "gauge": gauge });
        let request = json!({ "resourceMetrics": [{
            "resource": { "attributes": [text("note", resource)] },
            "scopeMetrics": [{ "scope": { "name": scope }, "metrics": [metric] }],
        }] });
        let json = [("content-type", "application/json")];
        let answer = post(otolith.http().await, "/v1/metrics", &json, request.to_string()).await;
        assert_eq!(answer.status, status, "{answer:?}");
        assert_eq!(String::from_utf8_lossy(&answer.body).contains("more than 256 MiB"), status == 400);
    }
}

#[test]
fn an_overlong_label_stays_on_its_series_and_is_not_copied() {
    for (length, is_copied) in [(253, true), (254, false)] {
        let model = "m".repeat(length);
        let series = preview(
            "{gpu: }",
            &[],
            &page("DCGM_FI_DEV_", &format!(r#"UUID="A",modelName="{model}""#), "GPU_UTIL 70"),
        );
        assert_eq!(series.one("DCGM_FI_DEV_GPU_UTIL", &[("modelName", &model)]).value, 70.0);
        assert_eq!(series.one(UTILIZATION, &[]).get("hw.model").is_some(), is_copied);
    }
}

#[test]
fn amd_partitions_are_parts_of_one_card() {
    let partition = |id, of_card, units: [u32; 2]| {
        let labels = format!(
            r#"gpu_id="{id}",serial_number="S",gpu_uuid="u{id}",gpu_partition_id="{id}",pod="p{id}""#
        );
        let unit =
            |(index, busy)| format!("gpu_gfx_busy_instantaneous{{{labels},xcc_index=\"{index}\"}} {busy}\n");
        page("gpu_", &labels, of_card) + &String::from_iter(units.into_iter().enumerate().map(unit))
    };
    let partitions =
        [partition(1, "power_usage 0", [80, 100]), partition(0, "gfx_activity 45, power_usage 90", [0, 0])];
    let series = preview("{gpu: }", &[], &partitions.concat());
    assert_eq!(["S/0", "S/1"].map(|id| owner(&series, id)), ["p0", "p1"]);
    assert_eq!(["S/0", "S/1"].map(|id| series.one(UTILIZATION, &[("hw.id", id)]).value), [0.0, 0.9]);
    let power = series.one("hw.power", &[("hw.id", "S")]);
    assert_eq!((power.value, power.get(POD)), (90.0, None));
}

#[test]
fn an_exporter_behind_another_scraper_holds_no_gpu() {
    let processors =
        "{resource: {attributes: [{action: upsert, key: k8s.pod.name, value: prometheus-0}]}, gpu: }";
    let series =
        preview(processors, &[], &page("DCGM_FI_DEV_", r#"UUID="A",pod="dcgm-exporter-x""#, "GPU_UTIL 0"));
    assert_eq!(series.values(HOLDERS, &[(REASON, "unknown_device")]), [0.0]);
}

#[tokio::test]
async fn a_gateway_does_not_give_a_free_gpu_to_the_agent_that_forwards_it() {
    let (folder, backend) = (Folder::new(), Backend::start().await);
    let snapshot = folder.write("cluster.json", list(&[pod("ops", "agent", "127.0.0.1", &[])]));
    let exporters = format!("{{otlp_http: {{endpoint: 'http://{}'}}}}", backend.address);
    let gateway = Otolith::start(
        &relay("{k8s_attributes: , gpu: }", &exporters),
        &[&format!("service.kubernetes.snapshot={snapshot}")],
    )
    .await;
    let agent = Otolith::start(
        &relay("{gpu: }", &format!("{{otlp_http: {{endpoint: 'http://{}'}}}}", gateway.http().await)),
        &[],
    )
    .await;
    folder.write("page.prom", idle(1));
    send(
        agent.http().await,
        &Export::from_json(Signal::Metrics, folder.run(&["preview", "page.prom"]).success().as_bytes()),
    )
    .await;
    let series = until(&backend, UTILIZATION, &[], &[0.0]).await;
    assert!(series.0.iter().all(|point| point.get(POD).is_none()), "{:#?}", series.0);
}
