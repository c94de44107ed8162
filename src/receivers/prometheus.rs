//! Scrapes each target on its own task, so that a slow one delays no other.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::sync::CancellationToken;

use crate::net;
use crate::otlp::Signal;
use crate::pipeline::{Context, Counter, Host, Intake, Meter, Receiver, Routes};
use crate::prometheus::{Scraper, Target, read_jobs};

struct Prometheus {
    id: String,
    jobs: Vec<Vec<Target>>,
    meter: Meter,
}

pub fn build(cx: &Context<'_>) -> Option<Box<dyn Receiver>> {
    let jobs = read_jobs(&cx.config.child("config"));
    Some(Box::new(Prometheus { id: cx.id.to_owned(), jobs, meter: cx.meter.clone() }))
}

impl Receiver for Prometheus {
    fn signals(&self) -> &'static [Signal] {
        &[Signal::Metrics]
    }

    fn start(self: Box<Self>, routes: Routes, host: &Host) -> Result<()> {
        let help = "Scraped series that have no form in OTLP, counted at each scrape.";
        let outlet = Arc::new(Outlet {
            intake: Intake::new(&self.id, "http", &routes, &self.meter),
            left_out: self.meter.counter("otolith_scrape_left_out_series", help, &[("receiver", &self.id)]),
        });
        for mut targets in self.jobs {
            let mut seen = HashSet::new();
            targets.retain(|target| seen.insert(target.identity()));
            let Some(job) = targets.first().map(|target| target.job.clone()) else { continue };
            let connector = job.tls.connector(targets.iter().any(|target| target.url.is_https()), false);
            let client = net::http_client(
                connector.with_context(|| format!("receivers.{}: job {:?}", self.id, job.name))?,
            );
            // The first target is scraped at once, and the others are spread over the interval.
            let spacing = job.interval / targets.len() as u32;
            for (target, index) in targets.into_iter().zip(0..) {
                let scraper = Scraper::new(target, client.clone());
                host.receive(|stop| {
                    scrape_until(stop, scraper, spacing * index, job.interval, outlet.clone())
                });
            }
        }
        Ok(())
    }
}

struct Outlet {
    intake: Intake,
    left_out: Counter,
}

async fn scrape_until(
    stop: CancellationToken,
    mut scraper: Scraper,
    offset: Duration,
    every: Duration,
    outlet: Arc<Outlet>,
) {
    let mut ticks = interval_at(Instant::now() + offset, every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let scrape_for_ever = async {
        loop {
            ticks.tick().await;
            let scrape = scraper.scrape().await;
            outlet.left_out.add(scrape.series_left_out);
            // A refusal is counted and logged where it happens, and the next scrape is the retry.
            _ = outlet.intake.submit(scrape.batch);
        }
    };
    stop.run_until_cancelled(scrape_for_ever).await;
}
