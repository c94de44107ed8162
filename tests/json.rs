//! OTLP/JSON against prost, and against opentelemetry-proto's serde where that is right.

use otolith::internal::{Batch, Encoding, Origin, Signal};

use crate::support::assert_has;
use crate::support::generate::Generator;
use crate::support::telemetry::{Export, nested_request};
use crate::wire::{decode, scrambled};

fn read(signal: Signal, json: &[u8]) -> Result<Batch, String> {
    Batch::decode(signal, Encoding::Json, json.to_vec(), &Origin::default())
        .map_err(|error| error.to_string())
}

fn write(batch: &Batch) -> Vec<u8> {
    batch.to_request().encode(Encoding::Json).concat()
}

#[test]
fn json_says_what_prost_reads_from_the_same_bytes() {
    for seed in 0..400 {
        let (signal, bytes, _) = scrambled(seed);
        let json = write(&decode(signal, &bytes).unwrap());
        let again = read(signal, &json).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(Export::of_batch(&again), Export::decode(signal, &bytes).unwrap(), "seed {seed}");
    }
}

#[test]
fn another_implementation_reads_our_json_and_we_read_its() {
    for seed in 0..100 {
        let request = Generator::tame(seed).any_request();
        let signal = request.signal();
        assert_eq!(Export::of_batch(&read(signal, &request.to_json()).unwrap()), request, "seed {seed}");
        assert_eq!(
            Export::from_json(signal, &write(&decode(signal, &request.encode()).unwrap())),
            request,
            "seed {seed}"
        );
    }
}

#[test]
fn corrupted_json_is_refused_or_becomes_valid_protobuf() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..150 {
        let mut generator = Generator::wild(seed);
        let request = generator.any_request();
        let clean = write(&decode(request.signal(), &request.encode()).unwrap());
        for round in 0..20 {
            let mut json = clean.clone();
            generator.corrupt(&mut json);
            let Ok(batch) = read(request.signal(), &json) else {
                refused += 1;
                continue;
            };
            assert!(
                serde_json::from_slice::<serde::de::IgnoredAny>(&json).is_ok(),
                "seed {seed}, round {round}"
            );
            assert_eq!(Export::of_batch(&batch).records(), batch.records(), "seed {seed}, round {round}");
            accepted += 1;
        }
    }
    assert!(accepted > 300 && refused > 300, "{accepted} accepted, {refused} refused");
}

fn with_point(point: &str) -> String {
    format!(
        r#"{{"resourceMetrics":[{{"resource":{{}},"scopeMetrics":[{{"metrics":[{{"sum":{{"dataPoints":[{point}]}}}}]}}]}}]}}"#
    )
}

#[test]
fn every_allowed_spelling_is_read_and_the_specified_one_is_written() {
    let attribute = |value: &str| format!(r#"{{"attributes":[{{"value":{value}}}]}}"#);
    for (given, written) in [
        (r#"{"asInt":5}"#, r#"{"asInt":"5"}"#),
        (r#"{"asInt":"-9223372036854775808"}"#, r#"{"asInt":"-9223372036854775808"}"#),
        (r#"{"asInt":1e3}"#, r#"{"asInt":"1000"}"#),
        (r#"{"asInt":"0"}"#, r#"{"asInt":"0"}"#),
        (r#"{"asDouble":"NaN"}"#, r#"{"asDouble":"NaN"}"#),
        (r#"{"asDouble":"-Infinity"}"#, r#"{"asDouble":"-Infinity"}"#),
        (r#"{"asDouble":"1.5","flags":"1"}"#, r#"{"asDouble":1.5,"flags":1}"#),
        (r#"{"timeUnixNano":18446744073709551615}"#, r#"{"timeUnixNano":"18446744073709551615"}"#),
        (r#"{"time_unix_nano":"7"}"#, r#"{"timeUnixNano":"7"}"#),
        (r#"{"flags":0,"attributes":null,"asInt":null,"novel":[{"a":1}]}"#, "{}"),
        (
            r#"{"exemplars":[{"spanId":"00FFaa0000000001","traceId":""}]}"#,
            r#"{"exemplars":[{"spanId":"00ffaa0000000001"}]}"#,
        ),
        (&attribute(r#"{"bytesValue":"-_8"}"#), &attribute(r#"{"bytesValue":"+/8="}"#)),
        (&attribute(r#"{"arrayValue":{}}"#), &attribute(r#"{"arrayValue":{}}"#)),
    ] {
        let batch = read(Signal::Metrics, with_point(given).as_bytes())
            .unwrap_or_else(|error| panic!("{given}: {error}"));
        assert_eq!(String::from_utf8(write(&batch)).unwrap(), with_point(written));
    }
}

#[test]
fn a_wrong_value_fails_the_request_and_names_its_field() {
    for (point, expected) in [
        (r#"{"asInt":1.5}"#, "`asInt` to hold a 64-bit integer"),
        (r#"{"asInt":"9223372036854775808"}"#, "`asInt` to hold a 64-bit integer"),
        (r#"{"timeUnixNano":-1}"#, "`timeUnixNano` to hold an unsigned"),
        (r#"{"attributes":{}}"#, "`attributes` to hold a list"),
        (r#"{"attributes":[null]}"#, "`attributes` to hold an object"),
        (r#"{"attributes":[{"key":5}]}"#, "`key` to hold a string"),
        (r#"{"exemplars":[{"traceId":"W47/95gDgQPSabYzgT/GDA=="}]}"#, "`traceId` to hold 32 hex digits"),
        (r#"{"exemplars":[{"traceId":"00ff"}]}"#, "traceId: the id has 2 bytes"),
        (r#"{}],"aggregationTemporality":"AGGREGATION_TEMPORALITY_DELTA","x":[{}"#, "not its name"),
    ] {
        assert_has(&read(Signal::Metrics, with_point(point).as_bytes()).unwrap_err(), &[expected]);
    }
}

#[test]
fn json_nests_as_deep_as_protobuf_and_no_deeper() {
    let deepest = String::from_utf8(write(&decode(Signal::Traces, &nested_request(100)).unwrap())).unwrap();
    assert!(read(Signal::Traces, deepest.as_bytes()).is_ok());
    let deeper = deepest.replace("{}", r#"{"arrayValue":{}}"#);
    assert_has(&read(Signal::Traces, deeper.as_bytes()).unwrap_err(), &["deeper than 100"]);
    let unknown = format!(r#"{{"novel":{}{}}}"#, "[".repeat(1_000_000), "]".repeat(1_000_000));
    assert_eq!(read(Signal::Traces, unknown.as_bytes()).unwrap().records(), 0);
}
