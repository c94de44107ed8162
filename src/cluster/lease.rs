//! A Lease object, which replicas read and write to agree on a leader.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease as LeaseObject, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use kube::api::{Api, PostParams};

use super::api::{ApiServer, Fault, ask};

const MARK: &str = "otolith.io/exported";

pub struct Lease {
    name: String,
    /// If unset, that of the service account or the kubeconfig's context.
    namespace: Option<String>,
    server: OnceLock<Arc<ApiServer>>,
}

/// A Lease as it was last read or written. The default is one that does not exist.
#[derive(Clone, Default)]
pub struct LeaseState(LeaseObject);

pub enum LeaseError {
    /// Another replica wrote first.
    Outrun,
    Forbidden(String),
    Unreachable,
}

impl LeaseState {
    pub fn holder(&self) -> Option<&str> {
        self.0.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }

    /// Differs after every write.
    pub fn version(&self) -> Option<&str> {
        self.0.metadata.resource_version.as_deref()
    }

    /// In Unix nanoseconds, by the holder's clock.
    pub fn renewed(&self) -> u64 {
        let time = self.0.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
        time.and_then(|time| time.0.as_nanosecond().try_into().ok()).unwrap_or_default()
    }

    /// What the holder left for the others to read.
    pub fn mark(&self) -> Option<&str> {
        self.0.annotations().get(MARK).map(String::as_str)
    }
}

impl Lease {
    pub fn new(name: String, namespace: Option<String>) -> Self {
        Self { name, namespace, server: OnceLock::new() }
    }

    pub(super) fn connect(&self, server: Arc<ApiServer>) {
        _ = self.server.set(server);
    }

    pub async fn read(&self) -> Result<LeaseState, LeaseError> {
        match ask(self.api()?.get(&self.name)).await {
            Err(fault) if fault.code() == Some(404) => Ok(LeaseState::default()),
            outcome => outcome.map(LeaseState).map_err(|fault| self.error(&fault)),
        }
    }

    /// Succeeds only if nobody has written since `last`. With no holder, the Lease is free.
    pub async fn write(
        &self,
        last: &LeaseState,
        holder: Option<&str>,
        term: Duration,
        mark: &str,
    ) -> Result<LeaseState, LeaseError> {
        let (api, mut lease, now) = (self.api()?, last.0.clone(), MicroTime(jiff::Timestamp::now()));
        lease.metadata.name = Some(self.name.clone());
        lease.annotations_mut().insert(MARK.to_owned(), mark.to_owned());
        let acquired =
            lease.spec.take().and_then(|spec| spec.acquire_time).filter(|_| last.holder() == holder);
        lease.spec = Some(LeaseSpec {
            holder_identity: holder.map(str::to_owned),
            lease_duration_seconds: term.as_secs().try_into().ok(),
            acquire_time: acquired.or(Some(now.clone())),
            renew_time: Some(now),
            ..LeaseSpec::default()
        });
        let outcome = match last.version() {
            Some(_) => ask(api.replace(&self.name, &PostParams::default(), &lease)).await,
            None => ask(api.create(&PostParams::default(), &lease)).await,
        };
        outcome.map(LeaseState).map_err(|fault| match fault.code() {
            Some(404) if last.version().is_some() => LeaseError::Outrun,
            _ => self.error(&fault),
        })
    }

    fn api(&self) -> Result<Api<LeaseObject>, LeaseError> {
        let client = &self.server.get().ok_or(LeaseError::Unreachable)?.client;
        Ok(Api::namespaced(client.clone(), self.namespace.as_deref().unwrap_or(client.default_namespace())))
    }

    fn error(&self, fault: &Fault) -> LeaseError {
        let rule = "bind a Role with `get`, `create` and `update` on `leases.coordination.k8s.io`";
        let cause = format!("cannot use the Lease {}: {}", self.name, fault.explain(rule));
        match fault.code() {
            Some(409) => LeaseError::Outrun,
            Some(403..=405 | 422) => LeaseError::Forbidden(cause),
            _ => LeaseError::Unreachable,
        }
    }
}
