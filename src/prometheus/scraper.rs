//! Fetches a target's page, and turns it or its failure into a batch.

use std::net::IpAddr;
use std::time::{Instant, SystemTime};

use http::{HeaderValue, StatusCode, header};

use super::{Format, SeriesCache, Target};
use crate::net::{self, Body, BodyError, BodyReader, HttpClient};
use crate::otlp::{Batch, Origin};
use crate::throttle::Throttle;

const ACCEPT: &str = "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,\
    application/openmetrics-text;version=0.0.1;q=0.5,text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,\
    text/plain;version=0.0.4;q=0.3,*/*;q=0.2";

pub struct Scraper {
    cache: SeriesCache,
    client: HttpClient,
    /// Where the target last answered from. It is kept, so that `up` 0 finds the same pod.
    peer: Option<IpAddr>,
    outage: Throttle,
    has_named_oddity: bool,
}

pub struct Scrape {
    pub batch: Batch,
    /// Series that OTLP cannot express.
    pub series_left_out: usize,
}

impl Scraper {
    pub fn new(target: Target, client: HttpClient) -> Self {
        let peer = target.url.url().host_str().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
        Self {
            cache: SeriesCache::new(target),
            client,
            peer,
            outage: Throttle::default(),
            has_named_oddity: false,
        }
    }

    pub async fn scrape(&mut self) -> Scrape {
        let (time, started, limit) = (SystemTime::now(), Instant::now(), self.cache.target().job.timeout);
        let late =
            |_| Err(format!("no whole page within {limit:?}; check the target, or raise `scrape_timeout`"));
        let page = tokio::time::timeout(limit, self.fetch()).await.unwrap_or_else(late);
        let outcome = page.and_then(|(body, format)| {
            self.cache.convert(&body, format, time).map_err(|error| error.to_string())
        });
        let Target { job, url, .. } = self.cache.target();
        match &outcome {
            Err(cause) if self.outage.fault() => {
                tracing::warn!("job {:?}: cannot scrape {url}: {cause}", job.name)
            }
            Ok(_) if self.outage.recovered() => tracing::info!("job {:?}: {url} is up", job.name),
            Ok(scraped)
                if scraped.oddities.series > 0 && !std::mem::replace(&mut self.has_named_oddity, true) =>
            {
                tracing::warn!("job {:?}: {url}: {}", job.name, scraped.oddities);
            }
            _ => {}
        }
        let is_up = outcome.is_ok();
        let mut scraped = outcome.unwrap_or_else(|_| self.cache.fail(time));
        self.cache.report(&mut scraped, is_up, time, started.elapsed());
        Scrape {
            series_left_out: scraped.oddities.series,
            batch: scraped.into_batch(&Origin { peer: self.peer }),
        }
    }

    async fn fetch(&mut self) -> Result<(Vec<u8>, Format), String> {
        let Target { job, url, .. } = self.cache.target();
        let request = http::Request::get(url.uri())
            .header(header::ACCEPT, HeaderValue::from_static(ACCEPT))
            .header(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"))
            .header(header::USER_AGENT, net::USER_AGENT)
            .header("x-prometheus-scrape-timeout-seconds", job.timeout.as_secs_f64().to_string())
            .body(Body::default())
            .map_err(|error| error.to_string())?;
        let (head, body) =
            self.client.request(request).await.map_err(|error| net::explain(&error))?.into_parts();
        self.peer = net::peer_of(&head);
        if head.status != StatusCode::OK {
            return Err(format!("it answered {}; check `metrics_path` and `scheme`", head.status));
        }
        let format = match net::media_type(&head.headers).as_str() {
            "application/openmetrics-text" => Format::OpenMetrics,
            "text/plain" => Format::Text,
            _ => job.fallback_format,
        };
        match BodyReader::new(body).content(&head.headers, job.body_limit).await {
            Ok(page) => Ok((page, format)),
            Err(error @ BodyError::TooLarge(_)) => Err(format!("{error}; raise `body_size_limit`")),
            Err(error) => Err(error.to_string()),
        }
    }
}
