//! `otolith check` as a listener, and around a command.

use std::net::SocketAddr;

use otolith::internal::Signal;
use rustix::process::{self, Pid};
use tonic::Code;

use super::{legacy_span_violations, violations};
use crate::support::client::{Client, compress, frame, post, send};
use crate::support::otolith::{Folder, command};
use crate::support::process::Process;
use crate::support::telemetry::spans;
use crate::support::{assert_has, eventually};

async fn listen(arguments: &[&str]) -> (Process, SocketAddr) {
    let check = Process::spawn(command(&["check", "--listen", "127.0.0.1:0"]).args(arguments));
    let address = check.line_with("listening on ").await.split(' ').nth(2).unwrap().parse().unwrap();
    (check, address)
}

#[tokio::test]
async fn one_port_takes_grpc_and_http_compressed_or_not() {
    let (folder, request) = (Folder::new(), spans(0..1));
    let (mut check, address) = listen(&["--format", "json", "--output", &folder.path("report")]).await;
    for encoding in ["identity", "gzip", "zstd"] {
        let message = frame(encoding != "identity", &compress(encoding, &request.encode()));
        let status =
            Client::new(address, true).call(Signal::Traces, &[("grpc-encoding", encoding)], message).await;
        assert_eq!(status.code(), Code::Ok);
        for (media_type, body) in
            [("application/x-protobuf", request.encode()), ("application/json", request.to_json())]
        {
            let headers = [("content-type", media_type), ("content-encoding", encoding)];
            assert_eq!(post(address, "/v1/traces", &headers, compress(encoding, &body)).await.status, 200);
        }
    }
    assert_eq!(check.terminate().await, Some(1));
    let report = serde_json::from_slice(&std::fs::read(folder.path("report")).unwrap()).unwrap();
    assert_eq!(violations(&report)[..3], legacy_span_violations(9));
}

#[tokio::test]
async fn silence_and_lost_requests_are_failures() {
    let (mut check, _) = listen(&["--idle-timeout", "50ms"]).await;
    assert_eq!(check.exit().await, Some(2));
    assert_has(&check.output(), &["no telemetry arrived"]);

    let (mut check, address) = listen(&["--fail-on", "none"]).await;
    send(address, &spans(0..2)).await;
    post(address, "/v1/logs", &[("content-type", "application/json")], "{").await;
    Client::new(address, true).call(Signal::Metrics, &[], frame(false, b"\xff")).await;
    assert_eq!(check.terminate().await, Some(2));
    assert_has(
        &check.output(),
        &["not valid OTLP", "requests refused: 2", "records checked: 2", "`http.method`"],
    );
}

#[tokio::test]
async fn a_command_is_pointed_at_the_check_and_its_failure_counts() {
    for (status, fail_on, expected) in [("0", "none", 0), ("0", "violation", 1), ("3", "none", 2)] {
        let folder = Folder::new();
        let script = r#"echo "to $OTEL_EXPORTER_OTLP_ENDPOINT$OTEL_EXPORTER_OTLP_TRACES_ENDPOINT$OTEL_EXPORTER_OTLP_HEADERS"
            until [ -e "$1" ]; do sleep 0.02; done; exit "$2""#;
        let mut check = command(&[
            "check",
            "--fail-on",
            fail_on,
            "--",
            "/bin/sh",
            "-c",
            script,
            "sh",
            &folder.path("sent"),
            status,
        ]);
        check.envs([
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:1"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "key=secret"),
        ]);
        let mut check = Process::spawn(&mut check);
        let told = async || check.output().lines().next()?.strip_prefix("to http://").map(str::parse);
        send(eventually("the endpoint", told).await.unwrap(), &spans(0..1)).await;
        folder.write("sent", "");
        assert_eq!(check.exit().await, Some(expected));
        assert_has(&check.output(), &["`http.method` is deprecated"]);
    }
}

#[test]
fn a_command_that_sends_nothing_fails_and_stays_out_of_the_report() {
    let quiet = Folder::new().run(&["check", "--format", "json", "--", "/bin/sh", "-c", "echo chatter"]);
    assert_eq!(quiet.stdout, "");
    assert_has(&quiet.failure(2), &["chatter", "no telemetry arrived"]);
    assert_has(
        &Folder::new().run(&["check", "--", "/nonexistent"]).failure(2),
        &["cannot run `/nonexistent`"],
    );
}

#[tokio::test]
async fn a_signal_ends_the_command_and_still_gives_a_report() {
    for (signal, on_term) in [(process::Signal::TERM, "exit 0"), (process::Signal::INT, "true")] {
        let script = format!(
            r#"trap 'echo asked to stop; {on_term}' TERM; echo "pid $$ $OTEL_EXPORTER_OTLP_ENDPOINT"
            turns=0; while [ $((turns += 1)) -lt 1000 ]; do sleep 0.02; done"#
        );
        let mut check = Process::spawn(&mut command(&["check", "--", "/bin/sh", "-c", &script]));
        let line = check.line_with("pid ").await;
        let (pid, address) = line["pid ".len()..].split_once(" http://").unwrap();
        send(address.parse().unwrap(), &spans(0..1)).await;
        check.signal(signal);
        check.line_with("asked to stop").await;
        if on_term == "true" {
            check.signal(signal);
        }
        check.line_with("a signal stopped the check").await;
        assert!(process::test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_err());
        assert_eq!(check.exit().await, Some(2));
        assert_has(&check.output(), &["`http.method` is deprecated"]);
    }
}
