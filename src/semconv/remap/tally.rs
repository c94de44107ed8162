//! What the lists of one resource have shown: the legacy names that came, and whether series may have merged.

use std::mem;

use super::attributes::Name;

/// What one list has shown. It holds for each record that follows the list as a precedent.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub legacy: Vec<Name>,
    /// Pairs of a name that has a value, and the name under which that value came.
    pub origins: Vec<(Name, Name)>,
    /// A value was changed or left out.
    pub has_lost: bool,
}

impl Findings {
    #[inline]
    pub fn clear(&mut self) {
        self.legacy.clear();
        self.origins.clear();
        self.has_lost = false;
    }
}

#[derive(Debug)]
pub struct Tally {
    /// By name.
    entries: Vec<Entry>,
    /// The names whose entries are in use.
    touched: Vec<Name>,
    may_merge: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    arrivals: u32,
    /// The name under which its first value came.
    origin: Option<u32>,
}

impl Tally {
    pub fn new(names: usize) -> Self {
        Self { entries: vec![Entry::default(); names], touched: Vec::new(), may_merge: false }
    }

    #[inline]
    pub fn add(&mut self, findings: &Findings, lists: usize) {
        for &name in &findings.legacy {
            self.entry(name).arrivals += lists as u32;
        }
        for &(name, origin) in &findings.origins {
            self.may_merge |= *self.entry(name).origin.get_or_insert(origin as u32) != origin as u32;
        }
        self.may_merge |= findings.has_lost;
    }

    /// Whether lists that differed may have become alike. They cannot while values only move, and each name
    /// gets them from one name alone.
    pub fn may_merge(&self) -> bool {
        self.may_merge
    }

    /// Gives the legacy names that have come, with how often, and starts anew.
    pub fn take_arrivals(&mut self, mut take: impl FnMut(Name, usize)) {
        self.may_merge = false;
        for name in self.touched.drain(..) {
            if let arrivals @ 1.. = mem::take(&mut self.entries[name]).arrivals {
                take(name, arrivals as usize);
            }
        }
    }

    #[inline(always)]
    fn entry(&mut self, name: Name) -> &mut Entry {
        let entry = &mut self.entries[name];
        if entry.arrivals == 0 && entry.origin.is_none() {
            self.touched.push(name);
        }
        entry
    }
}
