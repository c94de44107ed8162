//! Which replica exports. All of them watch, so any can take over at once.
//!
//! A plain Lease would hide a drain for as long as its term if the leader had just died. So the
//! leader writes a mark of the nodes' states into the Lease before it exports a change of them. A
//! replica that sees such a change, and no such write, takes the Lease without waiting. Only one
//! of two writes can succeed, so a leader that was merely slow does not export the change too.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::cluster::{Lease, LeaseError, LeaseState};
use crate::otlp::made;

const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How long the leader has to write its mark, beside the rest between two of its looks.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Lead,
    /// It leads from now on.
    TakeOver,
    /// Another has exported the events up to that time.
    StandBy {
        exported_until: u64,
    },
}

pub struct Election {
    /// With none, this replica always leads.
    lease: Option<Arc<Lease>>,
    identity: String,
    last: LeaseState,
    /// By this clock, since the replicas' clocks may differ.
    last_changed: Instant,
    due: Instant,
    role: Role,
    mark: Option<String>,
    exported_until: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Leader,
    Standby,
    /// A standby that waits for the leader's mark.
    Challenger,
    /// It may not use the Lease, and duplicates beat silence.
    Unelected,
}

impl Election {
    pub fn new(lease: Option<Arc<Lease>>) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "otolith".to_owned());
        let (identity, now) = (format!("{host}_{:08x}", fastrand::u32(..)), Instant::now());
        Self {
            lease,
            identity,
            last: LeaseState::default(),
            last_changed: now,
            due: now,
            role: Role::Standby,
            mark: None,
            exported_until: 0,
        }
    }

    /// When `turn` must be called again.
    pub fn due(&self) -> Option<Instant> {
        self.lease.as_ref().map(|_| self.due)
    }

    /// `mark` is `None` while the nodes are not known. `lag` is how late the leader may see a change.
    pub async fn turn(&mut self, mark: Option<String>, lag: Duration) -> Turn {
        let Some(lease) = self.lease.clone() else { return Turn::Lead };
        let (did_export, patience) = (self.exports(), PATIENCE + lag);
        let is_news = mark.is_some() && self.mark.is_some() && mark != self.mark;
        self.mark = mark.or(self.mark.take());
        if is_news && self.role == Role::Standby {
            (self.role, self.due) = (Role::Challenger, Instant::now() + patience);
        }
        if Instant::now() >= self.due || (is_news && self.role == Role::Leader) {
            let outcome = self.contend(&lease).await;
            self.settle(outcome);
            self.due = Instant::now() + if self.role == Role::Challenger { patience } else { RENEW_EVERY };
        }
        match (did_export, self.exports()) {
            (true, true) => Turn::Lead,
            (false, true) => Turn::TakeOver,
            (_, false) => Turn::StandBy { exported_until: self.exported_until },
        }
    }

    /// Frees the Lease, so that a rollout leaves no gap.
    pub async fn resign(&self) {
        if let Some(lease) = self.lease.as_ref().filter(|_| self.role == Role::Leader) {
            _ = timeout(
                RENEW_EVERY,
                lease.write(&self.last, None, TERM, self.mark.as_deref().unwrap_or_default()),
            )
            .await;
        }
    }

    fn exports(&self) -> bool {
        matches!(self.role, Role::Leader | Role::Unelected)
    }

    /// Whether this replica holds the Lease.
    async fn contend(&mut self, lease: &Lease) -> Result<bool, LeaseError> {
        if self.role != Role::Leader {
            let seen = lease.read().await?;
            let is_silent = seen.version() == self.last.version();
            self.note(seen);
            if self.role == Role::Challenger && self.last.mark() == self.mark.as_deref() {
                (self.role, self.exported_until) = (Role::Standby, made::now());
            }
            let is_free = self.last.holder().is_none_or(|holder| holder == self.identity)
                || self.last_changed.elapsed() > TERM;
            if !(is_free || (is_silent && self.role == Role::Challenger)) {
                return Ok(false);
            }
        }
        let written = lease
            .write(&self.last, Some(&self.identity), TERM, self.mark.as_deref().unwrap_or_default())
            .await?;
        self.note(written);
        Ok(true)
    }

    fn note(&mut self, state: LeaseState) {
        if state.version() != self.last.version() {
            self.last_changed = Instant::now();
            self.exported_until = self.exported_until.max(state.renewed().min(made::now()));
        }
        if let Some(holder) =
            state.holder().filter(|&holder| holder != self.identity && Some(holder) != self.last.holder())
        {
            tracing::info!("{holder} holds the Lease, so this replica stands by");
        }
        self.last = state;
    }

    fn settle(&mut self, outcome: Result<bool, LeaseError>) {
        let was = self.role;
        self.role = match outcome {
            Ok(true) => Role::Leader,
            Ok(false) if was == Role::Challenger => was,
            // The watches tell of an outage. Nobody else can take the Lease before its term is over.
            Err(LeaseError::Unreachable)
                if was == Role::Unelected || (was == Role::Leader && self.last_changed.elapsed() < TERM) =>
            {
                was
            }
            Err(LeaseError::Forbidden(cause)) => {
                if was != Role::Unelected {
                    tracing::warn!("{cause}; until then, every replica exports the cluster's signals");
                }
                Role::Unelected
            }
            _ => Role::Standby,
        };
        if (was == Role::Leader) != (self.role == Role::Leader) {
            let state = if self.role == Role::Leader { "now leads" } else { "no longer leads" };
            tracing::info!("this replica, {}, {state} the export of the cluster's signals", self.identity);
        }
    }
}
