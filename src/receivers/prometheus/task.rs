//! Scrapes one target on its schedule, and follows changes to its settings.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::memory::Budget;
use crate::pipeline::{Counter, Intake};
use crate::prometheus::{Client, Outcome, Scraper, Target};

/// Prometheus counts in milliseconds, and refuses a sample that has the time of a stale marker.
const AFTER_STALE_MARKERS: Duration = Duration::from_millis(2);

pub struct Outlet {
    pub intake: Intake,
    pub left_out: Counter,
    pub budget: Budget,
    pub deferred: Counter,
}

impl Outlet {
    async fn until_there_is_memory(&self) {
        if self.budget.is_overloaded() {
            self.deferred.add(1);
            self.budget.relief().await;
        }
    }
}

/// A duration is the place of the target within the interval, should its schedule begin anew.
pub enum Change {
    /// The same series come from another URL, or at another pace.
    Move(Target),
    /// The same series are fetched with other settings or credentials.
    Reconnect(Target, Arc<Client>, Duration),
    /// The job has other settings, which may give other series.
    Restart(Target, Arc<Client>, Duration),
}

pub struct Task {
    pub outlet: Arc<ArcSwap<Outlet>>,
    pub is_over_limit: Arc<AtomicBool>,
    pub last: Arc<Mutex<Option<Outcome>>>,
    pub is_heard: Arc<AtomicBool>,
    pub changed: mpsc::UnboundedReceiver<Box<Change>>,
}

impl Task {
    pub async fn run(mut self, target: Target, client: Arc<Client>, first: Instant) {
        let schedule = |first, target: &Target| {
            let mut ticks = interval_at(first, target.interval);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            ticks
        };
        let (mut ticks, mut scraper) = (schedule(first, &target), Scraper::new(target, client));
        loop {
            let change = tokio::select! {
                biased;
                change = self.changed.recv() => change,
                _ = ticks.tick() => match self.scrape(&mut scraper).await {
                    ControlFlow::Continue(()) => continue,
                    ControlFlow::Break(change) => change,
                },
            };
            match change.map(|change| *change) {
                None => return self.end(scraper),
                Some(Change::Move(target)) => {
                    ticks = schedule(Instant::now(), &target);
                    scraper.move_to(target);
                }
                Some(Change::Reconnect(target, client, offset)) => {
                    // Keeping the schedule keeps the job's targets spread over the interval.
                    if ticks.period() != target.interval {
                        ticks = schedule(Instant::now() + offset, &target);
                    }
                    scraper.move_to(target);
                    scraper.use_client(client);
                }
                Some(Change::Restart(target, client, offset)) => {
                    self.end(scraper);
                    ticks = schedule(Instant::now() + AFTER_STALE_MARKERS + offset, &target);
                    scraper = Scraper::new(target, client);
                }
            }
        }
    }

    /// Breaks with a change that came meanwhile. Any but new settings for the same series ends the scrape.
    async fn scrape(&mut self, scraper: &mut Scraper) -> ControlFlow<Option<Box<Change>>> {
        let is_over_limit = self.is_over_limit.load(Ordering::Relaxed);
        let veto = is_over_limit.then_some("the job has more targets than `target_limit`");
        let mut scrape = pin!(async {
            self.outlet.load_full().until_there_is_memory().await;
            scraper.scrape(veto).await
        });
        let mut flow = ControlFlow::Continue(());
        let (batch, outcome) = tokio::select! {
            scraped = &mut scrape => scraped,
            change = self.changed.recv() => {
                if !matches!(change.as_deref(), Some(Change::Reconnect(..))) {
                    return ControlFlow::Break(change);
                }
                flow = ControlFlow::Break(change);
                scrape.await
            }
        };
        let outlet = self.outlet.load();
        outlet.left_out.add(outcome.series_left_out);
        self.is_heard.fetch_or(outcome.error.is_none(), Ordering::Relaxed);
        *self.last.lock() = Some(outcome);
        // A refusal is counted and logged where it happens, and the next scrape is the retry.
        _ = outlet.intake.submit(batch);
        flow
    }

    fn end(&self, scraper: Scraper) {
        self.is_heard.store(false, Ordering::Relaxed);
        if self.last.lock().take().is_some() {
            _ = self.outlet.load().intake.submit(scraper.end());
        }
    }
}
