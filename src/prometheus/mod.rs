//! Scraping: from a `prometheus.yml` to targets, and from their pages to OTLP.
//! And the way back, from OTLP to series.

mod cache;
mod client;
mod config;
mod discovery;
mod encode;
pub mod export;
mod families;
mod labels;
mod layout;
pub mod operator;
mod page;
mod relabel;
mod scanner;
mod scraper;
mod series;
mod share;
mod target;

pub use cache::SeriesCache;
pub use client::Client;
pub use config::{Environment, Job, Pool, read_file, read_inline};
pub use labels::Labels;
pub use page::{Format, Page};
pub use scraper::{Outcome, Scraper};
pub use share::Share;
pub use target::{Dropped, Target};
