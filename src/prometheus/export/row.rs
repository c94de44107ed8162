//! Puts the labels of a series in order.
//!
//! A point nearly always has the keys of the point before it. So names are translated, sorted and
//! merged with the resource's only when the keys change, and otherwise a point just gives values.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::Strategy;
use super::label_fields::{LABEL_OVERHEAD, Template};
use super::points::Attribute;
use crate::otlp::short;
use crate::prometheus::scanner::METRIC_NAME;

/// The labels that a resource and scope give to each of their series.
pub type Shared = BTreeMap<String, String>;

pub struct Row {
    shared: Shared,
    strategy: Strategy,
    /// The keys and the bound's label that `columns` are arranged for.
    keys: Vec<Box<[u8]>>,
    bound_label: Option<&'static str>,
    /// Sorted by name; empty until the first point.
    columns: Vec<Column>,
    /// Attributes whose keys differ only in what is escaped: the second's value joins the first's.
    joins: Vec<(usize, usize)>,
    /// What the columns take when written, without the values that a series gives them.
    column_bytes: usize,
    /// The columns as remote write 1.0 has them.
    template: OnceCell<Template<Source>>,
}

struct Column {
    name: String,
    source: Source,
    /// For when the source has no value.
    shared: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Attribute(usize),
    Name,
    Bound,
    /// An attribute has the bound's name, and stays on the series that have no bound.
    BoundOr(usize),
    Shared,
}

/// The labels of one series, its name among them.
#[derive(Clone, Copy)]
pub struct SeriesLabels<'a> {
    pub row: &'a Row,
    /// Those that the row was last fitted to.
    pub attributes: &'a [Attribute<'a>],
    pub name: &'a str,
    /// The value of `le` or `quantile`.
    pub bound: &'a str,
}

impl Row {
    pub fn new(mut shared: Shared, strategy: Strategy) -> Self {
        shared.retain(|name, value| !name.is_empty() && !value.is_empty());
        Self {
            shared,
            strategy,
            keys: Vec::new(),
            bound_label: None,
            columns: Vec::new(),
            joins: Vec::new(),
            column_bytes: 0,
            template: OnceCell::new(),
        }
    }

    #[inline]
    pub fn fit(&mut self, attributes: &mut [Attribute<'_>], bound_label: Option<&'static str>) {
        let has_same_keys = self.keys.len() == attributes.len()
            && self.keys.iter().zip(&*attributes).all(|(key, attribute)| short::is_same(key, &attribute.key));
        if !has_same_keys || self.bound_label != bound_label || self.columns.is_empty() {
            self.arrange(attributes, bound_label);
        }
        for &(first, second) in &self.joins {
            let (more, value) =
                (std::mem::take(&mut attributes[second].value), attributes[first].value.to_mut());
            value.extend((!value.is_empty() && !more.is_empty()).then_some(b';'));
            value.extend_from_slice(&more);
        }
    }

    fn arrange(&mut self, attributes: &[Attribute<'_>], bound_label: Option<&'static str>) {
        self.keys = attributes.iter().map(|attribute| attribute.key.as_ref().into()).collect();
        self.bound_label = bound_label;
        self.joins.clear();
        self.template.take();
        let mut by_key = Vec::from_iter(self.keys.iter().zip(0..).filter(|(key, _)| !key.is_empty()));
        by_key.sort_unstable();
        let mut sources = BTreeMap::new();
        for (key, index) in by_key {
            let name = self.strategy.label(&String::from_utf8_lossy(key)).into_owned();
            match *sources.entry(name).or_insert(Source::Attribute(index)) {
                Source::Attribute(first) if first != index => self.joins.push((first, index)),
                _ => {}
            }
        }
        for name in self.shared.keys() {
            if matches!(&**name, "job" | "instance") || !sources.contains_key(name) {
                sources.insert(name.clone(), Source::Shared);
            }
        }
        sources.insert(METRIC_NAME.to_owned(), Source::Name);
        if let Some(name) = bound_label {
            let source = match sources.get(name) {
                Some(&Source::Attribute(index)) => Source::BoundOr(index),
                _ => Source::Bound,
            };
            sources.insert(name.to_owned(), source);
        }
        let column = |(name, source)| Column {
            shared: self.shared.get(&name).cloned().unwrap_or_default(),
            name,
            source,
        };
        self.columns = sources.into_iter().map(column).collect();
        self.column_bytes =
            self.columns.iter().map(|it| it.name.len() + it.shared.len() + LABEL_OVERHEAD).sum();
    }
}

impl<'a> SeriesLabels<'a> {
    /// Names and values in UTF-8, sorted by name. None is empty.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.row.columns.iter().filter_map(move |Column { name, source, shared }| {
            let own = self.own(*source);
            let value = if own.is_empty() { shared.as_bytes() } else { own };
            (!value.is_empty()).then_some((name.as_bytes(), value))
        })
    }

    /// Appends them as the fields of a series in remote write 1.0. `size` is as [`Self::size`] gives it.
    #[inline]
    pub fn put_fields(self, size: usize, out: &mut Vec<u8>) {
        let template = self.row.template.get_or_init(|| {
            Template::new(self.row.columns.iter().map(|Column { name, source, shared }| {
                (name.as_bytes(), shared.as_bytes(), Some(*source).filter(|it| *it != Source::Shared))
            }))
        });
        template.put(out, size, |source| self.own(source));
    }

    #[inline(always)]
    fn own(self, source: Source) -> &'a [u8] {
        match source {
            Source::Attribute(index) => &self.attributes[index].value,
            Source::Name => self.name.as_bytes(),
            Source::BoundOr(index) if self.bound.is_empty() => &self.attributes[index].value,
            Source::Bound | Source::BoundOr(_) => self.bound.as_bytes(),
            Source::Shared => &[],
        }
    }

    /// At least their names and values, and [`LABEL_OVERHEAD`] for each.
    #[inline]
    pub fn size(self) -> usize {
        let values: usize = self.attributes.iter().map(|attribute| attribute.value.len()).sum();
        self.row.column_bytes + values + self.name.len() + self.bound.len()
    }
}
