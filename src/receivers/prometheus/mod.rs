//! Scrapes what a `prometheus.yml` describes, or what monitors or a target allocator ask for.

mod claims;
mod daemon_set;
mod debut;
mod jobs;
mod listing;
mod pool;
mod scheduler;
mod task;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use self::jobs::{Jobs, Plan};
use self::scheduler::Scheduler;
use self::task::Outlet;
use crate::memory::Budget;
use crate::otlp::Signal;
use crate::pipeline::{Context, Coverage, Host, Intake, Lasting, Meter, Receiver, Routes};
use crate::prometheus::{self, Environment, Share};

struct Prometheus {
    plan: Plan,
    scheduler: Arc<Scheduler>,
    coverage: Arc<Coverage>,
    meter: Meter,
    lasting: Lasting,
    budget: Budget,
}

pub fn build(cx: &Context<'_>) -> Option<Box<dyn Receiver>> {
    let share = Share::read(&cx.service.child("scrape"));
    let environment = Environment { receiver: &cx.config, clusters: cx.clusters, share: &share };
    let (at_file, at_inline) = (cx.config.child("config_file"), cx.config.child("config"));
    let (pools, reader) = match at_file.read::<Option<PathBuf>>().flatten() {
        Some(path) => {
            if at_inline.is_set() {
                at_inline.refuse("`config_file` is set too", "keep one of them");
            }
            prometheus::read_file(&at_file, &path, &environment)
        }
        None => prometheus::read_inline(&at_inline, &environment),
    };
    if !cx.config.is_asked_for("nameservers") {
        cx.config.child("nameservers").no_effect("no job has `dns_sd_configs`", "remove it");
    }
    let plan = Plan {
        receiver: cx.id.into(),
        fixed: pools.into_iter().map(Arc::new).collect(),
        source: prometheus::operator::read(&environment, reader),
        yields: cx.config.child("unless_scraped").read().flatten().unwrap_or(false),
        share,
    };
    Some(Box::new(Prometheus {
        plan,
        scheduler: cx.service.shared(),
        coverage: cx.service.shared(),
        meter: cx.meter.clone(),
        lasting: cx.lasting.clone(),
        budget: cx.budget.clone(),
    }))
}

impl Receiver for Prometheus {
    fn signals(&self) -> &'static [Signal] {
        &[Signal::Metrics]
    }

    fn start(self: Box<Self>, routes: Routes, host: &Host) -> Result<()> {
        let Self { plan, scheduler, coverage, meter, lasting, budget } = *self;
        let help = "Scraped series that have no form in OTLP, counted at each scrape.";
        let outlet = Outlet {
            intake: Intake::new(&plan.receiver, "http", &routes, &meter),
            left_out: meter.counter("otolith_scrape_left_out_series", help, &[("receiver", &plan.receiver)]),
            deferred: meter.counter(
                "otolith_scrapes_deferred",
                "Scrapes that waited for memory.",
                &[("receiver", &plan.receiver)],
            ),
            budget,
        };
        let jobs = Arc::new(Jobs::new(plan, outlet, &lasting));
        coverage.add(&routes, jobs.covered.clone());
        scheduler.add(jobs.clone(), host, &lasting);
        host.publish_searchable("targets", move |search| listing::of(&jobs, &scheduler.claims, search));
        Ok(())
    }
}
