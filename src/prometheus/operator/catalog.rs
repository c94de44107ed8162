//! Reads scrape settings that arrive while Otolith runs, and keeps the jobs that they give.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::JobList;
use crate::config::{Document, Problems, Section};
use crate::prometheus::client::ClientConfig;
use crate::prometheus::config::JobReader;
use crate::prometheus::discovery::{Discovery, Origins};
use crate::prometheus::{Client, Pool};

/// The Prometheus Operator names a job `KIND/NAMESPACE/...` after the object that it comes from.
const TENANT_KINDS: [&str; 4] = ["serviceMonitor", "podMonitor", "probe", "scrapeConfig"];

/// A job that has not been read yet.
#[derive(Clone)]
pub struct Draft<T> {
    pub name: String,
    /// An item of `scrape_configs`, without its name and discovery. It may hold secrets.
    pub settings: Map<String, Value>,
    pub origins: Origins,
    /// Whatever else decides its targets.
    pub selection: T,
}

pub struct Catalog<T> {
    reader: JobReader,
    trusted_namespaces: HashSet<String>,
    /// If set, it scrapes for every job, in place of the job's own.
    client: Option<Arc<Client>>,
    known: Mutex<HashMap<String, Known<T>>>,
    list: Mutex<Option<Arc<JobList>>>,
}

struct Known<T> {
    draft: Draft<T>,
    pool: Option<Arc<Pool>>,
    problems: Vec<String>,
}

impl<T: PartialEq> Catalog<T> {
    pub fn read(at: &Section<'_>, reader: JobReader, client: Option<Arc<Client>>) -> Self {
        let trusted_namespaces = at.child("trusted_namespaces").read().unwrap_or_default();
        Self { reader, trusted_namespaces, client, known: Mutex::default(), list: Mutex::default() }
    }

    pub fn list(&self) -> Option<Arc<JobList>> {
        self.list.lock().clone()
    }

    /// Replaces all jobs, and logs the problems that are new.
    pub fn update(
        &self,
        drafts: Vec<Draft<T>>,
        problems: Vec<String>,
        discover: impl Fn(&Draft<T>) -> Vec<Arc<dyn Discovery>>,
    ) {
        let (mut known, mut list) = (self.known.lock(), JobList { pools: Vec::new(), problems });
        let mut before = std::mem::take(&mut *known);
        for draft in drafts {
            let is_same = |old: &Known<T>| {
                old.draft.settings == draft.settings && old.draft.selection == draft.selection
            };
            let job = before
                .remove(&draft.name)
                .filter(is_same)
                .unwrap_or_else(|| self.read_job(discover(&draft), draft));
            list.pools.extend(job.pool.clone());
            list.problems.extend_from_slice(&job.problems);
            known.insert(job.draft.name.clone(), job);
        }
        let logged = self.list().unwrap_or_default();
        let logged: HashSet<_> = logged.problems.iter().collect();
        for problem in list.problems.iter().filter(|problem| !logged.contains(problem)) {
            tracing::warn!("{problem}");
        }
        *self.list.lock() = Some(Arc::new(list));
    }

    fn read_job(&self, discoveries: Vec<Arc<dyn Discovery>>, draft: Draft<T>) -> Known<T> {
        let Draft { name, settings, origins, .. } = &draft;
        let mut settings = settings.clone();
        settings.insert("job_name".to_owned(), name.as_str().into());
        let (document, problems) = (Document::of_json(&settings.into()), Problems::default());
        let at = document.root(&problems).as_prometheus_reads();

        let own_client = ClientConfig::read(&at, Path::new(""));
        if let Some(namespace) =
            self.untrusted_author(name).filter(|_| self.client.is_none() && own_client.reads_files())
        {
            at.error(
                "it names files of Otolith's own",
                format!("take credentials from a Secret, or list `{namespace}` in `trusted_namespaces`"),
            );
        }
        let client = self.client.clone().unwrap_or_else(|| Arc::new(Client::new(own_client)));
        let pool =
            self.reader.read(&at, client, discoveries).map(|pool| Pool { origins: origins.clone(), ..pool });
        at.report_unknown_keys();
        let pool = pool.filter(|_| !problems.has_errors()).map(Arc::new);
        let problems = describe(&format!("job {name:?}"), &problems, origins);
        Known { draft, pool, problems }
    }

    fn untrusted_author<'a>(&self, job: &'a str) -> Option<&'a str> {
        let mut parts = job.split('/');
        let (kind, namespace) = (parts.next()?, parts.next()?);
        let is_trusted = [namespace, "*"].iter().any(|name| self.trusted_namespaces.contains(*name));
        (TENANT_KINDS.contains(&kind) && !is_trusted).then_some(namespace)
    }
}

/// One line for all that is wrong with `subject`, or none.
pub fn describe(subject: &str, problems: &Problems, origins: &Origins) -> Vec<String> {
    const MAX_NAMED: usize = 5;
    let verdict = if problems.has_errors() { " is left out" } else { "" };
    let all = problems.in_brief(|key| origins.of(key));
    let more =
        all.len().checked_sub(MAX_NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    let named = Vec::from_iter(all.into_iter().take(MAX_NAMED).chain(more));
    Vec::from_iter((!named.is_empty()).then(|| format!("{subject}{verdict}: {}", named.join(". "))))
}
