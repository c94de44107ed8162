//! Runs until told to stop, and reloads when told to.

mod watch;

use anyhow::Result;

use self::watch::Watch;
use super::Configuration;
use super::configuration::Attempt;
use super::signals::{self, Signals};
use crate::service::{Opened, Running};
use crate::throttle::UNSAMPLED;

pub async fn run(configuration: &Configuration) -> Result<()> {
    let (mut signals, mut hangups) = (Signals::listen()?, signals::hangups()?);
    let attempt = configuration.first_attempt();
    let mut watch = Watch::new(configuration.watch);
    watch.follow(attempt.problems.files());
    let service = attempt.logged()?;
    watch.warn_if_idle();
    keep_freed_buffers();
    let mut running = tokio::select! {
        running = service.start() => running?,
        () = signals.stop() => return Ok(()),
    };
    tracing::info!("otolith {} is ready", env!("CARGO_PKG_VERSION"));
    loop {
        let next = async {
            tokio::select! {
                _ = hangups.recv() => {}
                () = watch.changed() => {}
            }
            open_next(configuration, &running, &mut watch).await
        };
        match tokio::select! { next = next => next, () = signals.stop() => break } {
            Ok(next) => {
                running.switch_to(next).await;
                tracing::info!(target: UNSAMPLED, "reloaded the configuration");
            }
            Err(cause) => {
                running.note_reload(false);
                tracing::error!(target: UNSAMPLED, "cannot reload, so the old configuration keeps running: {cause:#}");
            }
        }
    }
    tracing::info!("stopping: sending what is queued; a second signal stops at once");
    running.stop(signals.stop()).await
}

async fn open_next(configuration: &Configuration, running: &Running, watch: &mut Watch) -> Result<Opened> {
    watch.look_again();
    let Attempt { built, problems } = configuration.attempt(&running.lasting, &running.budget);
    watch.follow(problems.files());
    problems.log();
    let Some((_, service)) = built else { anyhow::bail!("the new one is not valid") };
    // What stands in the way of a valid one, such as a port in use, may pass.
    running.open(service).await.inspect_err(|_| watch.retry_later())
}

/// glibc hands freed memory back at once, so each request would fault its buffers in again. Once it
/// has seen a block this large freed, it keeps twice as much; see `M_TRIM_THRESHOLD` in mallopt(3).
pub fn keep_freed_buffers() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20)));
}
