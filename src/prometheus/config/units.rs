//! Durations and sizes, which Prometheus spells differently from the Collector.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use crate::config;

const DAY: u64 = 86_400_000;
const UNITS: [(&str, u64); 7] =
    [("y", 365 * DAY), ("w", 7 * DAY), ("d", DAY), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const MAX_BODY_LIMIT: usize = 1 << 30;

/// A duration as Prometheus writes it: whole numbers, largest unit first, as in `1d12h`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Interval(pub Duration);

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut units = UNITS.into_iter();
        let (mut rest, mut millis) = (if text == "0" { "" } else { text.as_str() }, 0u64);
        let invalid =
            || format!("`{text}` is not a duration of up to a year; write it like `500ms`, `15s` or `1m30s`");
        while !rest.is_empty() {
            let (count, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).ok_or_else(invalid)?);
            let (unit, after) =
                after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
            let (count, (_, scale)) =
                count.parse::<u64>().ok().zip(units.find(|(name, _)| *name == unit)).ok_or_else(invalid)?;
            (rest, millis) = (after, millis.saturating_add(count.saturating_mul(scale)));
        }
        Some(Duration::from_millis(millis))
            .filter(|duration| *duration <= config::Duration::MAX)
            .map(Self)
            .ok_or_else(invalid)
    }
}

/// As Prometheus prints it, which relabeling rules can see.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut millis = self.0.as_millis() as u64;
        for (unit, scale) in UNITS {
            // Years and weeks are used only where they leave no remainder.
            if millis >= scale && (scale <= DAY || millis.is_multiple_of(scale)) {
                write!(f, "{}{unit}", millis / scale)?;
                millis %= scale;
            }
        }
        Ok(())
    }
}

/// A size as Prometheus writes it: `10MB`, in powers of 1024.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub usize);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (count, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
        let scale = match unit {
            "" if count == "0" => Some(0),
            "B" => Some(1),
            "KB" | "KiB" => Some(1 << 10),
            "MB" | "MiB" => Some(1 << 20),
            "GB" | "GiB" => Some(1 << 30),
            _ => None,
        };
        match count.parse::<f64>().ok().zip(scale).map(|(count, scale)| count * f64::from(scale)) {
            Some(bytes) if (0.0..=MAX_BODY_LIMIT as f64).contains(&bytes) => Ok(Self(bytes as usize)),
            _ => Err(format!("`{text}` is not a size of up to 1GB; write it like `512KB` or `10MB`")),
        }
    }
}
