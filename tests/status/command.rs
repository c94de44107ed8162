//! `otolith status` and `otolith completions`.

use std::net::SocketAddr;

use serde_json::json;

use super::pipelines::FILTER;
use super::{NOWHERE, start};
use crate::support::backend::{Backend, Reply};
use crate::support::otolith::{Folder, Otolith, command, relay};
use crate::support::process::Process;
use crate::support::server::Options;
use crate::support::telemetry::spans;
use crate::support::{assert_has, client, eventually, unused_address};

/// The screen, with each run of spaces as one.
async fn screen(status: SocketAddr) -> String {
    let mut process = Process::spawn(&mut command(&[
        "status",
        "--over",
        "100ms",
        "--endpoint",
        &format!("http://{status}"),
    ]));
    assert_eq!(process.exit().await, Some(0), "{}", process.output());
    Vec::from_iter(process.output().split(' ').filter(|word| !word.is_empty())).join(" ")
}

async fn screen_with(status: SocketAddr, parts: &[&str]) -> String {
    let has_all = |screen: &String| parts.iter().all(|part| screen.contains(part));
    eventually(&format!("{parts:?} on the screen"), async || Some(screen(status).await).filter(has_all)).await
}

#[tokio::test]
async fn the_screen_tells_where_records_went_and_escapes_what_others_wrote() {
    let backend = Backend::with(Options::default(), |_| Reply::UNAVAILABLE).await;
    let exporter = json!({ "otlp_http": { "endpoint": format!("http://{}", backend.address), "sending_queue": { "sizer": "items", "queue_size": 20 } } });
    let exporter_down = crate::scraping::target(|_| crate::support::server::response(500, &[], "")).await;
    let job = json!({ "job_name": "evil\u{1b}[2J\u{202e}", "static_configs": [{ "targets": [exporter_down.address] }] });
    let scraping = format!("receivers.prometheus.config.scrape_configs=[{job}]");
    let settings = [&scraping, "service.pipelines.metrics.receivers=[prometheus]"];
    let (otolith, status) = start(&relay(FILTER, &exporter.to_string()), &settings).await;
    client::send(otolith.http().await, &spans(0..13)).await;
    assert_eq!(client::try_send(otolith.http().await, &spans(0..15)).await.status, 503);

    let screen = screen_with(status, &["0 up, 1 down", "full)\n otlp_http is failing: "]).await;
    let expected = [
        "% of a core",
        "It watches no cluster's pods.",
        "Pipeline traces, in spans",
        "receiver otlp 0 13 15 refused (queue_full)\n",
        "processor filter 0 10 3 removed\n",
        "exporter otlp_http 0 0 10 queued (50% full)\n",
        "Targets of prometheus (all targets)",
        r"evil\u{1b}[2J\u{202e} http://127.0.0.1",
        "forecasts: add the `autoscaler` exporter",
    ];
    assert_has(&screen, &expected);
    assert!(!screen.contains(['\u{1b}', '\u{202e}']), "{screen:?}");
}

#[tokio::test]
async fn rates_show_while_records_flow_also_with_own_metrics_off() {
    let (otolith, status) = start(&relay("{}", NOWHERE), &["service.telemetry.metrics.level=none"]).await;
    let entry = otolith.http().await;
    let screen = eventually("a rate", async || {
        let sending = async {
            loop {
                client::send(entry, &spans(0..10)).await;
            }
        };
        let screen = tokio::select! { screen = screen(status) => screen, never = sending => never };
        let rate: u64 =
            screen.split_once("receiver otlp ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
        (rate > 0).then_some(screen)
    });
    assert!(!screen.await.contains("of a core"));
}

#[tokio::test]
async fn a_signal_below_zero_is_shown_as_a_number() {
    let config = "receivers: {otlp: {protocols: {http: {endpoint: '127.0.0.1:0'}}}}\n\
        exporters: {autoscaler: {endpoint: '127.0.0.1:0', signals: {lag: {metric: lag}}}}\n\
        extensions: {status: {endpoint: '127.0.0.1:0'}}\n\
        service: {extensions: [status], pipelines: {metrics: {receivers: [otlp], exporters: [autoscaler]}}}";
    let otolith = Otolith::start(config, &[]).await;
    let now = jiff::Timestamp::now().as_nanosecond().to_string();
    let lag =
        json!({ "name": "lag", "gauge": { "dataPoints": [{ "timeUnixNano": now, "asDouble": -5.4321 }] } });
    let request = json!({ "resourceMetrics": [{ "scopeMetrics": [{ "metrics": [lag] }] }] });
    let json = [("content-type", "application/json")];
    client::post(otolith.http().await, "/v1/metrics", &json, request.to_string()).await;
    screen_with(otolith.address("status").await, &[" -5.43 "]).await;
}

#[tokio::test]
async fn the_screen_of_the_demo_lists_what_needs_a_look() {
    let demo = Process::spawn(&mut command(&["demo", "--serve", "127.0.0.1:0"]));
    let status =
        demo.line_with("The status page is at http://").await.split('/').nth(2).unwrap().parse().unwrap();
    let screen =
        screen_with(status, &["3 idle but held", "\n checkout ", "\n requests model=\"llama-8b\" "]).await;
    let expected = [
        "It sees the whole cluster",
        " gpu-1 research/notebook-0 ",
        "ml/finetune-ranks at risk draining: ",
        "\n gpu-3 draining ",
        "Delay budget of the whole cluster",
        "ml/embed 1 of 2 1 of 2 ",
    ];
    assert_has(&screen, &expected);
}

#[test]
fn with_nothing_listening_the_error_says_what_to_do() {
    let refusal =
        Folder::new().run(&["status", "--endpoint", &format!("http://{}", unused_address())]).failure(2);
    assert_has(&refusal, &["check that it is running", "`service.extensions`", "kubectl port-forward"]);
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(
            &Folder::new().run(&["completions", shell]).success(),
            &["otolith", "backtest", "node-local"],
        );
    }
    assert_has(&Folder::new().run(&["completions", "csh"]).failure(2), &["possible values: bash"]);
}
