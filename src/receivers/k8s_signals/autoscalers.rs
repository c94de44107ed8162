//! A HorizontalPodAutoscaler's replicas, and the conditions that tell asleep from stuck.

use std::sync::Arc;

use super::subject::{States, Subject, condition_readings, condition_states};
use crate::cluster::delays::Autoscaler;
use crate::cluster::names::NAMESPACE;
use crate::cluster::objects::Conditions;
use crate::otlp::made::Instrument::{self, UpDownCounter};
use crate::otlp::made::{Pairs, Reading, texts};

const CONDITION: Instrument = UpDownCounter("otolith.hpa.condition.status", "{hpa}");

/// A controller that is too old for `ScaledToZero` never sets it, and a new one may remove it.
fn conditions(autoscaler: &Autoscaler) -> Conditions {
    let unset = [("ScaledToZero".to_owned(), "false"), ("ScalingActive".to_owned(), "unknown")];
    unset.into_iter().chain(autoscaler.conditions.clone()).collect()
}

impl Subject for Arc<Autoscaler> {
    const EVENT: Option<&str> = Some("otolith.hpa.changed");

    fn title(&self) -> String {
        format!("HPA {}/{}", self.namespace, self.name)
    }

    fn identity(&self) -> Pairs {
        texts([(NAMESPACE, Some(&*self.namespace)), ("k8s.hpa.name", Some(&*self.name))])
    }

    fn details(&self) -> Pairs {
        texts([
            ("k8s.hpa.uid", self.uid.as_deref()),
            ("k8s.hpa.scaletargetref.kind", Some(&*self.target.kind)),
            ("k8s.hpa.scaletargetref.name", Some(&*self.target.name)),
        ])
    }

    fn readings(&self) -> Vec<Reading> {
        let replicas = [
            ("k8s.hpa.pod.current", self.current),
            ("k8s.hpa.pod.desired", self.desired),
            ("k8s.hpa.pod.min", self.min),
            ("k8s.hpa.pod.max", self.max),
        ];
        let keys = ["otolith.hpa.condition.type", "otolith.hpa.condition.status"];
        let mut readings = condition_readings(CONDITION, keys, &conditions(self));
        readings.extend(replicas.map(|(name, count)| UpDownCounter(name, "{pod}").read(count, Pairs::new())));
        readings
    }

    fn states(&self) -> States {
        condition_states(&conditions(self))
            .chain([("desired".to_owned(), self.desired.to_string())])
            .collect()
    }

    fn trouble(&self) -> Option<String> {
        (self.conditions.get("ScalingActive") == Some(&"false")).then(|| "it is not scaling".to_owned())
    }
}
