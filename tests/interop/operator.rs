//! Monitors and discovery, against a real API server.
