//! The walker, beside the obvious way to do the same work.

use std::time::Instant;

use criterion::{BatchSize, Criterion, SamplingMode, Throughput};
use otolith::internal::*;

use crate::telemetry::{Export, spans};

const SPANS: u64 = 512;
const IN_THE_SPANS: [&str; 3] = ["http.method", "http.url", "http.status_code"];

pub fn walker(criterion: &mut Criterion) {
    let (protobuf, json) = (spans(0..SPANS).encode(), spans(0..SPANS).to_json());
    let (table, origin) = (built_in_renames(), Origin::default());
    let three = table.iter().filter(|(old, _)| IN_THE_SPANS.contains(&old.as_str()));
    let every_rule = Rules::latest(&Registry::built_in());
    let remaps = [
        ("validate, three plain renames and batch", Remap::new(three.cloned())),
        ("validate, default rules and batch", Remap::of(Rules::stable(), Emit::New)),
        ("validate, every rule and batch", Remap::of(every_rule, Emit::New)),
    ];
    let decode = |encoding, bytes| Batch::decode(Signal::Traces, encoding, bytes, &origin).unwrap();
    let renamed_len = |remap: &Remap, bytes| {
        let mut batch = decode(Encoding::Protobuf, bytes);
        remap.apply(&mut batch);
        batch.to_request().encoded_len()
    };

    let mut group = criterion.benchmark_group("spans");
    group.throughput(Throughput::Elements(SPANS));
    let mut measure = |name: &str, input: &Vec<u8>, work: &dyn Fn(Vec<u8>) -> usize| {
        group.bench_function(name, |bencher| {
            bencher.iter_batched(|| input.clone(), work, BatchSize::PerIteration)
        });
    };
    measure("validate and batch", &protobuf, &|bytes| {
        decode(Encoding::Protobuf, bytes).to_request().encoded_len()
    });
    for (name, remap) in remaps {
        measure(name, &protobuf, &|bytes| renamed_len(&remap, bytes));
    }
    let (mut shuffled, mut random) = (spans(0..SPANS), fastrand::Rng::with_seed(1));
    shuffled.record_attributes_mut().into_iter().for_each(|list| random.shuffle(list));
    let remap = Remap::of(Rules::stable(), Emit::New);
    measure("validate, default rules and batch, keys shuffled", &shuffled.encode(), &|bytes| {
        renamed_len(&remap, bytes)
    });
    let mut mixed = spans(0..SPANS);
    mixed.record_attributes_mut().into_iter().for_each(|list| list.rotate_left(random.usize(..3)));
    measure("validate, default rules and batch, three shapes mixed", &mixed.encode(), &|bytes| {
        renamed_len(&remap, bytes)
    });
    let table = foldhash::HashMap::from_iter(table);
    measure("prost: decode, rename and encode", &protobuf, &|bytes| {
        let mut export = Export::decode(Signal::Traces, &bytes).unwrap();
        for attribute in export.record_attributes_mut().into_iter().flatten() {
            if let Some(new) = table.get(&attribute.key) {
                attribute.key.clone_from(new);
            }
        }
        export.encode().len()
    });
    measure("read JSON", &json, &|bytes| decode(Encoding::Json, bytes).records());
}

/// `otolith check` on a file of a million spans, beside validating them and nothing more.
pub fn check(criterion: &mut Criterion) {
    const REQUESTS: u64 = 1_000_000u64.div_ceil(SPANS);
    let request = spans(0..SPANS).encode();

    let mut group = criterion.benchmark_group("a million spans");
    group
        .throughput(Throughput::Elements(REQUESTS * SPANS))
        .sampling_mode(SamplingMode::Flat)
        .sample_size(10);
    group.bench_function("validate", |bencher| {
        let walk = |_| {
            let (bytes, start) = (request.clone(), Instant::now());
            Batch::decode(Signal::Traces, Encoding::Protobuf, bytes, &Origin::default()).unwrap();
            start.elapsed()
        };
        bencher.iter_custom(|rounds| (0..rounds * REQUESTS).map(walk).sum());
    });
    group.bench_function("load the conventions, read and check", |bencher| {
        let file = [&(request.len() as u32).to_be_bytes()[..], &request].concat().repeat(REQUESTS as usize);
        bencher.iter(|| {
            let conventions = Conventions::load(&[], false).unwrap();
            let mut checker = Checker::new(&conventions);
            Capture { name: "", signal: None }.stream(&file[..], |batch| checker.check(&batch, "")).unwrap();
            assert_eq!(checker.records(), REQUESTS * SPANS);
            checker.outcome().unwrap()
        });
    });
}
