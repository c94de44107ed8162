//! Visits each resource, scope, metric, record or part of a batch, to read, change or drop it.
//!
//! Whatever was not changed stays as it came, byte for byte, and a group in which nothing changed
//! remains a slice of its request.

use std::cell::OnceCell;
use std::collections::VecDeque;

use super::name::{Address, Slot};
use super::place::{Parent, Stack};
use super::schema::Message;
use super::splice::Splice;
use super::wire::{Field, Put};
use super::{Batch, Draft, Group, Level, Name, Origin, Place, Signal};

const SCOPE: Name = Name::of("scope");

/// A visitor may read an item's parents each time, so a walk costs as much as if every item had a
/// copy of them. This allows a million records under 4 KiB of resource.
const MAX_REACH: u64 = 4 << 30;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the records, each with its resource and scope, come to more than 4 GiB; send smaller requests")]
pub struct Unwieldy;

impl Batch {
    /// Shows `visit` each item of `level`, in order. After an error the batch is partly edited.
    pub fn edit<E: From<Unwieldy>>(
        &mut self,
        level: Level,
        mut visit: impl FnMut(&mut Place<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.walk(level, false, |place| visit(place).map(|()| true))
    }

    /// As [`Self::edit`], but drops the items that `keep` does not want, and the metrics, scopes
    /// and resources above them that are then empty.
    pub fn retain<E: From<Unwieldy>>(
        &mut self,
        level: Level,
        keep: impl FnMut(&mut Place<'_>) -> Result<bool, E>,
    ) -> Result<(), E> {
        self.walk(level, true, keep)
    }

    fn walk<E: From<Unwieldy>>(
        &mut self,
        target: Level,
        prunes: bool,
        mut visit: impl FnMut(&mut Place<'_>) -> Result<bool, E>,
    ) -> Result<(), E> {
        let signal = self.signal();
        if target == Level::Metric && signal != Signal::Metrics {
            return Ok(());
        }
        let blank = |_| Draft::new(Message::Resource, &[]);
        let (drafts, frames) = (std::array::from_fn(blank), std::array::from_fn(blank));
        let mut stack = Stack {
            target,
            drafts,
            frames,
            added: VecDeque::new(),
            generation: 0,
            sibling_count: OnceCell::new(),
            reach: 0,
        };
        let (mut index, mut outcome) = (0, Ok(()));
        self.groups.retain_mut(|group| {
            index += 1;
            outcome.is_err()
                || stack.group(group, signal, index - 1, prunes, &mut visit).unwrap_or_else(|error| {
                    outcome = Err(error);
                    true
                })
        });
        outcome
    }
}

impl Stack {
    /// Returns whether the group is kept.
    fn group<E: From<Unwieldy>>(
        &mut self,
        group: &mut Group,
        signal: Signal,
        index: usize,
        prunes: bool,
        visit: &mut impl FnMut(&mut Place<'_>) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let body = Parent(signal.group(), &group.body);
        group.resource.encode(self.drafts[0].open(Message::Resource));
        body.open_head(&mut self.frames[0]);
        let mut output = Splice::new(&group.body);
        let mut walk = Walk { stack: self, origin: &group.origin, prunes, visit };
        let is_kept = match walk.stack.target {
            Level::Resource => walk.ask(Parent(signal.request(), &[]), index)?,
            _ => walk.children(&mut output, body)?,
        };
        if !is_kept {
            return Ok(false);
        }
        let mut edited = output.finish();
        if self.frames[0].is_changed {
            Parent(body.0, edited.as_deref().unwrap_or(body.1)).give_children(&mut self.frames[0]);
            edited = Some(self.frames[0].take());
        }
        if let Some(body) = edited {
            group.set_body(signal, body);
        }
        if self.drafts[0].is_changed {
            group.resource = group.resource.with_fields(self.drafts[0].bytes());
        }
        Ok(true)
    }

    /// The draft of the message that holds the children of `level`.
    fn head(&mut self, level: Level) -> &mut Draft {
        self.frames.get_mut(level as usize).unwrap_or(&mut self.drafts[level as usize])
    }
}

/// The walk of one group.
struct Walk<'w, V> {
    stack: &'w mut Stack,
    origin: &'w Origin,
    prunes: bool,
    visit: &'w mut V,
}

impl<E: From<Unwieldy>, V: FnMut(&mut Place<'_>) -> Result<bool, E>> Walk<'_, V> {
    #[inline]
    fn ask(&mut self, parent: Parent<'_>, index: usize) -> Result<bool, E> {
        let parents = self.stack.drafts[..self.stack.target as usize].iter().chain(&self.stack.frames);
        self.stack.reach += parents.map(|parent| parent.bytes().len() as u64).sum::<u64>();
        if self.stack.reach > MAX_REACH {
            return Err(Unwieldy.into());
        }
        (self.visit)(&mut Place { stack: self.stack, origin: self.origin, parent, index })
    }

    /// Returns whether `parent` is to be kept.
    fn children(&mut self, output: &mut Splice<'_>, parent: Parent<'_>) -> Result<bool, E> {
        let Some(Address { outer, inner }) = parent.address() else { return Ok(true) };
        let mut tally = Tally::default();
        self.stack.sibling_count.take();
        match outer {
            None => self.list(output, parent, inner, parent.1, &mut tally)?,
            Some(data) => {
                for part in data.each(parent.1) {
                    let entered = output.enter(part);
                    self.list(output, parent, inner, part.content(), &mut tally)?;
                    output.leave(&entered);
                }
            }
        }
        if parent.0 == Message::ScopeMetrics {
            while let Some((metric, generation)) = self.stack.added.pop_front() {
                self.stack.generation = generation;
                let mut own = Splice::new(&metric);
                self.list(&mut own, parent, inner, &metric, &mut tally)?;
                let end = output.end_of(parent.1);
                output.replace(end..end).extend_from_slice(own.finish().as_ref().unwrap_or(&metric));
            }
            self.stack.generation = 0;
        }
        Ok(tally.kept > 0 || !self.prunes || level_of(parent.0) == Level::Record)
    }

    /// Walks the items that `slot` lists in `encoded`.
    fn list(
        &mut self,
        output: &mut Splice<'_>,
        parent: Parent<'_>,
        slot: Slot,
        encoded: &[u8],
        tally: &mut Tally,
    ) -> Result<(), E> {
        let Some(message) = slot.child() else { return Ok(()) };
        let level = level_of(message);
        for field in slot.each(encoded) {
            let is_kept = if level == self.stack.target && level != Level::Scope {
                self.stack.drafts[level as usize].open(message).extend_from_slice(field.content());
                let is_kept = self.ask(parent, tally.seen)?;
                let draft = &self.stack.drafts[level as usize];
                if !is_kept {
                    output.replace(output.range_of(field));
                } else if draft.is_changed {
                    output.replace(output.range_of(field)).put_delimited(field.number, draft.bytes());
                }
                is_kept
            } else {
                self.descend(output, parent, tally.seen, message, field)?
            };
            tally.seen += 1;
            tally.kept += usize::from(is_kept);
        }
        Ok(())
    }

    /// Walks an item whose children stay outside of its draft. Returns whether it is kept.
    fn descend(
        &mut self,
        output: &mut Splice<'_>,
        parent: Parent<'_>,
        index: usize,
        message: Message,
        field: Field<'_>,
    ) -> Result<bool, E> {
        let (item, level, entered) =
            (Parent(message, field.content()), level_of(message), output.enter(field));
        item.open_head(self.stack.head(level));
        if level == Level::Scope {
            let scope = self.stack.drafts[1].open(Message::Scope);
            self.stack.frames[1].each(SCOPE).for_each(|part| scope.extend_from_slice(part));
        }
        let is_kept =
            if level == self.stack.target { self.ask(parent, index)? } else { self.children(output, item)? };
        let Stack { drafts: [_, scope, ..], frames: [_, frame], .. } = &mut *self.stack;
        if level == Level::Scope
            && let Some(address) = frame.address(SCOPE).filter(|_| scope.is_changed)
        {
            frame.write(address, |out| out.put_delimited(address.inner.spec.number, scope.bytes()));
        }
        let head = self.stack.head(level);
        if !is_kept {
            output.discard(&entered);
        } else if head.is_changed {
            Parent(message, output.edited(&entered)).give_children(head);
            output.discard(&entered).put_delimited(field.number, head.bytes());
        } else {
            output.leave(&entered);
        }
        Ok(is_kept)
    }
}

#[derive(Default)]
struct Tally {
    seen: usize,
    kept: usize,
}

fn level_of(message: Message) -> Level {
    use Message::*;
    match message {
        ResourceSpans | ResourceLogs | ResourceMetrics => Level::Resource,
        ScopeSpans | ScopeLogs | ScopeMetrics => Level::Scope,
        Metric => Level::Metric,
        Event | Exemplar => Level::Part,
        _ => Level::Record,
    }
}
