//! The walker and the scrape parser, each beside the obvious way to do the same work.

#[path = "../tests/support/telemetry.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod telemetry;

use std::time::SystemTime;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use otolith::internal::*;

use self::telemetry::{Export, spans};

const SPANS: u64 = 512;
const SERIES: u64 = 2000;

fn walker(criterion: &mut Criterion) {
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

fn parser(criterion: &mut Criterion) {
    let page = telemetry::page(SERIES);
    let target = Target::plain("job", "localhost:9100").unwrap();
    let convert =
        |cache: &mut SeriesCache| cache.convert(page.as_bytes(), Format::Text, SystemTime::now()).unwrap();

    let mut group = criterion.benchmark_group("samples");
    group.throughput(Throughput::Elements(SERIES));
    let mut warm = SeriesCache::new(target.clone());
    group.bench_function("to OTLP, series cached", |bencher| bencher.iter(|| convert(&mut warm)));
    group.bench_function("to OTLP, first scrape", |bencher| {
        bencher.iter(|| convert(&mut SeriesCache::new(target.clone())))
    });
    group.bench_function("prometheus-parse: parse only", |bencher| {
        bencher
            .iter(|| prometheus_parse::Scrape::parse(page.lines().map(|line| Ok(line.to_owned()))).unwrap());
    });
}

criterion_group!(benches, walker, parser);
criterion_main!(benches);
