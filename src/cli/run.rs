//! Runs until told to stop.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Configuration;

pub async fn run(configuration: &Configuration) -> Result<()> {
    let (_, service) = configuration.build()?;
    service.start_logging();
    keep_freed_buffers();
    let mut signals = Signals::listen()?;
    let running = tokio::select! {
        running = service.start() => running?,
        () = signals.stop() => return Ok(()),
    };
    tracing::info!("otolith {} is ready", env!("CARGO_PKG_VERSION"));
    signals.stop().await;
    tracing::info!("stopping: sending what is queued; a second signal stops at once");
    running.stop(signals.stop()).await
}

/// glibc hands freed memory back at once, so each request would fault its buffers in again. Once it
/// has seen a block this large freed, it keeps twice as much; see `M_TRIM_THRESHOLD` in mallopt(3).
pub fn keep_freed_buffers() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20)));
}

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    pub async fn stop(&mut self) {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => return,
                _ = self.interrupt.recv() => return,
                // Left to its default, it would end the process and lose the queues.
                _ = self.hangup.recv() => tracing::warn!("SIGHUP does not reload; restart to use a new configuration"),
            }
        }
    }
}
