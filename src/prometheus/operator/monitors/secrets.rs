//! The Secrets and ConfigMaps that monitors name.
//!
//! Each is fetched by name, so Otolith needs no right to list them, and holds no others. No message
//! made here has any of their content.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use kube::Resource;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};

use crate::cluster::objects::monitoring::{ConfigMap, Secret};
use crate::cluster::{Access, Clusters, Query, Store};
use crate::net;

const FETCHES_AT_ONCE: usize = 8;
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_NAME_LENGTH: usize = 253;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    Secret,
    ConfigMap,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reference {
    holder: Holder,
    namespace: String,
    name: String,
}

impl Reference {
    /// The name becomes part of a URL, where it must not lead to another namespace.
    pub fn new(holder: Holder, namespace: &str, name: String) -> Result<Self, String> {
        let is_valid = name.len() <= MAX_NAME_LENGTH
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
        let reference = Self { holder, namespace: namespace.to_owned(), name };
        is_valid.then_some(reference).ok_or_else(|| format!("this is not the name of a {holder:?}"))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {:?} {}/{}", self.holder, self.namespace, self.name)
    }
}

/// By key. A value that is not text is `None`.
type Content = BTreeMap<String, Option<String>>;

#[derive(PartialEq)]
enum Failure {
    Absent,
    Forbidden,
    /// Says nothing of the object, so what was known of it still holds.
    Unreachable(String),
}

/// Where they come from.
pub enum Vault {
    ApiServer(OnceCell<kube::Client>),
    Snapshot(Arc<Store<Secret>>, Arc<Store<ConfigMap>>),
}

impl Vault {
    pub fn new(clusters: &Clusters) -> Self {
        if !clusters.is_snapshot() {
            return Self::ApiServer(OnceCell::new());
        }
        let access = Access::default();
        Self::Snapshot(clusters.store(&access, Query::default()), clusters.store(&access, Query::default()))
    }

    async fn fetch(&self, Reference { holder, namespace, name }: &Reference) -> Result<Content, Failure> {
        let content = match (self, holder) {
            (Self::Snapshot(secrets, _), Holder::Secret) => {
                secrets.get(namespace, name).as_deref().map(of_secret)
            }
            (Self::Snapshot(_, maps), Holder::ConfigMap) => {
                maps.get(namespace, name).as_deref().map(of_config_map)
            }
            (Self::ApiServer(client), Holder::Secret) => {
                Some(of_secret(&get(client, namespace, name).await?))
            }
            (Self::ApiServer(client), Holder::ConfigMap) => {
                Some(of_config_map(&get(client, namespace, name).await?))
            }
        };
        content.ok_or(Failure::Absent)
    }
}

async fn get<K>(client: &OnceCell<kube::Client>, namespace: &str, name: &str) -> Result<K, Failure>
where
    K: Resource<DynamicType = ()> + serde::de::DeserializeOwned,
{
    let ask = async {
        let client =
            client.get_or_try_init(async || Access::default().connect().await.map(|to| to.client)).await?;
        let request =
            http::Request::get(format!("{}/{name}", K::url_path(&(), Some(namespace)))).body(Vec::new())?;
        // As text, since `kube` logs an answer that it cannot parse.
        anyhow::Ok(client.request_text(request).await?)
    };
    let text = timeout(FETCH_TIMEOUT, ask).await.unwrap_or_else(|late| Err(late.into()));
    let text = text.map_err(|error| match error.downcast_ref() {
        Some(kube::Error::Api(refusal)) if refusal.code == 404 => Failure::Absent,
        Some(kube::Error::Api(refusal)) if refusal.code == 403 => Failure::Forbidden,
        _ => Failure::Unreachable(net::explain(error.as_ref())),
    })?;
    serde_json::from_str(&text)
        .map_err(|_| Failure::Unreachable("the answer is not such an object".to_owned()))
}

fn of_secret(Secret { data, string_data, .. }: &Secret) -> Content {
    let decode = |value| String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok();
    let plain = string_data.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
    data.iter().map(|(key, value)| (key.clone(), decode(value))).chain(plain).collect()
}

fn of_config_map(ConfigMap { data, .. }: &ConfigMap) -> Content {
    data.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect()
}

pub struct Secrets<'a> {
    vault: &'a Vault,
    refresh_interval: Duration,
    known: HashMap<Reference, (Instant, Result<Content, Failure>)>,
}

impl<'a> Secrets<'a> {
    pub fn new(vault: &'a Vault, refresh_interval: Duration) -> Self {
        Self { vault, refresh_interval, known: HashMap::new() }
    }

    pub fn value(&self, reference: &Reference, key: &str) -> Result<&str, String> {
        match self.known.get(reference).map(|(_, content)| content.as_ref().map(|content| content.get(key))) {
            Some(Ok(Some(Some(value)))) => Ok(value),
            Some(Ok(Some(None))) => Err(format!("{key:?} in {reference} is not text")),
            Some(Ok(None)) => Err(format!("{reference} has no key {key:?}")),
            Some(Err(Failure::Absent)) | None => Err(format!("{reference} does not exist")),
            Some(Err(Failure::Forbidden)) => {
                Err(format!("Otolith may not read {reference}; grant it `get` on that"))
            }
            Some(Err(Failure::Unreachable(why))) => Err(format!("cannot fetch {reference}: {why}")),
        }
    }

    /// Fetches those of `wanted` that are new or due, and forgets all others. Returns whether any changed.
    pub async fn refresh(&mut self, wanted: &HashSet<Reference>) -> bool {
        self.known.retain(|reference, _| wanted.contains(reference));
        let is_due = |reference: &&Reference| {
            self.known.get(reference).is_none_or(|(at, _)| at.elapsed() >= self.refresh_interval)
        };
        let (vault, due) = (self.vault, Vec::from_iter(wanted.iter().filter(is_due).cloned()));
        let fetches =
            stream::iter(due).map(|reference| async move { (vault.fetch(&reference).await, reference) });
        let (mut fetches, mut has_changed) = (fetches.buffer_unordered(FETCHES_AT_ONCE), false);
        while let Some((latest, reference)) = fetches.next().await {
            let content = match (latest, self.known.remove(&reference).map(|(_, content)| content)) {
                (Err(Failure::Unreachable(why)), Some(Ok(before))) => {
                    tracing::warn!("cannot fetch {reference}, and keeps what it had: {why}");
                    Ok(before)
                }
                (latest, before) => {
                    has_changed |= before.as_ref() != Some(&latest);
                    latest
                }
            };
            self.known.insert(reference, (Instant::now(), content));
        }
        has_changed
    }
}
