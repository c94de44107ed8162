//! What a node, a gang or any other subject of the survey tells of itself.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::metrics::v1::Metric;

use crate::cluster::objects::Conditions;
use crate::otlp::made::{Instrument, Pairs, Reading};

/// Something in the cluster, as one look found it.
pub trait Subject: PartialEq {
    /// `None` if its changes are no events.
    const EVENT: Option<&str>;

    /// Its kind and name, which no other has.
    fn title(&self) -> String;
    /// These are on each point too, since Prometheus would not tell the resources apart.
    fn identity(&self) -> Pairs;
    /// More attributes of its resource.
    fn details(&self) -> Pairs {
        Pairs::new()
    }
    fn readings(&self) -> Vec<Reading>;
    /// With a `time` for each point. If it `has_ended`, they are stale markers.
    fn histograms(&self, _time: u64, _has_ended: bool) -> Vec<Metric> {
        Vec::new()
    }
    /// The fields whose changes are events.
    fn states(&self) -> States {
        States::new()
    }
    /// More attributes of its events.
    fn context(&self) -> Pairs {
        Pairs::new()
    }
    /// What is wrong with it, if anything. That makes its events warnings.
    fn trouble(&self) -> Option<String> {
        None
    }
}

pub type States = BTreeMap<String, String>;

pub fn condition_states(conditions: &Conditions) -> impl Iterator<Item = (String, String)> {
    conditions.iter().map(|(r#type, status)| (format!("condition.{type}"), (*status).to_owned()))
}

/// A 1 for the status that each condition has, and a 0 for the other two.
pub fn condition_readings(
    instrument: Instrument,
    [type_key, status_key]: [&'static str; 2],
    conditions: &Conditions,
) -> Vec<Reading> {
    let readings = conditions.iter().flat_map(|(r#type, actual)| {
        ["true", "false", "unknown"].map(|status| {
            instrument.read(status == *actual, vec![(type_key, r#type.into()), (status_key, status.into())])
        })
    });
    readings.collect()
}
