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
/// The longest wait that a request inherits. It is prime, so that small requests that are all alike do not
/// offer the same unfit record each time.
const INHERITED_WAIT: usize = 61;

/// `N` is what the editor noted of each precedent, to make up for the records that it does not see.
#[derive(Debug)]
pub struct Casebook<N> {
    /// The last that was followed comes first, so they are boxed to change places cheaply.
    cases: Vec<Box<Case<N>>>,
    /// Records that have followed none since the last attempt to learn one.
    misses: usize,
    wait: usize,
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
    /// It has not been followed lately, and goes after [`PATIENCE`] more misses.
    Idle,
}

impl<N: Clone> Casebook<N> {
    pub fn new() -> Self {
        Self { cases: Vec::new(), misses: 0, wait: PATIENCE }
    }

    /// For a new request, which may be another sender's.
    pub fn renew_patience(&mut self) {
        self.wait = self.wait.min(INHERITED_WAIT);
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
            self.cases
                .retain_mut(|case| mem::replace(&mut case.standing, Standing::Idle) == Standing::Followed);
        }
        if self.misses >= self.wait {
            self.learn(list, notes);
        }
    }

    #[inline(never)]
    fn learn(&mut self, list: &AttributeList<'_, '_, '_>, notes: &N) {
        (self.misses, self.wait) = (0, 2 * self.wait);
        if self.cases.len() < MAX_CASES
            && let Some(precedent) = Precedent::of(list)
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
            (self.misses, self.wait) = (0, PATIENCE);
        }
        true
    }
}
