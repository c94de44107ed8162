//! The one wrapper around every exporter: queue, store, batch, split, encode once, retry.
//!
//! A [`Lane`] leads from a pipeline into a queue, which joins requests into parcels. A courier takes
//! them out and sends them. A queue outlives a reload; each graph has a tenure of it.
//!
//! For each exporter and signal: enqueued + recovered = sent + queued + dropped, with a reason for
//! each drop.

mod backlog;
mod batching;
mod contents;
mod courier;
mod cuts;
pub mod disk;
mod exporter;
mod lane;
mod ledger;
mod open;
mod parcel;
mod queue;
mod retry;
mod settings;
mod standing;
mod tenure;

use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use self::ledger::Counters;
use self::queue::Queue;
use self::tenure::{Tenure, Terms};
use super::{Commons, Host, Lasting, Meter};
use crate::memory::Budget;
use crate::otlp::Signal;

pub use batching::{BatchMeters, Batching};
pub use exporter::{Exporter, ExporterPlan, Failure, Receipt};
pub use lane::{Lane, Reservation};
pub use settings::Settings;

/// An exporter with its queues: one for each signal, so that none holds up another.
pub struct Delivery {
    id: Arc<str>,
    plan: ExporterPlan,
    /// Each with the batching of its lanes.
    queues: Vec<(Arc<Queue>, Vec<Arc<Batching>>)>,
    meter: Meter,
    budget: Budget,
    lasting: Lasting,
}

impl Delivery {
    pub fn new(id: &str, plan: ExporterPlan, Commons { meter, budget, lasting, .. }: &Commons) -> Self {
        let (meter, budget, lasting) = (meter.clone(), budget.clone(), lasting.clone());
        Self { id: id.into(), plan, queues: Vec::new(), meter, budget, lasting }
    }

    pub fn takes(&self, signal: Signal) -> bool {
        self.plan.signals.contains(&signal)
    }

    /// A way in for one pipeline. Its `batch` processor, if it has one, says how to batch.
    pub fn lane(&mut self, signal: Signal, processor: &Option<Batching>) -> Lane {
        let Self { id, plan: ExporterPlan { settings, tenant_keys, .. }, queues, meter, budget, lasting } =
            self;
        let index = queues.iter().position(|(queue, _)| queue.signal == signal).unwrap_or_else(|| {
            let queue =
                lasting.adopt(&format!("{id} {signal}"), || Queue::new(id.clone(), signal, meter, budget));
            queue.add_gauges(meter);
            settings.storage.iter().for_each(|storage| storage.expect(id, signal));
            queues.push((queue, Vec::new()));
            queues.len() - 1
        });
        let (queue, lanes) = &mut queues[index];
        let batching = Arc::new(settings.batching_after(processor.as_ref()).apart_by(tenant_keys));
        lanes.push(batching.clone());
        Lane::new(queue.clone(), batching, settings.waits_for_result(processor.is_some()))
    }

    /// Does all that can fail. It sends nothing, and leaves a running graph as it is.
    pub fn prepare(self, host: &Host) -> Result<Prepared> {
        let Self { id, plan: ExporterPlan { settings, open, .. }, queues, meter, lasting, .. } = self;
        // The disk comes first, so that a second process fails before it truncates the first's file.
        let writers = queues.iter().map(|(queue, _)| settings.open_storage(&id, queue.signal, &lasting));
        let writers: Vec<_> =
            writers.collect::<Result<_>>().with_context(|| format!("the disk queue of exporters.{id}"))?;
        let exporter: Arc<dyn Exporter> = open(host).with_context(|| format!("exporters.{id}"))?.into();
        let terms = queues.into_iter().zip(writers).map(|((queue, lanes), writer)| {
            let counters = Counters::new(&id, queue.signal, &meter);
            (queue, Terms { exporter: exporter.clone(), settings: settings.clone(), writer, lanes, counters })
        });
        Ok(Prepared { terms: terms.collect(), lasting })
    }
}

pub struct Prepared {
    terms: Vec<(Arc<Queue>, Terms)>,
    lasting: Lasting,
}

impl Prepared {
    /// Begins to send, and takes over what an earlier exporter with the same id has queued.
    pub fn commit(self) -> Delivering {
        let begin = |(queue, terms)| Tenure::begin(queue, terms, &self.lasting);
        Delivering(self.terms.into_iter().map(begin).collect())
    }
}

/// Its methods leave alone each queue that a later graph has taken over.
pub struct Delivering(Vec<Arc<Tenure>>);

impl Delivering {
    /// For an exporter that gets no more data: returns once it has sent all, at its usual pace.
    pub async fn run_dry(&self) {
        join_all(self.0.iter().map(|tenure| tenure.run_dry())).await;
    }

    /// Refuses new data, and hurries to send what is queued until `deadline` comes. Returns how many
    /// records were lost: those that were neither sent nor left on disk.
    pub async fn drain(self, deadline: impl Future<Output = ()>) -> usize {
        let is_late = CancellationToken::new();
        let mut draining = pin!(join_all(self.0.iter().map(|tenure| tenure.drain(&is_late))));
        let lost = tokio::select! {
            lost = &mut draining => lost,
            () = deadline => {
                is_late.cancel();
                draining.await
            }
        };
        lost.into_iter().sum()
    }
}
