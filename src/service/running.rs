//! A service at work: one graph at a time, until it is stopped.
//!
//! At a reload the next graph is opened beside this one. Only when nothing more can fail does it
//! take over the listeners, queues and scrapes that both have.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Service;
use super::telemetry::Telemetry;
use crate::cluster::Caches;
use crate::memory::{Budget, Limiters};
use crate::pipeline::delivery::{Delivering, Prepared};
use crate::pipeline::{Host, Lasting};

/// At shutdown, how long requests under way have to finish, and then the queues to empty.
/// Together they fit well inside the 30 s that Kubernetes allows by default.
const RECEIVER_GRACE: Duration = Duration::from_secs(3);
const EXPORTER_GRACE: Duration = Duration::from_secs(10);
/// How long an exporter that a reload has removed may go on sending.
const REMOVED_EXPORTER_GRACE: Duration = Duration::from_mins(5);

/// A graph that is ready to run.
pub struct Opened {
    pub(super) host: Host,
    pub(super) deliveries: Vec<Prepared>,
    pub(super) caches: Caches,
    pub(super) telemetry: Telemetry,
    pub(super) limiters: Arc<Limiters>,
}

struct Graph {
    host: Host,
    deliveries: Vec<Delivering>,
    caches: Caches,
    telemetry: Telemetry,
}

pub struct Running {
    graph: Graph,
    pub lasting: Lasting,
    pub budget: Budget,
    /// Earlier graphs that are still sending. Each ends with the number of records that it lost.
    retired: JoinSet<usize>,
    stopping: CancellationToken,
    out_of_time: CancellationToken,
    is_up_to_date: Arc<AtomicBool>,
}

impl Opened {
    fn commit(self, budget: &Budget, is_up_to_date: &Arc<AtomicBool>) -> Graph {
        let Self { host, deliveries, caches, telemetry, limiters } = self;
        let is_current = is_up_to_date.clone();
        host.publish("summary", move || json!({ "is_reload_refused": !is_current.load(Ordering::Relaxed) }));
        let (help, is_up_to_date) = ("1 unless the last reload was refused.", is_up_to_date.clone());
        telemetry.meter.gauge("otolith_config_last_reload_successful", help, &[], move || {
            is_up_to_date.load(Ordering::Relaxed).into()
        });
        let deliveries = deliveries.into_iter().map(Prepared::commit).collect();
        budget.set_limit(limiters.limit());
        host.let_data_flow();
        Graph { host, deliveries, caches, telemetry }
    }
}

impl Running {
    pub(super) fn new(opened: Opened, lasting: Lasting, budget: Budget) -> Self {
        let is_up_to_date = Arc::new(true.into());
        let (graph, (retired, stopping, out_of_time)) =
            (opened.commit(&budget, &is_up_to_date), Default::default());
        Self { graph, lasting, budget, retired, stopping, out_of_time, is_up_to_date }
    }

    pub fn host(&self) -> &Host {
        &self.graph.host
    }

    /// Opens a service that was built on this one's `lasting` and `budget`. It may be cancelled.
    pub async fn open(&self, next: Service) -> Result<Opened> {
        next.open(Some(&self.graph.caches)).await
    }

    pub async fn switch_to(&mut self, next: Opened) {
        _ = timeout(RECEIVER_GRACE, self.graph.host.retire()).await;
        next.telemetry.start_logging();
        let Graph { host, deliveries, telemetry, .. } =
            std::mem::replace(&mut self.graph, next.commit(&self.budget, &self.is_up_to_date));
        let (stopping, out_of_time) = (self.stopping.clone(), self.out_of_time.clone());
        while self.retired.try_join_next().is_some() {}
        self.retired.spawn(async move {
            _ = timeout(RECEIVER_GRACE, host.close()).await;
            let dry = timeout(REMOVED_EXPORTER_GRACE, join_all(deliveries.iter().map(Delivering::run_dry)));
            stopping.run_until_cancelled(dry).await;
            let lost = drain(deliveries, timeout(EXPORTER_GRACE, out_of_time.cancelled())).await;
            // Until now, its gauges show the queues that it alone has.
            drop(telemetry);
            lost
        });
        self.note_reload(true);
    }

    pub fn note_reload(&self, is_done: bool) {
        self.is_up_to_date.store(is_done, Ordering::Relaxed);
        let labels = [("outcome", if is_done { "done" } else { "refused" })];
        self.graph
            .telemetry
            .meter
            .counter("otolith_config_reloads", "Reloads that were tried.", &labels)
            .add(1);
    }

    /// Stops taking data, then sends what has been taken. `hurry` cuts both grace periods short.
    pub async fn stop(mut self, hurry: impl Future<Output = ()>) -> Result<()> {
        let (Graph { host, deliveries, telemetry, .. }, hurry) = (self.graph, hurry.shared());
        while self.retired.try_join_next().is_some() {}
        tokio::select! {
            () = host.stop_receivers() => {}
            _ = timeout(RECEIVER_GRACE, hurry.clone()) => {}
        }
        self.stopping.cancel();
        let deadline = timeout(EXPORTER_GRACE, hurry.clone()).map(|_| self.out_of_time.cancel());
        let drained = async {
            let (own, earlier) =
                tokio::join!(drain(deliveries, self.out_of_time.cancelled()), self.retired.join_all());
            own + earlier.into_iter().sum::<usize>()
        };
        let left = tokio::select! {
            left = drained => left,
            never = deadline.then(|()| std::future::pending()) => never,
        };
        tokio::select! {
            () = telemetry.finish() => {}
            () = hurry => {}
        }
        ensure!(left == 0, "stopped with {left} accepted records unsent");
        Ok(())
    }
}

/// Returns how many records were lost.
async fn drain(deliveries: Vec<Delivering>, deadline: impl Future) -> usize {
    let deadline = deadline.map(drop).shared();
    join_all(deliveries.into_iter().map(|delivery| delivery.drain(deadline.clone()))).await.into_iter().sum()
}
