//! Jobs that come and go while Otolith runs.

use std::sync::Arc;

use async_trait::async_trait;

use super::Pool;

#[async_trait]
pub trait JobSource: Send + Sync {
    /// `None` until its first attempt to learn them has ended.
    fn jobs(&self) -> Option<Arc<JobList>>;

    /// Keeps the jobs up to date. It never returns.
    async fn poll(&self);
}

#[derive(Default)]
pub struct JobList {
    /// A job stays the same `Arc` for as long as its settings stay the same.
    pub pools: Vec<Arc<Pool>>,
    /// What is left out or has no effect, each on one line that names it.
    pub problems: Vec<String>,
}
