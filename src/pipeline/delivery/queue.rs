//! An exporter's queue for one signal. It outlives a reload, with its contents and its counters.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::contents::Contents;
use super::ledger::Ledger;
use super::tenure::Tenure;
use crate::memory::{Budget, Charge};
use crate::otlp::Signal;
use crate::pipeline::Meter;

pub(super) struct Queue {
    pub exporter: Arc<str>,
    pub signal: Signal,
    pub ledger: Ledger,
    pub budget: Budget,
    /// Wakes all that wait for something to send, for room, or for the end.
    pub changed: Notify,
    /// Senders that wait for room do so in turn.
    pub line: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

pub(super) struct State {
    /// `None` before the first graph has begun, and after the last has drained.
    pub tenure: Option<Arc<Tenure>>,
    pub contents: Contents,
    /// Parcels that couriers have taken, whichever tenure they serve.
    pub in_flight: usize,
    /// A stretch of the disk is being read, and nothing may overtake it.
    pub is_reading: bool,
    /// Held while the queue is one of those that split half of the budget between them.
    pub sharing: Option<Arc<Sharing>>,
    charge: Charge,
}

/// Its holders are counted.
pub(super) struct Sharing;

impl Queue {
    pub fn new(exporter: Arc<str>, signal: Signal, meter: &Meter, budget: &Budget) -> Self {
        let state = State {
            tenure: None,
            contents: Contents::default(),
            in_flight: 0,
            is_reading: false,
            sharing: None,
            charge: budget.charge(0),
        };
        Self {
            ledger: Ledger::new(&exporter, signal, meter),
            exporter,
            signal,
            budget: budget.clone(),
            changed: Notify::new(),
            line: tokio::sync::Mutex::default(),
            state: Mutex::new(state),
        }
    }

    /// The one way to the state, so that the budget always knows what it holds.
    pub fn with<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let outcome = act(state);
        state.charge.set(state.contents.memory());
        outcome
    }

    /// Like [`Self::with`], for what someone may be waiting for.
    pub fn change<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let outcome = self.with(act);
        self.changed.notify_waiters();
        outcome
    }

    pub async fn until(&self, is_met: impl Fn(&mut State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if self.with(&is_met) {
                return;
            }
            changed.await;
        }
    }

    pub fn add_gauges(self: &Arc<Self>, meter: &Meter) {
        let labels = [("exporter", &*self.exporter), ("data_type", self.signal.name())];
        let gauge = |name, help, read: fn(&Tenure, &State) -> usize| {
            let queue = Arc::downgrade(self);
            let read = move |state: &mut State| Some(read(state.tenure.as_ref()?, state));
            meter.gauge(name, help, &labels, move || {
                queue.upgrade().and_then(|it| it.with(read)).unwrap_or(0)
            });
        };
        gauge("otelcol_exporter_queue_size", "The queue's content, in its sizer's unit.", Tenure::size);
        gauge("otelcol_exporter_queue_capacity", "The limit, in the sizer's unit.", Tenure::capacity);
        gauge(
            "otelcol_exporter_in_flight_requests",
            "Requests that are being sent, or wait to be sent again.",
            |_, state| state.in_flight,
        );
        gauge(
            "otolith_exporter_queued_records",
            "Records that are accepted and not yet sent.",
            |_, state| state.contents.records(),
        );
        gauge("otolith_exporter_queued_bytes", "Memory that the queue holds.", |_, state| {
            state.contents.memory()
        });
        gauge("otolith_exporter_stored_bytes", "The size of the queue's files.", |tenure, _| {
            tenure.writer.as_ref().map_or(0, |writer| writer.used_bytes() as usize)
        });
    }
}
