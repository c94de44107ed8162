//! One thing to scrape: its URL, and the labels that its series get.

use std::net::IpAddr;
use std::sync::Arc;

use url::Url;

use super::Job;
use super::labels::Labels;
use crate::net::HttpUrl;
use crate::otlp::{Attribute, Resource};

#[derive(Clone, Debug)]
pub struct Target {
    pub job: Arc<Job>,
    pub url: HttpUrl,
    /// `job` and `instance` among them.
    pub(super) labels: Labels<'static>,
}

impl Target {
    /// A target with nothing but a job name and an address.
    pub fn plain(job: &str, address: &str) -> Result<Self, String> {
        let mut labels = Labels::default();
        labels.set("__address__", address.to_owned());
        Self::new(labels, Arc::new(Job::named(job)))
    }

    /// Labels that begin with `__` say how to scrape, and do not reach the series.
    pub(super) fn new(mut labels: Labels<'static>, job: Arc<Job>) -> Result<Self, String> {
        let address = labels.get("__address__").to_owned();
        for (name, default) in [
            ("__scheme__", "http"),
            ("__metrics_path__", "/metrics"),
            ("job", &job.name),
            ("instance", &address),
        ] {
            if labels.get(name).is_empty() {
                labels.set(name, default.to_owned());
            }
        }
        let invalid = || format!("`{address}` is not the address of a target");
        if address.is_empty() || address.contains(['/', '?', '#']) {
            return Err(invalid());
        }
        let mut url =
            Url::parse(&format!("{}://{address}", labels.get("__scheme__"))).map_err(|_| invalid())?;
        url.set_path(labels.get("__metrics_path__"));
        let mut params = job.params.clone();
        for (name, value) in
            labels.iter().filter_map(|(name, value)| Some((name.strip_prefix("__param_")?, value)))
        {
            let values = params.entry(name.to_owned()).or_default();
            values.splice(..values.len().min(1), [value.to_owned()]);
        }
        for (name, value) in
            params.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value)))
        {
            url.query_pairs_mut().append_pair(name, value);
        }
        labels.retain(|name, value| !name.starts_with("__") && !value.is_empty());
        Ok(Self { job, url: url.try_into()?, labels })
    }

    /// Targets of a job that are equal in this are scraped once.
    pub fn identity(&self) -> impl Eq + std::hash::Hash + use<> {
        (self.url.uri(), self.labels.clone())
    }

    /// The resource of the series with this `job` and `instance`, as the Collector makes it.
    pub(super) fn resource(&self, job: &str, instance: &str) -> Resource {
        let (host, port) = instance
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .unwrap_or((instance, ""));
        let host = host.trim_matches(['[', ']']);
        let is_local = host == "localhost"
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified());
        let attributes = [
            ("service.name", job),
            ("service.instance.id", instance),
            ("server.address", if is_local { "" } else { host }),
            ("server.port", port),
            ("url.scheme", self.url.url().scheme()),
        ];
        attributes
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| Attribute::text(key, value))
            .collect()
    }
}
