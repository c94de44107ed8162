//! Reads scrape settings that arrive while Otolith runs, and keeps the jobs that they give.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::JobList;
use super::budget::{Budget, RULE_KEYS};
use crate::config::{Document, Problems, Section};
use crate::prometheus::client::ClientConfig;
use crate::prometheus::config::JobReader;
use crate::prometheus::discovery::{Discovery, Origins};
use crate::prometheus::{Client, Job, Pool};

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
    /// By namespace. Kept so that the next update finds their patterns compiled.
    budgets: Mutex<HashMap<String, Budget>>,
    list: Mutex<Arc<JobList>>,
}

struct Known<T> {
    draft: Draft<T>,
    pool: Option<Arc<Pool>>,
    problems: Vec<String>,
}

impl<T: PartialEq> Catalog<T> {
    pub fn read(at: &Section<'_>, reader: JobReader, client: Option<Arc<Client>>) -> Self {
        let trusted_namespaces = at.child("trusted_namespaces").read().unwrap_or_default();
        let (known, budgets, list) = Default::default();
        Self { reader, trusted_namespaces, client, known, budgets, list }
    }

    pub fn list(&self) -> Arc<JobList> {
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
        let mut refusals = self.refusals(&drafts, &before);
        for draft in drafts {
            if let Some(refusal) = refusals.remove(&draft.name) {
                list.problems.push(refusal);
                continue;
            }
            let job = match before.remove(&draft.name).filter(|old| old.draft.selection == draft.selection) {
                Some(old) if old.draft.settings == draft.settings => old,
                Some(Known { draft: old, pool: Some(pool), .. }) => {
                    self.read_job(pool.discoveries.clone(), draft, Some((&old.settings, &pool.job)))
                }
                _ => self.read_job(discover(&draft), draft, None),
            };
            list.pools.extend(job.pool.clone());
            list.problems.extend_from_slice(&job.problems);
            known.insert(job.draft.name.clone(), job);
        }
        let logged = self.list();
        let logged: HashSet<_> = logged.problems.iter().collect();
        for problem in list.problems.iter().filter(|problem| !logged.contains(problem)) {
            tracing::warn!("{problem}");
        }
        *self.list.lock() = Arc::new(list);
    }

    /// By name, the jobs for which their namespace's budget has no room.
    fn refusals(&self, drafts: &[Draft<T>], before: &HashMap<String, Known<T>>) -> HashMap<String, String> {
        // Rules that are in use come first, so that a newcomer displaces none.
        let (in_use, new): (Vec<_>, Vec<_>) = drafts.iter().partition(|draft| {
            let old = before.get(&draft.name).filter(|old| old.pool.is_some());
            old.is_some_and(|old| {
                RULE_KEYS.iter().all(|&key| old.draft.settings.get(key) == draft.settings.get(key))
            })
        });
        let (mut budgets, mut refusals) = (HashMap::<String, Budget>::new(), HashMap::new());
        for Draft { name, settings, origins, .. } in in_use.into_iter().chain(new) {
            if let Some(namespace) = self.untrusted_author(name)
                && let Err((path, why)) = budgets.entry(namespace.to_owned()).or_default().admit(settings)
            {
                let why = why.replace(char::is_control, " ");
                refusals
                    .insert(name.clone(), format!("job {name:?} is left out: {}: {why}", origins.of(&path)));
            }
        }
        *self.budgets.lock() = budgets;
        refusals
    }

    /// `earlier` is the job that it replaces, with its settings.
    fn read_job(
        &self,
        discoveries: Vec<Arc<dyn Discovery>>,
        draft: Draft<T>,
        earlier: Option<(&Map<String, Value>, &Arc<Job>)>,
    ) -> Known<T> {
        let Draft { name, settings, origins, .. } = &draft;
        let mut settings = settings.clone();
        settings.insert("job_name".to_owned(), name.as_str().into());
        let (document, problems) = (Document::of_json(&settings.into()), Problems::default());
        let at = document.root(&problems).as_prometheus_reads();

        let own_client = ClientConfig::read(&at, Path::new(""));
        // So far only the client's keys have been asked for. If no other differs, the series are the same.
        let same_job = earlier.filter(|(old, _)| {
            let mut keys = old.keys().chain(draft.settings.keys());
            keys.all(|key| at.is_asked_for(key) || old.get(key) == draft.settings.get(key))
        });
        let author = self.untrusted_author(name);
        if let Some(namespace) = author.filter(|_| self.client.is_none() && own_client.reads_files()) {
            at.error(
                "it names files of Otolith's own",
                format!("take credentials from a Secret, or list `{namespace}` in `trusted_namespaces`"),
            );
        }
        let client = self.client.clone().unwrap_or_else(|| Arc::new(Client::new(own_client)));
        let pool = self.reader.read(&at).map(|mut job| {
            if author.is_some() {
                job.target_rules.bound(name);
                job.metric_rules.bound(name);
            }
            let job = same_job.map_or_else(|| Arc::new(job), |(_, same)| same.clone());
            Pool { job, client, discoveries, origins: origins.clone() }
        });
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
