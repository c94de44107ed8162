//! What a real Prometheus makes of Otolith's remote write and of its page.

use std::collections::BTreeSet;

use serde_json::json;

use super::prometheus::Prometheus;
use crate::support::eventually;
use crate::to_prometheus::{send_metrics, start, strings};

pub const PROTOCOLS: [&str; 2] = ["prometheus.WriteRequest", "io.prometheus.write.v2.Request"];

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn sdk_metrics_become_the_series_that_prometheus_makes_of_otlp() {
    let now = jiff::Timestamp::now().as_millisecond() * 1_000_000;
    let point = |mut point: serde_json::Value| {
        point["timeUnixNano"] = now.into();
        point["attributes"] = strings(&[("http.route", "/a"), ("2nd", "b")]);
        json!({ "aggregationTemporality": 2, "isMonotonic": true, "dataPoints": [point] })
    };
    // Prometheus gives every histogram that it takes by OTLP this zero threshold.
    let exponential = |scale| {
        point(json!({ "count": 11, "sum": 9, "scale": scale, "zeroCount": 1, "zeroThreshold": 1e-128,
            "positive": { "offset": -3, "bucketCounts": [1, 0, 4, 2] }, "negative": { "offset": 1, "bucketCounts": [3] } }))
    };
    let metrics = json!([
        { "name": "jobs.done", "unit": "By/s", "sum": point(json!({ "asInt": 7 })) },
        { "name": "cpu.use", "unit": "1", "gauge": point(json!({ "asDouble": 0.5 })) },
        { "name": "wait", "unit": "ms", "histogram": point(json!({ "count": 3, "sum": 2.5, "explicitBounds": [0.5], "bucketCounts": [1, 2] })) },
        { "name": "pause", "summary": point(json!({ "count": 3, "sum": 2.5, "quantileValues": [{ "quantile": 0.5, "value": 1 }] })) },
        { "name": "size", "exponentialHistogram": exponential(2) },
        { "name": "fine", "exponentialHistogram": exponential(9) },
    ]);
    let series_through = async |exporter: &dyn Fn(&str) -> String| {
        let prometheus = Prometheus::start(&json!({})).await;
        let otolith = start(&exporter(&format!("http://{}/api/v1", prometheus.address)), &[]).await;
        send_metrics(&otolith, metrics.clone()).await;
        prometheus.series().await
    };
    let expected = series_through(&|api| format!("otlp_http: {{endpoint: '{api}/otlp'}}")).await;
    assert_eq!(expected.len(), 12, "{expected:#?}");
    for protocol in PROTOCOLS {
        let settings = format!("protobuf_message: {protocol}, disable_scope_info: true, send_metadata: true");
        assert_eq!(
            series_through(&|api| format!(
                "prometheus_remote_write: {{endpoint: '{api}/write', {settings}}}"
            ))
            .await,
            expected,
            "{protocol}"
        );
    }

    let otolith = start("prometheus: {endpoint: '127.0.0.1:0', without_scope_info: true}", &[]).await;
    send_metrics(&otolith, metrics.clone()).await;
    let targets = json!([{ "targets": [otolith.address("exporters.prometheus").await], "labels": { "instance": "page" } }]);
    let job = json!({ "job_name": "page", "honor_labels": true, "scrape_interval": "1s", "static_configs": targets });
    let prometheus = Prometheus::start(&json!({ "scrape_configs": [job] })).await;
    let mut scraped =
        eventually("a scrape", async || Some(prometheus.series().await).filter(|all| !all.is_empty())).await;
    scraped.retain(|series| series.contains("shop/cart"));
    let classic = expected.into_iter().filter(|series| !series.contains("buckets"));
    assert_eq!(
        BTreeSet::from_iter(scraped.iter().map(|series| series.replace(" instance=\"page\"", ""))),
        BTreeSet::from_iter(classic)
    );
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn a_sample_that_prometheus_refuses_costs_only_itself() {
    let now = jiff::Timestamp::now().as_millisecond();
    let at = |name: &str, value: u8, unix_millis: i64| json!({ "name": name, "gauge": { "dataPoints": [{ "asInt": value, "timeUnixNano": unix_millis * 1_000_000 }] } });
    for protocol in PROTOCOLS {
        let prometheus = Prometheus::start(&json!({})).await;
        let endpoint = format!("http://{}/api/v1/write", prometheus.address);
        let exporter =
            format!("prometheus_remote_write: {{endpoint: '{endpoint}', protobuf_message: {protocol}}}");
        let otolith = start(&exporter, &[]).await;
        send_metrics(&otolith, json!([at("twice", 1, now)])).await;
        let (old, repeated) = (at("old", 1, now - 86_400_000), at("twice", 2, now));
        send_metrics(&otolith, json!([at("a", 1, now), old, at("b", 1, now), repeated, at("c", 1, now)]))
            .await;
        send_metrics(&otolith, json!([at("earlier", 1, now - 30_000)])).await;
        otolith.metric_reaches("otelcol_exporter_sent_metric_points", &[], 5).await;
        otolith.metric_reaches("otelcol_exporter_send_failed_metric_points", &[], 2).await;
        let series = prometheus.series().await;
        let names = Vec::from_iter(series.iter().map(|series| series.split('"').nth(1).unwrap()));
        assert_eq!(names, ["a", "b", "c", "earlier", "target_info", "twice"], "{protocol}");
    }
}
