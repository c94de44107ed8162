//! A long, light load in which pods and series keep being replaced, to show that memory does not grow.
//!
//! Nothing here depends on speed: on a busy machine the load thins out, and the checks still hold.

use std::cell::Cell;
use std::time::Duration;

use opentelemetry_proto::tonic::resource::v1::Resource;
use otolith::internal::Signal;
use prost::Message;
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::cost::{CpuClock, Spread, mib};
use crate::pages::Pages;
use crate::payload::SPANS_OF_A_POD;
use crate::rig::{Cores, Program, Rig};
use crate::senders::Route;
use crate::sink::{Protocol, Sink};
use crate::support::client::Client;
use crate::support::otolith::Otolith;
use crate::support::telemetry::{Export, field, spans, texts};
use crate::support::unused_address;
use crate::tally::Tally;
use crate::work::Work;
use crate::{pods, scrape};

pub const HEADING: &str = "\
| Minute | RSS, MiB | Of that, anonymous | Pods replaced so far | Spans | Samples by OTLP | By remote write | Otolith's CPU, % of a core |
|--:|--:|--:|--:|--:|--:|--:|--:|";

const MINUTE: Duration = Duration::from_secs(60);
/// By then deleted pods have begun to expire, and the memory is to grow no more.
const SETTLED_MINUTE: usize = 5;

const PODS: u32 = 200;
const POD_EVERY: Duration = Duration::from_secs(1);
const PODS_IN_A_REQUEST: u32 = 16;
const REQUEST_EVERY: Duration = Duration::from_millis(200);
const SPANS: Protocol = Protocol::Otlp { signal: Signal::Traces, is_grpc: true, is_gzipped: false };

const TARGETS: u64 = 20;
const SERIES: u64 = 1000;
const SCRAPE_EVERY: Duration = Duration::from_secs(10);

pub async fn run(minutes: u64, rig: &Rig) {
    let (api, pages) =
        (pods::cluster_of(PODS).await, Pages::start(TARGETS, SERIES, SCRAPE_EVERY, true).await);
    let (entry, span_sink) = (unused_address(), Sink::start(SPANS).await);
    let sample_protocols = [scrape::OTLP, Protocol::RemoteWrite];
    let sample_sinks = [Sink::start(sample_protocols[0]).await, Sink::start(sample_protocols[1]).await];

    let processors = Work::Pods(PODS).processors(Program::Otolith);
    let exporters = [&span_sink, &sample_sinks[0], &sample_sinks[1]].map(Sink::exporter);
    let ids = exporters.each_ref().map(|&(id, _)| id);
    let config = json!({
        "receivers": {
            "otlp": { "protocols": { "grpc": { "endpoint": entry } } },
            "prometheus": { "config": pages.config() },
        },
        "processors": processors,
        "exporters": serde_json::Value::from_iter(exporters),
        "service": { "pipelines": {
            "traces": { "receivers": ["otlp"], "processors": Vec::from_iter(processors.keys()), "exporters": ids[..1] },
            "metrics": { "receivers": ["prometheus"], "processors": ["batch"], "exporters": ids[1..] },
        } },
    });
    let mut command = rig.collector(Program::Otolith, Cores::Both, config);
    let otolith = Otolith::spawn(command.env("KUBECONFIG", api.kubeconfig("admin"))).ready().await;

    let (start, oldest, mut sender) = (Instant::now(), Cell::new(0), Sender::new(Client::new(entry, true)));
    let mut sizes = Vec::new();
    for minute in 1..=minutes as u32 {
        let (end, cpu, mut due) = (start + MINUTE * minute, CpuClock::start(otolith.id()), Tally::default());
        let churn = every(POD_EVERY, end, async || {
            let number = oldest.replace(oldest.get() + 1);
            pods::create(&api, number + PODS..number + PODS + 1).await;
            pods::delete(&api, number).await;
        });
        tokio::join!(churn, every(REQUEST_EVERY, end, async || due += sender.send(oldest.get()).await));
        let (rss, anonymous, busy) = (mib(&otolith, "VmRSS"), mib(&otolith, "RssAnon"), cpu.seconds() / 0.6);
        sizes.push([rss, anonymous]);

        check_pods(span_sink.take_exactly(due).await.kept.last().unwrap());
        let mut samples = [0; 2];
        for (index, sink) in sample_sinks.iter().enumerate() {
            let received = sink.take(TARGETS * SERIES).await;
            pages.check(sample_protocols[index], received.kept.last().unwrap());
            samples[index] = received.tally.records;
        }
        let (pods, spans, [otlp, remote_write]) = (oldest.get(), due.records, samples);
        println!(
            "| {minute} | {rss:.1} | {anonymous:.1} | {pods} | {spans} | {otlp} | {remote_write} | {busy:.1} |"
        );
    }

    let Some(settled @ [first, .., last]) = sizes.get(SETTLED_MINUTE - 1..) else { return };
    println!();
    // The kernel may evict the binary's own pages meanwhile, which would hide growth in the RSS.
    for (index, name) in ["RSS", "Its anonymous part"].into_iter().enumerate() {
        let (first, last, Spread { least, most, .. }) =
            (first[index], last[index], Spread::of(settled, |sizes| sizes[index]));
        println!(
            "{name} was {first:.1} MiB after minute {SETTLED_MINUTE} and {last:.1} MiB after minute {minutes} \
             ({:+.1}%), and ranged from {least:.1} to {most:.1} MiB in between.",
            (last / first - 1.0) * 100.0
        );
    }
}

/// Does not make up for time that was lost.
async fn every(period: Duration, end: Instant, mut action: impl AsyncFnMut()) {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while ticks.tick().await < end {
        action().await;
    }
}

/// Sends the same spans from whichever pods are alive.
struct Sender {
    client: Client,
    route: Route,
    scope: Vec<u8>,
    due_of_a_pod: Tally,
    turn: u32,
}

impl Sender {
    fn new(client: Client) -> Self {
        let mut export = spans(0..SPANS_OF_A_POD);
        let Export::Traces(traces) = &export else { unreachable!() };
        let scope = field(2, &traces.resource_spans[0].scope_spans[0].encode_to_vec());
        Work::REMAP.apply(&mut export);
        let due_of_a_pod = Tally::of_otlp(Signal::Traces, &export.encode()).unwrap();
        Self { client, route: Route::new(Signal::Traces, true, "identity"), scope, due_of_a_pod, turn: 0 }
    }

    async fn send(&mut self, oldest_pod: u32) -> Tally {
        let (mut message, mut due) = (Vec::new(), Tally::default());
        for _ in 0..PODS_IN_A_REQUEST {
            // Only the older half sends, as news of the newest pods may still be on its way.
            self.turn = (self.turn + 1) % (PODS / 2);
            let mut export = spans(0..0);
            pods::sign(&mut export, oldest_pod + self.turn);
            let resource = field(1, &export.resources_mut()[0].encode_to_vec());
            message.extend(field(1, &[&resource[..], &self.scope].concat()));
            due += self.due_of_a_pod;
        }
        let is_taken = self.route.is_taken(&self.client, SPANS.body_of(message)).await;
        assert_eq!(is_taken, Some(true), "a request was not taken");
        due
    }
}

fn check_pods(message: &[u8]) {
    for Resource { attributes, .. } in Export::decode(Signal::Traces, message).unwrap().resources_mut() {
        let resource = texts(attributes);
        for (key, value) in pods::attributes_of(&resource) {
            assert_eq!(resource.get(&key), Some(&value), "{key} in {resource:?}");
        }
    }
}
