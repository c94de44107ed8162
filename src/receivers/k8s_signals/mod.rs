//! Reports the state of nodes, gangs and devices as metrics, and each change as an event.
//!
//! What changes is reported at once, and everything at each interval.

mod autoscalers;
mod devices;
mod gangs;
mod leader;
mod nodes;
mod subject;
mod survey;
mod workloads;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::{Instant, sleep, sleep_until};

use self::leader::{Election, Turn};
use self::survey::{Event, Extent, Survey};
use crate::cluster::delays::Delays;
use crate::cluster::signals::Signals;
use crate::cluster::{Access, Lease, Scope, own_node};
use crate::config::Duration;
use crate::otlp::{Batch, Signal};
use crate::pipeline::{Context, Counter, Host, Intake, Meter, Receiver, Routes};

const SHORTEST_REST: std::time::Duration = std::time::Duration::from_millis(20);
/// In a large cluster something always changes. Resting this many times as long as a look took
/// keeps this to a fifth of a core.
const REST_FACTOR: u32 = 4;
/// Events wait while a queue is full, and on a replica that may have to take over.
const MAX_WAITING_EVENTS: usize = 10_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    scope: Option<Reach>,
    collection_interval: Option<Duration>,
    delay_budget: Option<bool>,
    lease: LeaseConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reach {
    Node,
    Cluster,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LeaseConfig {
    enabled: Option<bool>,
    name: Option<String>,
    namespace: Option<String>,
}

struct K8sSignals {
    id: String,
    signals: Arc<Signals>,
    node: Option<String>,
    delays: Option<Arc<Delays>>,
    interval: std::time::Duration,
    lease: Option<Arc<Lease>>,
    waiting: Arc<Mutex<VecDeque<Event>>>,
    meter: Meter,
}

pub fn build(cx: &Context<'_>) -> Option<Box<dyn Receiver>> {
    let (config, access) = (cx.config.read::<Config>()?, Access::read(&cx.config)?);
    let node = match config.scope {
        Some(Reach::Node) => Some(own_node(&cx.config.child("scope"))?),
        Some(Reach::Cluster) => None,
        None => cx.clusters.local_node().map(str::to_owned),
    };
    let interval = config.collection_interval.unwrap_or(Duration::secs(30)).0;
    if interval < Duration::millis(100).0 {
        cx.config
            .child("collection_interval")
            .error("this is below 100ms", "changes are reported at once anyway");
    }
    if node.is_some() && config.delay_budget == Some(true) {
        cx.config.child("delay_budget").error("a node's agent sees no pending pod", "use `scope: cluster`");
    }
    let cluster = cx.clusters.cluster(&access);
    cluster.look_at(&Scope { node: node.clone(), ..Scope::default() });
    cluster.insist(None);
    let LeaseConfig { enabled, name, namespace } = config.lease;
    let elects = node.is_none() && !cx.clusters.is_snapshot() && enabled != Some(false);
    if !elects && (enabled == Some(true) || name.is_some() || namespace.is_some()) {
        cx.config
            .child("lease")
            .no_effect("no Lease is used", "one is used with `scope: cluster` and an API server");
    }
    let name = name.unwrap_or_else(|| {
        format!("otolith-{}", cx.id.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-"))
    });
    let signals = cluster.signals_with_gangs();
    let delays = (node.is_none() && config.delay_budget != Some(false)).then(|| cluster.delays());
    if let Some(delays) = &delays {
        // For the `autoscaler` exporter's lead times.
        cx.service.shared::<OnceLock<Arc<Delays>>>().get_or_init(|| delays.clone());
    }
    Some(Box::new(K8sSignals {
        id: cx.id.to_owned(),
        signals,
        delays,
        lease: elects.then(|| cluster.lease(Lease::new(name, namespace))),
        waiting: cx.lasting.adopt(cx.id, Mutex::default),
        meter: cx.meter.clone(),
        node,
        interval,
    }))
}

impl Receiver for K8sSignals {
    fn signals(&self) -> &'static [Signal] {
        &[Signal::Metrics, Signal::Logs]
    }

    fn start(self: Box<Self>, routes: Routes, host: &Host) -> Result<()> {
        let help = "Events of the cluster that waited too long for room in a queue.";
        let outlet = Outlet {
            intake: Intake::new(&self.id, "kubernetes", &routes, &self.meter),
            waiting: self.waiting.clone(),
            dropped: self.meter.counter(
                "otolith_k8s_signals_dropped_events",
                help,
                &[("receiver", &self.id)],
            ),
        };
        host.receive(|stop| async move {
            let mut election = Election::new(self.lease.clone());
            stop.run_until_cancelled(self.run(&mut election, &outlet)).await;
            election.resign().await;
        });
        Ok(())
    }
}

impl K8sSignals {
    async fn run(&self, election: &mut Election, outlet: &Outlet) {
        let (mut survey, mut collection_due) = (Survey::new(), Instant::now());
        loop {
            let (seen, started) = (self.signals.changes().count(), Instant::now());
            let view = Survey::look(&self.signals, self.node.as_deref(), self.delays.as_deref());
            let rest = SHORTEST_REST.max(started.elapsed() * REST_FACTOR);
            let turn = election.turn(view.mark(), rest).await;
            let is_due = started >= collection_due || turn == Turn::TakeOver;
            if is_due {
                collection_due = started + self.interval;
            }
            let extent = match turn {
                Turn::StandBy { .. } => Extent::Nothing,
                _ if is_due => Extent::Everything,
                _ => Extent::Changes,
            };
            // A refusal is counted where it happens, and the next collection is the retry.
            let events = survey.update(view, extent, &mut |batch| _ = outlet.intake.submit(batch));
            outlet.pass_on(events, turn);
            sleep(rest).await;
            tokio::select! {
                () = self.signals.changes().after(seen) => {}
                () = sleep_until(election.due().map_or(collection_due, |due| due.min(collection_due))) => {}
            }
        }
    }
}

struct Outlet {
    intake: Intake,
    /// It outlives a reload.
    waiting: Arc<Mutex<VecDeque<Event>>>,
    dropped: Counter,
}

impl Outlet {
    fn pass_on(&self, events: Vec<Event>, turn: Turn) {
        let mut waiting = self.waiting.lock();
        waiting.extend(events);
        let submit = |groups| self.intake.submit(Batch::new(Signal::Logs, groups));
        if let Turn::StandBy { exported_until } = turn {
            waiting.retain(|event| event.time > exported_until);
        } else {
            match submit(waiting.iter().map(|event| event.group.clone()).collect()) {
                Ok(()) => waiting.clear(),
                // One that a processor refuses must not hold up the others.
                Err(refusal) if refusal.is_permanent() => {
                    waiting.retain(|event| {
                        submit(vec![event.group.clone()]).is_err_and(|why| !why.is_permanent())
                    });
                }
                Err(_) => {}
            }
        }
        let excess = waiting.len().saturating_sub(MAX_WAITING_EVENTS);
        self.dropped.add(waiting.drain(..excess).count());
    }
}
