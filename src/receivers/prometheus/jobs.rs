//! The jobs of one receiver, which may come and go.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::claims::{Claimant, Claims, Spot};
use super::debut::Discovery;
use super::pool::RunningPool;
use super::scheduler::Pass;
use super::task::Outlet;
use crate::pipeline::{Covered, Gap, Lasting};
use crate::prometheus::operator::{JobList, JobSource};
use crate::prometheus::{Dropped, Outcome, Pool, Share, Target};

/// A job that yields gives the others this long to find a new target too: a pod is known a moment
/// before its Service's endpoints are.
const HEAD_START: Duration = Duration::from_secs(2);

pub struct Plan {
    pub receiver: Arc<str>,
    pub fixed: Vec<Arc<Pool>>,
    pub source: Option<Arc<dyn JobSource>>,
    /// `unless_scraped`.
    pub yields: bool,
    pub share: Share,
}

pub struct Jobs {
    pub plan: Plan,
    pub covered: Arc<Covered>,
    outlet: Arc<Outlet>,
    scrapes: Arc<Scrapes>,
}

/// What a receiver is scraping. It outlives a reload, and with it each target's cache and schedule.
struct Scrapes {
    outlet: Arc<ArcSwap<Outlet>>,
    /// By the job's name.
    running: Mutex<HashMap<String, RunningPool>>,
}

impl Jobs {
    pub fn new(plan: Plan, outlet: Outlet, lasting: &Lasting) -> Self {
        let outlet = Arc::new(outlet);
        let new = || Scrapes { outlet: Arc::new(ArcSwap::new(outlet.clone())), running: Mutex::default() };
        let covered = lasting.adopt(&plan.receiver, Covered::default);
        Self { scrapes: lasting.adopt(&plan.receiver, new), plan, covered, outlet }
    }

    /// From now on, what is scraped goes to this graph's pipelines.
    pub fn take_over(&self) {
        self.scrapes.outlet.store(self.outlet.clone());
    }

    pub fn pools(&self) -> Vec<Arc<Pool>> {
        self.plan.fixed.iter().chain(&self.listed().pools).cloned().collect()
    }

    pub fn listed(&self) -> Arc<JobList> {
        self.plan.source.as_ref().map(|source| source.jobs()).unwrap_or_default()
    }

    /// Whether the jobs and their targets have been asked for, with or without success.
    pub fn have_answered(&self) -> bool {
        self.plan.source.iter().all(|source| source.has_answered())
            && self.pools().iter().all(|pool| pool.has_answered())
    }

    pub fn claimant(&self, job: &str) -> Claimant {
        Claimant { yields: self.plan.yields, receiver: self.plan.receiver.clone(), job: job.into() }
    }

    /// By the target's identity. Never call it while visiting a pool: `update` takes the two locks the other way round.
    pub fn last_outcomes(&self, job: &str) -> HashMap<String, Outcome> {
        self.scrapes.running.lock().get(job).map(RunningPool::last_outcomes).unwrap_or_default()
    }

    pub async fn update(&self, pass: &mut Pass<'_>) {
        let is_failing = self.plan.source.iter().any(|source| !source.faults().is_empty());
        let (are_known, pools) = (self.plan.source.iter().all(|source| source.knows_jobs()), self.pools());
        // In the order of their claims' strength.
        let pools = BTreeMap::from_iter(pools.iter().map(|pool| (&pool.job.name, pool)));
        self.end_jobs_other_than(&pools, are_known, pass);
        let unknown = || Gap::Undiscovered(format!("the jobs of `{}` are not known", self.plan.receiver));
        let mut widest = (!are_known || (is_failing && pools.is_empty())).then(unknown);
        for (name, pool) in pools {
            let discovery = Discovery::of(pool);
            let was_due = self.update_pool(pool, pass);
            let gap = self.scrapes.running.lock().get_mut(name).and_then(|running| running.gap(discovery));
            widest = widest.max(gap);
            if was_due {
                tokio::task::yield_now().await;
            }
        }
        self.covered.set(widest);
        let round = self.scrapes.running.lock().values().map(|job| job.round).max();
        self.covered.set_round(round.unwrap_or_default());
    }

    fn end_jobs_other_than(
        &self,
        pools: &BTreeMap<&String, &Arc<Pool>>,
        are_known: bool,
        pass: &mut Pass<'_>,
    ) {
        let mut running = self.scrapes.running.lock();
        // After a reload, a job that is not listed yet has not gone.
        let has_gone =
            |name: &String, job: &mut RunningPool| !pools.contains_key(name) && (are_known || !job.is_listed);
        let ended = Vec::from_iter(running.extract_if(has_gone));
        if let Some(claims) = pass.claims {
            ended.iter().for_each(|(name, _)| claims.withdraw(&self.claimant(name)));
        }
        if ended.iter().any(|(_, job)| job.has_targets()) {
            pools
                .values()
                .for_each(|pool| self.running(&mut running, pool, pass).succeed_another(&self.covered));
        }
    }

    fn running<'a>(
        &self,
        all: &'a mut HashMap<String, RunningPool>,
        pool: &Arc<Pool>,
        pass: &mut Pass<'_>,
    ) -> &'a mut RunningPool {
        let new = || RunningPool::new(pool.clone(), self.scrapes.outlet.clone(), pass.tasks);
        all.entry(pool.job.name.clone()).or_insert_with(new)
    }

    /// Returns whether there was anything to do.
    fn update_pool(&self, pool: &Arc<Pool>, pass: &mut Pass<'_>) -> bool {
        let mut all = self.scrapes.running.lock();
        let running = self.running(&mut all, pool, pass);
        running.is_listed = !self.plan.fixed.iter().any(|fixed| Arc::ptr_eq(fixed, pool));
        running.change_to(pool, pass.tasks);
        let claims_version = pass.claims.filter(|_| self.plan.yields).map_or(0, Claims::version);
        let delay = if self.plan.yields && running.has_begun() { HEAD_START } else { Duration::ZERO };
        if !running.is_due(pool.version() + claims_version) {
            return false;
        }

        let (mut wanted, mut spots, mut invalid) = (IndexMap::new(), HashSet::new(), None);
        pool.visit(&self.plan.share, |discovered, target| {
            pass.daemon_set.see(&discovered, target.as_ref().ok());
            match target {
                Ok(target) => {
                    let found = pass.claims.map(|_| Spot::of(&discovered, &target)).unwrap_or_default();
                    spots.extend(found.iter().cloned());
                    wanted.entry(target.identity()).or_insert((target, found));
                }
                // That shard has these jobs too, but may not have the target of the job that yields.
                Err(Dropped::OtherShard) if pass.claims.is_some() => {
                    let target = Target::new(&discovered, &pool.job, &Share::default());
                    spots.extend(target.iter().flat_map(|target| Spot::of(&discovered, target)));
                }
                Err(Dropped::Invalid(why)) => invalid = Some(why),
                Err(_) => {}
            }
        });
        if let Some(claims) = pass.claims {
            let claimant = self.claimant(&pool.job.name);
            wanted.retain(|_, (_, spots)| claims.stronger_than(&claimant, spots).is_none());
            claims.declare(claimant, spots);
        }
        if let Some(why) = invalid.filter(|_| running.invalid_targets.fault()) {
            tracing::warn!("job {:?}: a target is left out: {why}", pool.job.name);
        }
        let wanted = wanted.into_iter().map(|(identity, (target, _))| (identity, target)).collect();
        running.scrape_only(wanted, delay, &self.covered, pass.tasks);
        true
    }
}
