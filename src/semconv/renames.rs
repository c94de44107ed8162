//! Renames legacy attribute keys, leaving each attribute list with one value for the new key.

use indexmap::IndexSet;

use super::key_table::KeyTable;
use crate::otlp::{Batch, Edit, KeySlot};

/// The pairs of legacy and stable name in `conformance/renames.yaml`, in order of precedence.
pub fn built_in_renames() -> Vec<(String, String)> {
    let table: std::collections::BTreeMap<String, Vec<String>> =
        serde_saphyr::from_str(include_str!("../../conformance/renames.yaml"))
            .expect("the built-in table is valid");
    table.into_iter().flat_map(|(new, olds)| olds.into_iter().map(move |old| (old, new.clone()))).collect()
}

#[derive(Debug)]
pub struct Renames {
    /// Holds the new names too, so that one look-up also finds collisions.
    spellings: KeyTable<Spelling>,
    new_names: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
struct Spelling {
    /// An index into `new_names`.
    name: usize,
    /// Among spellings of one name, the lowest rank wins.
    rank: usize,
}

const NEW_NAME: usize = 0;

/// The best spelling of a name so far in one attribute list.
struct Leader {
    spelling: Spelling,
    slot: usize,
}

impl Renames {
    /// Takes pairs of old and new name, in order of precedence. No new name may be an old one too.
    pub fn new(renames: impl IntoIterator<Item = (String, String)>) -> Self {
        let (mut spellings, mut new_names) = (Vec::new(), IndexSet::new());
        for (index, (old, new)) in renames.into_iter().enumerate() {
            let (name, _) = new_names.insert_full(new.clone());
            spellings.push((old, Spelling { name, rank: index + 1 }));
            spellings.push((new, Spelling { name, rank: NEW_NAME }));
        }
        Self { spellings: KeyTable::new(spellings), new_names: Vec::from_iter(new_names) }
    }

    pub fn apply(&self, batch: &mut Batch) {
        let mut leaders = Vec::new();
        for group in &mut batch.groups {
            group.resource.edit_keys(|slots| self.decide(slots, &mut leaders));
        }
        batch.edit_record_keys(|slots| self.decide(slots, &mut leaders));
    }

    fn decide<'e>(&'e self, slots: &mut [KeySlot<'_, 'e>], leaders: &mut Vec<Leader>) {
        leaders.clear();
        for slot in 0..slots.len() {
            let Some(&spelling) = self.spellings.get(slots[slot].key) else { continue };
            let is_legacy = spelling.rank != NEW_NAME;
            if is_legacy {
                slots[slot].edit = Edit::Rename(&self.new_names[spelling.name]);
            }
            match leaders.iter_mut().find(|leader| leader.spelling.name == spelling.name) {
                None => leaders.push(Leader { spelling, slot }),
                Some(leader) if spelling.rank < leader.spelling.rank => {
                    slots[leader.slot].edit = Edit::Remove;
                    *leader = Leader { spelling, slot };
                }
                Some(_) if is_legacy => slots[slot].edit = Edit::Remove,
                Some(_) => {}
            }
        }
    }
}
