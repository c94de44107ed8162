//! Remote write 1.0 has a series' labels as a plain encoder would write them, whatever their lengths.

use std::collections::BTreeMap;

use fastrand::Rng;
use otolith::internal::{Batch, Encoder, Encoding, Origin, Protocol, Signal, Translation};
use serde_json::{Value, json};

use crate::support::telemetry::field;
use crate::to_prometheus::strings;

type Labels = BTreeMap<String, String>;

/// Often empty, and else near the lengths at which a piece is full or a length takes another byte.
fn text(random: &mut Rng) -> String {
    let length = random.choice([0..1, 1..8, 20..40, 55..70, 110..135, 16_370..16_390]).unwrap();
    "x".repeat(random.usize(length))
}

#[test]
fn labels_of_any_length_are_written_in_order_and_fall_back_on_constant_ones() {
    let mut random = Rng::with_seed(1);
    for _ in 0..200 {
        let names = ["A", "a", "b", "c", "d"].map(|initial| format!("{initial}{}", text(&mut random)));
        let mut constant_labels = Labels::from_iter(names.clone().map(|name| (name, text(&mut random))));
        constant_labels.retain(|_, _| random.bool());
        let mut keys = Vec::new();
        let point = |_| {
            if random.u8(..3) == 0 {
                keys = Vec::from_iter(names.iter().filter(|_| random.bool()).cloned());
            }
            Labels::from_iter(keys.iter().map(|key| (key.clone(), text(&mut random))))
        };
        let points = Vec::from_iter((0..6).map(point));

        let series = |own: &Labels| {
            let given = constant_labels.iter().chain(own).filter(|(_, value)| !value.is_empty());
            let mut all = BTreeMap::from([("__name__", "m")]);
            all.extend(given.map(|(name, value)| (&**name, &**value)));
            let label = |(name, value): (&str, &str)| {
                field(1, &[field(1, name.as_bytes()), field(2, value.as_bytes())].concat())
            };
            let sample = field(2, &[&[0x09][..], &1f64.to_le_bytes(), &[0x10, 1]].concat());
            field(1, &Vec::from_iter(all.into_iter().flat_map(label).chain(sample)))
        };
        let expected = Vec::from_iter(points.iter().flat_map(series));
        assert!(written(&points, constant_labels) == expected, "{:.300}", format!("{points:?}"));
    }
}

fn written(points: &[Labels], constant_labels: Labels) -> Vec<u8> {
    let point = |labels: &Labels| {
        let attributes = strings(&Vec::from_iter(labels.iter().map(|(key, value)| (&**key, &**value))));
        json!({ "attributes": attributes, "asInt": 1, "timeUnixNano": 1_000_000 })
    };
    let metric =
        json!({ "name": "m", "gauge": { "dataPoints": Value::from_iter(points.iter().map(point)) } });
    let request = json!({ "resourceMetrics": [{ "scopeMetrics": [{ "metrics": [metric] }] }] }).to_string();
    let batch = Batch::decode(Signal::Metrics, Encoding::Json, request.into(), &Origin::default()).unwrap();
    let mut encoder =
        Encoder::new(Protocol::V1, Translation { constant_labels, ..Translation::default() }, false);
    snap::raw::Decoder::new().decompress_vec(encoder.encode(&batch.to_request()).unwrap()).unwrap()
}
