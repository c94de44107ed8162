//! The OpenTelemetry Collector on either side of Otolith, and beside it.

use std::net::SocketAddr;

use otolith::internal::Signal;

use crate::support::backend::Backend;
use crate::support::client::send;
use crate::support::generate::Generator;
use crate::support::otolith::{Otolith, relay};
use crate::support::process::Process;
use crate::support::telemetry::{Export, span, spans, traces};
use crate::support::{peers, unused_address};

pub struct Collector {
    pub grpc: SocketAddr,
    pub http: SocketAddr,
    _process: Process,
}

impl Collector {
    /// Runs a configuration that has an OTLP receiver, as those of [`relay`] do.
    pub async fn start(config: &str, variables: &[(&str, &str)]) -> Self {
        let (grpc, http) = (unused_address(), unused_address());
        let process =
            Process::spawn(peers::command("collector", "otelcol").envs(variables.iter().copied()).args([
                format!("--config=yaml:{config}"),
                format!("--set=receivers.otlp.protocols.grpc.endpoint={grpc}"),
                format!("--set=receivers.otlp.protocols.http.endpoint={http}"),
                "--set=service.telemetry.metrics.level=none".to_owned(),
            ]));
        process.line_with("Everything is ready").await;
        Self { grpc, http, _process: process }
    }
}

pub fn to_backend(backend: &Backend) -> String {
    format!("{{otlp_http: {{endpoint: 'http://{}'}}}}", backend.address)
}

/// Every way to send: type, and settings that both programs understand.
const WAYS: [(&str, &str); 6] = [
    ("otlp_grpc", "compression: gzip"),
    ("otlp_grpc", "compression: zstd"),
    ("otlp_grpc", "compression: none"),
    ("otlp_http", "compression: gzip"),
    ("otlp_http", "compression: zstd, encoding: json"),
    ("otlp_http", "compression: none, encoding: json"),
];

fn exporter((kind, settings): (&str, &str), grpc: SocketAddr, http: SocketAddr) -> String {
    let endpoint = if kind == "otlp_grpc" { grpc.to_string() } else { format!("http://{http}") };
    format!("{{{kind}: {{endpoint: '{endpoint}', tls: {{insecure: true}}, {settings}}}}}")
}

/// Sends requests with every field of OTLP to `entry`, and expects them unchanged at `backend`.
async fn expect_unchanged(entry: SocketAddr, backend: &Backend, way: (&str, &str)) {
    for (seed, signal) in (0..15).zip(Signal::ALL.into_iter().cycle()) {
        let request = Generator::tame(seed).request(signal);
        let before: usize = backend.accepted().iter().map(Export::records).sum();
        send(entry, &request).await;
        assert_eq!(
            backend.records(before + request.records()).await.last(),
            Some(&request),
            "{way:?}, seed {seed}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the Collector"]
async fn the_collector_sends_to_otolith() {
    for way in WAYS {
        let backend = Backend::start().await;
        let otolith = Otolith::start(&relay("{}", &to_backend(&backend)), &[]).await;
        let collector =
            Collector::start(&relay("{}", &exporter(way, otolith.grpc().await, otolith.http().await)), &[])
                .await;
        expect_unchanged(collector.http, &backend, way).await;
    }
}

#[tokio::test]
#[ignore = "needs the Collector"]
async fn otolith_sends_to_the_collector() {
    for way in WAYS {
        let backend = Backend::start().await;
        let collector = Collector::start(&relay("{}", &to_backend(&backend)), &[]).await;
        let otolith = Otolith::start(&relay("{}", &exporter(way, collector.grpc, collector.http)), &[]).await;
        expect_unchanged(otolith.http().await, &backend, way).await;
    }
}

#[tokio::test]
#[ignore = "needs the Collector"]
async fn a_batch_over_the_collectors_grpc_limit_arrives_in_parts() {
    let backend = Backend::start().await;
    let limited =
        relay("{}", &to_backend(&backend)) + "receivers::otlp::protocols::grpc::max_recv_msg_size_mib: 1";
    let collector = Collector::start(&limited, &[]).await;
    let otolith =
        Otolith::start(&relay("{batch: }", &exporter(WAYS[0], collector.grpc, collector.http)), &[]).await;
    send(otolith.http().await, &spans(0..12_000)).await;
    backend.records(12_000).await;
    assert_eq!(backend.span_numbers(), Vec::from_iter(0..12_000));
}

#[tokio::test]
#[ignore = "needs the Collector"]
async fn one_configuration_gives_the_same_resources_in_both() {
    let processors = "{resource: {attributes: [\
        {action: insert, key: a, value: ignored}, {action: update, key: b, value: 7}, \
        {action: upsert, key: c, from_attribute: a}, {action: delete, pattern: ^tmp}, \
        {action: insert, key: typed, value: '${env:NUMBER}'}, {action: insert, key: text, value: 'v${NUMBER}'}, \
        {action: insert, key: default, value: '${env:UNSET:-1.5}'}, {action: insert, key: escaped, value: '$${A} $$1 $B'}]}}";
    let (theirs, ours, variables) = (Backend::start().await, Backend::start().await, [("NUMBER", "42")]);
    let collector = Collector::start(&relay(processors, &to_backend(&theirs)), &variables).await;
    let otolith =
        Otolith::spawn(Otolith::configured(&relay(processors, &to_backend(&ours)), &[]).envs(variables));
    let request = traces(&[("a", "1"), ("b", "2"), ("tmp.x", "3")], vec![span(0)]);
    send(collector.http, &request).await;
    send(otolith.http().await, &request).await;
    assert_eq!(ours.records(1).await[0].resource(), theirs.records(1).await[0].resource());
}

#[tokio::test]
#[ignore = "needs the Collector"]
async fn deltas_and_start_times_are_the_collectors() {
    use crate::cumulative::{counter, described, exponential, histogram, request};
    let last = request("gauge", 9, serde_json::json!({ "asInt": 1 }));
    for processor in
        ["cumulativetodelta: ", "metricstarttime: ", "metricstarttime: {strategy: subtract_initial_point}"]
    {
        let (theirs, ours) = (Backend::start().await, Backend::start().await);
        let config = |backend| {
            relay(&format!("{{{processor}}}"), &to_backend(backend))
                + "exporters::otlp_http::sending_queue::num_consumers: 1\n\
                   service::pipelines::traces::processors: []\nservice::pipelines::logs::processors: []"
        };
        let (collector, otolith) =
            (Collector::start(&config(&theirs), &[]).await, Otolith::start(&config(&ours), &[]).await);
        let mut outputs = Vec::new();
        for (entry, backend) in [(otolith.http().await, &ours), (collector.http, &theirs)] {
            // To the Collector's `metric_start_time`, coarser buckets are a restart.
            let exponential = if processor.contains("delta") { exponential() } else { Vec::new() };
            for request in [counter(), histogram(), exponential, vec![last.clone()]].concat() {
                crate::support::client::post(
                    entry,
                    "/v1/metrics",
                    &[("content-type", "application/json")],
                    request.to_string(),
                )
                .await;
            }
            crate::support::eventually("the gauge", async || {
                backend.find(|export| export.records() == 1 && described(export).is_empty())
            })
            .await;
            outputs.push(Vec::from_iter(backend.accepted().iter().flat_map(described)));
        }
        assert!(outputs[0].len() >= 5);
        assert_eq!(outputs[0], outputs[1], "{processor}");
    }
}
