//! Scrape targets whose values grow by one in every interval, and the check of the samples made of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{Gauge, Sum, number_data_point};
use otolith::internal::Signal;
use parking_lot::Mutex;
use prost::Message;
use serde_json::{Value, json};

use crate::sink::Protocol;
use crate::support::server::{Options, Server, response};
use crate::support::telemetry::{Export, page, texts};

/// With churn, a series is replaced after this many intervals. Each interval replaces its share of them.
const LIFETIME: u64 = 10;

/// Each target has a port, so that a scraper needs a connection for each, as it does in a cluster.
pub struct Pages {
    source: Arc<Source>,
    targets: Vec<Server>,
}

struct Source {
    series: Vec<Series>,
    churns: bool,
    start: Instant,
    interval: Duration,
    served: Mutex<Served>,
}

#[derive(Default)]
struct Served {
    /// The latest page, and the interval that it is for.
    page: Bytes,
    round: u64,
    scrapes: u64,
    is_stalled: bool,
}

struct Series {
    /// The lines above it.
    comments: String,
    name: String,
    /// Without the braces.
    labels: String,
    first_value: u64,
}

impl Source {
    fn round(&self) -> u64 {
        self.start.elapsed().div_duration_f64(self.interval) as u64 + 1
    }

    fn serve(&self) -> Option<Bytes> {
        let (mut served, round) = (self.served.lock(), self.round());
        if served.is_stalled {
            return None;
        }
        if served.round != round {
            let line = |(number, Series { comments, name, labels, first_value }): (u64, &Series)| {
                let generation =
                    self.churns.then(|| format!(r#",generation="{}""#, (round + number) / LIFETIME));
                format!(
                    "{comments}{name}{{{labels}{}}} {}\n",
                    generation.unwrap_or_default(),
                    first_value + round
                )
            };
            (served.round, served.page) =
                (round, String::from_iter((0..).zip(&self.series).map(line)).into());
        }
        served.scrapes += 1;
        Some(served.page.clone())
    }
}

impl Pages {
    pub async fn start(targets: u64, series: u64, interval: Duration, churns: bool) -> Self {
        let source = Arc::new(Source {
            series: series_in(&page(series)),
            churns,
            start: Instant::now(),
            interval,
            served: Mutex::default(),
        });
        let target = |_| {
            let source = source.clone();
            Server::start(Options::default(), move |_| {
                let page = source.serve();
                async {
                    let Some(page) = page else { return std::future::pending().await };
                    response(200, &[("content-type", "text/plain")], page)
                }
            })
        };
        Self { targets: join_all((0..targets).map(target)).await, source }
    }

    /// As Prometheus has it.
    pub fn config(&self) -> Value {
        let group = |(server, index): (&Server, u64)| json!({ "targets": [server.address], "labels": { "instance": format!("target-{index}") } });
        let (interval, groups) = (
            format!("{:?}", self.source.interval),
            Value::from_iter(self.targets.iter().zip(0..).map(group)),
        );
        json!({ "scrape_configs": [{ "job_name": "app", "scrape_interval": interval, "static_configs": groups }] })
    }

    pub fn scrapes(&self) -> u64 {
        self.source.served.lock().scrapes
    }

    /// Leaves all further scrapes unanswered, and returns how many were answered.
    pub fn stall(&self) -> u64 {
        self.source.served.lock().is_stalled = true;
        self.scrapes()
    }

    pub fn page_size(&self) -> usize {
        self.source.served.lock().page.len()
    }

    /// Compares the name, labels and value of each sample in `message` with the page's, and returns
    /// how many there were. The scraper's own series, such as `up`, are passed over.
    pub fn check(&self, protocol: Protocol, message: &[u8]) -> usize {
        let mut samples = match protocol {
            Protocol::Otlp { .. } => otlp_samples(message),
            Protocol::RemoteWrite => remote_write_samples(message),
        };
        samples.retain(|(labels, _)| labels["__name__"].starts_with("app_"));
        for (labels, value) in &samples {
            let number =
                labels.get("handler").and_then(|path| path.rsplit('/').next()?.parse::<usize>().ok());
            let is_right = number.and_then(|number| self.source.series.get(number)).is_some_and(|series| {
                let has = |pair: &str| {
                    pair.split_once('=').is_some_and(|(key, value)| {
                        labels.get(key).is_some_and(|own| own == value.trim_matches('"'))
                    })
                };
                let growth = value - series.first_value as f64;
                labels["__name__"] == series.name
                    && series.labels.split(',').all(has)
                    && labels.get("job").is_some_and(|job| job == "app")
                    && labels.get("instance").is_some_and(|instance| instance.starts_with("target-"))
                    && ((1.0..=self.source.round() as f64).contains(&growth)
                        || self.source.churns && value.is_nan())
            });
            assert!(is_right, "no page had {labels:?} {value}");
        }
        samples.len()
    }
}

fn series_in(page: &str) -> Vec<Series> {
    let (mut series, mut comments) = (Vec::new(), String::new());
    for line in page.split_inclusive('\n') {
        match line.split(['{', '}']).collect::<Vec<_>>()[..] {
            [name, labels, value] => series.push(Series {
                comments: std::mem::take(&mut comments),
                name: name.to_owned(),
                labels: labels.to_owned(),
                first_value: value.trim().parse().unwrap(),
            }),
            _ => comments += line,
        }
    }
    series
}

/// Labels as in remote write, and a value that is NaN if it marks the series as stale.
type Sample = (BTreeMap<String, String>, f64);

fn otlp_samples(message: &[u8]) -> Vec<Sample> {
    let mut samples = Vec::new();
    for export in Export::decode(Signal::Metrics, message).unwrap().by_resource() {
        let resource = export.resource();
        let target = [("job", "service.name"), ("instance", "service.instance.id")]
            .map(|(label, key)| (label.to_owned(), resource.get(key).cloned().unwrap_or_default()));
        for metric in export.metrics() {
            let Some(Data::Gauge(Gauge { data_points }) | Data::Sum(Sum { data_points, .. })) = &metric.data
            else {
                panic!("no page had {metric:?}")
            };
            samples.extend(data_points.iter().map(|point| {
                let mut labels = texts(&point.attributes);
                labels.extend(target.iter().cloned().chain([("__name__".to_owned(), metric.name.clone())]));
                match point.value {
                    Some(number_data_point::Value::AsDouble(value)) if point.flags == 0 => (labels, value),
                    _ => (labels, f64::NAN),
                }
            }));
        }
    }
    samples
}

fn remote_write_samples(message: &[u8]) -> Vec<Sample> {
    #[derive(Message)]
    struct WriteRequest {
        #[prost(message, repeated, tag = "1")]
        series: Vec<TimeSeries>,
    }
    #[derive(Message)]
    struct TimeSeries {
        /// A list of labels has the encoding of a map.
        #[prost(btree_map = "string, string", tag = "1")]
        labels: BTreeMap<String, String>,
        #[prost(message, repeated, tag = "2")]
        points: Vec<Point>,
    }
    #[derive(Message)]
    struct Point {
        #[prost(double, tag = "1")]
        value: f64,
    }
    let series = WriteRequest::decode(message).unwrap().series;
    series
        .iter()
        .flat_map(|series| series.points.iter().map(|point| (series.labels.clone(), point.value)))
        .collect()
}
