//! Scraping: from a `prometheus.yml` to targets, and from their pages to OTLP.
//! And the way back, from OTLP to series.

mod cache;
mod client;
mod config;
mod custom_buckets;
mod discovery;
mod draft;
mod encode;
pub mod export;
mod families;
mod histograms;
mod labels;
mod layout;
pub mod native;
pub mod operator;
mod page;
mod protobuf;
mod reading;
mod relabel;
mod scanner;
mod scraper;
mod series;
mod share;
mod target;
mod text;
mod texts;

pub use cache::SeriesCache;
pub use client::{Client, ClientConfig};
pub use config::{Environment, Job, Pool, read_file, read_inline};
pub use encode::TYPE_KEY;
pub use labels::{Labels, sanitized};
pub use page::{Format, Page};
pub use scraper::{Outcome, Scraper};
pub use share::Share;
pub use target::{Dropped, TARGET_STATES, Target};
