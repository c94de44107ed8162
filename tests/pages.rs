//! From a metrics page to OTLP: the parser, the translation and the series cache.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{Metric, NumberDataPoint};
use otolith::internal::Format::{self, OpenMetrics, Text};
use otolith::internal::{Origin, SeriesCache, Target};

use crate::support::assert_has;
use crate::support::generate::Generator;
use crate::support::telemetry::{Export, map_of, texts};

pub fn cache() -> SeriesCache {
    SeriesCache::new(Target::plain("job", "host:9100").unwrap())
}

pub fn scrape(cache: &mut SeriesCache, format: Format, page: impl AsRef<[u8]>) -> Result<Export, String> {
    let scraped = cache.convert(page.as_ref(), format, SystemTime::UNIX_EPOCH + Duration::from_secs(100));
    let batch = scraped.map_err(|error| error.to_string())?.into_batch(&Origin::default());
    let export = Export::of_batch(&batch);
    assert_eq!(export.records(), batch.records());
    Ok(export)
}

/// A line for each point, such as `gauge name{a=b} 1`.
pub fn points(export: &Export) -> Vec<String> {
    export.metrics().flat_map(points_of).collect()
}

fn points_of(metric: &Metric) -> Vec<String> {
    let line = |kind: &str, attributes: &[KeyValue], flags: u32, value: String| {
        let labels: Vec<_> = texts(attributes).iter().map(|(key, value)| format!("{key}={value}")).collect();
        format!(
            "{kind} {}{{{}}} {}",
            metric.name,
            labels.join(","),
            if flags == 1 { "stale" } else { &value }
        )
    };
    let number = |kind, point: &NumberDataPoint| {
        let value =
            if let Some(Value::AsDouble(value)) = point.value { value.to_string() } else { String::new() };
        line(kind, &point.attributes, point.flags, value)
    };
    match metric.data.as_ref().unwrap() {
        Data::Gauge(gauge) => gauge.data_points.iter().map(|point| number("gauge", point)).collect(),
        Data::Sum(sum) => {
            assert_eq!(sum.aggregation_temporality, 2);
            sum.data_points
                .iter()
                .map(|point| number(if sum.is_monotonic { "counter" } else { "sum" }, point))
                .collect()
        }
        Data::Histogram(histogram) => Vec::from_iter(histogram.data_points.iter().map(|point| {
            let value = format!(
                "{} {:?} {:?} {:?}",
                point.count, point.sum, point.explicit_bounds, point.bucket_counts
            );
            line("histogram", &point.attributes, point.flags, value)
        })),
        Data::Summary(summary) => Vec::from_iter(summary.data_points.iter().map(|point| {
            let quantiles: Vec<_> = point.quantile_values.iter().map(|at| (at.quantile, at.value)).collect();
            line(
                "summary",
                &point.attributes,
                point.flags,
                format!("{} {} {quantiles:?}", point.count, point.sum),
            )
        })),
        Data::ExponentialHistogram(histogram) => Vec::from_iter(histogram.data_points.iter().map(|point| {
            let [positive, negative] =
                [('+', &point.positive), ('-', &point.negative)].map(|(sign, side)| {
                    String::from_iter(
                        side.iter().map(|side| format!("{sign}{}:{:?}", side.offset, side.bucket_counts)),
                    )
                });
            let value = format!(
                "{} {:?} scale {}, zero {} within {}, {positive} {negative}",
                point.count, point.sum, point.scale, point.zero_count, point.zero_threshold
            );
            line("exponential", &point.attributes, point.flags, value)
        })),
    }
}

#[test]
fn every_legal_spelling_of_a_sample_is_read() {
    for (line, expected) in [
        ("vllm:running 1", "vllm:running{} 1"),
        ("m 099999999999999", "m{} 99999999999999"),
        ("m 100000000000000000000", "m{} 100000000000000000000"),
        ("m{} -1.5e3\n", "m{} -1500"),
        (r#"m{v="a=1,b=2}#"} +Inf"#, "m{v=a=1,b=2}#} inf"),
        (r#"m{v="say \"hi\"\n\\ \t"} nan"#, "m{v=say \"hi\"\n\\ \\t} NaN"),
        ("  m\t{ b = \"2\" , a=\"1\", }\t3 1000 \n\n# a comment", "m{a=1,b=2} 3"),
        (r#"m{a="1"}2"#, "m{a=1} 2"),
        (r#"{"a.b","c.d"="é"} 1"#, "a.b{c.d=é} 1"),
        (r#"m{empty=""} 1"#, "m{} 1"),
        ("m{a=\"1\",b=\"2\"} 1\nm{b=\"2\",a=\"1\"} 2", "m{a=1,b=2} 1"),
        (r#"m{job="own",exported_job="x"} 1"#, "m{exported_exported_job=own,exported_job=x} 1"),
    ] {
        assert_eq!(
            points(&scrape(&mut cache(), Text, line).unwrap()),
            [format!("gauge {expected}")],
            "{line}"
        );
    }
}

#[test]
fn one_error_discards_the_page_and_names_its_line() {
    for (format, page, expected) in [
        (Text, &b"a 1\n<html>"[..], "line 2: expected a metric name"),
        (Text, b"a 1\r\n", "line 1: lines must end in LF"),
        (Text, b"a 0x10", "expected a number"),
        (Text, b"a 1e999", "expected a number"),
        (Text, b"a 1 -5", "expected the end of the line"),
        (Text, b"a{b=\"1\",b=\"2\"} 1", "line 1: the label \"b\" appears twice"),
        (Text, b"a 1\nb{c=\"\xff\"} 1", "line 2: the text is not valid UTF-8"),
        (Text, b"a{b=\"1} 1", "never closed"),
        (Text, b"\n\n# TYPE a timer", "line 3: this is not a metric type"),
        (OpenMetrics, b"a 1\n", "does not end with `# EOF`"),
        (OpenMetrics, b"a 1\n\n# EOF\n", "line 2"),
        (OpenMetrics, b"# EOF\na 1\n", "more after `# EOF`"),
        (OpenMetrics, b"# UNIT a seconds\n# EOF\n", "the unit is not the end"),
    ] {
        assert_has(&scrape(&mut cache(), format, page).unwrap_err(), &[expected]);
    }
}

const FAMILIES: &str = r#"# TYPE requests counter
# HELP requests All \"good\" ones.
requests_total{code="200"} 7 # {trace_id="000102030405060708090a0b0c0d0e0f",user="x"} 1 50.5
requests_created{code="200"} 12.5
# TYPE wait_seconds histogram
# UNIT wait_seconds seconds
wait_seconds_bucket{le="+Inf"} 9
wait_seconds_bucket{le="1"} 5
wait_seconds_bucket{le="0.1"} 2
wait_seconds_sum 4.5
wait_seconds_count 9
# TYPE pause summary
pause{quantile="0.5"} 0.25
pause_sum 2
pause_count 3
# TYPE build info
build_info{version="1"} 1 42
# TYPE target info
target_info{region="north","service.name"="own"} 1
own{otel_scope_name="library"} 1
# EOF
"#;

#[test]
fn families_become_the_otlp_that_the_specification_names() {
    let export = scrape(&mut cache(), OpenMetrics, FAMILIES).unwrap();
    let expected = [
        "sum otolith_scraped_target_info{region=north,service.name=own} 1",
        "counter requests_total{code=200} 7",
        "histogram wait_seconds{} 9 Some(4.5) [0.1, 1.0] [2, 3, 4]",
        "summary pause{} 3 2 [(0.5, 0.25)]",
        "sum build_info{version=1} 1",
        "gauge own{} 1",
    ];
    assert_eq!(points(&export), expected);
    let resource = [
        ("service.name", "job"),
        ("service.instance.id", "host:9100"),
        ("server.address", "host"),
        ("server.port", "IntValue(9100)"),
        ("url.scheme", "http"),
        ("region", "north"),
    ];
    assert_eq!(export.resource(), map_of(&resource));

    let metrics: Vec<_> = export.metrics().skip(1).collect();
    assert_eq!((&*metrics[0].description, &*metrics[1].unit), ("All \"good\" ones.", "s"));
    assert_eq!(texts(&metrics[3].metadata), map_of(&[("prometheus.type", "info")]));
    let (Some(Data::Sum(requests)), Some(Data::Sum(build))) = (&metrics[0].data, &metrics[3].data) else {
        unreachable!()
    };
    let (point, exemplar) = (&requests.data_points[0], &requests.data_points[0].exemplars[0]);
    assert_eq!((point.start_time_unix_nano, point.time_unix_nano), (12_500_000_000, 100_000_000_000));
    assert_eq!((exemplar.time_unix_nano, &exemplar.trace_id), (50_500_000_000, &Vec::from_iter(0..16)));
    assert_eq!(texts(&exemplar.filtered_attributes), map_of(&[("user", "x")]));
    assert_eq!(build.data_points[0].time_unix_nano, 42_000_000_000);
    let Export::Metrics(request) = &export else { unreachable!() };
    assert_eq!(request.resource_metrics[0].scope_metrics[1].scope.as_ref().unwrap().name, "library");
}

#[test]
fn an_odd_family_costs_only_itself() {
    for (odd, kept, left_out) in [
        ("h{quantile=\"0.5\"} 1\nh_count 1", Some("histogram h{} 1 None [] []"), 1),
        ("h_bucket{le=\"+Inf\"} 4", Some("gauge h_bucket{le=+Inf} 4"), 0),
        ("h_bucket{le=\"1\"} 4", Some("gauge h_bucket{le=1.0} 4"), 0),
        ("h_sum 1", Some("gauge h_sum{} 1"), 0),
        ("h_bucket{le=\"1\"} 4\nh_count 3", None, 2),
        ("h_count NaN", None, 1),
    ] {
        let page = format!("good 1\n# TYPE h histogram\n{odd}\n");
        let scraped = cache().convert(page.as_bytes(), Text, SystemTime::now()).unwrap();
        assert_eq!(scraped.oddities.series, left_out, "{odd}");
        let expected = Vec::from_iter(["gauge good{} 1"].into_iter().chain(kept));
        assert_eq!(points(&Export::of_batch(&scraped.into_batch(&Origin::default()))), expected, "{odd}");
    }
}

#[test]
fn a_start_in_milliseconds_is_no_start_time() {
    let page = "# TYPE c counter\nc_total 1\nc_created 1700000000123\n# EOF\n";
    let export = scrape(&mut cache(), OpenMetrics, page).unwrap();
    let Some(Data::Sum(sum)) = &export.metrics().next().unwrap().data else { unreachable!() };
    assert_eq!(sum.data_points[0].start_time_unix_nano, 0);
}

#[test]
fn a_target_info_outlasts_other_changes_and_goes_stale_with_its_own() {
    let mut cache = cache();
    scrape(&mut cache, Text, "target_info{v=\"1\"} 1\n").unwrap();
    let export = scrape(&mut cache, Text, "target_info{v=\"1\"} 1\nnew 1\n").unwrap();
    assert_eq!(export.resource()["v"], "1");
    let export = scrape(&mut cache, Text, "new 1\n").unwrap();
    assert_eq!(points(&export), ["gauge new{} 1", "gauge otolith_scraped_target_info{v=1} stale"]);
}

#[test]
fn a_series_with_several_timestamps_gives_a_point_for_each() {
    let export = scrape(&mut cache(), Text, "# TYPE c counter\nc 1 1000\nc 2 2000\n").unwrap();
    assert_eq!(points(&export), ["counter c{} 1", "counter c{} 2"]);
}

#[test]
fn a_series_that_goes_is_marked_stale_once() {
    let mut cache = cache();
    for (page, expected) in [
        ("a 1\nb 1\ndated 1 5\n", &["gauge a{} 1", "gauge b{} 1", "gauge dated{} 1"][..]),
        ("b 2\na 2\n", &["gauge b{} 2", "gauge a{} 2"]),
        ("b 3\n", &["gauge b{} 3", "gauge a{} stale"]),
        ("# TYPE b counter\nb 4\n", &["counter b{} 4"]),
        ("# TYPE b counter\nb {x=\"y\"} 5\n", &["counter b{x=y} 5", "counter b{} stale"]),
        ("", &["counter b{x=y} stale"]),
        ("", &[]),
    ] {
        assert_eq!(points(&scrape(&mut cache, Text, page).unwrap()), expected, "{page}");
    }
}

#[test]
fn a_warm_cache_reads_any_page_as_a_cold_one_does() {
    let text = FAMILIES
        .lines()
        .filter(|line| !line.contains(" # ") && !line.ends_with(" info"))
        .collect::<Vec<_>>()
        .join("\n");
    let mut accepted = 0;
    for (seed, (format, clean)) in (0..3000).zip([(OpenMetrics, FAMILIES), (Text, &text)].into_iter().cycle())
    {
        let mut page = clean.as_bytes().to_vec();
        Generator::wild(seed).corrupt(&mut page);
        accepted += usize::from(expect_warm_as_cold(format, clean.as_bytes(), &page));
    }
    assert!(accepted > 300, "{accepted}");
}

#[test]
fn lines_may_come_go_and_move_between_scrapes() {
    let mut random = Generator::wild(1).random;
    let mut some_lines = || {
        let mut lines =
            Vec::from_iter(FAMILIES.lines().filter(|&line| line != "# EOF" && random.u8(..5) > 0));
        let moved = lines.remove(random.usize(..lines.len()));
        lines.insert(random.usize(..=lines.len()), moved);
        lines.join("\n") + "\n# EOF\n"
    };
    for _ in 0..1000 {
        assert!(expect_warm_as_cold(OpenMetrics, some_lines().as_bytes(), some_lines().as_bytes()));
    }
}

/// But for stale markers, what was scraped `before` must not show. Says if `page` is accepted.
pub fn expect_warm_as_cold(format: Format, before: &[u8], page: &[u8]) -> bool {
    let mut warm = cache();
    scrape(&mut warm, format, before).unwrap();
    let [warm, cold] = [warm, cache()].map(|mut cache| {
        let export = scrape(&mut cache, format, page)?;
        let is_fresh = |metric: &&Metric| !points_of(metric).iter().all(|point| point.ends_with("stale"));
        Ok::<_, String>(Vec::from_iter(export.metrics().filter(is_fresh).map(prost::Message::encode_to_vec)))
    });
    assert!(warm == cold, "{} after {}", page.escape_ascii(), before.escape_ascii());
    cold.is_ok()
}

#[test]
fn one_new_series_does_not_allocate_for_each_of_the_others() {
    let (mut cache, page) = (cache(), crate::support::telemetry::page(5000));
    let next = format!("new 1\n{page}");
    cache.convert(page.as_bytes(), Text, SystemTime::now()).unwrap();
    let scrape =
        || assert_eq!(cache.convert(next.as_bytes(), Text, SystemTime::now()).unwrap().counts.added, 1);
    let allocations = allocation_counter::measure(scrape).count_total;
    assert!(allocations < 2000, "{allocations}");
}

#[test]
fn a_series_is_known_again_whatever_it_shares_with_its_neighbours() {
    let mut random = Generator::wild(2).random;
    // The longest share more than the cache can count at either end.
    let parts = ["", "a", "aa", "é", "è", "aaaaaaaab", &"a".repeat(70_000)];
    for round in 0..300 {
        let parts = &parts[..if round < 5 { 7 } else { 6 }];
        let mut line = |_| {
            let value = String::from_iter((0..3).map(|_| *random.choice(parts).unwrap()));
            format!("m{{v=\"{value}\"}} 1\n")
        };
        let [before, page] = [(); 2].map(|()| String::from_iter((0..6).map(&mut line)));
        let mut cache = cache();
        let mut added =
            |page: &str| cache.convert(page.as_bytes(), Text, SystemTime::now()).unwrap().counts.added;
        let [old, new] = [&before, &page].map(|page| BTreeSet::from_iter(page.lines()));
        assert_eq!(
            [added(&before), added(&before), added(&page)],
            [old.len(), 0, (&new - &old).len()],
            "round {round}"
        );
    }
}

#[test]
fn points_keep_their_attributes_where_scopes_and_metrics_take_turns() {
    let lines = [
        "a{k=\"1\"} 1\n",
        "b{k=\"22\",otel_scope_name=\"s\"} 2\n",
        "c 3\n",
        "a{k=\"4444\"} 4\n",
        "a{k=\"1\",otel_scope_name=\"s\"} 5\n",
    ];
    let (mut cache, own) = (cache(), ["gauge a{k=1} 1", "gauge a{k=4444} 4", "gauge c{} 3"]);
    let mut points_of = |lines: &[&str]| points(&scrape(&mut cache, Text, lines.concat()).unwrap());
    assert_eq!(points_of(&lines), [&own[..], &["gauge b{k=22} 2", "gauge a{k=1} 5"]].concat());
    assert_eq!(points_of(&lines[..4]), [&own[..], &["gauge b{k=22} 2", "gauge a{k=1} stale"]].concat());
}
