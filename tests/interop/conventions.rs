//! The semantic conventions, against real instrumentation and the registry's own files.

use std::collections::{BTreeMap, BTreeSet};

use opentelemetry_proto::tonic::metrics::v1::metric::Data;

use super::collector::to_backend;
use crate::conventions::{findings, report};
use crate::support::backend::Backend;
use crate::support::otolith::{Folder, Otolith, relay};
use crate::support::process::Process;
use crate::support::telemetry::{Export, texts};
use crate::support::{peers, unused_address};

const APP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/http_app.py");
const MODE: &str = "OTEL_SEMCONV_STABILITY_OPT_IN";

#[test]
#[ignore = "needs the Python SDK"]
fn python_http_instrumentation_fails_the_check_in_its_old_mode_only() {
    let (python, port) = (peers::path("python", "python"), unused_address().port().to_string());
    let arguments = ["check", "--format", "json", "--", python.to_str().unwrap(), APP, &port];
    let old = Folder::new().run(&arguments);
    assert_eq!(old.code, Some(1), "{}", old.stderr);
    let old = report(old);
    for name in
        ["http.method", "http.target", "net.peer.name", "http.client.duration", "http.server.duration"]
    {
        assert!(
            findings(&old).any(|finding| finding["id"] == "deprecated" && finding["name"] == name),
            "{name}"
        );
    }
    Folder::new().run_with(&[(MODE, "http")], &arguments).success();
}

/// What the app exports in `mode`, once it has been through `processors`.
async fn exported(mode: &str, processors: &str, port: &str) -> Vec<Export> {
    let backend = Backend::start().await;
    let mut otolith = Otolith::start(&relay(processors, &to_backend(&backend)), &[]).await;
    let endpoint = format!("http://{}", otolith.http().await);
    let mut app = Process::spawn(
        peers::command("python", "python")
            .args([APP, port])
            .envs([(MODE, mode), ("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]),
    );
    assert_eq!((app.exit().await, otolith.terminate().await), (Some(0), Some(0)));
    backend.accepted()
}

/// The attributes of each span, under its kind, and of each metric's point, under its name and unit.
fn records(exports: &[Export]) -> BTreeMap<String, BTreeMap<String, String>> {
    let spans = exports
        .iter()
        .flat_map(Export::spans)
        .map(|span| (format!("{:?} span", span.kind()), texts(&span.attributes)));
    let points = exports.iter().flat_map(Export::metrics).map(|metric| {
        let attributes = match metric.data.as_ref().unwrap() {
            Data::Histogram(histogram) => &histogram.data_points[0].attributes,
            Data::Sum(sum) => &sum.data_points[0].attributes,
            other => panic!("{other:?}"),
        };
        (format!("{} in {}", metric.name, metric.unit), texts(attributes))
    });
    let mut records = BTreeMap::new();
    spans.chain(points).for_each(|(name, attributes)| assert!(records.insert(name, attributes).is_none()));
    records
}

#[tokio::test]
#[ignore = "needs the Python SDK"]
async fn remapped_python_http_telemetry_agrees_with_its_stable_mode() {
    let port = unused_address().port().to_string();
    let stable = records(&exported("http", "{}", &port).await);
    for mode in ["", "http/dup"] {
        let (folder, exports) = (Folder::new(), exported(mode, "{semconv: }", &port).await);
        let lines =
            folder.write("remapped", Vec::from_iter(exports.iter().map(Export::to_json)).join(&b'\n'));
        let found = report(folder.run(&["check", "--format", "json", &lines]));
        assert!(findings(&found).all(|finding| finding["id"] != "deprecated"), "{found:#}");

        let remapped = records(&exports);
        assert_eq!(Vec::from_iter(remapped.keys()), Vec::from_iter(stable.keys()));
        let mut lacking = BTreeSet::new();
        for (record, key, value) in
            stable.iter().flat_map(|(record, all)| all.iter().map(move |(k, v)| (record, k, v)))
        {
            // In stable mode the ASGI instrumentation leaves the port in `server.address`.
            let plain = |value: &str| value.trim_end_matches(&format!(":{port}")).to_owned();
            match remapped[record].get(key) {
                None => _ = lacking.insert(format!("{record}: {key}")),
                Some(_) if key == "client.port" => {}
                Some(found) => assert_eq!(plain(found), plain(value), "{mode}: {record}: {key}"),
            }
        }
        // The old mode has no attribute for these.
        let never_recorded = [
            "Client span: network.peer.address",
            "Client span: network.peer.port",
            "Client span: network.protocol.version",
            "Server span: url.query",
        ];
        assert_eq!(Vec::from_iter(lacking), never_recorded[..if mode.is_empty() { 4 } else { 0 }], "{mode}");
    }
}

mod corpus {
    use otolith::internal::{Registry, Rules};
    use serde_json::Value;

    use crate::conventions::report;
    use crate::interop::corpus::{files, path};
    use crate::support::otolith::Folder;

    #[test]
    #[ignore = "needs the corpus"]
    fn the_built_in_table_is_what_the_registry_gives() {
        let table = Folder::new().run(&["conventions", path("semconv").to_str().unwrap()]).success();
        assert!(
            table == include_str!("../../conformance/conventions.json"),
            "regenerate it: see conformance/README.md"
        );
    }

    /// Reads the registry without Otolith's loader.
    #[test]
    #[ignore = "needs the corpus"]
    fn the_rules_agree_with_the_registrys_own_files() {
        let mut attributes = serde_json::Map::new();
        for file in files("semconv/model", "yaml") {
            let model: Value = serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
            let holders = model["groups"].as_array().into_iter().flatten().chain([&model]);
            for attribute in holders.flat_map(|holder| holder["attributes"].as_array()).flatten() {
                let key = attribute["id"].as_str().or(attribute["key"].as_str());
                attributes.extend(key.map(|key| (key.to_owned(), attribute.clone())));
            }
        }
        for rule in Rules::stable().attributes.iter().filter(|rule| rule.from != "event.name") {
            let new = &attributes[&rule.to];
            assert!(new["stability"] == "stable" && new["deprecated"].is_null(), "{}", rule.to);
        }
        let latest = Rules::latest(&Registry::built_in()).attributes;
        let renamed =
            attributes.iter().filter_map(|(old, it)| Some((old, it["deprecated"]["renamed_to"].as_str()?)));
        let has_rule =
            |(old, new): (&String, &str)| latest.iter().any(|rule| rule.from == *old && rule.to == new);
        assert_eq!(renamed.clone().count(), 97);
        assert_eq!(Vec::from_iter(renamed.filter(|&pair| !has_rule(pair))), []);
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn real_exporters_pass_and_real_configurations_can_be_searched() {
        for page in files("exporters", "prom") {
            Folder::new().run(&["check", page.to_str().unwrap()]).success();
        }
        let found = report(Folder::new().run(&[
            "check",
            "--format",
            "json",
            "--queries",
            path("configs").to_str().unwrap(),
        ]));
        assert!(crate::conventions::findings(&found).any(|finding| finding["name"] == "container.image.tag"));
    }
}
