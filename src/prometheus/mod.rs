//! Scraping: from a target's page to OTLP, with no pipeline involved.

mod cache;
mod config;
mod encode;
mod families;
mod labels;
mod layout;
mod page;
mod scanner;
mod scraper;
mod target;

pub use cache::SeriesCache;
pub use config::{Job, read_jobs};
pub use page::{Format, Page};
pub use scraper::Scraper;
pub use target::Target;
