//! Otolith's own metrics, on the OpenTelemetry SDK. They are touched per request, never per record.

use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;

/// The default one records nothing.
#[derive(Clone)]
pub struct Meter(SdkMeterProvider);

impl Default for Meter {
    fn default() -> Self {
        Self(SdkMeterProvider::builder().build())
    }
}

pub type Labels<'a> = [(&'static str, &'a str)];

impl Meter {
    pub fn new(provider: SdkMeterProvider) -> Self {
        Self(provider)
    }

    /// The series exists from now on, at 0, so that its first increase shows in a rate.
    pub fn counter(&self, name: impl Into<String>, help: &'static str, labels: &Labels<'_>) -> Counter {
        let instrument = self.0.meter("otolith").u64_counter(name.into()).with_description(help).build();
        let counter = Counter { instrument, labels: key_values(labels) };
        counter.instrument.add(0, &counter.labels);
        counter
    }

    /// `read` is called at each scrape.
    pub fn gauge(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &Labels<'_>,
        read: impl Fn() -> usize + Send + Sync + 'static,
    ) {
        let labels = key_values(labels);
        let meter = self.0.meter("otolith");
        let gauge = meter.u64_observable_gauge(name).with_description(help);
        gauge.with_callback(move |observer| observer.observe(read() as u64, &labels)).build();
    }
}

fn key_values(labels: &Labels<'_>) -> Vec<KeyValue> {
    labels.iter().map(|&(key, value)| KeyValue::new(key, value.to_owned())).collect()
}

#[derive(Clone)]
pub struct Counter {
    instrument: opentelemetry::metrics::Counter<u64>,
    labels: Vec<KeyValue>,
}

impl Counter {
    pub fn add(&self, amount: usize) {
        if amount > 0 {
            self.instrument.add(amount as u64, &self.labels);
        }
    }
}
