//! The promise that records are neither decoded nor copied, checked by allocations and addresses.

use std::time::SystemTime;

use bytes::Bytes;
use otolith::internal::*;

use crate::support::otolith::relay;
use crate::support::telemetry::{Export, page, span, traces};

struct Outcome {
    chunks: Vec<Bytes>,
    request: std::ops::Range<*const u8>,
    allocations: allocation_counter::AllocationInfo,
}

/// Takes a request of `count` spans from its bytes, through the processors, into a batch.
async fn pass_through(processors: &str, count: u64) -> Outcome {
    let snapshot =
        concat!("service.kubernetes.snapshot=", env!("CARGO_MANIFEST_DIR"), "/examples/cluster.yaml");
    let sources = [
        Source::Uri(format!("yaml:{}", relay(processors, "{debug: }"))),
        Source::Set(snapshot.to_owned()),
        Source::Set("service.pipelines.metrics.processors=[]".to_owned()),
    ];
    let problems = Problems::default();
    let service = Service::build(&Document::load(&sources, &problems).unwrap(), &problems);
    let pipelines = service.unwrap_or_else(|| panic!("{problems}")).into_processors().await.unwrap();

    let bytes = traces(&[("k8s.pod.ip", "10.244.1.17")], (0..count).map(span).collect()).encode();
    let (request, mut chunks) = (bytes.as_ptr_range(), Vec::new());
    let allocations = allocation_counter::measure(|| {
        let mut batch = Batch::decode(Signal::Traces, Encoding::Protobuf, bytes, &Origin::default()).unwrap();
        pipelines[0].pipeline.process(&mut batch).unwrap();
        let mut builder = RequestBuilder::new(Signal::Traces);
        builder.append(&batch);
        chunks = builder.finish().encode(Encoding::Protobuf);
    });
    let export = Export::decode(Signal::Traces, &chunks.concat()).unwrap();
    assert_eq!((export.records() as u64, &*export.resource()["k8s.deployment.name"]), (count, "checkout"));
    Outcome { chunks, request, allocations }
}

#[tokio::test]
async fn enriching_and_batching_neither_copy_records_nor_allocate_for_them() {
    // The renames are switched off, so `semconv` walks every record and finds nothing to change.
    let processors = "{k8s_attributes: , resource: {attributes: [{key: team, value: shop, action: insert}]}, \
        semconv: {rename: {http.method: http.method, http.url: http.url, http.status_code: http.status_code}}}";
    let (small, large) = (pass_through(processors, 100).await, pass_through(processors, 10_000).await);

    assert_eq!(large.allocations.count_total, small.allocations.count_total);
    assert!(large.allocations.bytes_total < 16 * 1024, "{:?}", large.allocations);
    let [resource, records] = &large.chunks[..] else { panic!("{} chunks", large.chunks.len()) };
    assert!(resource.len() < 1024 && records.len() > 4_000_000);
    assert!(large.request.contains(&records.as_ptr()) && records.as_ptr_range().end == large.request.end);
}

#[tokio::test]
async fn renaming_copies_records_once_and_does_not_allocate_for_each() {
    let processors = "{k8s_attributes: , semconv: }";
    let (small, large) = (pass_through(processors, 100).await, pass_through(processors, 10_000).await);

    assert_eq!(large.allocations.count_total, small.allocations.count_total);
    let output: usize = large.chunks.iter().map(Bytes::len).sum();
    assert!(!large.request.contains(&large.chunks[1].as_ptr()));
    assert!(
        large.allocations.bytes_total < output as u64 * 5 / 4,
        "{:?} for {output} bytes",
        large.allocations
    );
}

#[tokio::test]
async fn a_filter_that_drops_nothing_copies_nothing() {
    let processors =
        r#"{k8s_attributes: , filter: {trace_conditions: ['span.attributes["http.route"] == "/healthz"']}}"#;
    let outcome = pass_through(processors, 10_000).await;
    assert!(outcome.allocations.bytes_total < 32 * 1024, "{:?}", outcome.allocations);
    assert!(outcome.request.contains(&outcome.chunks[1].as_ptr()));
}

#[tokio::test]
async fn actions_and_sampling_do_not_allocate_for_each_record() {
    let processors = "{k8s_attributes: , probabilistic_sampler: {sampling_percentage: 100}, attributes: {actions: [\
        {action: hash, key: client.address}, {action: delete, key: http.url}, {action: insert, key: a, value: b}]}}";
    let (small, large) = (pass_through(processors, 100).await, pass_through(processors, 10_000).await);
    assert!(large.allocations.count_total < small.allocations.count_total + 10, "{:?}", large.allocations);
}

#[test]
fn opening_and_batching_a_resource_does_not_allocate_for_its_attributes() {
    let allocations = |count| {
        let keys = Vec::from_iter((0..count).map(|index| format!("k8s.pod.label.key-{index}")));
        let request =
            traces(&Vec::from_iter(keys.iter().map(|key| (&**key, "value"))), vec![span(0)]).encode();
        let relay = || drop(crate::wire::decode(Signal::Traces, &request).unwrap().to_request());
        allocation_counter::measure(relay).count_total
    };
    assert_eq!(allocations(300), allocations(3));
}

#[test]
fn the_pipelines_of_a_receiver_share_a_resource() {
    let request = traces(&[("large", &"x".repeat(1 << 20))], vec![span(0)]).encode();
    let batch = crate::wire::decode(Signal::Traces, &request).unwrap();
    let allocations = allocation_counter::measure(|| drop(batch.clone()));
    assert!(allocations.bytes_total < 1024, "{allocations:?}");
}

#[test]
fn a_repeated_scrape_does_not_allocate_for_each_series() {
    let allocations = |series: usize| {
        let (page, mut cache) =
            (page(series as u64), SeriesCache::new(Target::plain("job", "localhost:1").unwrap()));
        cache.convert(page.as_bytes(), Format::Text, SystemTime::now()).unwrap();
        let next = page.replace("} 1", "} 2");
        let scrape = || {
            let scraped = cache.convert(next.as_bytes(), Format::Text, SystemTime::now()).unwrap();
            assert_eq!(scraped.into_batch(&Origin::default()).records(), series);
        };
        allocation_counter::measure(scrape).count_total
    };
    // Only the list of metadata lines grows, and it does so by doubling.
    assert!(allocations(10_000) <= allocations(100) + 7);
}

#[test]
fn the_series_cache_is_smaller_than_the_page() {
    let (page, mut cache) = (page(2000), SeriesCache::new(Target::plain("job", "localhost:1").unwrap()));
    let scrape = || drop(cache.convert(page.as_bytes(), Format::Text, SystemTime::now()).unwrap());
    let kept = allocation_counter::measure(scrape).bytes_current as usize;
    assert!(kept < page.len() * 2 / 3, "{kept} bytes for a page of {}", page.len());
}

#[test]
fn small_requests_are_joined_without_being_moved_again() {
    let request = traces(&[], (0..10).map(span).collect()).encode();
    let batch = Batch::decode(Signal::Traces, Encoding::Protobuf, request, &Origin::default()).unwrap();
    let mut builder = RequestBuilder::new(Signal::Traces);
    let allocations = allocation_counter::measure(|| (0..200).for_each(|_| builder.append(&batch)));
    assert!(allocations.bytes_total < builder.encoded_len() as u64 * 5 / 4, "{allocations:?}");
}

#[test]
fn a_mix_of_small_and_large_requests_holds_little_more_than_its_data() {
    let batches = [39, 1, 60].map(|count| {
        let request = traces(&[], (0..count).map(span).collect()).encode().into_boxed_slice().into_vec();
        Batch::decode(Signal::Traces, Encoding::Protobuf, request, &Origin::default()).unwrap()
    });
    let mut builder = RequestBuilder::new(Signal::Traces);
    batches.iter().cycle().take(60).for_each(|batch| builder.append(batch));
    assert!(builder.footprint() < builder.encoded_len() * 3 / 2, "{}", builder.footprint());
}
