//! The kinds of component. Exporters are in [`super::delivery`].
//!
//! Building a component checks its settings and opens nothing, so `validate` and a run agree.

use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;

use super::delivery::Batching;
use super::{Host, Lasting, Meter, Offers, Pipeline, Routes};
use crate::cluster::Clusters;
use crate::config::Section;
use crate::memory::Budget;
use crate::otlp::{Batch, Signal, Unwieldy};

/// One line in the table of a kind of component.
pub struct Factory<T> {
    /// The current name of the type, then any older ones.
    pub names: &'static [&'static str],
    pub summary: &'static str,
    /// `None` only after a problem has been reported.
    pub build: fn(&Context<'_>) -> Option<T>,
}

pub struct Context<'a> {
    /// `type` or `type/name`, as the user wrote it.
    pub id: &'a str,
    pub config: Section<'a>,
    /// The id of the pipeline that a processor is built for; empty for other components.
    pub pipeline: &'a str,
    /// The `service` section, for what concerns the whole process.
    pub service: &'a Section<'a>,
    pub meter: &'a Meter,
    pub clusters: &'a Clusters,
    pub budget: &'a Budget,
    pub lasting: &'a Lasting,
    pub offers: &'a Offers,
    preparations: &'a Preparations,
}

impl Context<'_> {
    /// Runs `prepare` once before data flows, also under `preview`. An error stops the start.
    pub fn at_start<F>(&self, prepare: impl FnOnce(&Host) -> F + Send + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.preparations.0.lock().push(Box::new(|host| prepare(host).boxed()));
    }
}

/// The I/O that components need done before their first batch.
#[derive(Default)]
pub struct Preparations(Mutex<Vec<Prepare>>);

type Prepare = Box<dyn FnOnce(&Host) -> BoxFuture<'static, Result<()>> + Send>;

impl Preparations {
    pub async fn run(&self, host: &Host) -> Result<()> {
        let all = std::mem::take(&mut *self.0.lock());
        try_join_all(all.into_iter().map(|prepare| prepare(host))).await.map(drop)
    }
}

/// What all components of one graph share.
#[derive(Default)]
pub struct Commons {
    pub meter: Meter,
    pub clusters: Clusters,
    pub budget: Budget,
    pub lasting: Lasting,
    pub offers: Offers,
    pub preparations: Preparations,
}

impl Commons {
    pub fn context<'a>(&'a self, id: &'a str, config: Section<'a>, service: &'a Section<'a>) -> Context<'a> {
        let Self { meter, clusters, budget, lasting, offers, preparations } = self;
        Context { id, config, pipeline: "", service, meter, clusters, budget, lasting, offers, preparations }
    }
}

pub trait Receiver {
    fn signals(&self) -> &'static [Signal] {
        &Signal::ALL
    }

    /// Opens what it needs, and leaves its tasks with the host.
    fn start(self: Box<Self>, routes: Routes, host: &Host) -> Result<()>;
}

pub trait Processor: Send + Sync {
    fn signals(&self) -> &'static [Signal] {
        &Signal::ALL
    }

    /// Runs on the receiver's task, so it must neither block nor do I/O.
    fn process(&self, batch: &mut Batch) -> Result<(), Unprocessable>;

    /// Whether it edits resources alone, and so should also see those that a later processor makes.
    fn is_enricher(&self) -> bool {
        false
    }

    /// Whether it drops what it has seen before, even if that never got any further.
    fn drops_repeats(&self) -> bool {
        false
    }

    /// Tells a processor that makes resources of each enricher before it, in their order.
    fn comes_after(&mut self, _enricher: Arc<dyn Processor>) {}
}

/// Why a processor refuses a whole batch, for good. It goes to the sender.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unprocessable(pub String);

impl From<Unwieldy> for Unprocessable {
    fn from(cause: Unwieldy) -> Self {
        Self(cause.to_string())
    }
}

/// What a name in a pipeline's `processors` stands for.
pub enum Stage {
    Process(Box<dyn Processor>),
    /// Batching happens in the exporters' queues, where it cannot lose what was acknowledged.
    Batch(Batching),
    /// No step, but a setting of the pipeline as a whole.
    Setting(Apply),
}

type Apply = Box<dyn FnOnce(&mut Pipeline, Signal)>;

impl Stage {
    pub fn process(processor: impl Processor + 'static) -> Self {
        Self::Process(Box::new(processor))
    }
}

pub trait Extension {
    fn start(self: Box<Self>, host: &Host) -> Result<()>;
}
