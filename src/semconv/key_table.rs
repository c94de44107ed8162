//! A fixed map from attribute keys, which is asked about every attribute of every record.
//!
//! A key's length and its first and last eight bytes serve as its hash, and for most keys also
//! settle equality, so a look-up touches little else of it.

#[derive(Debug)]
pub struct KeyTable<V> {
    /// Open addressing, and at most a quarter full.
    slots: Box<[Option<Entry<V>>]>,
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
        let mut table = Self { slots: (0..(entries.len() * 4).next_power_of_two()).map(|_| None).collect() };
        for (key, value) in entries {
            let (key, ends) = (key.as_bytes(), Ends::of(key.as_bytes()));
            table.slots[table.place(key, ends)].get_or_insert(Entry { ends, key: key.into(), value });
        }
        table
    }

    #[inline(always)]
    pub fn get(&self, key: &[u8]) -> Option<&V> {
        self.slots[self.place(key, Ends::of(key))].as_ref().map(|entry| &entry.value)
    }

    /// The slot that holds the key, or the empty one where it would be.
    #[inline(always)]
    fn place(&self, key: &[u8], ends: Ends) -> usize {
        let hash = (ends.0 ^ ends.1.rotate_left(29) ^ key.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mask = self.slots.len() - 1;
        let mut place = (hash >> 40) as usize & mask;
        while let Some(entry) = &self.slots[place] {
            if entry.ends == ends && entry.key.len() == key.len() && (key.len() <= 16 || *entry.key == *key) {
                break;
            }
            place = (place + 1) & mask;
        }
        place
    }
}
