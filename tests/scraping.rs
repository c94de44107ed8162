//! The `prometheus` receiver, against targets on loopback.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::pages::points;
use crate::support::backend::Backend;
use crate::support::client::compress;
use crate::support::otolith::{Folder, Otolith};
use crate::support::server::{Options, Request, Response, Server, response};
use crate::support::{assert_has, eventually, unused_address};

pub const TEXT: (&str, &str) = ("content-type", "text/plain; version=0.0.4");

pub async fn target(answer: impl Fn(Request) -> Response + Send + Sync + 'static) -> Server {
    Server::start(Options::default(), move |request| std::future::ready(answer(request))).await
}

/// `jobs` are the items of `scrape_configs`.
async fn start(jobs: &str) -> (Otolith, Backend) {
    let backend = Backend::start().await;
    let config = format!(
        "receivers: {{prometheus: {{config: {{global: {{scrape_interval: 1h}}, scrape_configs: [{jobs}]}}}}}}\n\
         exporters: {{otlp_http: {{endpoint: 'http://{}', sending_queue: {{num_consumers: 1}}}}}}\n\
         service: {{pipelines: {{metrics: {{receivers: [prometheus], exporters: [otlp_http]}}}}}}",
        backend.address
    );
    (Otolith::start(&config, &[]).await, backend)
}

fn job(name: &str, address: std::net::SocketAddr, settings: &str) -> String {
    format!("{{job_name: {name}, static_configs: [{{targets: ['{address}']}}], {settings}}}")
}

#[tokio::test]
async fn a_scrape_asks_as_prometheus_does_and_reports_on_itself() {
    let seen = Arc::new(Mutex::new(None));
    let request = seen.clone();
    let target = target(move |request| {
        *seen.lock() = Some(request);
        let headers =
            [("content-type", "application/openmetrics-text; version=1.0.0"), ("content-encoding", "gzip")];
        response(200, &headers, compress("gzip", b"# TYPE a counter\na_total{zone=\"own\"} 1\nb 2\n# EOF\n"))
    })
    .await;
    let targets = format!("[{{targets: ['{0}', '{0}'], labels: {{zone: north}}}}]", target.address);
    let (otolith, backend) = start(&format!(
        "{{job_name: node, metrics_path: /probe, params: {{to: [a&b]}}, static_configs: {targets}}}"
    ))
    .await;

    let export = &backend.records(7).await[0];
    let mut points = points(export);
    assert!(points.remove(3).starts_with("gauge scrape_duration_seconds{zone=north} "));
    let expected = [
        "counter a_total{exported_zone=own,zone=north} 1",
        "gauge b{zone=north} 2",
        "gauge up{zone=north} 1",
        "gauge scrape_samples_scraped{zone=north} 2",
        "gauge scrape_samples_post_metric_relabeling{zone=north} 2",
        "gauge scrape_series_added{zone=north} 2",
    ];
    assert_eq!(points, expected);
    assert_eq!(export.resource()["service.instance.id"], target.address.to_string());
    assert_eq!(
        otolith.metric("otelcol_receiver_accepted_metric_points", &[("receiver", "prometheus")]).await,
        7
    );

    let request = request.lock().take().unwrap();
    assert_eq!(request.uri(), "/probe?to=a%26b");
    assert_eq!(request.headers()["x-prometheus-scrape-timeout-seconds"], "10");
    assert!(
        request.headers()["accept"]
            .to_str()
            .unwrap()
            .starts_with("application/openmetrics-text;version=1.0.0")
    );
}

#[tokio::test]
async fn honor_labels_files_series_under_their_own_job() {
    let target = target(|_| response(200, &[TEXT], "pushed{job=\"batch\",instance=\"\"} 1\n")).await;
    let (_otolith, backend) = start(&job("gateway", target.address, "honor_labels: true")).await;
    let mut export = backend.records(6).await.remove(0);
    let resources: Vec<_> = export
        .resources_mut()
        .iter()
        .map(|resource| crate::support::telemetry::texts(&resource.attributes))
        .collect();
    assert_eq!((&*resources[0]["service.name"], &*resources[1]["service.name"]), ("gateway", "batch"));
    assert_eq!(resources[1].get("service.instance.id"), None);
}

#[tokio::test]
async fn a_failed_scrape_is_up_0_and_one_line_with_the_cause() {
    let broken = target(|request| match request.uri().path() {
        "/html" => response(200, &[("content-type", "text/html")], "a 1\n<html>"),
        "/bomb" => response(200, &[TEXT, ("content-encoding", "gzip")], compress("gzip", &[b'\n'; 1 << 20])),
        _ => response(404, &[], ""),
    })
    .await;
    let silent = Server::start(Options::default(), |_| std::future::pending()).await;
    let cases = [
        (unused_address(), "", "check that it is running"),
        (broken.address, "", "404 Not Found; check `metrics_path`"),
        (broken.address, "metrics_path: /html", "line 2: expected a metric name"),
        (broken.address, "metrics_path: /bomb, body_size_limit: 64KB", "raise `body_size_limit`"),
        (silent.address, "scrape_timeout: 50ms", "raise `scrape_timeout`"),
    ];
    let jobs: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(index, (address, settings, _))| job(&format!("job{index}"), *address, settings))
        .collect();
    let (otolith, backend) = start(&jobs.join(", ")).await;
    for (index, (_, _, cause)) in cases.iter().enumerate() {
        assert_has(&otolith.line_with(&format!("job \"job{index}\"")).await, &[cause]);
    }
    for export in backend.records(5 * cases.len()).await {
        assert_eq!((export.records(), &*points(&export)[0]), (5, "gauge up{} 0"));
    }
}

#[tokio::test]
async fn series_go_stale_when_their_target_fails_and_return_with_it() {
    let is_up = Arc::new(Mutex::new(true));
    let flag = is_up.clone();
    let target = target(move |_| response(if *flag.lock() { 200 } else { 500 }, &[TEXT], "queue 40\n")).await;
    let (otolith, backend) = start(&job("a", target.address, "scrape_interval: 200ms")).await;
    let latest_is = async |expected: &str| {
        let latest = || backend.accepted().iter().flat_map(points).rfind(|point| point.contains("queue"));
        eventually(expected, async || (latest()? == expected).then_some(())).await;
    };
    latest_is("gauge queue{} 40").await;
    *is_up.lock() = false;
    latest_is("gauge queue{} stale").await;
    *is_up.lock() = true;
    latest_is("gauge queue{} 40").await;
    otolith.line_with("is up").await;
}

#[tokio::test]
async fn a_target_is_scraped_over_tls() {
    let folder = Folder::new();
    let target =
        Server::start(crate::exporters::mutual_tls(&folder), async |_| response(200, &[TEXT], "a 1\n")).await;
    let [ca, cert, key] = ["ca.pem", "client.pem", "client.key"].map(|name| folder.path(name));
    let settings = format!(
        "scheme: https, tls_config: {{ca_file: {ca}, cert_file: {cert}, key_file: {key}, server_name: backend.test}}"
    );
    let (_otolith, backend) = start(&job("a", target.address, &settings)).await;
    assert_eq!(points(&backend.records(5).await[0])[0], "gauge a{} 1");
}
