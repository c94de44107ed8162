//! A node's conditions and lifecycle state.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::subject::{States, Subject, condition_readings, condition_states};
use crate::cluster::names::{LIFECYCLE_STATE, NODE_NAME, NODE_UID, ROOTLESS};
use crate::cluster::objects::Conditions;
use crate::cluster::signals::{GangId, LIFECYCLE_CONDITIONS, Lifecycle, NodeState, Signals, Tally};
use crate::otlp::made::Instrument::{self, UpDownCounter};
use crate::otlp::made::{Pairs, Reading, Value, texts};

const CONDITION: Instrument = UpDownCounter("k8s.node.condition.status", "{node}");
const STATE: Instrument = UpDownCounter(LIFECYCLE_STATE, "{node}");

#[derive(PartialEq)]
pub struct Node {
    pub state: Arc<NodeState>,
    /// Those that it will break, if it is going away.
    gangs: Vec<String>,
}

impl Node {
    pub fn all(signals: &Signals, only: Option<&str>, gangs: &BTreeMap<GangId, Tally>) -> Vec<Self> {
        let mut gangs_on = HashMap::<_, Vec<_>>::new();
        for (gang, tally) in gangs.iter().filter(|(_, tally)| tally.at_risk > 0) {
            tally.nodes.iter().for_each(|node| gangs_on.entry(node).or_default().push(gang.to_string()));
        }
        let states =
            signals.nodes.all().into_iter().filter(|state| only.is_none_or(|only| only == state.name));
        let gangs = |state: &NodeState| {
            gangs_on.get(&state.name).filter(|_| state.is_going_away()).cloned().unwrap_or_default()
        };
        states.map(|state| Self { gangs: gangs(&state), state }).collect()
    }

    /// A lifecycle condition is cleared by removing it, too.
    fn conditions(&self) -> Conditions {
        let cleared = LIFECYCLE_CONDITIONS.map(|(r#type, _)| (r#type.to_owned(), "false"));
        cleared.into_iter().chain(self.state.conditions.clone()).collect()
    }
}

impl Subject for Node {
    const EVENT: Option<&str> = Some("otolith.node.changed");

    fn title(&self) -> String {
        format!("node {}", self.state.name)
    }

    fn identity(&self) -> Pairs {
        texts([(NODE_NAME, Some(&*self.state.name))])
    }

    fn details(&self) -> Pairs {
        let rootless = self.state.is_rootless.then_some((ROOTLESS, Value::Flag(true)));
        texts([(NODE_UID, Some(&*self.state.uid))]).into_iter().chain(rootless).collect()
    }

    fn readings(&self) -> Vec<Reading> {
        let mut readings = condition_readings(
            CONDITION,
            ["k8s.node.condition.type", "k8s.node.condition.status"],
            &self.conditions(),
        );
        readings.extend(Lifecycle::ALL.map(|state| {
            STATE.read(state == self.state.lifecycle, vec![(LIFECYCLE_STATE, state.name().into())])
        }));
        readings
    }

    fn states(&self) -> States {
        condition_states(&self.conditions())
            .chain([("lifecycle".to_owned(), self.state.lifecycle.name().to_owned())])
            .collect()
    }

    fn context(&self) -> Pairs {
        let gangs = (!self.gangs.is_empty()).then(|| ("otolith.node.podgroups", self.gangs.iter().collect()));
        [(LIFECYCLE_STATE, self.state.lifecycle.name().into())].into_iter().chain(gangs).collect()
    }

    fn trouble(&self) -> Option<String> {
        let gangs = if self.gangs.is_empty() {
            String::new()
        } else {
            format!(", and has members of {}", self.gangs.join(", "))
        };
        self.state.is_going_away().then(|| format!("it shows {}{gangs}", self.state.signs.join(", ")))
    }
}
