//! Scrape configuration: a `prometheus.yml`, as a file or inside the receiver's settings.

mod job;
mod units;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};

use super::client::ClientConfig;
use super::{Client, Labels, Share, discovery, operator};
use crate::cluster::Clusters;
use crate::config::Section;

pub use super::discovery::Pool;
pub use job::Job;
pub use units::Interval;

/// Parts of the file that are for a whole Prometheus server.
const SERVER_SECTIONS: [&str; 8] =
    ["rule_files", "alerting", "remote_write", "remote_read", "storage", "otlp", "tracing", "runtime"];
const SERVER_GLOBALS: [&str; 3] = ["evaluation_interval", "rule_query_offset", "query_log_file"];

pub struct Environment<'a> {
    /// The receiver's own settings.
    pub receiver: &'a Section<'a>,
    pub clusters: &'a Clusters,
    pub share: &'a Share,
}

/// Reads jobs under the `global` settings of one configuration, also once that is running.
#[derive(Default)]
pub struct JobReader {
    defaults: job::Defaults,
    pub(super) has_global_interval: bool,
    /// Of the jobs in the configuration itself.
    names: HashSet<String>,
}

impl JobReader {
    pub(super) fn read(&self, at: &Section<'_>) -> Option<Job> {
        let job = Job::read(at, &self.defaults)?;
        if job.name.is_empty() || self.names.contains(&job.name) {
            at.child("job_name").error("each job needs a name of its own", "rename one of them");
        }
        Some(job)
    }
}

/// Reads the file that the setting `at` names, just as Prometheus would.
pub fn read_file(at: &Section<'_>, path: &Path, environment: &Environment<'_>) -> (Vec<Pool>, JobReader) {
    at.as_prometheus_reads().include(path, |root| read(root, Some(path), environment)).unwrap_or_default()
}

/// Reads settings that stand in the Collector's YAML, whose references are expanded already.
pub fn read_inline(config: &Section<'_>, environment: &Environment<'_>) -> (Vec<Pool>, JobReader) {
    read(&config.as_prometheus_reads(), None, environment)
}

fn read(root: &Section<'_>, file: Option<&Path>, environment: &Environment<'_>) -> (Vec<Pool>, JobReader) {
    let global = root.child("global");
    let unused = SERVER_SECTIONS
        .map(|key| (key, root.child(key)))
        .into_iter()
        .chain(SERVER_GLOBALS.map(|key| (key, global.child(key))));
    let unused: Vec<_> = unused.filter(|(_, at)| at.is_set()).collect();
    // Nobody knows the secrets in these, so they must stay out of the printed configuration.
    unused.iter().for_each(|(_, at)| at.mark_unused());
    if !unused.is_empty() {
        root.warning(
            format!(
                "a scraper has no use for {}, which Otolith passes over",
                Vec::from_iter(unused.iter().map(|(key, _)| format!("`{key}`"))).join(", ")
            ),
            "",
        );
    }
    let mut external_labels = Labels::default();
    let written: BTreeMap<String, String> = global.child("external_labels").read().unwrap_or_default();
    external_labels.extend(
        written.into_iter().map(|(name, value)| (name, if file.is_some() { expand(&value) } else { value })),
    );
    let defaults =
        job::Defaults { shared: job::Shared::read(&global), external_labels, is_file: file.is_some() };

    let mut reader = JobReader {
        defaults,
        has_global_interval: global.child("scrape_interval").is_set(),
        names: HashSet::new(),
    };
    let mut read_jobs = |root: &Section<'_>, folder: &Path| {
        let pools = root.child("scrape_configs").items().into_iter().filter_map(|at| {
            let client = Arc::new(Client::new(ClientConfig::read(&at, folder)));
            let discoveries = discovery::read(&at, folder, environment);
            let job = Arc::new(reader.read(&at)?);
            reader.names.insert(job.name.clone());
            Some(Pool { job, client, discoveries, origins: Default::default() })
        });
        Vec::from_iter(pools)
    };
    let folder = file.map_or(Path::new(""), folder_of);
    let mut pools = read_jobs(root, folder);
    for at_pattern in root.child("scrape_config_files").items() {
        let pattern = at_pattern.read::<PathBuf>().map(|pattern| folder.join(pattern)).unwrap_or_default();
        let paths = matching_files(&pattern).map_err(|why| at_pattern.error(why, "")).unwrap_or_default();
        for path in paths {
            pools.extend(
                at_pattern.include(&path, |more| read_jobs(more, folder_of(&path))).into_iter().flatten(),
            );
        }
    }
    if !root.child("scrape_configs").is_set() && pools.is_empty() && !operator::is_on(environment) {
        root.child("scrape_configs")
            .error("there is nothing to scrape", "add a job with `job_name` and `static_configs`");
    }
    (pools, reader)
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

pub fn matching_files(pattern: &Path) -> Result<Vec<PathBuf>, String> {
    let paths = glob::glob(&pattern.to_string_lossy())
        .map_err(|error| format!("this is not a pattern of files: {}", error.msg))?;
    paths.collect::<Result<_, _>>().map_err(|error| error.to_string())
}

/// External labels are the one place where Prometheus expands `$NAME`, `${NAME}` and `$$`.
fn expand(value: &str) -> String {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$(?:\$|\{([^}]*)\}|([0-9A-Za-z_]+))").expect("it is valid"));
    let replace = |found: &Captures<'_>| match found.get(1).or(found.get(2)) {
        Some(name) => std::env::var(name.as_str()).unwrap_or_default(),
        None => "$".to_owned(),
    };
    REFERENCE.replace_all(value, replace).into_owned()
}
