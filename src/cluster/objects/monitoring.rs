//! The Prometheus Operator's kinds.
