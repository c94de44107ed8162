//! The device series of one exporter, taken out of its group and sorted by device.

use std::collections::HashSet;

use indexmap::IndexMap;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{DataPointFlags, Metric, NumberDataPoint};
use prost::Message;

use crate::cluster::names::POD_NAME;
use crate::otlp::{AttributeValue, Group};
use crate::pipeline::Unprocessable;

/// Each series may end up under a resource of its own, with copies of its scope and metric.
const MAX_COPIED_BYTES: usize = 256 << 20;
/// A label is copied for each holder of its GPU. No name in Kubernetes is longer.
const MAX_LABEL_BYTES: usize = 253;

#[derive(Clone, Copy, PartialEq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

#[derive(Default)]
pub struct Page {
    /// Without their points.
    pub metrics: Vec<(InstrumentationScope, Metric)>,
    gpus: IndexMap<String, Gpu>,
    split_cards: HashSet<String>,
}

/// A GPU, or one slice or partition of it.
pub struct Gpu {
    pub vendor: Vendor,
    pub id: String,
    /// The id of the whole card.
    pub card: String,
    /// A MIG instance's id, or a partition's.
    pub part: Option<String>,
    pub samples: Vec<Sample>,
}

pub struct Sample {
    /// The position of its metric in the page.
    pub metric: usize,
    /// The metric's name without its vendor's prefix.
    pub field: String,
    pub point: NumberDataPoint,
}

impl Page {
    /// `None` if the group is not a GPU exporter's, or has been through here already. `copied` is for
    /// the whole batch.
    pub fn take_from(group: &mut Group, copied: &mut usize) -> Result<Option<Self>, Unprocessable> {
        let is_candidate = |name: &[u8]| str::from_utf8(name).is_ok_and(|name| field_of(name).is_some());
        if group.resource.is_settled() || !group.has_metric(is_candidate) {
            return Ok(None);
        }
        let (mut page, resource_len) = (Self::default(), group.resource.encoded_len());
        group.edit_metrics(|scope, metric| {
            let points = if *copied <= MAX_COPIED_BYTES { page.take_points(scope, metric) } else { None };
            if let Some((points, (scope, head))) = points.zip(page.metrics.last()) {
                *copied += points * (resource_len + scope.encoded_len() + head.encoded_len());
            }
            points.is_some()
        });
        if *copied > MAX_COPIED_BYTES {
            let cause = "the GPU series, each with its resource, scope and metric, come to more than 256 MiB";
            return Err(Unprocessable(format!("{cause}; send smaller requests")));
        }
        page.name_first_partitions();
        Ok((!page.gpus.is_empty()).then_some(page))
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.values()
    }

    /// Whether the card has slices or partitions.
    pub fn is_split(&self, card: &str) -> bool {
        self.split_cards.contains(card)
    }

    /// A whole card of AMD's calls itself partition 0 too.
    fn name_first_partitions(&mut self) {
        for gpu in self.gpus.values_mut().filter(|gpu| {
            gpu.vendor == Vendor::Amd && gpu.part.is_none() && self.split_cards.contains(&gpu.card)
        }) {
            (gpu.id, gpu.part) = (format!("{}/0", gpu.card), Some("0".to_owned()));
        }
    }

    /// Returns how many it took, if any.
    fn take_points(&mut self, scope: &InstrumentationScope, metric: &mut Metric) -> Option<usize> {
        let (vendor, field) = field_of(&metric.name).map(|(vendor, field)| (vendor, field.to_owned()))?;
        let points = points_of(metric)
            .filter(|points| points.iter().any(|point| identify(vendor, point).is_some()))?;
        let (count, mut others) = (points.len(), Vec::new());
        for point in std::mem::take(points) {
            let Some((card, part)) = identify(vendor, &point) else {
                others.push(point);
                continue;
            };
            self.split_cards.extend(part.as_ref().map(|_| card.clone()));
            let id = part.as_ref().map_or_else(|| card.clone(), |part| format!("{card}/{part}"));
            let gpu = self.gpus.entry(id.clone()).or_insert_with(|| Gpu {
                vendor,
                id,
                card,
                part,
                samples: Vec::new(),
            });
            gpu.samples.push(Sample { metric: self.metrics.len(), field: field.clone(), point });
        }
        self.metrics.push((scope.clone(), metric.clone()));
        let taken = count - others.len();
        *points_of(metric)? = others;
        Some(taken)
    }
}

pub fn points_of(metric: &mut Metric) -> Option<&mut Vec<NumberDataPoint>> {
    match metric.data.as_mut()? {
        Data::Gauge(gauge) => Some(&mut gauge.data_points),
        Data::Sum(sum) => Some(&mut sum.data_points),
        _ => None,
    }
}

/// AMD's exporter takes any prefix, so its labels have the last word.
fn field_of(name: &str) -> Option<(Vendor, &str)> {
    match name.strip_prefix("DCGM_") {
        Some(field) => Some((Vendor::Nvidia, field.strip_prefix("FI_").unwrap_or(field))),
        None => name.find("gpu_").or_else(|| name.find("pcie_")).map(|start| (Vendor::Amd, &name[start..])),
    }
}

/// The card, and the part of it.
fn identify(vendor: Vendor, point: &NumberDataPoint) -> Option<(String, Option<String>)> {
    let any = |names: &[&str]| names.iter().find_map(|name| label(point, name)).map(str::to_owned);
    match vendor {
        Vendor::Nvidia => Some((any(&["UUID", "uuid", "gpu_uuid"])?, any(&["GPU_I_ID"]))),
        Vendor::Amd => {
            let index = any(&["card_model", "serial_number"]).and(any(&["gpu_id"]))?;
            let serial_number = any(&["serial_number"])
                .filter(|serial| serial != "N/A" && !serial.trim_matches('0').is_empty());
            let card = serial_number
                .or(any(&["gpu_uuid"]))
                .unwrap_or_else(|| format!("{}/{index}", any(&["hostname"]).unwrap_or_default()));

            Some((
                card,
                any(&["gpu_partition_id"]).filter(|part| part.parse::<u32>().is_ok_and(|part| part > 0)),
            ))
        }
    }
}

fn label<'a>(point: &'a NumberDataPoint, name: &str) -> Option<&'a str> {
    match point.attributes.iter().find(|attribute| attribute.key == name)?.value.as_ref()?.value.as_ref()? {
        AttributeValue::StringValue(text) if (1..=MAX_LABEL_BYTES).contains(&text.len()) => Some(text),
        _ => None,
    }
}

impl Gpu {
    pub fn time(&self) -> u64 {
        self.samples.iter().map(|sample| sample.point.time_unix_nano).max().unwrap_or_default()
    }

    /// Whether all its samples are stale markers.
    pub fn has_ended(&self) -> bool {
        self.samples.iter().all(|sample| sample.value().is_none())
    }

    pub fn model(&self) -> Option<&str> {
        self.label(&["modelName", "model_name", "card_model"])
    }

    /// From any of its series, since not all have every label.
    pub fn label(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.samples.iter().find_map(|sample| sample.label(name)))
    }
}

/// A workload as the exporter names it.
pub struct Labelled<'a> {
    pub namespace: Option<&'a str>,
    pub pod: &'a str,
    pub container: Option<&'a str>,
}

impl Sample {
    pub fn label(&self, name: &str) -> Option<&str> {
        label(&self.point, name)
    }

    /// `None` for a stale marker.
    pub fn value(&self) -> Option<f64> {
        match self
            .point
            .value
            .filter(|_| self.point.flags & DataPointFlags::NoRecordedValueMask as u32 == 0)?
        {
            Value::AsDouble(value) => Some(value),
            Value::AsInt(value) => Some(value as f64),
        }
    }

    /// A scrape adds the target's `pod` to every series. Where the exporter had one too, that
    /// becomes `exported_pod`, or with `honor_labels` it stays.
    pub fn workload(&self, exporter: &Group) -> Option<Labelled<'_>> {
        let exposed = |name: &str| self.label(&format!("exported_{name}"));
        let is_exporters = |label: &str, pod: &str| {
            [exporter.origin.target_label(label), exporter.resource.text(POD_NAME)].contains(&Some(pod))
                // Another scraper may have been here first, and then only the name is left to go by.
                || ["dcgm-exporter", "metrics-exporter"].iter().any(|own| pod.contains(own))
        };
        let spellings = [["pod", "namespace", "container"], ["pod_name", "pod_namespace", "container_name"]];
        spellings.into_iter().find_map(|[pod, namespace, container]| {
            Some(Labelled {
                pod: exposed(pod).or_else(|| self.label(pod).filter(|name| !is_exporters(pod, name)))?,
                namespace: exposed(namespace).or(self.label(namespace)),
                container: exposed(container).or(self.label(container)),
            })
        })
    }
}
