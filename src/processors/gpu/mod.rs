//! Moves each GPU's series under the resource of the pod that holds it, and adds `hw.*` metrics.
//!
//! - The original series keep their names, labels, `job` and `instance`.
//! - Each device has one set of `hw.*` series, so sums over them count it once.
//! - A GPU that no pod holds, or that several do, belongs to its node. It is never the exporter's.

mod conventions;
mod holders;
mod page;
mod placement;
mod sighting;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use self::holders::Finder;
use self::page::Page;
use self::placement::{Placer, Recent};
use crate::cluster::Access;
use crate::cluster::signals::Unattributed;
use crate::cluster::views::Sightings;
use crate::otlp::{Batch, Group, Signal};
use crate::pipeline::{Context, Counter, Processor, Stage, Unprocessable};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    pod_resources_socket: Option<PathBuf>,
    only_added: bool,
}

pub fn build(cx: &Context<'_>) -> Option<Stage> {
    let (config, access) = (cx.config.read::<Config>()?, Access::read(&cx.config)?);
    let cluster = cx.clusters.cluster(&access);
    let help = "Devices that no pod is known to hold, counted at each scrape.";
    let counter = |reason: Unattributed| {
        cx.meter.counter(
            "otolith_gpu_unattributed_devices",
            help,
            &[("processor", cx.id), ("reason", reason.name())],
        )
    };
    Some(Stage::process(Gpu {
        finder: Finder::new(cluster.signals(), cluster.kubelet(config.pod_resources_socket)),
        only_added: config.only_added,
        recent: cx.lasting.adopt(&format!("{:?}", (cx.pipeline, cx.id)), Recent::default),
        sightings: cluster.gpus.clone(),
        enrichers: Vec::new(),
        unattributed: Unattributed::ALL.map(counter),
    }))
}

struct Gpu {
    finder: Finder,
    only_added: bool,
    recent: Arc<Recent>,
    sightings: Arc<Sightings>,
    enrichers: Vec<Arc<dyn Processor>>,
    unattributed: [Counter; Unattributed::ALL.len()],
}

impl Processor for Gpu {
    fn comes_after(&mut self, enricher: Arc<dyn Processor>) {
        self.enrichers.push(enricher);
    }

    fn process(&self, batch: &mut Batch) -> Result<(), Unprocessable> {
        if batch.signal() != Signal::Metrics {
            return Ok(());
        }
        let (mut made, mut copied) = (Batch::new(Signal::Metrics, Vec::new()), 0);
        for mut group in std::mem::take(&mut batch.groups) {
            let is_emptied = match Page::take_from(&mut group, &mut copied)? {
                Some(page) => {
                    made.groups.extend(self.place(&page, &group));
                    group.is_empty()
                }
                None => false,
            };
            if !self.only_added && !is_emptied {
                batch.groups.push(group);
            }
        }
        self.enrichers.iter().try_for_each(|enricher| enricher.process(&mut made))?;
        batch.groups.append(&mut made.groups);
        Ok(())
    }
}

impl Gpu {
    fn place(&self, page: &Page, group: &Group) -> Vec<Group> {
        let mut placer = Placer::new(group, page, &self.recent);
        for gpu in page.gpus() {
            let mut holding = self.finder.holding(gpu, group);
            // A card that is split up is nobody's to hold, though some series are of all of it.
            if gpu.part.is_none() && page.is_split(&gpu.card) {
                holding.unattributed = None;
            } else {
                sighting::note(&self.sightings, gpu, &holding, group);
            }
            holding.unattributed.iter().for_each(|&reason| self.unattributed[reason as usize].add(1));
            placer.add_conventions(gpu, &holding, &self.finder);
            if !self.only_added {
                placer.move_originals(gpu, &holding, &self.finder);
            }
        }
        placer.finish()
    }
}
