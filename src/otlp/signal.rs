//! The three kinds of telemetry, and what OTLP calls each of them.

use std::fmt;
use std::ops::{Index, IndexMut};

use super::schema::Message;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Signal {
    Traces,
    Metrics,
    Logs,
}

impl Signal {
    pub const ALL: [Self; 3] = [Self::Traces, Self::Metrics, Self::Logs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Metrics => "metrics",
            Self::Logs => "logs",
        }
    }

    /// What this signal's records are called in counters.
    pub fn records(self) -> &'static str {
        match self {
            Self::Traces => "spans",
            Self::Metrics => "metric_points",
            Self::Logs => "log_records",
        }
    }

    pub fn grpc_path(self) -> &'static str {
        match self {
            Self::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            Self::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            Self::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        }
    }

    pub fn http_path(self) -> &'static str {
        match self {
            Self::Traces => "/v1/traces",
            Self::Metrics => "/v1/metrics",
            Self::Logs => "/v1/logs",
        }
    }

    pub(super) fn request(self) -> Message {
        match self {
            Self::Traces => Message::TracesRequest,
            Self::Metrics => Message::MetricsRequest,
            Self::Logs => Message::LogsRequest,
        }
    }

    pub(super) fn group(self) -> Message {
        match self {
            Self::Traces => Message::ResourceSpans,
            Self::Metrics => Message::ResourceMetrics,
            Self::Logs => Message::ResourceLogs,
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One value for each signal.
#[derive(Clone, Debug, Default)]
pub struct PerSignal<T>([T; 3]);

impl<T> PerSignal<T> {
    pub fn new(value: impl FnMut(Signal) -> T) -> Self {
        Self(Signal::ALL.map(value))
    }
}

impl<T> Index<Signal> for PerSignal<T> {
    type Output = T;

    fn index(&self, signal: Signal) -> &T {
        &self.0[signal as usize]
    }
}

impl<T> IndexMut<Signal> for PerSignal<T> {
    fn index_mut(&mut self, signal: Signal) -> &mut T {
        &mut self.0[signal as usize]
    }
}
