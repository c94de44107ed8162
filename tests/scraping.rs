//! The `prometheus` receiver, against targets on loopback.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::pages::points;
use crate::support::backend::Backend;
use crate::support::client::compress;
use crate::support::otolith::{Folder, Otolith};
use crate::support::server::{Options, Request, Response, Server, response};
use crate::support::{assert_has, eventually, unused_address};

pub const TEXT: (&str, &str) = ("content-type", "text/plain; version=0.0.4");

pub async fn target(answer: impl Fn(Request) -> Response + Send + Sync + 'static) -> Server {
    Server::start(Options::default(), move |request| std::future::ready(answer(request))).await
}

/// `jobs` are the items of `scrape_configs`.
pub async fn start(jobs: &str) -> (Otolith, Backend) {
    let backend = Backend::start().await;
    let config = format!(
        "receivers: {{prometheus: {{config: {{global: {{scrape_interval: 1h}}, scrape_configs: [{jobs}]}}}}}}\n\
         exporters: {{otlp_http: {{endpoint: 'http://{}', sending_queue: {{num_consumers: 1}}}}}}\n\
         service: {{pipelines: {{metrics: {{receivers: [prometheus], exporters: [otlp_http]}}}}}}",
        backend.address
    );
    (Otolith::start(&config, &[]).await, backend)
}

pub fn job(name: &str, address: std::net::SocketAddr, settings: &str) -> String {
    format!("{{job_name: {name}, static_configs: [{{targets: ['{address}']}}], {settings}}}")
}

#[tokio::test]
async fn a_scrape_asks_as_prometheus_does_and_reports_on_itself() {
    let seen = Arc::new(Mutex::new(None));
    let request = seen.clone();
    let target = target(move |request| {
        *seen.lock() = Some(request);
        let headers =
            [("content-type", "application/openmetrics-text; version=1.0.0"), ("content-encoding", "gzip")];
        response(200, &headers, compress("gzip", b"# TYPE a counter\na_total{zone=\"own\"} 1\nb 2\n# EOF\n"))
    })
    .await;
    let targets = format!("[{{targets: ['{0}', '{0}'], labels: {{zone: north}}}}]", target.address);
    let (otolith, backend) = start(&format!(
        "{{job_name: node, metrics_path: /probe, params: {{to: [a&b]}}, static_configs: {targets}}}"
    ))
    .await;

    let export = &backend.records(7).await[0];
    let mut points = points(export);
    assert!(points.remove(3).starts_with("gauge scrape_duration_seconds{zone=north} "));
    let expected = [
        "counter a_total{exported_zone=own,zone=north} 1",
        "gauge b{zone=north} 2",
        "gauge up{zone=north} 1",
        "gauge scrape_samples_scraped{zone=north} 2",
        "gauge scrape_samples_post_metric_relabeling{zone=north} 2",
        "gauge scrape_series_added{zone=north} 2",
    ];
    assert_eq!(points, expected);
    assert_eq!(export.resource()["service.instance.id"], target.address.to_string());
    assert_eq!(
        otolith.metric("otelcol_receiver_accepted_metric_points", &[("receiver", "prometheus")]).await,
        7
    );

    let request = request.lock().take().unwrap();
    assert_eq!(request.uri(), "/probe?to=a%26b");
    assert_eq!(request.headers()["x-prometheus-scrape-timeout-seconds"], "10");
    assert!(
        request.headers()["accept"]
            .to_str()
            .unwrap()
            .starts_with("application/openmetrics-text;version=1.0.0")
    );
}

#[tokio::test]
async fn honor_labels_files_series_under_their_own_job() {
    let target = target(|_| response(200, &[TEXT], "pushed{job=\"batch\",instance=\"\"} 1\n")).await;
    let (_otolith, backend) = start(&job("gateway", target.address, "honor_labels: true")).await;
    let mut export = backend.records(6).await.remove(0);
    let resources: Vec<_> = export
        .resources_mut()
        .iter()
        .map(|resource| crate::support::telemetry::texts(&resource.attributes))
        .collect();
    assert_eq!((&*resources[0]["service.name"], &*resources[1]["service.name"]), ("gateway", "batch"));
    assert_eq!(resources[1].get("service.instance.id"), None);
}

#[tokio::test]
async fn a_failed_scrape_is_up_0_and_one_line_with_the_cause() {
    let broken = target(|request| match request.uri().path() {
        "/html" => response(200, &[("content-type", "text/html")], "a 1\n<html>"),
        "/bomb" => response(200, &[TEXT, ("content-encoding", "gzip")], compress("gzip", &[b'\n'; 1 << 20])),
        "/busy" => response(503, &[], ""),
        "/cookie" => response(200, &[TEXT, ("set-cookie", &"a".repeat(100 << 10))], "a 1\n"),
        _ => response(404, &[], ""),
    })
    .await;
    let silent = Server::start(Options::default(), |_| std::future::pending()).await;
    let cases = [
        (unused_address(), "", "check that it is running"),
        (broken.address, "", "404 Not Found; check `metrics_path`"),
        (broken.address, "metrics_path: /busy", "503 Service Unavailable; see the server's own log"),
        (
            broken.address,
            "metrics_path: /cookie",
            "the headers of its answer are too many, or more than 32 KiB",
        ),
        (broken.address, "metrics_path: /html", "line 2: expected a metric name"),
        (broken.address, "metrics_path: /bomb, body_size_limit: 64KB", "raise `body_size_limit`"),
        (silent.address, "scrape_timeout: 50ms", "raise `scrape_timeout`"),
    ];
    let jobs: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(index, (address, settings, _))| job(&format!("job{index}"), *address, settings))
        .collect();
    let (otolith, backend) = start(&jobs.join(", ")).await;
    for (index, (_, _, cause)) in cases.iter().enumerate() {
        assert_has(&otolith.line_with(&format!("job \"job{index}\"")).await, &[cause]);
    }
    for export in backend.records(5 * cases.len()).await {
        assert_eq!((export.records(), &*points(&export)[0]), (5, "gauge up{} 0"));
    }
}

#[tokio::test]
async fn series_go_stale_when_their_target_fails_and_return_with_it() {
    let is_up = Arc::new(Mutex::new(true));
    let flag = is_up.clone();
    let target = target(move |_| response(if *flag.lock() { 200 } else { 500 }, &[TEXT], "queue 40\n")).await;
    let (otolith, backend) = start(&job("a", target.address, "scrape_interval: 200ms")).await;
    let latest_is = async |expected: &str| {
        let latest = || backend.accepted().iter().flat_map(points).rfind(|point| point.contains("queue"));
        eventually(expected, async || (latest()? == expected).then_some(())).await;
    };
    latest_is("gauge queue{} 40").await;
    *is_up.lock() = false;
    latest_is("gauge queue{} stale").await;
    *is_up.lock() = true;
    latest_is("gauge queue{} 40").await;
    otolith.line_with("is up").await;
}

/// The points of a job's first scrape, without `scrape_duration_seconds`.
pub async fn first_scrape(address: std::net::SocketAddr, settings: &str) -> Vec<String> {
    let (_otolith, backend) = start(&job("a", address, settings)).await;
    Vec::from_iter(
        points(&backend.records(5).await[0]).into_iter().filter(|point| !point.contains("duration")),
    )
}

#[tokio::test]
async fn metric_relabeling_sees_flat_series_and_spares_the_report() {
    let page = "# TYPE h histogram\nh_bucket{le=\"1\"} 1\nh_bucket{le=\"1000000\"} 2\nh_bucket{le=\"+Inf\"} 3\nh_count 3\nold{id=\"a\\\"7\"} 1\ngo_gc 1\n";
    let target = target(move |_| response(200, &[TEXT], page)).await;
    let rules = r#"metric_relabel_configs: [
        {source_labels: [__name__], regex: 'go_.*|up', action: drop}, {source_labels: [le], regex: '1\.0', action: drop},
        {source_labels: [__name__, job], regex: 'old;a', target_label: __name__, replacement: new},
        {source_labels: [le], regex: '1e\+06', target_label: le, replacement: '5'}]"#;
    let expected = [
        "histogram h{} 3 None [5.0] [2, 1]",
        "gauge new{id=a\"7} 1",
        "gauge up{} 1",
        "gauge scrape_samples_scraped{} 6",
        "gauge scrape_samples_post_metric_relabeling{} 4",
        "gauge scrape_series_added{} 4",
    ];
    assert_eq!(first_scrape(target.address, &rules.replace('\n', "")).await, expected);
}

#[tokio::test]
async fn relabeling_holds_while_series_come_and_go() {
    let round = std::sync::atomic::AtomicUsize::new(0);
    let target = target(move |_| {
        let round = round.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        response(
            200,
            &[TEXT],
            format!("{}kept{{secret=\"x\"}} {round}\n", format!("noise{{id=\"{round}\"}} 1\n").repeat(round)),
        )
    })
    .await;
    let rules = "metric_relabel_configs: [{source_labels: [__name__], regex: noise, action: drop}, {regex: secret, action: labeldrop}]";
    let (_otolith, backend) =
        start(&job("a", target.address, &format!("scrape_interval: 200ms, {rules}"))).await;
    let seen = async || {
        Some(Vec::from_iter(backend.accepted().iter().flat_map(points))).filter(|all| {
            all.iter().filter(|point| point.starts_with("gauge kept{}") && !point.ends_with("stale")).count()
                >= 4
        })
    };
    assert!(
        eventually("four scrapes", seen)
            .await
            .iter()
            .all(|point| !point.contains("noise") && !point.contains("secret"))
    );
}

#[tokio::test]
async fn a_limit_fails_the_scrape_just_above_it() {
    let target =
        target(|_| response(200, &[TEXT], "a{long_label=\"a value of just 24 bytes\"} 1\n{\"b.c\"} 1\n"))
            .await;
    for (setting, is_up) in [
        (
            "sample_limit: 2, label_limit: 4, label_name_length_limit: 10, label_value_length_limit: 24, target_limit: 1",
            true,
        ),
        ("sample_limit: 1", false),
        ("label_limit: 3", false),
        ("label_name_length_limit: 9", false),
        ("label_value_length_limit: 23", false),
        ("metric_name_validation_scheme: legacy", false),
    ] {
        let points = first_scrape(target.address, setting).await;
        assert!(points.contains(&format!("gauge up{{}} {}", u8::from(is_up))), "{setting}: {points:?}");
    }
    let extra = first_scrape(target.address, "sample_limit: 1, extra_scrape_metrics: true").await.join("\n");
    assert_has(
        &extra,
        &["scrape_samples_scraped{} 2", "scrape_sample_limit{} 1", "scrape_timeout_seconds{} 10"],
    );

    let twice = format!("[{{targets: ['{0}']}}, {{targets: ['{0}'], labels: {{copy: 2}}}}]", target.address);
    let (otolith, _backend) =
        start(&format!("{{job_name: a, target_limit: 1, static_configs: {twice}}}")).await;
    otolith.line_with("more targets than `target_limit`").await;
}

/// A page that tells the request's credentials back as labels.
fn echo(request: &Request) -> Response {
    let header = |name| request.headers().get(name).map_or("", |value| value.to_str().unwrap());
    let labels = format!(
        "auth=\"{}\",key=\"{}\",proxy=\"{}\"",
        header("authorization"),
        header("x-key"),
        header("proxy-authorization")
    );
    response(200, &[TEXT], format!("seen{{{labels}}} 1\n"))
}

#[tokio::test]
async fn credentials_are_sent_and_stay_with_their_host() {
    let other = target(|request| echo(&request)).await;
    let port = other.address.port();
    let target = target(move |request| match (request.uri().path(), request.body().as_ref()) {
        ("/here", _) => response(302, &[("location", "/metrics")], ""),
        ("/away", _) => response(307, &[("location", &format!("http://localhost:{port}/metrics"))], ""),
        ("/loop", _) => response(302, &[("location", "/loop")], ""),
        ("/token", b"grant_type=client_credentials&scope=a+b&client_id=id&client_secret=s") => {
            response(200, &[], r#"{"access_token":"granted"}"#)
        }
        ("/token", _) => response(401, &[], ""),
        _ => echo(&request),
    })
    .await;
    let secrets = "bearer_token: t, http_headers: {X-Key: {secrets: [k]}}";
    for (settings, expected) in [
        ("basic_auth: {username: me, password: pw}".to_owned(), "seen{auth=Basic bWU6cHc=} 1"),
        ("authorization: {type: Token, credentials: t}".to_owned(), "seen{auth=Token t} 1"),
        (
            format!(
                "oauth2: {{client_id: id, client_secret: s, scopes: [a, b], token_url: 'http://{}/token'}}",
                target.address
            ),
            "seen{auth=Bearer granted} 1",
        ),
        (format!("{secrets}, metrics_path: /here"), "seen{auth=Bearer t,key=k} 1"),
        (format!("{secrets}, metrics_path: /away"), "seen{} 1"),
        ("metrics_path: /here, follow_redirects: false".to_owned(), "up{} 0"),
        ("metrics_path: /loop".to_owned(), "up{} 0"),
    ] {
        assert_eq!(
            first_scrape(target.address, &settings).await[0],
            format!("gauge {expected}"),
            "{settings}"
        );
    }
}

#[tokio::test]
async fn a_token_file_is_read_at_each_scrape() {
    let (folder, target) = (Folder::new(), target(|request| echo(&request)).await);
    let (otolith, backend) = start(&job(
        "a",
        target.address,
        &format!("scrape_interval: 200ms, bearer_token_file: {}", folder.path("token")),
    ))
    .await;
    assert_has(&otolith.line_with("cannot scrape").await, &["cannot read", "token"]);
    for token in ["first", "second"] {
        folder.write("token", format!("{token}\n"));
        let expected = format!("gauge seen{{auth=Bearer {token}}} 1");
        eventually(token, async || backend.find(|export| points(export).contains(&expected))).await;
    }
}

#[tokio::test]
async fn a_proxy_forwards_plain_scrapes_and_tunnels_tls() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let (nobody, forwarder) = (
        unused_address(),
        target(
            |request| if request.uri().host().is_some() { echo(&request) } else { response(400, &[], "") },
        )
        .await,
    );
    let proxy = format!("proxy_url: 'http://me:pw@{}'", forwarder.address);
    assert_eq!(first_scrape(nobody, &proxy).await[0], "gauge seen{proxy=Basic bWU6cHc=} 1");
    assert_eq!(first_scrape(nobody, &format!("{proxy}, no_proxy: 127.0.0.0/8")).await[0], "gauge up{} 0");

    let folder = Folder::new();
    let target = Server::start(crate::tls::mutual_tls(&folder), async |request| echo(&request)).await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (proxy, behind) = (listener.local_addr().unwrap(), target.address);
    let tunnel = tokio::spawn(async move {
        let (mut client, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
        while client.read_line(&mut head).await.unwrap() > 2 {}
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        _ = tokio::io::copy_bidirectional(
            &mut client,
            &mut tokio::net::TcpStream::connect(behind).await.unwrap(),
        )
        .await;
        head
    });
    let tls = format!(
        "{{cert_file: {}, key_file: {}, insecure_skip_verify: true}}",
        folder.path("client.pem"),
        folder.path("client.key")
    );
    let settings = format!(
        "scheme: https, tls_config: {tls}, proxy_url: 'http://me:pw@{proxy}', proxy_connect_header: {{x-team: [a]}}"
    );
    assert_eq!(first_scrape(nobody, &settings).await[0], "gauge seen{} 1");
    assert_has(&tunnel.await.unwrap(), &[&format!("CONNECT {nobody}"), "x-team: a", "Basic bWU6cHc="]);
}

#[tokio::test]
async fn a_renewed_certificate_is_picked_up() {
    let (folder, stale) = (Folder::new(), Folder::new());
    let target =
        Server::start(crate::tls::mutual_tls(&folder), async |_| response(200, &[TEXT], "a 1\n")).await;
    crate::tls::mutual_tls(&stale);
    let [ca, cert, key] = [stale.path("ca.pem"), folder.path("client.pem"), folder.path("client.key")];
    let tls = format!("{{ca_file: {ca}, cert_file: {cert}, key_file: {key}, server_name: backend.test}}");
    let (otolith, _backend) = start(&job(
        "a",
        target.address,
        &format!("scheme: https, scrape_interval: 500ms, tls_config: {tls}"),
    ))
    .await;
    otolith.line_with("invalid peer certificate").await;
    std::fs::copy(folder.path("ca.pem"), ca).unwrap();
    otolith.line_with("is up").await;
}

#[tokio::test]
async fn a_silent_http2_connection_is_given_up() {
    let folder = Folder::new();
    let mut options = crate::tls::mutual_tls(&folder);
    let mut config = tokio_rustls::rustls::ServerConfig::clone(options.tls.unwrap().config());
    config.alpn_protocols = vec![b"h2".to_vec()];
    options.tls = Some(Arc::new(config).into());
    let silence = tokio_util::sync::CancellationToken::new();
    let trigger = silence.clone();
    let target = Server::start(options, move |request| {
        assert_eq!(request.version(), http::Version::HTTP_2);
        trigger.cancel();
        std::future::ready(response(200, &[TEXT], "a 1\n"))
    })
    .await;
    // A relay whose first connection stays open, but carries nothing after the first request.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (front, behind) = (listener.local_addr().unwrap(), target.address);
    let _relay = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        let mut silent = Vec::new();
        for stop in [silence, Default::default()].into_iter().cycle() {
            let mut pair =
                (listener.accept().await.unwrap().0, tokio::net::TcpStream::connect(behind).await.unwrap());
            stop.run_until_cancelled(tokio::io::copy_bidirectional(&mut pair.0, &mut pair.1)).await;
            silent.push(pair);
        }
    }));
    let [cert, key] = ["client.pem", "client.key"].map(|name| folder.path(name));
    let tls = format!("{{cert_file: {cert}, key_file: {key}, insecure_skip_verify: true}}");
    let (otolith, _backend) =
        start(&job("a", front, &format!("scheme: https, scrape_interval: 1s, tls_config: {tls}"))).await;
    otolith.line_with("raise `scrape_timeout`").await;
    otolith.line_with("is up").await;
}

#[tokio::test]
async fn a_star_exempts_addresses_from_a_proxy_as_well_as_names() {
    let target = target(|_| response(200, &[TEXT], "a 1\n")).await;
    let settings = format!("proxy_url: 'http://{}', no_proxy: '*'", unused_address());
    let (_otolith, backend) = start(&job("direct", target.address, &settings)).await;
    assert_eq!(points(&backend.records(1).await[0])[0], "gauge a{} 1");
}
