//! A record that follows many of the same shape, in its request or an earlier one, is remapped and
//! counted as it would be alone.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use otolith::internal::{Batch, Emit, Encoding, Origin, Registry, Remap, Rules, Signal};
use prost::Message;
use serde_json::{Value, json};

use super::remap::{attribute_lists, batch};
use crate::support::telemetry::{Export, attributes, field, span, texts, traces};

/// More than it takes for a record to become a precedent.
const RUN: usize = 20;
/// An unknown field, with which a record neither becomes a precedent nor follows one.
const EMPTY_GROUP: [u8; 4] = [0xa3, 0x06, 0xa4, 0x06];

type Counts = BTreeMap<String, usize>;

fn apply(remap: &Remap, mut batch: Batch, counts: &mut Counts) -> Export {
    remap.apply_noting(&mut batch, |_, _, name, count| *counts.entry(name.to_owned()).or_default() += count);
    Export::of_batch(&batch)
}

fn of_records(signal: Signal, records: &[&[u8]]) -> Option<Batch> {
    let scope = Vec::from_iter(records.iter().flat_map(|record| field(2, record)));
    Batch::decode(signal, Encoding::Protobuf, field(1, &field(2, &scope)), &Origin::default()).ok()
}

fn records_of(export: Export) -> Vec<Vec<u8>> {
    match export {
        Export::Logs(logs) => {
            logs.resource_logs[0].scope_logs[0].log_records.iter().map(Message::encode_to_vec).collect()
        }
        spans => spans.spans().map(Message::encode_to_vec).collect(),
    }
}

/// Each valid one of `others` comes between two of `usual`, after a run of those.
fn expect_as_alone(remap: &Remap, signal: Signal, usual: &[u8], others: &[Vec<u8>]) {
    let valid = others.iter().filter(|other| of_records(signal, &[other]).is_some());
    let records = Vec::from_iter([usual; RUN].into_iter().chain(valid.flat_map(|other| [other, usual])));
    expect_each_as_alone(remap, signal, &records);
}

fn expect_each_as_alone(remap: &Remap, signal: Signal, records: &[&[u8]]) {
    let (mut counts, mut counts_alone) = Default::default();
    let together = records_of(apply(remap, of_records(signal, records).unwrap(), &mut counts));
    assert_eq!(together.len(), records.len());
    for (record, result) in records.iter().zip(together) {
        let singular = of_records(signal, &[&[record, &EMPTY_GROUP[..]].concat()]).unwrap();
        let alone = records_of(apply(remap, singular, &mut counts_alone));
        assert!(alone == [result], "{}\nafter\n{}", record.escape_ascii(), records[0].escape_ascii());
    }
    assert_eq!(counts, counts_alone, "after {}", records[0].escape_ascii());
}

/// A span that lacks those of its attributes whose bits are set in `shape`.
fn span_of_shape(number: u64, shape: usize) -> Vec<u8> {
    let (mut span, mut bits) = (span(number), (0..).map(|bit| shape >> bit & 1));
    span.attributes.retain(|_| bits.next() == Some(0));
    span.encode_to_vec()
}

#[test]
fn shapes_that_come_and_go_are_judged_and_counted_as_they_would_be_alone() {
    let (remap, mut random) = (Remap::of(Rules::stable(), Emit::New), Rng::with_seed(1));
    for _ in 0..40 {
        let mut records = Vec::new();
        for _ in 0..3 {
            let shapes = Vec::from_iter((0..random.usize(1..7)).map(|_| random.usize(..16)));
            records
                .extend((0..random.u64(1..90)).map(|it| span_of_shape(it, *random.choice(&shapes).unwrap())));
        }
        expect_each_as_alone(&remap, Signal::Traces, &Vec::from_iter(records.iter().map(|it| &it[..])));
    }
}

#[test]
fn a_few_shapes_are_learnt_once_however_small_the_requests() {
    let remap = Remap::of(Rules::stable(), Emit::New);
    let records = Vec::from_iter((0..8).map(|number| span_of_shape(number, number as usize % 4)));
    let request = of_records(Signal::Traces, &Vec::from_iter(records.iter().map(|it| &it[..]))).unwrap();
    let allocations = |_| allocation_counter::measure(|| remap.apply(&mut request.clone())).count_total;
    let all = Vec::from_iter((0..100).map(allocations));
    let (early, late) = all[1..].split_at(50);
    assert!(late.iter().all(|count| *count == late[0]), "{all:?}");
    assert_eq!(early.iter().filter(|count| **count > late[0]).count(), 4, "{all:?}");
}

#[test]
fn a_record_that_can_be_no_precedent_does_not_keep_the_others_from_becoming_one() {
    let (usual, remap) = (span(1).encode_to_vec(), Remap::of(Rules::stable(), Emit::New));
    let with_event = [&usual[..], &field(11, b"")].concat();
    let request = of_records(Signal::Traces, &[&[&usual[..]; 7][..], &[&with_event]].concat()).unwrap();
    remap.apply(&mut request.clone());
    let kept = allocation_counter::measure(|| (0..30).for_each(|_| remap.apply(&mut request.clone())));
    assert!(kept.bytes_current > 1000, "no precedent was learnt: {kept:?}");
}

#[test]
fn a_record_that_differs_in_one_byte_or_value_is_judged_by_itself() {
    let (remap, usual) = (Remap::of(Rules::stable(), Emit::New), span(1));
    let bytes = usual.encode_to_vec();
    let changed = |(at, bit): (usize, u8)| {
        let mut other = bytes.clone();
        other[at] ^= bit;
        other
    };
    let mut others =
        Vec::from_iter((0..bytes.len()).flat_map(|at| [(at, 1), (at, 8), (at, 0x80)]).map(changed));
    // From some length on, the renamed attribute needs a second byte for its own.
    let long = (100..130).map(|length| ("http.status_code", "5".repeat(length)));
    for (key, value) in long.chain([("http.method", "get".into()), ("http.url", "http://u:p@h/".into())]) {
        let mut other = usual.clone();
        *other.attributes.iter_mut().find(|it| it.key == key).unwrap() =
            attributes(&[(key, &value)]).remove(0);
        others.push(other.encode_to_vec());
    }
    let status = usual.attributes.iter().find(|it| it.key == "http.status_code").unwrap().encode_to_vec();
    let with_two_keys = [&status[..], &field(1, b"other")].concat();
    let at = memchr::memmem::find(&bytes, &status).unwrap();
    others.push([&bytes[..at - 2], &field(9, &with_two_keys), &bytes[at + status.len()..]].concat());
    others
        .extend([field(9, &status), field(11, &field(3, &status))].map(|more| [&bytes[..], &more].concat()));
    others.extend((0..bytes.len()).map(|length| bytes[..length].to_vec()));
    expect_as_alone(&remap, Signal::Traces, &bytes, &others);
}

#[test]
fn no_rule_is_applied_by_precedent_to_another_value_kind_or_event() {
    let (rules, mut random) = (Rules::latest(&Registry::built_in()), Rng::with_seed(1));
    let event = &rules.events[0].from;
    for (emit, signal) in
        [(Emit::New, Signal::Traces), (Emit::New, Signal::Logs), (Emit::Both, Signal::Traces)]
    {
        let remap = Remap::of(rules.clone(), emit);
        for (index, rule) in rules.attributes.iter().enumerate().filter(|(_, rule)| rule.metrics.is_empty()) {
            let (lists, _) = attribute_lists(&rules, index, &mut random);
            let values = Vec::from_iter(lists.iter().flat_map(|list| list.as_object().unwrap().values()));
            let mut keys = lists[random.usize(..9)].clone();
            keys[&rule.from] = Value::Null;
            let record = |variant: usize| {
                let mut list = keys.clone();
                list.as_object_mut()
                    .unwrap()
                    .values_mut()
                    .for_each(|it| it.clone_from(random.choice(&values).unwrap()));
                let short = match signal {
                    Signal::Logs => {
                        json!({ "logs": [{ "eventName": (["", "", event][variant % 3]), "attributes": list }] })
                    }
                    _ => json!({ "spans": [{ "kind": 1 + variant % 3, "attributes": list }] }),
                };
                records_of(Export::of_batch(&batch(&short))).remove(0)
            };
            let records = Vec::from_iter((index..index + 6).map(record));
            expect_as_alone(&remap, signal, &records[0], &records[1..]);
        }
    }
}

#[test]
fn the_rule_of_one_metric_is_no_precedent_for_another() {
    let rules = Rules::latest(&Registry::built_in());
    let rule = rules.attributes.iter().find(|it| !it.metrics.is_empty() && !it.changes_value()).unwrap();
    let point = |number: usize| json!({ "asInt": 1, "attributes": { &rule.from: number.to_string() } });
    let metrics = ["other", &rule.metrics[0], "another"].map(
        |name| json!({ "name": name, "gauge": { "dataPoints": Value::from_iter((0..2 * RUN).map(point)) } }),
    );
    let mut counts = Counts::new();
    let mut export =
        apply(&Remap::of(rules.clone(), Emit::New), batch(&json!({ "metrics": metrics })), &mut counts);
    let keys = Vec::from_iter(export.record_attributes_mut().into_iter().map(|list| &list[0].key));
    assert_eq!(keys, [&rule.from, &rule.to, &rule.from].map(|key| [key; 2 * RUN]).concat());
    assert_eq!(counts[&rule.from], 2 * RUN);
}

#[test]
fn followers_are_counted_for_their_own_resource() {
    let groups = [("a", 30), ("b", 5), ("c", 9)];
    let request = groups
        .map(|(name, count)| traces(&[("service.name", name)], (0..count).map(span).collect()).encode());
    let mut batch =
        Batch::decode(Signal::Traces, Encoding::Protobuf, request.concat(), &Origin::default()).unwrap();
    let mut counts = Vec::new();
    Remap::of(Rules::stable(), Emit::New).apply_noting(&mut batch, |_, _, name, count| {
        counts.extend((name == "http.method").then_some(count as u64));
    });
    assert_eq!(counts, groups.map(|(_, count)| count));
}

#[test]
fn a_follower_stays_apart_from_a_point_that_has_the_new_name() {
    let point = |key: &str, status: usize| json!({ "asInt": 1, "attributes": { key: status } });
    let old = (0..2 * RUN).map(|status| point("http.status_code", status));
    let points = Value::from_iter(old.chain([point("http.response.status_code", RUN)]));
    let batch = batch(&json!({ "metric": { "name": "m", "sum": { "dataPoints": points } } }));
    // From the second request on, no point with the old name is judged.
    let remap = Remap::of(Rules::stable(), Emit::New);
    for _ in 0..2 * RUN {
        assert_eq!(count_series(&remap, batch.clone()), 2 * RUN + 1);
    }
}

#[test]
fn followers_stay_apart_where_their_precedent_lost_a_value() {
    let (remap, keys) =
        (Remap::of(Rules::stable(), Emit::New), ["http.status_code", "http.response.status_code"]);
    let point = |old: usize| json!({ "asInt": 1, "attributes": { keys[0]: old, keys[1]: 200 } });
    let points = Value::from_iter((0..RUN).map(point));
    let batch = batch(&json!({ "metric": { "name": "m", "sum": { "dataPoints": points } } }));
    for _ in 0..3 {
        assert_eq!(count_series(&remap, batch.clone()), RUN);
    }
}

fn count_series(remap: &Remap, batch: Batch) -> usize {
    let mut export = apply(remap, batch, &mut Counts::new());
    BTreeSet::from_iter(export.record_attributes_mut().iter().map(|list| texts(list))).len()
}

#[test]
fn a_converted_value_is_not_kept_after_its_request() {
    let (remap, url) =
        (Remap::of(Rules::stable(), Emit::New), format!("http://u:p@h/{}", "a".repeat(1 << 20)));
    let request = batch(&json!({ "spans": [{ "attributes": { "http.url": url } }] }));
    let kept = allocation_counter::measure(|| remap.apply(&mut request.clone()));
    assert!(kept.bytes_current < 100_000, "{kept:?}");
}

#[test]
fn a_run_is_learnt_in_bounded_memory() {
    let [few, usual, many] = [1, 200, 20_000].map(|names| {
        let remap = Remap::of(Rules::stable(), Emit::New);
        let mut batch = of_records(Signal::Traces, &[&field(5, b"").repeat(names)[..]; RUN]).unwrap();
        allocation_counter::measure(|| remap.apply(&mut batch)).bytes_max
    });
    assert!(usual > few + 10_000, "no precedent was learnt: {few}, {usual}");
    assert!(many < few + 128_000, "{few}, {many}");
}
