//! The walker, beside the obvious way to do the same work.

use criterion::{BatchSize, Criterion, Throughput};
use otolith::internal::*;

use crate::telemetry::{Export, spans};

const SPANS: u64 = 512;

pub fn walker(criterion: &mut Criterion) {
    let (protobuf, json) = (spans(0..SPANS).encode(), spans(0..SPANS).to_json());
    let (table, origin) = (built_in_renames(), Origin::default());
    let renames = Renames::new(table.clone());
    let decode = |encoding, bytes| Batch::decode(Signal::Traces, encoding, bytes, &origin).unwrap();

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
    measure("validate, rename and batch", &protobuf, &|bytes| {
        let mut batch = decode(Encoding::Protobuf, bytes);
        renames.apply(&mut batch);
        batch.to_request().encoded_len()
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
