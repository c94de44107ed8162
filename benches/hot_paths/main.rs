//! The paths that every record takes, on one thread and with no network.

mod samples;
mod spans;
#[path = "../../tests/support/telemetry.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod telemetry;

criterion::criterion_group!(benches, spans::walker, spans::check, samples::parser);
criterion::criterion_main!(benches);
