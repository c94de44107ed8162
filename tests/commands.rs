//! The commands as a newcomer meets them.

use otolith::internal::Signal;

use crate::pages::points;
use crate::scraping::{TEXT, target};
use crate::support::assert_has;
use crate::support::backend::Backend;
use crate::support::client::send;
use crate::support::otolith::{ANY_METRICS_PORT, Folder, Otolith, command, relay};
use crate::support::server::response;
use crate::support::telemetry::{Export, field, spans, texts};

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cluster.yaml");

#[test]
fn the_demo_shows_records_before_and_after() {
    let expected = [
        "traces: 2 sent, 2 received",
        "metrics: 13 sent, 15 received",
        "+     otolith.podgroup.name=\"finetune-ranks\"\n",
        "draining: node gpu-3 of pod finetune-1",
        "logs: 1 sent, 1 received",
        "-         http.method=\"POST\"\n+         http.request.method=\"POST\"\n",
        "+     k8s.deployment.name=\"checkout\"\n",
        "+     k8s.statefulset.name=\"inference\"\n",
    ];
    assert_has(&Folder::new().run(&["demo"]).success(), &expected);
}

#[tokio::test]
async fn flags_alone_scrape_take_otlp_enrich_rename_and_export() {
    let (backend, exporter) =
        (Backend::start().await, target(|_| response(200, &[TEXT], "waiting 3\n")).await);
    let (scrape, export) =
        (format!("http://{}/metrics", exporter.address), format!("grpc://{}", backend.address));
    let mut command = command(&[
        "--scrape",
        &scrape,
        "--export",
        &export,
        "--k8s-snapshot",
        SNAPSHOT,
        "--set",
        ANY_METRICS_PORT,
    ]);
    command.args([
        "--set",
        "receivers.otlp.protocols={grpc: {enabled: false}, http: {endpoint: 'localhost:0'}}",
    ]);
    let otolith = Otolith::spawn(&mut command).ready().await;

    let scraped = backend.records(6).await.remove(0);
    assert_eq!(
        (&*points(&scraped)[0], &*scraped.resource()["k8s.pod.name"]),
        ("gauge waiting{} 3", "inference-0")
    );
    send(otolith.http().await, &spans(0..1)).await;
    let relayed = backend.records(7).await.remove(1);
    assert_eq!(relayed.resource()["k8s.namespace.name"], "ml");
    assert!(texts(&relayed.spans().next().unwrap().attributes).contains_key("url.full"));
}

#[tokio::test]
async fn what_stops_a_start_is_one_line_with_the_cause_and_the_fix() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, folder) = (taken.local_addr().unwrap(), Folder::new());
    let kept = folder.write("out.jsonl", "the first copy's data");
    let config = relay(
        "{}",
        &format!(
            "{{file: {{path: {kept}}}, otlp_grpc: {{endpoint: 'localhost:1', tls: {{insecure: true}}}}}}"
        ),
    );
    let reader = format!(
        "service.telemetry.metrics.readers=[{{pull: {{exporter: {{prometheus: {{port: {}}}}}}}}}]",
        address.port()
    );
    for (setting, expected) in [
        (
            format!("receivers.otlp.protocols.grpc.endpoint={address}"),
            ["already in use", "`receivers.otlp.protocols.grpc.endpoint`"],
        ),
        (reader, ["already in use", "metrics.level=none"]),
        (
            "exporters.file.path=/nonexistent/out".to_owned(),
            ["exporters.file: cannot open /nonexistent/out", "`create_directory: true`"],
        ),
        (
            "exporters={file: {append: true}, otlp_grpc: {tls: {ca_file: /nonexistent}}}".to_owned(),
            ["cannot load the CA", "/nonexistent"],
        ),
    ] {
        let mut otolith = Otolith::spawn(&mut Otolith::configured(&config, &[&setting]));
        assert_eq!(otolith.exit().await, Some(2));
        assert_has(&otolith.line_with("error: ").await, &expected);
    }
    assert_eq!(std::fs::read_to_string(kept).unwrap(), "the first copy's data");
}

#[tokio::test]
async fn the_telemetry_levels_silence_logs_and_metrics() {
    let config = relay("{}", "{debug: }");
    let mut otolith =
        Otolith::start(&config, &["service.telemetry={metrics: {level: none}, logs: {encoding: json}}"])
            .await;
    otolith.terminate().await;
    assert!(!otolith.output().contains("telemetry.metrics"));
    assert!(otolith.output().lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()));

    let address = crate::support::unused_address();
    let settings =
        ["service.telemetry.logs.level=WARN", &format!("receivers.otlp.protocols.http.endpoint={address}")];
    let mut otolith = Otolith::spawn(&mut Otolith::configured(&config, &settings));
    crate::support::peers::wait_for_port(address).await;
    assert_eq!((otolith.terminate().await, &*otolith.output()), (Some(0), ""));
}

#[test]
fn components_lists_types_with_their_older_names() {
    let listed: serde_json::Value =
        serde_saphyr::from_str(&Folder::new().run(&["components"]).success()).unwrap();
    let grpc =
        listed["exporters"].as_array().unwrap().iter().find(|entry| entry["name"] == "otlp_grpc").unwrap();
    assert_eq!(grpc["aliases"][0], "otlp");
}

#[test]
fn preview_reads_each_form_of_file() {
    let (folder, request) = (Folder::new(), spans(0..2));
    folder.write("config.yaml", relay("{}", "{debug: }"));
    let (protobuf, json) = (request.encode(), String::from_utf8(request.to_json()).unwrap());
    let pretty =
        serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(&json).unwrap()).unwrap();
    let framed = [&(protobuf.len() as u32).to_be_bytes()[..], &protobuf].concat();
    for (form, content, count) in [
        ("pretty JSON from Windows", format!("\u{feff}{}", pretty.replace('\n', "\r\n")).into_bytes(), 1),
        ("JSON lines", format!("{json}\n\n{{}}\n{json}\n").into_bytes(), 2),
        ("protobuf", protobuf, 1),
        ("framed protobuf", framed.repeat(3), 3),
    ] {
        let lines =
            folder.run(&["preview", "--config", "config.yaml", &folder.write("capture", content)]).success();
        let read: Vec<_> =
            lines.lines().map(|line| Export::from_json(Signal::Traces, line.as_bytes())).collect();
        assert_eq!(read, vec![request.clone(); count], "{form}");
    }
    for page in [
        "\n# TYPE a counter\r\na 1\r\n\r\n",
        "# TYPE a counter\na_total 1\n# EOF\n",
        "{\"a\"} 1\n# TYPE a counter",
    ] {
        assert_has(
            &folder.run(&["preview", &folder.write("page", page)]).success(),
            &[r#""isMonotonic":true"#],
        );
    }
}

#[test]
fn preview_says_why_it_cannot_read_a_file() {
    let folder = Folder::new();
    let ambiguous = field(1, &field(2, &field(2, &[])));
    for (content, expected) in [
        (ambiguous.clone(), "say which with --signal"),
        (Vec::new(), "it is empty"),
        (b"{\"spans\": []}".into(), "expected exactly one of `resourceSpans`"),
        (b"{\"resourceLogs\": []}\n{\"resourceLogs\": [".into(), "line 2"),
        (b"hello, world".into(), "neither OTLP nor a metrics page: line 1"),
        ([&[0, 0, 1, 0][..], &ambiguous].concat(), "the file ends before the request does"),
    ] {
        assert_has(
            &folder.run(&["preview", &folder.write("capture", content)]).failure(2),
            &["capture: ", expected],
        );
    }
    assert_has(
        &folder.run(&["preview", &folder.write("app-logs.pb", &ambiguous)]).success(),
        &["resourceLogs"],
    );
    assert_has(&folder.run(&["preview", "--signal", "traces", "app-logs.pb"]).success(), &["resourceSpans"]);
}

#[test]
fn preview_diff_marks_what_changed() {
    let folder = Folder::new();
    let diff = folder.run(&["preview", "--diff", &folder.write("in.pb", spans(0..1).encode())]).success();
    assert_has(
        &diff,
        &[
            "+++ pipeline traces\n",
            "-         http.status_code=200\n+         http.response.status_code=200\n",
        ],
    );
}
