//! An exporter's queue for one signal, with a lane for each pipeline in which requests are batched.
//!
//! - Whatever has been reserved, is being batched, waits or is being sent counts as `load`.
//! - Bytes are charged by allocation, since a slice keeps all of its allocation alive.
//! - An empty queue takes any one batch, however large, so none is refused for ever.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::settings::{Batching, Capacity, Sizer};
use crate::otlp::{Batch, Request, RequestBuilder, Signal};
use crate::pipeline::{Counter, Meter, Refusal};
use crate::throttle::Throttle;

pub(super) struct Queue {
    pub exporter: Arc<str>,
    pub signal: Signal,
    /// Changes only while `state` is locked.
    pub closed: CancellationToken,
    capacity: Capacity,
    state: Arc<Mutex<State>>,
    /// Wakes the one caller of `next`.
    changed: Notify,
    refused: Counter,
    overflows: Throttle,
}

#[derive(Default)]
struct State {
    lanes: Vec<LaneState>,
    formed: VecDeque<Formed>,
    load: Load,
    reservations: usize,
}

struct LaneState {
    batching: Batching,
    open: Option<Open>,
}

struct Open {
    request: RequestBuilder,
    due: Instant,
}

pub(super) struct Formed {
    pub request: Request,
    pub batching: Batching,
    /// To be released when the request has been dealt with.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Load {
    requests: usize,
    records: usize,
    bytes: usize,
}

impl Load {
    fn size(self, sizer: Sizer) -> usize {
        match sizer {
            Sizer::Requests => self.requests,
            Sizer::Items => self.records,
            Sizer::Bytes => self.bytes,
        }
    }
}

impl Queue {
    pub fn new(exporter: Arc<str>, signal: Signal, capacity: Capacity, meter: &Meter) -> Arc<Self> {
        let state = Arc::<Mutex<State>>::default();
        let labels = [("exporter", &*exporter), ("data_type", signal.name())];
        let gauge = |name, help, sizer| {
            let state = state.clone();
            meter.gauge(name, help, &labels, move || state.lock().load.size(sizer));
        };
        gauge("otelcol_exporter_queue_size", "The queue's content, in its sizer's unit.", capacity.sizer);
        gauge("otolith_exporter_queued_records", "Records that are accepted and not yet sent.", Sizer::Items);
        gauge("otolith_exporter_queued_bytes", "Memory that the queue holds.", Sizer::Bytes);
        meter.gauge(
            "otelcol_exporter_queue_capacity",
            "The limit, in the sizer's unit.",
            &labels,
            move || capacity.size,
        );
        let name = format!("otelcol_exporter_enqueue_failed_{}", signal.records());
        let refused = meter.counter(name, "Records refused because the queue was full.", &labels[..1]);
        let (closed, changed, overflows) = Default::default();
        Arc::new(Self { exporter, signal, closed, capacity, state, changed, refused, overflows })
    }

    pub fn add_lane(self: Arc<Self>, batching: Batching) -> Lane {
        let mut state = self.state.lock();
        state.lanes.push(LaneState { batching, open: None });
        Lane { index: state.lanes.len() - 1, queue: self.clone() }
    }

    /// Refuses all new data, and lets go of what is being batched.
    pub fn close(&self) {
        let _state = self.state.lock();
        self.closed.cancel();
        self.changed.notify_one();
    }

    /// The next request to send; `None` once the queue is closed and has given out everything.
    pub async fn next(&self) -> Option<Formed> {
        loop {
            let next_due = {
                let mut state = self.state.lock();
                let (now, is_closed) = (Instant::now(), self.closed.is_cancelled());
                for lane in 0..state.lanes.len() {
                    state.form_if(lane, |open| is_closed || open.due <= now);
                }
                if !state.formed.is_empty() || (is_closed && state.reservations == 0) {
                    return state.formed.pop_front();
                }
                state.lanes.iter().filter_map(|lane| Some(lane.open.as_ref()?.due)).min()
            };
            match next_due {
                Some(due) => _ = timeout_at(due, self.changed.notified()).await,
                None => self.changed.notified().await,
            }
        }
    }

    /// The records have been sent or dropped.
    pub fn settle(&self, records: usize) {
        self.state.lock().load.records -= records;
    }

    /// A formed request is no longer in memory.
    pub fn release(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.load.requests -= 1;
        state.load.bytes -= bytes;
    }

    pub fn records(&self) -> usize {
        self.state.lock().load.records
    }

    fn has_room(&self, load: Load, records: usize, bytes: usize) -> bool {
        let wanted =
            Load { requests: load.requests + 1, records: load.records + records, bytes: load.bytes + bytes };
        load.bytes == 0
            || (wanted.bytes <= self.capacity.bytes && wanted.size(self.capacity.sizer) <= self.capacity.size)
    }
}

impl State {
    fn form_if(&mut self, lane: usize, is_ready: impl FnOnce(&Open) -> bool) {
        let LaneState { batching, open } = &mut self.lanes[lane];
        if let Some(Open { request, .. }) = open.take_if(|open| is_ready(open)) {
            self.load.requests += 1;
            self.formed.push_back(Formed {
                bytes: request.footprint(),
                request: request.finish(),
                batching: *batching,
            });
        }
    }

    /// Returns whether there is news for the caller of `next`.
    fn append(&mut self, lane: usize, batch: &Batch) -> bool {
        let (batching, formed_before) = (self.lanes[lane].batching, self.formed.len());
        let (records, bytes) = (batch.records(), batch.encoded_len());
        // Sending early is cheaper than splitting later.
        self.form_if(lane, |Open { request, .. }| {
            request.records() + records > batching.max_records
                || request.encoded_len() + bytes > batching.max_bytes
        });
        let is_new = self.lanes[lane].open.is_none();
        let open =
            || Open { request: RequestBuilder::new(batch.signal()), due: Instant::now() + batching.timeout };
        let request = &mut self.lanes[lane].open.get_or_insert_with(open).request;
        self.load.bytes -= request.footprint();
        request.append(batch);
        self.load.bytes += request.footprint();
        self.load.records += records;
        self.form_if(lane, |Open { request, .. }| {
            batching.timeout.is_zero()
                || request.records() >= batching.send_at_records.min(batching.max_records)
                || request.encoded_len() >= batching.send_at_bytes
        });
        is_new || self.formed.len() > formed_before
    }
}

/// One pipeline's way into a queue.
pub struct Lane {
    queue: Arc<Queue>,
    index: usize,
}

impl Lane {
    /// `held` is what this batch has reserved so far. Where two pipelines share a queue, only the
    /// first asks for room, or a batch could be too large for an empty queue.
    pub fn reserve<'a>(
        &'a self,
        batch: &Batch,
        held: &[Reservation<'_>],
    ) -> Result<Reservation<'a>, Refusal> {
        let (queue, records, bytes) = (&self.queue, batch.records(), batch.encoded_len());
        let is_admitted = held.iter().any(|other| Arc::ptr_eq(&other.lane.queue, queue));
        let mut state = queue.state.lock();
        if queue.closed.is_cancelled() {
            return Err(Refusal::Stopping);
        }
        if !is_admitted && !queue.has_room(state.load, records, bytes) {
            // A queue smaller than a batch must not wait for the batch to fill.
            if state.load.requests == 0 {
                (0..state.lanes.len()).for_each(|lane| state.form_if(lane, |_| true));
                queue.changed.notify_one();
            }
            drop(state);
            queue.refused.add(records);
            if queue.overflows.fault() {
                let (exporter, signal) = (&queue.exporter, queue.signal);
                tracing::warn!(
                    "the {signal} queue of {exporter} is full, so new data is refused until it has room"
                );
            }
            return Err(Refusal::QueueFull(queue.exporter.clone()));
        }
        state.load.records += records;
        state.load.bytes += bytes;
        state.reservations += 1;
        Ok(Reservation { lane: self, records, bytes })
    }
}

/// Room in a queue, given back when dropped.
pub struct Reservation<'a> {
    lane: &'a Lane,
    records: usize,
    bytes: usize,
}

impl Reservation<'_> {
    /// Never fails: a batch that processors have made larger is charged, but still taken.
    pub fn enqueue(self, batch: &Batch) {
        let Lane { queue, index } = self.lane;
        if batch.records() > 0 && queue.state.lock().append(*index, batch) {
            queue.changed.notify_one();
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let queue = &self.lane.queue;
        let mut state = queue.state.lock();
        state.load.records -= self.records;
        state.load.bytes -= self.bytes;
        state.reservations -= 1;
        if queue.closed.is_cancelled() {
            queue.changed.notify_one();
        }
    }
}
