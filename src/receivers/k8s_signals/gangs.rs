//! The members and conditions of a gang, and the children of a composite.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::subject::{States, Subject, condition_readings, condition_states};
use crate::cluster::names::{COMPOSITE_NAME, GANG_UID, NAMESPACE, WORKLOAD_NAME};
use crate::cluster::signals::{GangId, Group, Signals, Tally};
use crate::otlp::made::Instrument::{Gauge, UpDownCounter};
use crate::otlp::made::{Pairs, Reading, texts};

const CONDITION_KEYS: [&str; 2] = ["otolith.podgroup.condition.type", "otolith.podgroup.condition.status"];

#[derive(PartialEq)]
pub struct Gang {
    pub id: GangId,
    pub tally: Tally,
}

impl Subject for Gang {
    const EVENT: Option<&str> = Some("otolith.podgroup.changed");

    fn title(&self) -> String {
        format!("gang {} ({})", self.id, self.id.system.name())
    }

    fn identity(&self) -> Pairs {
        [
            texts([(NAMESPACE, Some(&*self.id.namespace))]),
            self.id.attributes(self.tally.workload.as_deref(), self.tally.group.as_deref()),
        ]
        .concat()
    }

    fn details(&self) -> Pairs {
        self.tally
            .group
            .iter()
            .flat_map(|group| [texts([(GANG_UID, group.uid.as_deref())]), policy(group)].concat())
            .collect()
    }

    fn readings(&self) -> Vec<Reading> {
        let tally = &self.tally;
        let gpus = Some(tally.gpus).filter(|_| !tally.may_miss_gpus);
        let counts = [
            ("otolith.podgroup.pod.min", "{pod}", tally.min),
            ("otolith.podgroup.pod.pending", "{pod}", Some(tally.pending)),
            ("otolith.podgroup.pod.scheduled", "{pod}", Some(tally.scheduled)),
            ("otolith.podgroup.pod.ready", "{pod}", Some(tally.ready)),
            (
                "otolith.podgroup.pod.at_risk",
                "{pod}",
                Some(tally.at_risk).filter(|&count| count > 0 || !tally.may_miss_risks),
            ),
            ("otolith.podgroup.pod.preempted", "{pod}", Some(tally.preempted)),
            ("otolith.podgroup.gpu.held", "{gpu}", gpus),
            ("otolith.podgroup.gpu.stranded", "{gpu}", if tally.is_whole() { Some(0) } else { gpus }),
        ];
        let mut readings =
            Vec::from_iter(counts.into_iter().filter_map(|(name, unit, count)| {
                Some(UpDownCounter(name, unit).read(count?, Pairs::new()))
            }));
        readings.extend(
            tally.seconds_to_schedule.map(|seconds| {
                Gauge("otolith.podgroup.scheduling.duration", "s").read(seconds, Pairs::new())
            }),
        );
        if let Some(group) = &tally.group {
            readings.push(UpDownCounter("otolith.podgroup.info", "{podgroup}").read(1, policy(group)));
            readings.extend(condition_readings(
                UpDownCounter("otolith.podgroup.condition.status", "{podgroup}"),
                CONDITION_KEYS,
                &group.conditions,
            ));
        }
        readings
    }

    fn states(&self) -> States {
        let Tally { min, scheduled, ready, at_risk, preempted, .. } = self.tally;
        let counts = [
            ("min", min),
            ("scheduled", Some(scheduled)),
            ("ready", Some(ready)),
            ("at_risk", Some(at_risk)),
            ("preempted", Some(preempted)),
        ];
        let counts =
            counts.into_iter().filter_map(|(name, count)| Some((format!("pod.{name}"), count?.to_string())));
        counts.chain(self.tally.group.iter().flat_map(|group| condition_states(&group.conditions))).collect()
    }

    fn trouble(&self) -> Option<String> {
        let Tally { at_risk, scheduled, preempted, .. } = self.tally;
        match (at_risk, preempted) {
            (0, 0) => None,
            (0, _) => Some(format!("{preempted} of its members were preempted")),
            _ => Some(format!("{at_risk} of its {scheduled} placed members are going away")),
        }
    }
}

fn policy(group: &Group) -> Pairs {
    let mut pairs = texts([
        ("otolith.podgroup.policy", Some(if group.is_basic { "basic" } else { "gang" })),
        ("otolith.podgroup.disruption_mode", group.disruption_mode.as_deref()),
    ]);
    pairs.extend(
        (!group.topology_keys.is_empty())
            .then(|| ("otolith.podgroup.topology_keys", group.topology_keys.iter().collect())),
    );
    pairs
}

#[derive(PartialEq)]
pub struct Composite {
    group: Arc<Group>,
    ready: u32,
}

impl Composite {
    pub fn all(signals: &Signals, gangs: &BTreeMap<GangId, Tally>) -> Vec<Self> {
        signals
            .composites
            .all()
            .into_iter()
            .map(|group| Self { ready: signals.ready_children(&group, gangs) as u32, group })
            .collect()
    }
}

impl Subject for Composite {
    const EVENT: Option<&str> = Some("otolith.compositepodgroup.changed");

    fn title(&self) -> String {
        format!("composite gang {}/{}", self.group.namespace, self.group.name)
    }

    fn identity(&self) -> Pairs {
        texts([
            (NAMESPACE, Some(&*self.group.namespace)),
            (COMPOSITE_NAME, Some(&self.group.name)),
            ("otolith.compositepodgroup.parent.name", self.group.parent.as_deref()),
            (WORKLOAD_NAME, self.group.workload.as_deref()),
        ])
    }

    fn details(&self) -> Pairs {
        policy(&self.group)
    }

    fn readings(&self) -> Vec<Reading> {
        let counter = |name| UpDownCounter(name, "{podgroup}");
        let mut readings = condition_readings(
            counter("otolith.compositepodgroup.condition.status"),
            CONDITION_KEYS,
            &self.group.conditions,
        );
        readings.extend(
            self.group.min.map(|min| counter("otolith.compositepodgroup.group.min").read(min, Pairs::new())),
        );
        readings.push(counter("otolith.compositepodgroup.group.ready").read(self.ready, Pairs::new()));
        readings
    }

    fn states(&self) -> States {
        let counts =
            self.group.min.map(|min| ("group.min", min)).into_iter().chain([("group.ready", self.ready)]);
        counts
            .map(|(name, count)| (name.to_owned(), count.to_string()))
            .chain(condition_states(&self.group.conditions))
            .collect()
    }

    fn trouble(&self) -> Option<String> {
        (self.group.conditions.get("DisruptionTarget") == Some(&"true"))
            .then(|| "it is being preempted".to_owned())
    }
}
