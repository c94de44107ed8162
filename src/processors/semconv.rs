//! Renames legacy attributes, on resources and records.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::otlp::Batch;
use crate::pipeline::{Context, Processor, Stage};
use crate::semconv::{Renames, built_in_renames};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Emit {
    New,
}

pub fn build(cx: &Context<'_>) -> Option<Stage> {
    let (None | Some(Emit::New)) = cx.config.child("emit").read().flatten();
    let at_own = cx.config.child("rename");
    let own: IndexMap<_, String> =
        at_own.entries().into_iter().filter_map(|(old, at)| Some((old, at.read()?))).collect();
    let built_in = built_in_renames();
    for (&old, new) in &own {
        let next = own
            .get(new.as_str())
            .or_else(|| built_in.iter().find(|(legacy, _)| legacy == new).map(|(_, next)| next));
        if new.is_empty() {
            at_own.entry(old).error("the new name is missing", "write it as `old.name: new.name`");
        } else if let Some(next) = next.filter(|_| old != new && own.get(new.as_str()) != Some(new)) {
            let help =
                format!("renames do not chain: write `{next}` here, or keep that name with `{new}: {new}`");
            at_own.entry(old).error(format!("`{new}` is itself renamed"), help);
        }
    }
    // The user's rules come first, and also redirect the built-in ones that lead to their old names.
    let redirected = |new: String| own.get(new.as_str()).cloned().unwrap_or(new);
    let built_in = built_in
        .into_iter()
        .filter(|(old, _)| !own.contains_key(old.as_str()))
        .map(|(old, new)| (old, redirected(new)));
    let own = own.iter().map(|(&old, new)| (old.to_owned(), new.clone()));
    Some(Stage::process(Renames::new(own.chain(built_in).filter(|(old, new)| old != new))))
}

impl Processor for Renames {
    fn process(&self, batch: &mut Batch) {
        self.apply(batch);
    }
}
