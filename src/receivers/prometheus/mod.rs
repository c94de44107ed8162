//! Scrapes what a `prometheus.yml` describes.

mod listing;
mod pool;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use self::pool::{Outlet, RunningPool};
use crate::otlp::Signal;
use crate::pipeline::{Context, Host, Intake, Meter, Receiver, Routes};
use crate::prometheus::{self, Environment, Pool, Share};

struct Prometheus {
    id: String,
    pools: Vec<Pool>,
    share: Share,
    meter: Meter,
}

pub fn build(cx: &Context<'_>) -> Option<Box<dyn Receiver>> {
    let share = Share::read(&cx.service.child("scrape"));
    let environment = Environment { clusters: cx.clusters, share: &share };
    let (at_file, at_inline) = (cx.config.child("config_file"), cx.config.child("config"));
    let pools = match at_file.read::<Option<PathBuf>>().flatten() {
        Some(path) => {
            if at_inline.is_set() {
                at_inline.refuse("`config_file` is set too", "keep one of them");
            }
            prometheus::read_file(&at_file, &path, &environment)
        }
        None => prometheus::read_inline(&at_inline, &environment),
    };
    Some(Box::new(Prometheus { id: cx.id.to_owned(), pools, share, meter: cx.meter.clone() }))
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
        for pool in self.pools {
            let pool = Arc::new(RunningPool::new(pool, self.share.clone(), outlet.clone()));
            let listed = pool.clone();
            host.publish("targets", move || listing::of(&listed));
            host.receive(|stop| async move { _ = stop.run_until_cancelled(pool.run()).await });
        }
        Ok(())
    }
}
