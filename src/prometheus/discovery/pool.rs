//! A job together with its discoveries.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;

use super::Discovery;
use crate::prometheus::{Client, Dropped, Job, Labels, Share, Target};

pub struct Pool {
    pub job: Arc<Job>,
    pub client: Arc<Client>,
    pub(in crate::prometheus) discoveries: Vec<Arc<dyn Discovery>>,
    pub(in crate::prometheus) origins: Origins,
}

impl Pool {
    /// Gives everything that is discovered now, with what becomes of it. Dropped targets are worked
    /// out afresh for whoever asks, since keeping them would cost more than all the rest.
    pub fn visit(&self, share: &Share, mut visit: impl FnMut(Labels<'static>, Result<Target, Dropped>)) {
        for discovery in &self.discoveries {
            discovery.visit(&mut |mut labels| {
                self.job.complete(&mut labels);
                let target = Target::new(&labels, &self.job, share);
                visit(labels, target);
            });
        }
    }

    /// In the words of whoever wrote the job.
    pub fn explain(&self, dropped: &Dropped) -> String {
        match dropped {
            Dropped::ByRule(index) => {
                format!("dropped by {}", self.origins.of(&format!("relabel_configs[{index}]")))
            }
            other => other.to_string(),
        }
    }

    /// Grows whenever `visit` might give something else.
    pub fn version(&self) -> u64 {
        self.discoveries.iter().map(|discovery| discovery.version()).sum()
    }

    pub fn has_answered(&self) -> bool {
        self.discoveries.iter().all(|discovery| discovery.has_answered())
    }

    pub fn faults(&self) -> impl Iterator<Item = String> {
        self.discoveries.iter().flat_map(|discovery| discovery.faults())
    }

    pub async fn poll(&self) {
        join_all(self.discoveries.iter().map(|discovery| discovery.poll())).await;
    }
}

/// For a job that was generated, the field that each of its keys and rules was made from.
#[derive(Clone, Default)]
pub struct Origins(HashMap<String, String>);

impl Origins {
    pub fn add(&mut self, key: &str, field: &str) {
        self.0.insert(key.to_owned(), field.to_owned());
    }

    /// Takes a path such as `relabel_configs[9].regex`.
    pub fn of(&self, path: &str) -> String {
        let (key, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
        format!("{}{rest}", self.0.get(key).map_or(key, String::as_str))
    }
}
