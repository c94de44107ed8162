//! Targets of counters and gauges are scraped, and their samples sent on by OTLP or remote write.

use std::ops::RangeInclusive;
use std::time::Duration;

use otolith::internal::Signal;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::cost::{Cost, CpuClock, mib};
use crate::pages::Pages;
use crate::rig::{Cores, Program, Rig};
use crate::sink::{Protocol, Sink};
use crate::support::otolith::Folder;
use crate::support::process::Process;
use crate::support::unused_address;

pub const OTLP: Protocol = Protocol::Otlp { signal: Signal::Metrics, is_grpc: false, is_gzipped: false };

/// What a scraper adds to each page, such as `up`.
const OWN_SERIES: RangeInclusive<u64> = 5..=8;

#[derive(Clone, Copy)]
pub struct Scrape {
    pub targets: u64,
    /// Of each target.
    pub series: u64,
    pub seconds_apart: u64,
    pub is_remote_write: bool,
    /// With `batch` at its defaults.
    pub is_batched: bool,
}

impl Scrape {
    pub async fn run(&self, program: Program, rig: &Rig) -> Cost {
        let (targets, interval) = (rig.scaled(self.targets), Duration::from_secs(self.seconds_apart));
        let protocol = if self.is_remote_write { Protocol::RemoteWrite } else { OTLP };
        let (pages, sink) =
            (Pages::start(targets, self.series, interval, false).await, Sink::start(protocol).await);
        let (folder, per_round) = (Folder::new(), targets * self.series);
        let process = Process::spawn(&mut self.command(program, pages.config(), &sink, &folder, rig));

        // First scrapes cost the most, so the clock starts well after the last of them.
        let warm_up = sink.take(per_round + per_round / 4).await;
        let (cpu, before) = (CpuClock::start(process.id()), pages.scrapes());
        let rounds = rig.duration().as_secs().div_ceil(self.seconds_apart);
        sleep(interval * rounds as u32).await;
        let scrapes = pages.stall();
        let (cpu_per_million, peak_mib) =
            (cpu.per_million((scrapes - before) * self.series), mib(&process, "VmHWM"));
        let share = (scrapes - before) as f64 / (rounds * targets) as f64;
        assert!(
            rig.training || (0.9..1.1).contains(&share),
            "{program:?} made {share:.2} of the scrapes that were due"
        );

        // After an interval the stalled scrapes would time out, and stale markers would join the count.
        let [least, most] = [OWN_SERIES.start(), OWN_SERIES.end()]
            .map(|own| scrapes * (self.series + own) - warm_up.tally.records);
        let Ok(received) = timeout(interval, sink.take(least)).await else {
            panic!("{program:?} sent {} samples of {least}", sink.records())
        };
        let samples = received.tally.records;
        assert!(samples <= most, "{program:?} sent {samples} samples, and not {most} at most");
        let checked: usize = received.kept.iter().map(|message| pages.check(protocol, message)).sum();
        assert_ne!(checked, 0, "{program:?} sent none of the page's series");
        program.end(process).await;
        let bytes_in = pages.page_size() as f64 / self.series as f64;
        Cost { cpu_per_million, peak_mib, bytes_in, bytes_out: received.bytes as f64 / samples as f64 }
    }

    fn command(&self, program: Program, scrape: Value, sink: &Sink, folder: &Folder, rig: &Rig) -> Command {
        if program == Program::Vmagent {
            let mut command = rig.command(program, Cores::Own);
            command.args([
                format!("-promscrape.config={}", folder.write("prometheus.yml", scrape.to_string())),
                format!("-remoteWrite.url=http://{}", sink.address()),
                format!("-remoteWrite.tmpDataPath={}", folder.path("queue")),
                format!("-httpListenAddr={}", unused_address()),
                "-remoteWrite.forcePromProto".to_owned(),
            ]);
            return command;
        }
        let (id, exporter) = sink.exporter();
        let mut config = json!({
            "receivers": { "prometheus": { "config": scrape } },
            "exporters": { id: exporter },
            "service": { "pipelines": { "metrics": { "receivers": ["prometheus"], "exporters": [id] } } },
        });
        if self.is_batched {
            config["processors"] = json!({ "batch": null });
            config["service"]["pipelines"]["metrics"]["processors"] = json!(["batch"]);
        }
        rig.collector(program, Cores::Own, config)
    }
}
