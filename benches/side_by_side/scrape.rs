//! Targets of counters and gauges are scraped, and their samples sent on by OTLP or remote write.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use otolith::internal::{Batch, Encoding, Origin, Signal};
use parking_lot::Mutex;
use prost::Message;
use serde_json::{Value, json};

use crate::measure::{Cost, Program, Rig, cpu_seconds};
use crate::support::otolith::Folder;
use crate::support::server::{Options, Server, response};
use crate::support::telemetry::{self, Export};
use crate::support::{eventually, unused_address};

const USUAL_TARGETS: u64 = 100;
const USUAL_SERIES: u64 = 2000;
const USUAL_INTERVAL: Duration = Duration::from_secs(4);
/// First scrapes cost the most, and ten times as many would not fit in the usual interval.
const TENFOLD_INTERVAL: Duration = Duration::from_secs(12);

#[derive(Clone, Copy)]
pub struct Scrape {
    is_remote_write: bool,
    pub targets: u64,
    /// Of each target.
    pub series: u64,
    interval: Duration,
    is_batched: bool,
}

#[derive(Message)]
struct WriteRequest {
    /// Each has one sample.
    #[prost(bytes = "bytes", repeated, tag = "1")]
    series: Vec<Bytes>,
}

impl Scrape {
    pub fn usual(is_remote_write: bool) -> Self {
        Self {
            is_remote_write,
            targets: USUAL_TARGETS,
            series: USUAL_SERIES,
            interval: USUAL_INTERVAL,
            is_batched: false,
        }
    }

    /// With `batch` at its defaults, as the flags have it.
    pub fn batched(self) -> Self {
        Self { is_batched: true, ..self }
    }

    /// This load, and the two ways to ten times its series.
    pub fn and_tenfold(self) -> [Self; 3] {
        let slower = Self { interval: TENFOLD_INTERVAL, ..self };
        [self, Self { targets: self.targets * 10, ..slower }, Self { series: self.series * 10, ..slower }]
    }

    pub async fn run(&self, program: Program, rig: &Rig) -> Cost {
        let page = Bytes::from(telemetry::page(self.series));
        let exporter = Server::start(Options::default(), move |_| {
            std::future::ready(response(200, &[("content-type", "text/plain")], page.clone()))
        })
        .await;
        let (tally, is_remote_write) = (Arc::new(Mutex::new((0, 0))), self.is_remote_write);
        let (shared, per_round) = (tally.clone(), self.targets * self.series);
        let is_usual = per_round == USUAL_TARGETS * USUAL_SERIES;
        let sink = Server::start(Options::default(), move |request| {
            // A body in another encoding does not decode, and stops the benchmark.
            let samples = match is_remote_write {
                true => WriteRequest::decode(Bytes::from(
                    snap::raw::Decoder::new().decompress_vec(request.body()).unwrap(),
                ))
                .unwrap()
                .series
                .len(),
                false if is_usual => Export::decode(Signal::Metrics, request.body()).unwrap().records(),
                // On its one core, the sink could not decode ten times as much with prost.
                false => Batch::decode(
                    Signal::Metrics,
                    Encoding::Protobuf,
                    request.body().to_vec(),
                    &Origin::default(),
                )
                .unwrap()
                .records(),
            };
            let mut tally = shared.lock();
            *tally = (tally.0 + samples as u64, tally.1 + request.body().len() as u64);
            std::future::ready(response(200, &[], ""))
        })
        .await;

        let group = |index: u64| json!({ "targets": [exporter.address], "labels": { "instance": format!("target-{index}") } });
        let job = json!({ "job_name": "app", "scrape_interval": format!("{:?}", self.interval), "static_configs": Value::from_iter((0..self.targets).map(group)) });
        let folder = Folder::new();
        let process = rig.start(
            program,
            &self.arguments(
                program,
                json!({ "scrape_configs": [job] }),
                &format!("http://{}", sink.address),
                &folder,
            ),
        );

        eventually("two rounds of scrapes", async || (tally.lock().0 >= 2 * per_round).then_some(())).await;
        let (rounds, cpu_before) =
            (rig.duration.as_secs().div_ceil(self.interval.as_secs()), cpu_seconds(&process));
        *tally.lock() = (0, 0);
        tokio::time::sleep(self.interval * rounds as u32).await;
        let (samples, bytes) = *tally.lock();
        let share = samples as f64 / (rounds * per_round) as f64;
        assert!((0.9..1.1).contains(&share), "{program:?} sent {share:.2} of the samples that were due");
        Cost::of(&process, cpu_before, samples, bytes)
    }

    fn arguments(&self, program: Program, scrape: Value, sink: &str, folder: &Folder) -> Vec<String> {
        if program == Program::Vmagent {
            return vec![
                format!("-promscrape.config={}", folder.write("prometheus.yml", scrape.to_string())),
                format!("-remoteWrite.url={sink}"),
                format!("-remoteWrite.tmpDataPath={}", folder.path("queue")),
                format!("-httpListenAddr={}", unused_address()),
                "-remoteWrite.forcePromProto".to_owned(),
            ];
        }
        let (id, exporter) = match self.is_remote_write {
            true => ("prometheus_remote_write", json!({ "http": { "endpoint": sink } })),
            false => ("otlp_http", json!({ "endpoint": sink, "compression": "none" })),
        };
        let mut config = json!({
        "receivers": { "prometheus": { "config": scrape } },
            "exporters": { id: exporter },
            "service": {
                "telemetry": { "metrics": { "level": "none" } },
                "pipelines": { "metrics": { "receivers": ["prometheus"], "exporters": [id] } },
            },
        });
        if self.is_batched {
            config["processors"] = json!({ "batch": null });
            config["service"]["pipelines"]["metrics"]["processors"] = json!(["batch"]);
        }
        vec![format!("--config=yaml:{config}")]
    }
}
