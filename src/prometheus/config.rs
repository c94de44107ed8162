//! Scrape configuration, with the keys and defaults of `prometheus.yml`.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::labels::Labels;
use super::{Format, Target};
use crate::config::{self, Section};
use crate::net::ClientTls;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_BODY_LIMIT: usize = 128 << 20;
const MAX_BODY_LIMIT: usize = 1 << 30;

/// What the targets of one `scrape_configs` entry share.
#[derive(Debug)]
pub struct Job {
    pub name: String,
    pub interval: Duration,
    pub timeout: Duration,
    pub body_limit: usize,
    pub honor_labels: bool,
    pub honor_timestamps: bool,
    /// For a page whose `Content-Type` names no format.
    pub fallback_format: Format,
    pub params: BTreeMap<String, Vec<String>>,
    pub tls: ClientTls,
}

impl Job {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            interval: DEFAULT_INTERVAL,
            timeout: DEFAULT_TIMEOUT,
            body_limit: DEFAULT_BODY_LIMIT,
            honor_labels: false,
            honor_timestamps: true,
            fallback_format: Format::Text,
            params: BTreeMap::new(),
            tls: ClientTls::default(),
        }
    }
}

/// Keys that a job inherits from `global`.
#[derive(Default, Deserialize)]
struct Inherited {
    scrape_interval: Option<Interval>,
    scrape_timeout: Option<Interval>,
    body_size_limit: Option<Size>,
}

#[derive(Deserialize)]
struct JobConfig {
    job_name: String,
    metrics_path: Option<String>,
    scheme: Option<String>,
    #[serde(default)]
    params: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    honor_labels: bool,
    honor_timestamps: Option<bool>,
    fallback_scrape_protocol: Option<Protocol>,
    #[serde(default)]
    tls_config: TlsConfig,
}

#[derive(Clone, Copy, Deserialize)]
enum Protocol {
    #[serde(rename = "PrometheusText0.0.4", alias = "PrometheusText1.0.0")]
    Text,
    #[serde(rename = "OpenMetricsText1.0.0", alias = "OpenMetricsText0.0.1")]
    OpenMetrics,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TlsConfig {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    server_name: Option<String>,
    insecure_skip_verify: bool,
}

/// Reads a `prometheus.yml` body, and returns the targets of each job.
pub fn read_jobs(config: &Section<'_>) -> Vec<Vec<Target>> {
    let global: Inherited = config.child("global").read().unwrap_or_default();
    let at_jobs = config.child("scrape_configs");
    if !at_jobs.is_set() {
        at_jobs.error("there is nothing to scrape", "add a job with `job_name` and `static_configs`");
    }
    let mut names = HashSet::new();
    let jobs = at_jobs.items().into_iter().filter_map(|at_job| {
        let (groups, inherited) = (at_job.child("static_configs").items(), at_job.read().unwrap_or_default());
        let own: JobConfig = at_job.read()?;
        if own.job_name.is_empty() || !names.insert(own.job_name.clone()) {
            at_job.child("job_name").error("each job needs a name of its own", "rename one of them");
        }
        let mut defaults = Labels::default();
        defaults.set("__metrics_path__", own.metrics_path.clone().unwrap_or_default());
        defaults.set("__scheme__", own.scheme.clone().unwrap_or_default());
        let job = Arc::new(job(own, &inherited, &global, &at_job));
        Some(groups.iter().flat_map(|group| static_targets(group, &defaults, &job)).collect())
    });
    jobs.collect()
}

fn job(own: JobConfig, inherited: &Inherited, global: &Inherited, at_job: &Section<'_>) -> Job {
    let duration = |interval: Option<Interval>| {
        interval.map(|interval| interval.0).filter(|interval| !interval.is_zero())
    };
    let interval =
        duration(inherited.scrape_interval).or(duration(global.scrape_interval)).unwrap_or(DEFAULT_INTERVAL);
    if duration(inherited.scrape_timeout).is_some_and(|timeout| timeout > interval) {
        at_job
            .child("scrape_timeout")
            .error("this is longer than the scrape interval", "lower it, or raise that");
    }
    let timeout =
        duration(inherited.scrape_timeout).or(duration(global.scrape_timeout)).unwrap_or(DEFAULT_TIMEOUT);
    let mut body_limits =
        [inherited, global].into_iter().filter_map(|config| Some(config.body_size_limit?.0));
    let TlsConfig { ca_file, cert_file, key_file, server_name, insecure_skip_verify } = own.tls_config;
    Job {
        name: own.job_name,
        interval,
        timeout: timeout.min(interval),
        body_limit: body_limits.find(|&limit| limit > 0).unwrap_or(DEFAULT_BODY_LIMIT),
        honor_labels: own.honor_labels,
        honor_timestamps: own.honor_timestamps.unwrap_or(true),
        fallback_format: match own.fallback_scrape_protocol {
            Some(Protocol::OpenMetrics) => Format::OpenMetrics,
            Some(Protocol::Text) | None => Format::Text,
        },
        params: own.params,
        tls: ClientTls {
            ca_file,
            cert_file,
            key_file,
            server_name_override: server_name,
            insecure_skip_verify,
            ..Default::default()
        },
    }
}

fn static_targets(group: &Section<'_>, defaults: &Labels<'static>, job: &Arc<Job>) -> Vec<Target> {
    let mut labels = defaults.clone();
    let own: BTreeMap<String, String> = group.child("labels").read().unwrap_or_default();
    own.into_iter().for_each(|(name, value)| labels.set(name, value));
    let targets = group.child("targets").items().into_iter().filter_map(|at_target| {
        labels.set("__address__", at_target.read::<String>()?);
        let help = "write `host:port`, and put the rest in `scheme`, `metrics_path` and `params`";
        Target::new(labels.clone(), job.clone()).map_err(|why| at_target.error(why, help)).ok()
    });
    targets.collect()
}

/// A duration as Prometheus writes it: whole numbers, largest unit first, as in `1d12h`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Interval(Duration);

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const DAY: u64 = 86_400_000;
        let mut units = [
            ("y", 365 * DAY),
            ("w", 7 * DAY),
            ("d", DAY),
            ("h", 3_600_000),
            ("m", 60_000),
            ("s", 1000),
            ("ms", 1),
        ]
        .into_iter();
        let (mut rest, mut millis) = (if text == "0" { "" } else { text.as_str() }, 0u64);
        let invalid =
            || format!("`{text}` is not a duration of up to a year; write it like `500ms`, `15s` or `1m30s`");
        while !rest.is_empty() {
            let (count, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).ok_or_else(invalid)?);
            let (unit, after) =
                after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
            let (count, (_, scale)) =
                count.parse::<u64>().ok().zip(units.find(|(name, _)| *name == unit)).ok_or_else(invalid)?;
            (rest, millis) = (after, millis.saturating_add(count.saturating_mul(scale)));
        }
        Some(Duration::from_millis(millis))
            .filter(|duration| *duration <= config::Duration::MAX)
            .map(Self)
            .ok_or_else(invalid)
    }
}

/// A size as Prometheus writes it: `10MB`, in powers of 1024.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Size(usize);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (count, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
        let scale = match unit {
            "" if count == "0" => Some(0),
            "B" => Some(1),
            "KB" | "KiB" => Some(1 << 10),
            "MB" | "MiB" => Some(1 << 20),
            "GB" | "GiB" => Some(1 << 30),
            _ => None,
        };
        match count.parse::<f64>().ok().zip(scale).map(|(count, scale)| count * f64::from(scale)) {
            Some(bytes) if (0.0..=MAX_BODY_LIMIT as f64).contains(&bytes) => Ok(Self(bytes as usize)),
            _ => Err(format!("`{text}` is not a size of up to 1GB; write it like `512KB` or `10MB`")),
        }
    }
}
