//! The fields of a monitor that are keys of a scrape job by another name.

use Form::*;

/// The field, the key, and what lies between their values.
pub type Fields = &'static [(&'static str, &'static str, Form)];

pub enum Form {
    Same,
    Lowercase,
    /// A Kubernetes quantity, such as `1100m`, for a number.
    Quantity,
    /// `{name, key}` of a Secret in the monitor's namespace.
    Secret,
    SecretOrConfigMap,
    /// A list of `Secret` under each of the user's own keys.
    SecretLists,
    Block(&'static [Fields]),
}

/// In `spec`, for every endpoint.
pub const SPEC: Fields = &[
    ("sampleLimit", "sample_limit", Same),
    ("targetLimit", "target_limit", Same),
    ("labelLimit", "label_limit", Same),
    ("labelNameLengthLimit", "label_name_length_limit", Same),
    ("labelValueLengthLimit", "label_value_length_limit", Same),
    ("bodySizeLimit", "body_size_limit", Same),
    ("keepDroppedTargets", "keep_dropped_targets", Same),
    ("scrapeProtocols", "scrape_protocols", Same),
    ("fallbackScrapeProtocol", "fallback_scrape_protocol", Same),
    ("extraScrapeMetrics", "extra_scrape_metrics", Same),
    ("scrapeNativeHistograms", "scrape_native_histograms", Same),
    ("scrapeClassicHistograms", "always_scrape_classic_histograms", Same),
    ("nativeHistogramBucketLimit", "native_histogram_bucket_limit", Same),
    ("nativeHistogramMinBucketFactor", "native_histogram_min_bucket_factor", Quantity),
    ("convertClassicHistogramsToNHCB", "convert_classic_histograms_to_nhcb", Same),
];

pub const ENDPOINT: Fields = &[
    ("interval", "scrape_interval", Same),
    ("scrapeTimeout", "scrape_timeout", Same),
    ("scheme", "scheme", Lowercase),
    ("path", "metrics_path", Same),
    ("params", "params", Same),
    ("honorLabels", "honor_labels", Same),
    ("honorTimestamps", "honor_timestamps", Same),
    ("trackTimestampsStaleness", "track_timestamps_staleness", Same),
    ("followRedirects", "follow_redirects", Same),
    ("enableHttp2", "enable_http2", Same),
    ("bearerTokenFile", "bearer_token_file", Same),
    ("bearerTokenSecret", "bearer_token", Secret),
    (
        "basicAuth",
        "basic_auth",
        Block(&[&[("username", "username", Secret), ("password", "password", Secret)]]),
    ),
    (
        "authorization",
        "authorization",
        Block(&[&[("type", "type", Same), ("credentials", "credentials", Secret)]]),
    ),
    ("oauth2", "oauth2", Block(&[OAUTH2, TRANSPORT])),
];

/// In an endpoint, and in its `oauth2`.
pub const TRANSPORT: Fields = &[
    ("tlsConfig", "tls_config", Block(&[TLS])),
    ("proxyUrl", "proxy_url", Same),
    ("noProxy", "no_proxy", Same),
    ("proxyFromEnvironment", "proxy_from_environment", Same),
    ("proxyConnectHeader", "proxy_connect_header", SecretLists),
];

/// `regex` is not here: empty, it is the default, whereas the others are then empty.
pub const RELABELING: Fields = &[
    ("action", "action", Same),
    ("sourceLabels", "source_labels", Same),
    ("separator", "separator", Same),
    ("modulus", "modulus", Same),
    ("targetLabel", "target_label", Same),
    ("replacement", "replacement", Same),
];

const OAUTH2: Fields = &[
    ("clientId", "client_id", SecretOrConfigMap),
    ("clientSecret", "client_secret", Secret),
    ("tokenUrl", "token_url", Same),
    ("scopes", "scopes", Same),
    ("endpointParams", "endpoint_params", Same),
];

const TLS: Fields = &[
    ("ca", "ca", SecretOrConfigMap),
    ("cert", "cert", SecretOrConfigMap),
    ("keySecret", "key", Secret),
    ("caFile", "ca_file", Same),
    ("certFile", "cert_file", Same),
    ("keyFile", "key_file", Same),
    ("serverName", "server_name", Same),
    ("insecureSkipVerify", "insecure_skip_verify", Same),
    ("minVersion", "min_version", Same),
    ("maxVersion", "max_version", Same),
];
