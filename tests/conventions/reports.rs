//! Formats, thresholds and baselines.

use serde_json::{Value, json};

use super::cases::request;
use super::{report, violations};
use crate::support::assert_has;
use crate::support::otolith::{BINARY, Folder};

fn capture(folder: &Folder, service: &str, attributes: Value) -> String {
    let span = json!({ "attributes": attributes });
    folder.write(
        service,
        request(&json!({ "resource": { "service.name": service }, "spans": [span, span] })).1,
    );
    service.to_owned()
}

#[test]
fn json_has_each_finding_once_for_each_service() {
    let folder = Folder::new();
    let [cart, pay] =
        ["cart", "pay"].map(|service| capture(&folder, service, json!({ "db.statement": "q" })));
    let finding = |service, count| {
        json!({
            "id": "deprecated", "level": "violation", "name": "db.statement", "signal": "traces", "service": service,
            "count": count, "message": "`db.statement` is deprecated; use `db.query.text`",
            "replacement": "db.query.text", "file": service,
        })
    };
    let checked =
        json!({ "spans": 6, "metric_points": 0, "log_records": 0, "resources": 3, "attributes": 9 });
    assert_eq!(
        report(folder.run(&["check", "--format", "json", &pay, &cart, &cart])),
        json!({ "checked": checked, "findings": [finding("cart", 4), finding("pay", 2)] })
    );
}

#[test]
fn the_threshold_decides_the_exit_code_and_what_text_lists() {
    let folder = Folder::new();
    let file = capture(&folder, "cart", json!({ "thread.name": "main" }));
    for (fail_on, code, is_listed) in
        [("violation", 0, false), ("improvement", 1, true), ("information", 1, true), ("none", 0, false)]
    {
        let run = folder.run(&["check", "--fail-on", fail_on, &file]);
        assert_eq!((run.code, run.stdout.contains("thread.name")), (Some(code), is_listed), "{fail_on}");
    }
    assert_eq!(
        folder.run(&["check", "-v", &file]).success(),
        "improvement: cart: `thread.name` is not stable yet (2 times in traces) [not_stable]\n\
         checked 2 spans, 1 resource, 3 attributes: 0 violations, 1 improvement, 0 for information\n"
    );
}

#[test]
fn a_senders_text_stays_text_in_every_format() {
    let folder = Folder::new();
    let file = capture(&folder, "my app", json!({ "http.<a>&\"\n::error::[x](y){0}\u{1b}[2J\0": 1 }));
    let render = |format| folder.run(&["check", "--format", format, &file]).stdout;
    assert!(render("text").lines().all(|line| !line.starts_with("::") && !line.contains(char::is_control)));

    let junit = render("junit");
    assert_has(&junit, &["failures=\"2\"", "classname=\"my app\"", "http.&lt;a&gt;&amp;&quot;"]);
    assert!(!junit.contains(['\0', '\u{1b}']));

    let sarif: Value = serde_json::from_str(&render("sarif")).unwrap();
    let (run, result) = (&sarif["runs"][0], &sarif["runs"][0]["results"][0]);
    assert_eq!((&sarif["version"], &result["level"]), (&json!("2.1.0"), &json!("error")));
    assert!(
        run["tool"]["driver"]["rules"].as_array().unwrap().iter().any(|rule| rule["id"] == result["ruleId"])
    );
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "my%20app");
    assert_has(result["message"]["text"].as_str().unwrap(), &[r"\[x\](y){{0}}"]);
}

#[test]
fn a_baseline_accepts_by_service_rule_and_name() {
    let folder = Folder::new();
    let cart = capture(&folder, "cart", json!({ "db.statement": "q", "db.name": "a" }));
    folder.run(&["check", "--write-baseline", "known.json", &cart]).success();
    let entry = |name| json!({ "service": "cart", "id": "deprecated", "name": name });
    let written: Value = serde_json::from_slice(&std::fs::read(folder.path("known.json")).unwrap()).unwrap();
    assert_eq!(written, json!({ "version": 1, "accepted": [entry("db.name"), entry("db.statement")] }));

    let cart = capture(&folder, "cart", json!({ "db.statement": "q" }));
    let text = folder.run(&["check", "--baseline", "known.json", &cart]).success();
    assert_has(&text, &["stale: cart: the baseline accepts deprecated for `db.name`", "1 in the baseline"]);

    let pay = capture(&folder, "pay", json!({ "db.statement": "q" }));
    let run = folder.run(&["check", "--baseline", "known.json", "--format", "json", &cart, &pay]);
    let (code, report) = (run.code, report(run));
    assert_eq!((code, violations(&report)), (Some(1), vec!["db.statement 2".to_owned()]));
    assert_eq!(
        (&report["findings"][0]["service"], &report["baseline"]["stale"]),
        (&json!("pay"), &json!([entry("db.name")]))
    );

    for (content, cause) in
        [(r#"{"version": 2, "entries": {}}"#, "it has version 2"), ("[]", "it is not a baseline")]
    {
        assert_has(
            &folder.run(&["check", "--baseline", &folder.write("other", content), &cart]).failure(2),
            &[cause],
        );
    }
}

#[test]
fn the_github_action_passes_its_inputs_as_they_are() {
    let (folder, action) = (Folder::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/conformance/action"));
    let file = folder.path(&capture(&folder, "my $(app)", json!({ "db.statement": "q" })));
    let manifest: Value =
        serde_saphyr::from_str(include_str!("../../conformance/action/action.yml")).unwrap();
    let run = |given: Value| {
        let variables =
            manifest["runs"]["steps"][0]["env"].as_object().unwrap().iter().map(|(name, reference)| {
                let input =
                    reference.as_str().unwrap().trim_start_matches("${{ inputs.").trim_end_matches(" }}");
                let value = given[input].as_str().or(manifest["inputs"][input]["default"].as_str());
                (name, if input == "otolith" { BINARY } else { value.unwrap_or_default() })
            });
        let mut script = std::process::Command::new(format!("{action}/check"));
        script.envs(variables).current_dir(folder.path("")).output().unwrap()
    };
    assert_eq!(run(json!({ "files": format!("{file}\n\n{file}\n") })).status.code(), Some(1));
    assert_has(&std::fs::read_to_string(folder.path("otolith.sarif")).unwrap(), &["4 times in traces"]);
    assert_eq!(run(json!({ "files": file, "fail-on": "none" })).status.code(), Some(0));
    assert_has(&String::from_utf8(run(json!({ "run": "exit 7" })).stderr).unwrap(), &["exit status: 7"]);
}
