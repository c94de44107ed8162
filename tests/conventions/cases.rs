//! Runs the files in `conformance/cases`, whose form `conformance/README.md` gives.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use otolith::internal::{Batch, Emit, Encoding, Origin, Registry, Remap, Rules, Signal};
use serde_json::{Value, json};

use super::{findings, report};
use crate::support::otolith::{Finished, Folder, command, relay};
use crate::support::telemetry::Export;

fn conformance(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("conformance").join(path)
}

fn read(path: &Path) -> Value {
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options(&std::fs::read_to_string(path).unwrap(), options).unwrap()
}

fn case_files(folder: &str) -> Vec<Value> {
    let paths = conformance(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).map(|path| read(&path)).collect()
}

fn cases(file: &Value) -> impl Iterator<Item = (&String, &Value)> {
    file["cases"].as_object().unwrap().iter()
}

fn run_in(folder: &str, arguments: &[&str]) -> Finished {
    let output = command(arguments).into_std().current_dir(conformance(folder)).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// OTLP/JSON, from the short form of the cases.
pub fn request(short: &Value) -> (Signal, String) {
    let signals = [
        (Signal::Traces, "span", ["resourceSpans", "scopeSpans", "spans"]),
        (Signal::Metrics, "metric", ["resourceMetrics", "scopeMetrics", "metrics"]),
        (Signal::Logs, "log", ["resourceLogs", "scopeLogs", "logRecords"]),
    ];
    let with_records = |(signal, one, keys)| {
        let records = short.get(one).map(|record| json!([record])).or(short.get(format!("{one}s")).cloned());
        Some((signal, keys, records?))
    };
    let (signal, [groups, scopes, list], records) = signals.into_iter().find_map(with_records).unwrap();
    let resource = json!({ "attributes": short.get("resource").unwrap_or(&json!({})) });
    let request = json!({ groups: [{ "resource": resource, scopes: [{ list: records }] }] });
    (signal, with_attribute_lists(request).to_string())
}

fn with_attribute_lists(value: Value) -> Value {
    fn any_value(value: &Value) -> Value {
        match value {
            Value::Array(items) => {
                json!({ "arrayValue": { "values": Value::from_iter(items.iter().map(any_value)) } })
            }
            Value::Bool(_) => json!({ "boolValue": value }),
            Value::Number(number) if number.is_f64() => json!({ "doubleValue": value }),
            Value::Number(_) => json!({ "intValue": value }),
            _ => json!({ "stringValue": value }),
        }
    }
    let entry = |(key, value): (String, Value)| match value {
        Value::Object(map) if key == "attributes" => {
            (key, map.iter().map(|(key, value)| json!({ "key": key, "value": any_value(value) })).collect())
        }
        value => (key, with_attribute_lists(value)),
    };
    match value {
        Value::Array(items) => items.into_iter().map(with_attribute_lists).collect(),
        Value::Object(map) => map.into_iter().map(entry).collect(),
        scalar => scalar,
    }
}

/// The order of attributes means nothing.
fn comparable(signal: Signal, json: &str) -> String {
    let mut export =
        Export::of_batch(&Batch::decode(signal, Encoding::Json, json.into(), &Origin::default()).unwrap());
    let sort = |list: &mut Vec<opentelemetry_proto::tonic::common::v1::KeyValue>| {
        list.sort_by_key(|it| it.key.clone())
    };
    export.resources_mut().into_iter().for_each(|resource| sort(&mut resource.attributes));
    export.record_attributes_mut().into_iter().for_each(sort);
    String::from_utf8(export.to_json()).unwrap()
}

#[test]
fn each_remap_case_gives_its_result_and_a_second_pass_changes_nothing() {
    for file in case_files("cases/remap") {
        let folder = Folder::new();
        folder.write("config.yaml", relay(&json!({ "semconv": file["settings"] }).to_string(), "{debug: }"));
        let remap = |lines: &str| {
            folder.run(&["preview", "--config", "config.yaml", &folder.write("in", lines)]).success()
        };
        let once = remap(&Vec::from_iter(cases(&file).map(|(_, case)| request(&case["given"]).1)).join("\n"));
        assert_eq!(once.lines().count(), cases(&file).count());
        for (((name, case), once), twice) in cases(&file).zip(once.lines()).zip(remap(&once).lines()) {
            let (signal, expected) = request(case.get("expect").unwrap_or(&case["given"]));
            assert_eq!(comparable(signal, once), comparable(signal, &expected), "{name}");
            assert_eq!(twice, once, "{name}: the second pass");
        }
    }
}

/// A rule has a case if some result changes without it.
#[test]
fn each_written_rule_has_a_case() {
    let (registry, file) = (Registry::built_in(), read(&conformance("rules.yaml")));
    let list = |kind: &str| serde_json::from_value(file[kind].clone()).unwrap();
    let written = Rules { attributes: list("attributes"), metrics: list("metrics"), events: Vec::new() };
    let results = |rules: &Rules, file: &Value| {
        let remap = Remap::of(rules.clone(), Emit::New);
        Vec::from_iter(cases(file).map(|(_, case)| {
            let (signal, json) = request(&case["given"]);
            let mut batch = Batch::decode(signal, Encoding::Json, json.into(), &Origin::default()).unwrap();
            remap.apply(&mut batch);
            Export::of_batch(&batch)
        }))
    };
    let mut files = case_files("cases/remap");
    files.retain(|file| file["settings"].as_object().unwrap().keys().all(|key| key == "target"));
    let files = Vec::from_iter(files.iter().map(|file| {
        let target = file["settings"]["target"].as_str().unwrap_or("stable");
        let rules = Rules::new(&registry, target.parse().unwrap()).unwrap();
        (file, file.to_string(), results(&rules, file), rules)
    }));
    let mut without_case = Vec::from_iter(written.attributes.iter().chain(&written.metrics));
    without_case.retain(|rule| {
        files.iter().filter(|(_, text, ..)| text.contains(&rule.from)).all(|(file, _, with_all, all)| {
            let leads_on = |to: &str| {
                all.attributes.iter().chain(&all.metrics).any(|it| it.from == rule.to && it.to == to)
            };
            let mut others = all.clone();
            for rules in [&mut others.attributes, &mut others.metrics] {
                rules.retain(|it| {
                    (&it.from, it.since, &it.at) != (&rule.from, rule.since, &rule.at)
                        || !(it.to == rule.to || leads_on(&it.to))
                        || rule.values.keys().any(|value| !it.values.contains_key(value))
                });
            }
            results(&others, file) == *with_all
        })
    });
    assert!(without_case.is_empty(), "{without_case:#?}");
}

fn words(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().map(|word| word.as_str().unwrap()).collect()
}

fn id_of(finding: &str) -> &str {
    finding.split(' ').next().unwrap()
}

#[test]
fn each_check_case_gives_its_findings() {
    let folder = Folder::new();
    for (name, case) in case_files("cases/check").iter().flat_map(cases) {
        let input = case["page"].as_str().map_or_else(|| request(&case["given"]).1, str::to_owned);
        let input = folder.write("input", input);
        let run = run_in(
            "cases/check",
            &[&["check", "--format", "json", &input], &words(&case["flags"])[..]].concat(),
        );
        let (code, report, expected) = (run.code, report(run), words(&case["expect"]));

        let ids: Vec<_> = expected.iter().copied().map(id_of).chain(words(&case["without"])).collect();
        let compared =
            findings(&report).filter(|it| it["level"] == "violation" || ids.iter().any(|id| it["id"] == *id));
        let line = |finding: &Value| {
            let replacement =
                finding["replacement"].as_str().map(|new| format!(" -> {new}")).unwrap_or_default();
            format!("{} {}{replacement}", finding["id"].as_str().unwrap(), finding["name"].as_str().unwrap())
        };
        let mut found: Vec<_> = compared.map(line).collect();
        found.sort();
        assert_eq!(found, expected, "{name}");
        assert_eq!(code, Some(findings(&report).any(|it| it["level"] == "violation").into()), "{name}");
    }
}

#[test]
fn the_findings_in_the_manual_are_those_of_the_cases() {
    let files = case_files("cases/check");
    let in_cases: BTreeSet<_> =
        files.iter().flat_map(cases).flat_map(|(_, case)| words(&case["expect"])).map(id_of).collect();
    let manual =
        include_str!("../../docs/check.md").split("\n## ").find(|part| part.starts_with("Findings")).unwrap();
    let first_cells =
        manual.lines().filter(|line| line.starts_with("| `")).filter_map(|row| row.split('|').nth(1));
    assert_eq!(
        BTreeSet::from_iter(first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2))),
        in_cases
    );
}

#[test]
fn queries_are_listed_by_file_and_line() {
    let run = run_in("cases", &["check", "--queries", "queries"]);
    assert_eq!(
        (run.code, &*run.stdout),
        (Some(1), include_str!("../../conformance/cases/queries/expected.txt"))
    );
}
