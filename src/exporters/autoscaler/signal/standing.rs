//! What the readings of a load and a wake metric come to, and whether that may be served.

use serde::Serialize;

use crate::exporters::autoscaler::table::Reading;
use crate::forecast::Outlook;

/// What is known of one group, or of several together.
#[derive(Clone, Serialize)]
pub struct Standing {
    /// What to scale on.
    pub value: f64,
    /// The same without the forecast.
    pub present: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake: Option<f64>,
    pub series: usize,
    pub age_seconds: f64,
    #[serde(rename = "warning", skip_serializing_if = "Option::is_none")]
    pub(super) doubt: Option<String>,
    #[serde(skip)]
    pub(super) load: f64,
    #[serde(skip)]
    is_heard: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Outlook>,
}

impl Standing {
    /// The higher of the two, since a gateway may count the requests that the servers count too.
    pub(super) fn of(load: Option<&Reading>, wake: Option<&Reading>, wake_limit: f64) -> Self {
        let both = || load.into_iter().chain(wake);
        let values =
            load.map(|load| load.value).into_iter().chain(wake.map(|wake| wake.value.min(wake_limit)));
        let present = values.reduce(f64::max).unwrap_or_default();
        let wake_speaks = wake.is_some_and(|wake| {
            wake.is_heard && load.is_none_or(|load| wake.value > 0.0 && !load.is_awaited)
        });
        Self {
            value: present,
            present,
            wake: wake.map(|wake| wake.value),
            series: both().map(|reading| reading.series).sum(),
            age_seconds: both().map(|reading| reading.age).max().unwrap_or_default().as_millis() as f64 / 1e3,
            doubt: both().find_map(|reading| reading.doubt.clone()),
            load: load.map_or(0.0, |load| load.value),
            is_heard: wake_speaks || load.is_some_and(|load| load.is_heard),
            forecast: None,
        }
    }

    pub(super) fn join(self, other: Self, adds_up: bool) -> Self {
        let both = |a: f64, b: f64| if adds_up { a + b } else { a.max(b) };
        Self {
            value: both(self.value, other.value),
            present: both(self.present, other.present),
            wake: self.wake.into_iter().chain(other.wake).reduce(both),
            series: self.series + other.series,
            age_seconds: self.age_seconds.max(other.age_seconds),
            doubt: self.doubt.or(other.doubt),
            load: both(self.load, other.load),
            is_heard: self.is_heard || other.is_heard,
            forecast: None,
        }
    }

    /// Whether it may be served.
    pub fn check(&self) -> Result<(), String> {
        match &self.doubt {
            Some(doubt) if !self.is_heard || self.value <= 0.0 => Err(doubt.clone()),
            _ if !self.value.is_finite() => {
                Err("its series add up to more than a number can hold".to_owned())
            }
            _ => Ok(()),
        }
    }
}
