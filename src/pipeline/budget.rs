//! The memory budget's own metrics.

use super::{Counter, Meter};
use crate::memory::Budget;
use crate::otlp::Signal;

impl Meter {
    pub fn watch_budget(&self, budget: &Budget) {
        let (of_limit, of_charges) = (budget.clone(), budget.clone());
        let help = "The memory in use at which senders are refused.";
        self.gauge("otolith_memory_soft_limit_bytes", help, &[], move || of_limit.limit());
        let help = "The memory that requests, queues and connections hold.";
        self.gauge("otolith_memory_charged_bytes", help, &[], move || of_charges.charged());
    }

    pub fn refused_by_limiter(&self, signal: Signal, limiter: &str) -> Counter {
        let name = format!("otelcol_processor_memory_limiter_refused_{}", signal.records());
        self.counter(
            name,
            "Records refused at the memory limit: one for each request.",
            &[("processor", limiter)],
        )
    }
}
