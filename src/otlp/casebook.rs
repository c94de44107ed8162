//! The few precedents that an editor keeps: when one is learnt, and when it is dropped.

use std::mem;
use std::ops::Range;

use super::list::AttributeList;
use super::precedent::Precedent;
use super::schema::{Message, Role};
use super::splice::Splice;

/// A record that follows none has been tried on all of them.
const MAX_CASES: usize = 4;
/// Learning a precedent costs what a dozen followers save. So one is learnt after this many records have
/// followed none. The wait then doubles, until a new one is followed.
const PATIENCE: usize = 16;

/// `N` is what the editor noted of each precedent, to make up for the records that it does not see.
#[derive(Debug, Default)]
pub struct Casebook<N> {
    /// The last that was followed comes first, so they are boxed to change places cheaply.
    cases: Vec<Box<Case<N>>>,
    misses: usize,
}

#[derive(Debug)]
struct Case<N> {
    precedent: Precedent,
    notes: N,
    /// Those that the editor has not yet been told of.
    followers: usize,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    New,
    Followed,
    /// It has not been followed since the last review, and goes at the next.
    Idle,
}

impl<N: Clone> Casebook<N> {
    /// For a new request, which may be another sender's, and is not to wait for the last one's misses.
    pub fn renew_patience(&mut self) {
        self.misses %= PATIENCE;
    }

    /// Takes note of a list that has had its verdicts. It may report followers, as [`Self::report`] does.
    #[inline]
    pub fn offer(&mut self, list: &AttributeList<'_, '_, '_>, notes: &N, report: impl FnMut(&N, usize)) {
        if list.message.role() != Role::Record {
            return;
        }
        self.misses += 1;
        if self.misses.is_multiple_of(PATIENCE) {
            self.report(report);
            self.review(list, notes);
        }
    }

    #[inline(never)]
    fn review(&mut self, list: &AttributeList<'_, '_, '_>, notes: &N) {
        self.cases.retain_mut(|case| mem::replace(&mut case.standing, Standing::Idle) == Standing::Followed);
        let has_room = self.cases.len() < MAX_CASES;
        if let Some(precedent) =
            (has_room && self.misses.is_power_of_two()).then(|| Precedent::of(list)).flatten()
        {
            self.cases.push(Box::new(Case {
                precedent,
                notes: notes.clone(),
                followers: 0,
                standing: Standing::New,
            }));
        }
    }
}

impl<N> Casebook<N> {
    /// Gives the notes of each precedent that has been followed since the last report, and how often.
    pub fn report(&mut self, mut report: impl FnMut(&N, usize)) {
        for case in self.cases.iter_mut().filter(|case| case.followers > 0) {
            report(&case.notes, mem::take(&mut case.followers));
        }
    }

    /// Edits the record if it is like a precedent, and says whether it was.
    #[inline(always)]
    pub(super) fn follow(
        &mut self,
        message: Message,
        content: Range<usize>,
        output: &mut Splice<'_>,
    ) -> bool {
        let fits = |case: &mut Box<Case<N>>| case.precedent.follow(message, content.clone(), output);
        let Some(index) = self.cases.iter_mut().position(fits) else { return false };
        self.cases.swap(0, index);
        let case = &mut self.cases[0];
        case.followers += 1;
        if mem::replace(&mut case.standing, Standing::Followed) == Standing::New {
            self.misses = 0;
        }
        true
    }
}
