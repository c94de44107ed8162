//! `service.telemetry`: Otolith's own logs and metrics.

mod destination;
mod lines;
mod logs;
mod metrics;
mod page;
mod process;
mod push;
mod resource;
mod sampling;
mod views;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use serde::Deserialize;

use self::logs::Logs;
use self::metrics::Metrics;
use self::push::Pusher;
use crate::config::Section;
use crate::memory::Budget;
use crate::pipeline::{Host, Lasting, Meter};

/// How long the last push may hold up an exit.
const LAST_PUSH_GRACE: Duration = Duration::from_secs(2);

pub struct Telemetry {
    pub meter: Meter,
    logs: Logs,
    metrics: Metrics,
    pushers: Vec<Arc<Pusher>>,
}

/// All metrics are cheap enough to keep, so the levels above `none` are alike.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    None,
    Basic,
    Normal,
    Detailed,
}

impl Telemetry {
    pub fn read(config: &Section<'_>, lasting: &Lasting) -> Self {
        pass_over_traces(&config.child("traces"));
        let resource = resource::read(&config.child("resource"));
        let metrics = Metrics::read(&config.child("metrics"), &resource, lasting);
        let logs = Logs::read(&config.child("logs"), resource);
        Self { meter: metrics.meter(), logs, metrics, pushers: Vec::new() }
    }

    /// From now on, the process logs as these settings say.
    pub fn start_logging(&self) {
        self.logs.install();
    }

    pub fn start(&mut self, host: &Host, budget: Budget) -> Result<()> {
        host.publish("summary", move || process::summary(&budget));
        self.metrics.serve(host)?;
        let pushes = self.metrics.pushes().chain(self.logs.pushes());
        self.pushers = pushes.map(|push| push.start(host)).collect::<Result<_>>()?;
        Ok(())
    }

    /// Pushes the last values. Call it once the queues have been drained.
    pub async fn finish(self) {
        let pushes = join_all(self.pushers.iter().map(|pusher| pusher.push()));
        _ = tokio::time::timeout(LAST_PUSH_GRACE, pushes).await;
    }
}

fn pass_over_traces(traces: &Section<'_>) {
    const WHY: &str = "Otolith makes no spans of its own";
    let at_level = traces.child("level");
    if at_level.read::<Option<Level>>().flatten() != Some(Level::None) {
        at_level.no_effect(WHY, "remove it, or write `none`");
    }
    traces.passes_over(&["limits", "processors", "propagators", "sampler"], WHY);
}
