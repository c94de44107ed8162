//! A fixed map from attribute keys, which is asked about every attribute of every record.
//!
//! A key's length and its first and last eight bytes serve as its hash, and for most keys also
//! settle equality, so a look-up touches little else of it.

#[derive(Debug)]
pub struct KeyTable<V> {
    /// Open addressing, and at most a quarter full. It is small, since a request mostly finds it out of the cache.
    slots: Box<[Slot]>,
    entries: Vec<Entry<V>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Slot {
    /// Part of the key's hash, so that a miss seldom reads an entry. It is odd, or 0 in an empty slot.
    tag: u32,
    entry: u32,
}

/// The empty slot where a key would be.
struct Vacancy {
    place: usize,
    tag: u32,
}

#[derive(Debug)]
struct Entry<V> {
    ends: Ends,
    key: Box<[u8]>,
    value: V,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Ends(u64, u64);

impl Ends {
    #[inline(always)]
    fn of(key: &[u8]) -> Self {
        match key.first_chunk().zip(key.last_chunk()) {
            Some((head, tail)) => Self(u64::from_le_bytes(*head), u64::from_le_bytes(*tail)),
            None => Self(key.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0),
        }
    }
}

impl<V> KeyTable<V> {
    /// Of two entries with one key, the first counts.
    pub fn new(entries: Vec<(String, V)>) -> Self {
        let slots = vec![Slot::default(); (entries.len() * 4).next_power_of_two()].into();
        let mut table = Self { slots, entries: Vec::with_capacity(entries.len()) };
        for (key, value) in entries {
            if let Err(Vacancy { place, tag }) = table.find(key.as_bytes()) {
                table.slots[place] = Slot { tag, entry: table.entries.len() as u32 };
                table.entries.push(Entry {
                    ends: Ends::of(key.as_bytes()),
                    key: key.as_bytes().into(),
                    value,
                });
            }
        }
        table
    }

    #[inline(always)]
    pub fn get(&self, key: &[u8]) -> Option<&V> {
        self.find(key).ok()
    }

    #[inline(always)]
    fn find(&self, key: &[u8]) -> Result<&V, Vacancy> {
        let ends = Ends::of(key);
        let hash = (ends.0 ^ ends.1.rotate_left(29) ^ key.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (mask, tag) = (self.slots.len() - 1, (hash >> 32) as u32 | 1);
        let mut place = (hash >> 40) as usize & mask;
        while let slot @ Slot { tag: 1.., .. } = self.slots[place] {
            if slot.tag == tag {
                let entry = &self.entries[slot.entry as usize];
                if entry.ends == ends
                    && entry.key.len() == key.len()
                    && (key.len() <= 16 || *entry.key == *key)
                {
                    return Ok(&entry.value);
                }
            }
            place = (place + 1) & mask;
        }
        Err(Vacancy { place, tag })
    }
}
