//! Everything that the benchmark can measure, and what Otolith aims for.

use otolith::internal::Signal;

use crate::compare::{self, Load, Target};
use crate::relay::Relay;
use crate::rig::Program::{self, Collector, Proxy, Vmagent};
use crate::scrape::Scrape;
use crate::work::Work;
use crate::{capacity, cluster, overload, soak};

pub struct Row {
    /// `GROUP/NAME`.
    pub name: &'static str,
    pub title: &'static str,
    pub study: Study,
}

pub enum Study {
    /// Otolith and its peers on one load. A target is against the first of them.
    Peers(Load, &'static [Program], Option<Target>),
    /// Otolith on several loads, against the first.
    Variants(Vec<(&'static str, Load)>),
    Capacity(Relay),
    Overload(fn() -> Vec<overload::Flood>),
    ClusterMemory,
    Drain,
    Soak,
}

impl Row {
    pub fn is_named(&self, name: &str) -> bool {
        self.name.split('/').take(1).chain([self.name]).any(|own| own.eq_ignore_ascii_case(name))
    }
}

impl Study {
    pub fn heading(&self) -> &'static str {
        match self {
            Self::Peers(..) => compare::PEERS_HEADING,
            Self::Variants(_) => compare::VARIANTS_HEADING,
            Self::Capacity(_) => capacity::HEADING,
            Self::Overload(_) => overload::HEADING,
            Self::ClusterMemory => cluster::MEMORY_HEADING,
            Self::Drain => cluster::DRAIN_HEADING,
            Self::Soak => soak::HEADING,
        }
    }
}

const HTTP: Relay = Relay {
    signal: Signal::Traces,
    is_grpc: false,
    is_gzipped: false,
    per_request: 512,
    per_second: 50_000,
    connections: 8,
    work: Work::REMAP,
    queues_on_disk: false,
};
const GRPC: Relay = Relay { is_grpc: true, ..HTTP };
const LOGS: Relay = Relay { signal: Signal::Logs, ..GRPC };
const POINTS: Relay = Relay { signal: Signal::Metrics, ..GRPC };
// The Collector could not keep up the usual rate with these.
const SMALL_HTTP: Relay = Relay { per_request: 10, per_second: 20_000, ..HTTP };
const SMALL_GRPC: Relay = Relay { is_grpc: true, ..SMALL_HTTP };
const GZIP: Relay = Relay { is_gzipped: true, per_second: 20_000, ..GRPC };

const SCRAPE: Scrape =
    Scrape { targets: 100, series: 2000, seconds_apart: 4, is_remote_write: false, is_batched: true };
const REMOTE_WRITE: Scrape = Scrape { is_remote_write: true, is_batched: false, ..SCRAPE };

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    use Study::{Capacity, ClusterMemory, Drain, Overload, Soak};

    let fraction = |cpu: f64, rss: f64| Target { cpu: 1.0 / cpu, rss: 1.0 / rss, bytes: None };
    let aim = |load: Load, cpu| Study::Peers(load, &[Collector], Some(fraction(cpu, 4.0)));
    let beside = |load: Load| Study::Peers(load, &[Collector], None);
    let floor = |relay| Study::Peers(Relay { work: Work::Nothing, ..relay }.into(), &[Proxy, Collector], None);
    let pair = |labels: [_; 2], loads: [Load; 2]| Study::Variants(labels.into_iter().zip(loads).collect());
    let works = |labels, relay, works: [_; 2]| pair(labels, works.map(|work| Relay { work, ..relay }.into()));
    let connections = |relay| pair(["100", "1,000"], [100, 1000].map(|connections| Relay { connections, ..relay }.into()));
    // First scrapes cost the most, and ten times as many would not fit in the usual interval.
    let targets = |scrape| pair(["100", "1,000"], [scrape, Scrape { targets: 1000, seconds_apart: 8, ..scrape }].map(Load::from));
    let series = |scrape| pair(["2,000", "20,000"], [scrape, Scrape { series: 20_000, seconds_apart: 8, ..scrape }].map(Load::from));

    let rows = [
        ("table/http", "Spans over HTTP", aim(HTTP.into(), 10.0)),
        ("table/grpc", "Spans over gRPC", aim(GRPC.into(), 8.0)),
        ("table/logs", "Logs over gRPC", aim(LOGS.into(), 8.0)),
        ("table/points", "Metric points over gRPC", aim(POINTS.into(), 8.0)),
        ("table/small-http", "10 spans a request, HTTP", aim(SMALL_HTTP.into(), 5.0)),
        ("table/small-grpc", "10 spans a request, gRPC", aim(SMALL_GRPC.into(), 5.0)),
        ("table/gzip", "Spans over gRPC, gzip in and out", Study::Peers(GZIP.into(), &[Collector], Some(Target { bytes: Some(1.15), ..fraction(5.0, 4.0) }))),
        ("table/pods", "Spans from 1,000 pods, enriched", aim(Relay { work: Work::Pods(1000), ..GRPC }.into(), 8.0)),
        ("table/scrape", "Scrape to OTLP", aim(SCRAPE.into(), 20.0)),
        ("table/remote-write", "Scrape to remote write", Study::Peers(REMOTE_WRITE.into(), &[Vmagent], Some(fraction(4.0, 1.0)))),

        ("floor/http", "Spans over HTTP, no processors", floor(HTTP)),
        ("floor/grpc", "Spans over gRPC, no processors", floor(GRPC)),
        ("floor/logs", "Logs over gRPC, no processors", floor(LOGS)),
        ("floor/points", "Metric points over gRPC, no processors", floor(POINTS)),
        ("floor/small-http", "10 spans a request, HTTP, no processors", floor(SMALL_HTTP)),
        ("floor/small-grpc", "10 spans a request, gRPC, no processors", floor(SMALL_GRPC)),

        ("more/disk", "Spans over HTTP, queued on disk", beside(Relay { queues_on_disk: true, ..HTTP }.into())),
        ("more/ottl", "Spans over HTTP, `filter` and `transform`", beside(Relay { work: Work::Ottl { copies: 1 }, ..HTTP }.into())),
        ("more/unbatched", "Scrape to OTLP, without `batch`", beside(Scrape { is_batched: false, ..SCRAPE }.into())),

        ("capacity/http", "Spans over HTTP", Capacity(HTTP)),
        ("capacity/grpc", "Spans over gRPC", Capacity(GRPC)),

        ("tenfold/http", "HTTP connections", connections(SMALL_HTTP)),
        ("tenfold/grpc", "gRPC connections", connections(SMALL_GRPC)),
        ("tenfold/renames", "Rename rules", works(["100", "1,000"], HTTP, [100, 1000].map(|idle_rules| Work::Remap { idle_rules }))),
        ("tenfold/statements", "OTTL statements", works(["5", "50"], Relay { per_second: 20_000, ..HTTP }, [1, 10].map(|copies| Work::Ottl { copies }))),
        ("tenfold/targets", "Targets, to OTLP", targets(SCRAPE)),
        ("tenfold/pods", "Pods", works(["1,000", "10,000"], GRPC, [1000, 10_000].map(Work::Pods))),

        ("series/otlp", "Series of a target, to OTLP", series(SCRAPE)),
        ("series/remote-write", "Series of a target, to remote write", series(REMOTE_WRITE)),
        ("series/targets", "Targets, to remote write", targets(REMOTE_WRITE)),

        ("cluster/signals", "`k8s_attributes` and `k8s_signals`", works(["without", "with"], HTTP, [Work::REMAP, Work::Gang])),
        ("cluster/memory", "Memory in a cluster of 20,000 pods", ClusterMemory),
        ("cluster/drain", "How soon a drain is told", Drain),

        ("overload/usual", "16 senders, 512 spans", Overload(overload::usual)),
        ("overload/small", "16 senders, 10 spans", Overload(overload::small)),
        ("overload/large", "32 senders, 4 and 19 MB", Overload(overload::large)),
        ("overload/compressed", "32 senders, gzip and zstd", Overload(overload::compressed)),
        ("overload/json", "16 senders, JSON", Overload(overload::json)),
        ("overload/bombs", "24 senders, bombs", Overload(overload::bombs)),
        ("overload/crowd", "500 senders, 512 spans", Overload(overload::crowd)),
        ("overload/all", "all of these", Overload(overload::all)),

        ("soak", "Spans and scrapes while pods and series come and go", Soak),
    ];
    rows.map(|(name, title, study)| Row { name, title, study }).into()
}
