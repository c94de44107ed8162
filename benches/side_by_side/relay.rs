//! Spans in, 15 resource attributes added, 3 of 10 keys renamed, batched, and out again.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use otolith::internal::Signal;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::measure::{Cost, Program, Rig, cpu_seconds};
use crate::support::backend::{self, Arrival, Reply};
use crate::support::client::{Client, PROTOBUF, frame};
use crate::support::server::Options;
use crate::support::telemetry::{Export, spans};
use crate::support::{eventually, peers, unused_address};

const SPANS_PER_REQUEST: u64 = 512;
const SPANS_PER_SECOND: u64 = 50_000;
const CONNECTIONS: u64 = 8;
const DISTINCT_REQUESTS: u64 = 64;
const BATCH_SIZE: u64 = 2048;
const WARM_UP: Duration = Duration::from_secs(2);

const SENT_RESOURCE_ATTRIBUTES: usize = 8;
const ADDED: usize = 15;
const RENAMES: [(&str, &str); 3] = [
    ("http.method", "http.request.method"),
    ("http.url", "url.full"),
    ("http.status_code", "http.response.status_code"),
];

pub struct Relay<'a> {
    pub is_grpc: bool,
    /// If set, Otolith also adds the pod and gang of the sender from that cluster.
    pub kubeconfig: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tally {
    spans: u64,
    /// The sum of the spans' numbers, which shows one that came in place of another.
    checksum: u64,
}

#[derive(Default)]
struct Sink {
    tally: Tally,
    bytes: u64,
    faults: Vec<&'static str>,
}

impl Relay<'_> {
    pub async fn run(&self, program: Program, rig: &Rig) -> Cost {
        let sink = Arc::<Mutex<Sink>>::default();
        let (shared, has_cluster) = (sink.clone(), self.kubeconfig.is_some());
        let backend =
            backend::serve(Options::default(), move |arrival| shared.lock().take(&arrival, has_cluster))
                .await;
        let entry = unused_address();
        let config = self.config(program, &entry.to_string(), &backend.address.to_string());
        let process = rig.start(program, &[format!("--config=yaml:{config}")]);
        peers::wait_for_port(entry).await;
        if has_cluster {
            process.line_with("is ready").await;
        }

        let clients: Vec<_> = (0..CONNECTIONS).map(|_| Client::new(entry, self.is_grpc)).collect();
        let bodies: Vec<_> = (0..DISTINCT_REQUESTS).map(|index| self.body(index)).collect();
        let load = async |duration| {
            let sent = self.offer(&clients, &bodies, duration).await;
            eventually("all spans at the sink", async || {
                (sink.lock().tally.spans >= sent.spans).then_some(())
            })
            .await;
            let Sink { tally, bytes, faults } = std::mem::take(&mut *sink.lock());
            assert_eq!((tally, faults.first()), (sent, None), "{program:?}");
            (tally.spans, bytes)
        };
        load(WARM_UP).await;
        let cpu_before = cpu_seconds(&process);
        let (spans, bytes) = load(rig.duration).await;
        Cost::of(&process, cpu_before, spans, bytes)
    }

    fn config(&self, program: Program, entry: &str, sink: &str) -> Value {
        let insert = |index| json!({ "action": "insert", "key": format!("k8s.pod.label.key-{index}"), "value": format!("value-of-label-{index}") });
        let rename = |(old, new)| {
            [
                json!({ "action": "insert", "key": new, "from_attribute": old }),
                json!({ "action": "delete", "key": old }),
            ]
        };
        let (renamer, renames) = match program {
            Program::Otolith => ("semconv", Value::Null),
            _ => ("attributes", json!({ "actions": RENAMES.map(rename).concat() })),
        };
        let (protocol, exporter) = if self.is_grpc { ("grpc", "otlp_grpc") } else { ("http", "otlp_http") };
        let mut config = json!({
            "receivers": { "otlp": { "protocols": { protocol: { "endpoint": entry } } } },
            "processors": {
                "resource": { "attributes": (0..ADDED).map(insert).collect::<Value>() },
                renamer: renames,
                "batch": { "send_batch_size": BATCH_SIZE },
            },
            "exporters": { exporter: { "endpoint": format!("http://{sink}"), "tls": { "insecure": true }, "compression": "none" } },
            "service": {
                "telemetry": { "metrics": { "level": "none" } },
                "pipelines": { "traces": { "receivers": ["otlp"], "processors": ["resource", renamer, "batch"], "exporters": [exporter] } },
            },
        });
        if let Some(path) = self.kubeconfig {
            config["processors"]["k8s_attributes"] = json!({ "kube_config_path": path, "wait_for_metadata": true, "wait_for_metadata_timeout": "1m" });
            config["processors"]["k8s_signals"] = Value::Null;
            config["service"]["pipelines"]["traces"]["processors"] =
                json!(["k8s_attributes", "k8s_signals", "resource", renamer, "batch"]);
        }
        config
    }

    fn body(&self, index: u64) -> (Bytes, u64) {
        let numbers = index * SPANS_PER_REQUEST..(index + 1) * SPANS_PER_REQUEST;
        let request = spans(numbers.clone()).encode();
        (if self.is_grpc { frame(false, &request) } else { request }.into(), numbers.sum())
    }

    /// Sends at a steady rate, and returns what was acknowledged, which must be everything.
    async fn offer(&self, clients: &[Client], bodies: &[(Bytes, u64)], duration: Duration) -> Tally {
        let (start, requests) = (Instant::now(), duration.as_secs() * SPANS_PER_SECOND / SPANS_PER_REQUEST);
        let body = |request: u64| &bodies[(request % DISTINCT_REQUESTS) as usize];
        let send_share = async |(first, client): (u64, &Client)| {
            for request in (first..requests).step_by(clients.len()) {
                sleep_until(start + duration.mul_f64(request as f64 / requests as f64)).await;
                let body = body(request).0.clone();
                match self.is_grpc {
                    true => assert_eq!(client.call(Signal::Traces, &[], body).await.code(), tonic::Code::Ok),
                    false => assert_eq!(client.post("/v1/traces", &[PROTOBUF], body).await.status, 200),
                }
            }
        };
        join_all((0..).zip(clients).map(send_share)).await;
        assert!(start.elapsed() < duration.mul_f64(1.25), "the rate could not be kept up");
        Tally {
            spans: requests * SPANS_PER_REQUEST,
            checksum: (0..requests).map(|request| body(request).1).sum(),
        }
    }
}

impl Sink {
    fn take(&mut self, Arrival { export, headers, body, .. }: &Arrival, has_cluster: bool) -> Reply {
        let Export::Traces(traces) = export else { unreachable!("only spans are sent") };
        let is_compressed = ["content-encoding", "grpc-encoding"]
            .iter()
            .any(|&name| headers.get(name).is_some_and(|value| value != "identity"));
        let mut resources = traces.resource_spans.iter().flat_map(|group| &group.resource);
        let is_enriched = resources.all(|resource| match has_cluster {
            true => resource.attributes.iter().any(|attribute| attribute.key == "otolith.podgroup.name"),
            false => resource.attributes.len() == SENT_RESOURCE_ATTRIBUTES + ADDED,
        });
        let is_renamed = export.spans().all(|span| {
            let has = |key| span.attributes.iter().any(|attribute| attribute.key == key);
            span.attributes.len() == 10 && RENAMES.iter().all(|&(old, new)| has(new) && !has(old))
        });
        let faults =
            [(is_compressed, "compressed"), (!is_enriched, "not enriched"), (!is_renamed, "not renamed")];
        self.faults.extend(faults.into_iter().filter_map(|(is_so, fault)| is_so.then_some(fault)));
        self.tally.spans += export.records() as u64;
        self.tally.checksum += export.span_numbers().iter().sum::<u64>();
        self.bytes += body.len() as u64;
        Reply::Ok
    }
}
