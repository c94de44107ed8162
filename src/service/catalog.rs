//! The types of component that this build has.

use serde::Serialize;

use crate::pipeline::Factory;
use crate::{exporters, extensions, processors, receivers};

#[derive(Serialize)]
pub struct Catalog {
    receivers: Vec<Entry>,
    processors: Vec<Entry>,
    exporters: Vec<Entry>,
    extensions: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    aliases: &'static [&'static str],
    summary: &'static str,
}

pub fn catalog() -> Catalog {
    Catalog {
        receivers: entries(receivers::ALL),
        processors: entries(processors::ALL),
        exporters: entries(exporters::ALL),
        extensions: entries(extensions::ALL),
    }
}

fn entries<T>(factories: &[Factory<T>]) -> Vec<Entry> {
    let entry = |&Factory { names, summary, .. }: &Factory<T>| Entry {
        name: names[0],
        aliases: &names[1..],
        summary,
    };
    factories.iter().map(entry).collect()
}
