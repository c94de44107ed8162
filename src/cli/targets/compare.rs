//! `--compare`: where Otolith and a running Prometheus differ in targets and series names.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Deserialize;

use super::{Job, Labels, ask, listed};
use crate::cli::{Findings, print};

/// `count by (job, __name__) ({job!=""})`
const SERIES_NAMES: &str = "/api/v1/query?query=count%20by%20(job,__name__)%20(%7Bjob!%3D%22%22%7D)";

#[derive(Deserialize)]
struct Reply<T> {
    data: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Targets {
    active_targets: Vec<Labelled>,
}

#[derive(Deserialize)]
struct Vector {
    result: Vec<Labelled>,
}

#[derive(Deserialize)]
struct Labelled {
    #[serde(alias = "metric")]
    labels: Labels,
}

pub async fn run(jobs: &[&Job], prometheus: &str) -> Result<()> {
    let targets: Reply<Targets> = ask("Prometheus", prometheus, "/api/v1/targets?state=active").await?;
    let series: Reply<Vector> = ask("Prometheus", prometheus, SERIES_NAMES).await?;

    let target = |labels: &Labels| format!("target {}", listed(labels));
    let name = |job: &str, name: &str| format!("series {} of job {job:?}", name.escape_debug());
    let our_targets = jobs.iter().flat_map(|job| &job.active);
    let our_names = BTreeSet::from_iter(
        jobs.iter().flat_map(|job| &job.series_names).map(|(job, series)| name(job, series)),
    );
    let counts = format!("{} targets and {} series names", our_targets.clone().count(), our_names.len());
    let pending = our_targets.clone().filter(|active| active.state == "pending").count();

    let ours = BTreeSet::from_iter(our_targets.map(|active| target(&active.labels)).chain(our_names));
    let their_names = series
        .data
        .result
        .iter()
        .filter_map(|Labelled { labels }| Some(name(labels.get("job")?, labels.get("__name__")?)));
    let theirs = BTreeSet::from_iter(
        targets.data.active_targets.iter().map(|active| target(&active.labels)).chain(their_names),
    );

    let only = |side: &str, here: &BTreeSet<String>, there| {
        String::from_iter(here.difference(there).map(|item| format!("only in {side}: {item}\n")))
    };
    let differences = only("Otolith", &ours, &theirs) + &only("Prometheus", &theirs, &ours);
    if differences.is_empty() {
        return print(format!("the same {counts}\n"));
    }
    print(&differences)?;
    let caveat =
        if pending > 0 { format!("; {pending} targets have not been scraped yet") } else { String::new() };
    Err(Findings(format!("{} differences{caveat}\n", differences.lines().count())).into())
}
