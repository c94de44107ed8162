//! An opened resource, against a plain list of keys and values.

use opentelemetry_proto::tonic::resource::v1::Resource;
use otolith::internal::*;

use crate::support::telemetry::{Export, attributes, span, traces};
use crate::wire::decode;

type Pairs = Vec<(String, String)>;

fn borrowed(pairs: &Pairs) -> Vec<(&str, &str)> {
    pairs.iter().map(|(key, value)| (&**key, &**value)).collect()
}

fn request(pairs: &Pairs) -> Export {
    let mut export = traces(&[], vec![span(0)]);
    let attributes = attributes(&borrowed(pairs));
    *export.resources_mut()[0] = Resource { attributes, dropped_attributes_count: 7, ..Resource::default() };
    export
}

#[test]
fn edits_of_a_resource_equal_those_of_a_list() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pair = || {
            let key = ["", "a", "b", "service.name", &"k".repeat(200)][random.usize(..5)].to_owned();
            (key, random.alphabetic().to_string().repeat([0, 1, 300][random.usize(..3)]))
        };
        let mut list = Pairs::from_iter((0..seed % 7).map(|_| pair()));
        let mut batch = decode(Signal::Traces, &request(&list).encode()).unwrap();
        let (resource, mut filled) = (&mut batch.groups[0].resource, Vec::new());
        for step in seed..seed + 8 {
            let (key, value) = pair();
            let (attribute, first) = (Attribute::text(&key, &value), list.iter().position(|it| it.0 == key));
            assert_eq!(resource.get(&key).and_then(ValueRef::text), first.map(|at| &*list[at].1), "{seed}");
            match (step % 5, first) {
                (0, _) => {
                    resource.remove(|other| other == key.as_bytes());
                    list.retain(|it| it.0 != key);
                }
                (1 | 2, _) => {
                    resource.upsert(&attribute);
                    list.retain(|it| it.0 != key);
                    list.insert(first.unwrap_or(list.len()), (key, value));
                }
                (_, Some(at)) if !list[at].1.is_empty() => resource.fill(&attribute),
                _ => {
                    resource.fill(&attribute);
                    filled.push(key.clone());
                    list.splice(first.map_or(list.len()..list.len(), |at| at..at + 1), [(key, value)]);
                }
            }
        }
        assert_eq!(Export::of_batch(&batch), request(&list), "{seed}");

        batch.groups[0].resource = batch.groups[0].resource.for_another_pod();
        list.retain(|(key, _)| !filled.contains(key));
        let left = Export::of_batch(&batch).resources_mut()[0].attributes.clone();
        assert_eq!(left, attributes(&borrowed(&list)), "{seed}");
    }
}

#[test]
fn keys_that_differ_in_one_byte_are_told_apart() {
    for length in 1..70 {
        let key = "k".repeat(length);
        let others = (0..length).map(|at| format!("{}x{}", &key[..at], &key[at + 1..]));
        let list = Pairs::from_iter(others.chain([key.clone()]).map(|key| (key.clone(), key)));
        let batch = decode(Signal::Traces, &request(&list).encode()).unwrap();
        for (key, value) in borrowed(&list) {
            assert_eq!(batch.groups[0].resource.text(key), Some(value));
        }
    }
}
