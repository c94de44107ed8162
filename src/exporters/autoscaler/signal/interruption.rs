//! Holds a signal back while it lacks series that a scrape job has ended, although their pods have not.
//!
//! The `prometheus` receiver says that a job is interrupted, with [`Gap::Interrupted`]. A [`Table`] says
//! when it last lost a series. Only the two together mean that a sum falls short.

use std::time::Instant;

use crate::exporters::autoscaler::table::Table;
use crate::pipeline::{Gap, LONGEST_ROUND};

#[derive(Default)]
pub struct Interruption {
    /// When no interruption was last seen to have any effect.
    whole_at: Option<Instant>,
    /// The one that has been seen since.
    cause: Option<String>,
}

impl Interruption {
    /// An interruption is a signal's affair if it has lost series to it, and until those count again.
    pub fn check(
        &mut self,
        gap: Option<&Gap>,
        load: &Table,
        wake: &Table,
        now: Instant,
    ) -> Result<(), String> {
        // Any part of the wake metric is enough to bring a workload back from zero.
        let tables = [load].into_iter().chain((!load.is_empty()).then_some(wake));
        let whole_at = self.whole_at;
        let mut cut_short =
            tables.filter(|it| it.ended_at.is_some_and(|at| Some(at) > whole_at && now - at < LONGEST_ROUND));
        match (gap, &self.cause) {
            (Some(Gap::Interrupted(why)), _) => {
                self.cause = Some(why.clone());
                cut_short.next().map_or(Ok(()), |_| Err(why.clone()))
            }
            (_, Some(why)) if cut_short.any(Table::awaits_second_points) => Err(why.clone()),
            _ => {
                (self.whole_at, self.cause) = (Some(now), None);
                Ok(())
            }
        }
    }
}
