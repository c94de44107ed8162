//! The `semconv` processor and `otolith check`.
