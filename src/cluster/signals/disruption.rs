//! Whether a pod is about to lose its node, a device, or a member of its gang.
//!
//! - One reason is enough for a yes, however little else is known.
//! - A no needs a current cache and the whole gang in view. Otherwise there is no answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{GangId, HeldDevice, Signals, System};
use crate::cluster::Pod;

/// How long the members that were there hear of one that has gone. A trainer may ask only between steps.
pub const REMEMBER_LOSS_FOR: Duration = Duration::from_secs(600);
const MAX_REASONS: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum Unanswerable {
    #[error("this process knows no such pod")]
    UnknownPod,
    #[error("{0}")]
    Blind(String),
}

/// What is known of some pods that stand or fall together.
#[derive(Default)]
struct Verdict {
    threats: Vec<String>,
    /// Members that have gone, which is news only to pods that are older than their leaving.
    losses: Vec<(Arc<Pod>, String)>,
    doubt: Option<String>,
}

/// All members of a gang ask at once, so its verdict is kept until anything changes.
#[derive(Default)]
pub(super) struct Verdicts(Mutex<(u64, HashMap<Party, Arc<Verdict>>)>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Party {
    Gang(GangId),
    Composite { namespace: String, root: String },
}

impl Signals {
    /// The reasons, each as `kind: text`; none if the pod is safe.
    pub fn disruption(&self, namespace: &str, name: &str) -> Result<Vec<String>, Unanswerable> {
        let cache_doubt = self.pods.health().doubt();
        let Some(pod) = self.pods.by_name(name, |pod| *pod.namespace == *namespace) else {
            return Err(cache_doubt.map_or(Unanswerable::UnknownPod, Unanswerable::Blind));
        };
        let (party, gang_doubt) = self.party_of(&pod);
        let verdict = party
            .map_or_else(|| Arc::new(self.judge(std::slice::from_ref(&pod))), |party| self.verdict(party));
        let is_news = |lost: &Pod| {
            lost.life.ended_within(REMEMBER_LOSS_FOR)
                && (lost.name == pod.name && lost.uid == pod.uid
                    || pod.life.born < lost.life.leaving.unwrap_or(Timestamp::MIN))
        };
        let losses = verdict.losses.iter().filter(|(lost, _)| is_news(lost)).map(|(_, reason)| reason);
        let reasons: Vec<_> = verdict.threats.iter().chain(losses).take(MAX_REASONS).cloned().collect();
        match cache_doubt.or(gang_doubt).or_else(|| verdict.doubt.clone()) {
            _ if !reasons.is_empty() => Ok(reasons),
            Some(doubt) => Err(Unanswerable::Blind(doubt)),
            None if pod.life.deleted.is_some() => Err(Unanswerable::UnknownPod),
            None => Ok(reasons),
        }
    }

    /// Why a placed pod, which holds `devices`, will not stay.
    pub(super) fn threats(&self, pod: &Pod, devices: &[HeldDevice]) -> Vec<String> {
        let tainted = devices.iter().filter_map(|held| {
            let (id, taint) = (&held.id, held.evicting_taint.as_ref()?);
            Some(format!("device_tainted: pod {} holds device {id}, whose taint {taint} evicts it", pod.name))
        });
        self.node_threat(pod)
            .into_iter()
            .chain(tainted)
            .chain(pod.life.leaving.map(|_| departure(pod)))
            .collect()
    }

    fn node_threat(&self, pod: &Pod) -> Option<String> {
        let node = self.nodes.get("", &pod.node).filter(|node| node.is_going_away())?;
        Some(format!(
            "{}: node {} of pod {} shows {}",
            node.lifecycle.name(),
            node.name,
            pod.name,
            node.signs.join(", ")
        ))
    }

    /// Those with whom the pod stands or falls, and any doubt that they are all known.
    fn party_of(&self, pod: &Pod) -> (Option<Party>, Option<String>) {
        let Some(gang) = pod.gang() else { return (None, None) };
        let (id, group) = (gang.id.clone(), self.group(gang));
        let root = group.as_ref().and_then(|group| self.root_of(group));
        if root.is_none()
            && group
                .as_ref()
                .is_some_and(|group| group.is_basic && group.disruption_mode.as_deref() != Some("all"))
        {
            return (None, None);
        }
        let doubt = if !self.sees_all_of(&id.namespace) {
            Some(format!("this process sees only a part of the gang {id}; ask one with `scope: cluster`"))
        } else if id.system == System::Kubernetes && gang.inline.is_none() {
            self.groups_of(System::Kubernetes)
                .health()
                .doubt()
                .or_else(|| root.as_ref().and_then(|_| self.composites.health().doubt()))
        } else {
            None
        };
        let party = match root {
            Some(root) => Party::Composite { namespace: id.namespace, root },
            None => Party::Gang(id),
        };
        (Some(party), doubt)
    }

    fn verdict(&self, party: Party) -> Arc<Verdict> {
        let (judged_at, verdicts) = &mut *self.verdicts.0.lock();
        let now = self.changes().count();
        if std::mem::replace(judged_at, now) != now {
            verdicts.clear();
        }
        let judge = |party: &Party| {
            let gangs = match party {
                Party::Gang(id) => vec![id.clone()],
                Party::Composite { namespace, root } => self.gangs_below(namespace, root),
            };
            let mut members: Vec<_> = gangs.iter().flat_map(|gang| self.pods.of_gang(gang)).collect();
            members.sort_by(|a, b| a.name.cmp(&b.name));
            Arc::new(self.judge(&members))
        };
        verdicts.entry(party).or_insert_with_key(judge).clone()
    }

    fn judge(&self, pods: &[Arc<Pod>]) -> Verdict {
        let mut verdict = Verdict::default();
        for pod in pods.iter().filter(|pod| !pod.node.is_empty()) {
            if !pod.has_ended() {
                verdict.threats.extend(self.threats(pod, &self.devices_of(pod)));
                verdict.doubt = verdict.doubt.or_else(|| self.doubt_about(pod));
            } else if pod.life.leaving.is_some() {
                let reasons = self.node_threat(pod).into_iter().chain([departure(pod)]);
                verdict.losses.extend(reasons.map(|reason| (pod.clone(), reason)));
            }
        }
        verdict
    }

    fn doubt_about(&self, pod: &Pod) -> Option<String> {
        let unknown = |kind: &str, name: &str| format!("the {kind} {name} of pod {} is not known", pod.name);
        let about_devices = || {
            self.claim_uses(pod).next()?;
            let healths = self.device_health().into_iter().chain([self.taint_rules.health()]);
            let mut missing =
                self.claim_uses(pod).filter(|(name, _)| self.claims.get(&pod.namespace, name).is_none());
            healths
                .filter_map(|health| health.doubt())
                .next()
                .or_else(|| Some(unknown("claim", &missing.next()?.0)))
        };
        let about_node = self
            .nodes
            .health()
            .doubt()
            .or_else(|| self.nodes.get("", &pod.node).is_none().then(|| unknown("node", &pod.node)));
        about_node.or_else(about_devices)
    }
}

fn departure(pod: &Pod) -> String {
    let tense = if pod.has_ended() { "was" } else { "is being" };
    match pod.role.as_ref().and_then(|role| role.eviction.as_ref()) {
        Some(reason) => {
            format!("evicted: pod {} {tense} evicted from node {} ({reason})", pod.name, pod.node)
        }
        None => format!("deleted: pod {} {tense} deleted from node {}", pod.name, pod.node),
    }
}
