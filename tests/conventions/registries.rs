//! Registries and schema files that users add.

use serde_json::json;

use super::cases::request;
use super::{report, violations};
use crate::support::assert_has;
use crate::support::otolith::{Folder, relay};

#[test]
fn a_broken_registry_names_its_file_and_fault() {
    let folder = Folder::new();
    let page = folder.write("page", "up 1\n");
    for (content, cause) in [
        ("groups: [", "invalid YAML"),
        ("name: not a registry", "it defines nothing"),
        ("groups: 3", "`groups` is not a list"),
        ("groups: [{id: a, attributes: [{id: a.b, type: text}]}]", "`a.b`: `text` is not a type"),
        ("groups: [{id: a, attributes: [{ref: a.b}]}]", "`a.b`, which nothing defines"),
        (
            "groups: [{id: a, attributes: [{ref: url.full, requirement_level: must}]}]",
            "unknown variant `must`",
        ),
        ("groups: [{id: a, extends: b}]", "it extends `b`, which nothing defines"),
        ("groups: [{id: a, extends: b}, {id: b, extends: a}]", "extends itself"),
        ("{file_format: 2.0.0, versions: {}}", "Otolith reads 1.0 and 1.1"),
        (
            "{file_format: 1.1.0, versions: {1.0.0: {metrics: {changes: [split: {}]}}}}",
            "unknown variant `split`",
        ),
    ] {
        let registry = folder.write("bad.yaml", content);
        assert_has(&folder.run(&["check", "--registry", &registry, &page]).failure(2), &["bad.yaml", cause]);
    }
}

#[test]
fn a_registry_may_extend_built_in_groups() {
    let folder = Folder::new();
    let registry = "groups: [{id: m, type: metric, metric_name: acme.calls, extends: metric.http.server.request.duration}]";
    let given = json!({ "metric": { "name": "acme.calls", "sum": { "dataPoints": [{ "attributes": { "url.scheme": "a" } }] } } });
    let (registry, given) = (folder.write("acme.yaml", registry), folder.write("in", request(&given).1));
    let found = report(folder.run(&["check", "--format", "json", "--registry", &registry, &given]));
    assert_eq!(violations(&found), ["http.request.method 1"]);
}

#[test]
fn a_newer_release_reaches_both_the_check_and_the_processor() {
    let folder = Folder::new();
    ["new/model", "new/schemas"].iter().for_each(|path| std::fs::create_dir_all(folder.path(path)).unwrap());
    folder.write(
        "new/model/url.yaml",
        "attributes: [{key: url.whole, type: string, stability: stable},
            {key: url.full, type: string, deprecated: {reason: renamed, renamed_to: url.whole}}]",
    );
    folder.write(
        "new/schemas/1.50.0",
        "{file_format: 1.1.0, schema_url: 'https://opentelemetry.io/schemas/1.50.0', versions: {1.49.0: ,
            1.50.0: {all: {changes: [rename_attributes: {attribute_map: {url.link: url.whole}}]}}}}",
    );
    let spans = |keys: [&str; 3]| json!({ "spans": keys.map(|key| json!({ "attributes": { key: "a" } })) });
    folder.write("in", request(&spans(["http.url", "url.full", "url.link"])).1);
    let check =
        |file| violations(&report(folder.run(&["check", "--format", "json", "--registry", "new", file])));
    assert_eq!(check("in"), ["http.url 1", "url.full 1", "url.link 1"]);

    folder.write("config.yaml", relay("{semconv: {registries: [new]}}", "{debug: }"));
    let remapped = folder.run(&["preview", "--config", "config.yaml", "in"]).success();
    assert_eq!(remapped.matches("url.whole").count(), 3);
    folder.write("out", remapped);
    assert_eq!(check("out"), [""; 0]);
}
