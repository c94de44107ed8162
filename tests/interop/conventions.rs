//! The conventions, against real instrumentation and the real registry.
