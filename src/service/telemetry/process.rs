//! What the process itself uses, under the Collector's names.

use std::sync::LazyLock;
use std::time::Instant;

use opentelemetry::metrics::Meter;
use serde_json::{Value, json};

use crate::memory::Budget;

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The unit of times in `/proc`, on every architecture that Rust has.
const TICKS_PER_SECOND: f64 = 100.0;

/// A name that ends in its unit is given none, which a page would append again.
const MEMORY: [(&str, &str, &str, &str); 3] = [
    ("otelcol_process_memory_rss", "By", "VmRSS:", "Resident memory."),
    ("otelcol_process_runtime_heap_alloc_bytes", "", "RssAnon:", "Resident memory of the heap and stacks."),
    ("otelcol_process_runtime_total_sys_memory_bytes", "", "VmData:", "Memory obtained from the system."),
];

pub fn register(meter: &Meter) {
    let started = *STARTED;
    let uptime =
        meter.f64_observable_counter("otelcol_process_uptime").with_description("Time since the start.");
    uptime.with_unit("s").with_callback(move |it| it.observe(started.elapsed().as_secs_f64(), &[])).build();

    let cpu = meter.f64_observable_counter("otelcol_process_cpu_seconds").with_description("CPU time used.");
    cpu.with_callback(|it| cpu_seconds().into_iter().for_each(|seconds| it.observe(seconds, &[]))).build();

    for (name, unit, line, help) in MEMORY {
        let gauge = meter.u64_observable_gauge(name).with_description(help).with_unit(unit);
        gauge.with_callback(|it| bytes(line).into_iter().for_each(|bytes| it.observe(bytes, &[]))).build();
    }
}

pub fn summary(budget: &Budget) -> Value {
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime_seconds": STARTED.elapsed().as_secs_f64(),
        "memory": { "resident_bytes": bytes("VmRSS:"), "charged_bytes": budget.charged(), "limit_bytes": budget.limit() },
    })
}

/// `utime` and `stime` are the 12th and 13th fields after the command's name; see proc_pid_stat(5).
fn cpu_seconds() -> Option<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    times.map(|ticks| Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND)).sum()
}

fn bytes(line: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|it| it.strip_prefix(line))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
