//! Where a job's targets come from.

mod dns;
pub mod kubernetes;
pub mod lists;
mod pool;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

use super::{Environment, Labels};
use crate::config::Section;

pub use pool::{Origins, Pool};

#[async_trait]
pub trait Discovery: Send + Sync {
    /// Gives the labels of each target as it is known now.
    fn visit(&self, visit: &mut dyn FnMut(Labels<'static>));

    /// Changes whenever `visit` might give something else.
    fn version(&self) -> u64;

    /// Whether its first attempt to learn the targets has ended, well or badly.
    fn has_answered(&self) -> bool {
        true
    }

    /// Why targets may be missing or out of date. Whoever met these has logged them.
    fn faults(&self) -> Vec<String> {
        Vec::new()
    }

    /// Keeps it up to date, if nothing else does. It need never return.
    async fn poll(&self) {}
}

/// Reads every kind of discovery of one job.
pub fn read(job: &Section<'_>, folder: &Path, environment: &Environment<'_>) -> Vec<Arc<dyn Discovery>> {
    let items = |key| job.child(key).items().into_iter();
    // Relabeling may make an address of anything, such as a URL to probe.
    let has_final_addresses = !job.child("relabel_configs").is_set();
    let mut discoveries = vec![lists::read_static(&job.child("static_configs"), has_final_addresses)];
    discoveries.extend(items("file_sd_configs").filter_map(|at| lists::read_files(&at, folder)));
    discoveries.extend(items("http_sd_configs").filter_map(|at| lists::read_http(&at, folder)));
    discoveries.extend(
        items("dns_sd_configs").map(|at| lists::read_dns(&at, &environment.receiver.child("nameservers"))),
    );
    discoveries
        .extend(items("kubernetes_sd_configs").flat_map(|at| kubernetes::read(&at, folder, environment)));
    discoveries
        .extend(items("gpu_exporter_sd_configs").map(|at| kubernetes::gpu_exporters::read(&at, environment)));

    for (key, at) in job.entries() {
        if let Some(kind) = key
            .strip_suffix("_sd_configs")
            .filter(|kind| !["file", "http", "dns", "kubernetes", "gpu_exporter"].contains(kind))
        {
            if at.items().is_empty() {
                at.mark_unused();
            } else {
                at.refuse(
                    format!("{kind} discovery is not supported"),
                    "use static, file, http, dns or kubernetes discovery",
                );
            }
        }
    }
    discoveries
}
