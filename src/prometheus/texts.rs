//! A list of texts: the series of a page as it wrote them, or the encoded attributes of its points.
//!
//! Neighbours mostly differ in one label, so each is kept as what it changes in the one before.

use crate::otlp::short;

#[derive(Debug, Default)]
pub struct Texts {
    changes: Box<[Change]>,
    /// Back to back.
    middles: Box<[u8]>,
}

/// The lengths of a text's three parts. Its head and tail are those of the text before.
#[derive(Clone, Copy, Debug)]
struct Change {
    head: u16,
    middle: u32,
    tail: u16,
}

impl Texts {
    pub fn len(&self) -> usize {
        self.changes.len()
    }

    pub fn reader(&self) -> Reader<'_> {
        let mut reader = Reader { changes: &self.changes, middles: &self.middles, text: Vec::new() };
        reader.apply_change();
        reader
    }

    pub fn spelled_out(&self) -> SpelledOut<'_> {
        let length = self.changes.iter().map(|change| change.text_len()).sum();
        let (mut all, mut reader) = (Vec::with_capacity(length), self.reader());
        while let Some(text) = reader.peek() {
            all.extend_from_slice(text);
            reader.advance();
        }
        SpelledOut { changes: &self.changes, all }
    }
}

/// For when all the texts are needed at once.
pub struct SpelledOut<'t> {
    changes: &'t [Change],
    /// Back to back.
    all: Vec<u8>,
}

impl SpelledOut<'_> {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.all[..];
        self.changes.iter().map(move |change| rest.split_off(..change.text_len()).unwrap_or_default())
    }
}

impl<'a> FromIterator<&'a [u8]> for Texts {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(texts: I) -> Self {
        let (mut middles, mut before) = (Vec::new(), &[][..]);
        let change = |text: &'a [u8]| {
            let head = common_head(before, text).min(u16::MAX.into());
            let tail = common_tail(&before[head..], &text[head..]).min(u16::MAX.into());
            let middle = &text[head..text.len() - tail];
            middles.extend_from_slice(middle);
            before = text;
            Change { head: head as u16, middle: middle.len() as u32, tail: tail as u16 }
        };
        let changes = texts.into_iter().map(change).collect();
        // Shrinking in place would leave a hole behind each target.
        Self { changes, middles: middles.as_slice().into() }
    }
}

impl Change {
    fn text_len(self) -> usize {
        usize::from(self.head) + self.middle as usize + usize::from(self.tail)
    }
}

#[derive(Default)]
pub struct Reader<'t> {
    /// The first has been applied to `text`.
    changes: &'t [Change],
    middles: &'t [u8],
    text: Vec<u8>,
}

impl Reader<'_> {
    /// How many are still to come.
    pub fn left(&self) -> usize {
        self.changes.len()
    }

    #[inline]
    pub fn peek(&self) -> Option<&[u8]> {
        self.changes.first().map(|_| &*self.text)
    }

    /// Call it early: a text that has only just been written is slow to compare.
    #[inline]
    pub fn advance(&mut self) {
        self.changes.split_off_first();
        self.apply_change();
    }

    #[inline(always)]
    fn apply_change(&mut self) {
        let Some(&change) = self.changes.first() else { return };
        let middle;
        (middle, self.middles) = self.middles.split_at(change.middle as usize);
        let (old_len, new_len) = (self.text.len(), change.text_len());
        let (head, tail) = (usize::from(change.head), usize::from(change.tail));
        if new_len != old_len {
            self.text.resize(old_len.max(new_len), 0);
            self.text.copy_within(old_len - tail..old_len, new_len - tail);
            self.text.truncate(new_len);
        }
        short::copy(&mut self.text[head..][..middle.len()], middle);
    }
}

fn common_head(a: &[u8], b: &[u8]) -> usize {
    let by_words = 8 * count_equal(a.as_chunks::<8>().0.iter(), b.as_chunks().0.iter());
    by_words + count_equal(a[by_words..].iter(), b[by_words..].iter())
}

fn common_tail(a: &[u8], b: &[u8]) -> usize {
    let by_words = 8 * count_equal(a.as_rchunks::<8>().1.iter().rev(), b.as_rchunks().1.iter().rev());
    by_words + count_equal(a.iter().rev().skip(by_words), b.iter().rev().skip(by_words))
}

fn count_equal<T: PartialEq>(a: impl Iterator<Item = T>, b: impl Iterator<Item = T>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}
