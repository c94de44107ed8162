//! Telemetry as text for people: an indented line for each resource, scope, metric and record.
//!
//! Strings are escaped, so nothing in the data can start a line or steer a terminal.

use std::fmt::{self, Display, Formatter, Write};

use similar::{ChangeTag, TextDiff};

use super::Request;
use super::schema::{FieldSpec, Kind, Label, Message, Role};
use super::view::{Datum, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Attributes stand on their owner's line.
    Compact,
    /// Each attribute has a line of its own.
    Outline,
}

pub fn render(request: &Request, style: Style) -> String {
    let bytes = request.joined();
    let view = View::new(request.signal().request(), &bytes);
    fmt::from_fn(|f| Printer { f, style }.children(&view, 0)).to_string()
}

/// The outline of `after`, with `-` and `+` before the lines in which `before` differs.
pub fn diff(before: &Request, after: &Request) -> String {
    let [before, after] = [before, after].map(|request| render(request, Style::Outline));
    // Past the deadline the diff is still right, only no longer the shortest.
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&before, &after);
    let mut text = String::new();
    for change in diff.iter_all_changes() {
        text.push_str(match change.tag() {
            ChangeTag::Equal => "  ",
            ChangeTag::Delete => "- ",
            ChangeTag::Insert => "+ ",
        });
        text.push_str(change.value());
    }
    text
}

struct Printer<'a, 'f> {
    f: &'a mut Formatter<'f>,
    style: Style,
}

impl Printer<'_, '_> {
    fn children(&mut self, view: &View<'_>, indent: usize) -> fmt::Result {
        each_field(view, "", &mut |view, _, spec| {
            let Some(title) = title(spec) else { return Ok(()) };
            view.each(spec).try_for_each(|child| match child {
                Datum::Message(child) => self.entry(title, &child, indent),
                _ => Ok(()),
            })
        })
    }

    fn entry(&mut self, title: &str, view: &View<'_>, indent: usize) -> fmt::Result {
        write!(self.f, "{:indent$}{title}", "")?;
        each_field(view, "", &mut |view, prefix, spec| self.plain_field(view, prefix, spec))?;
        each_field(view, "", &mut |view, _, spec| {
            if spec.kind != Kind::Nested(Message::KeyValue) {
                return Ok(());
            }
            view.each(spec).try_for_each(|attribute| match self.style {
                Style::Compact => write!(self.f, " {attribute}"),
                Style::Outline => write!(self.f, "\n{:indent$}    {attribute}", ""),
            })
        })?;
        self.f.write_char('\n')?;
        self.children(view, indent + 2)
    }

    fn plain_field(&mut self, view: &View<'_>, prefix: &str, spec: &FieldSpec) -> fmt::Result {
        let dot = if prefix.is_empty() { "" } else { "." };
        if spec.label != Label::Repeated {
            match view.single(spec) {
                Some(Datum::Message(data)) if data.message.role() == Role::Container => {
                    write!(self.f, " type={}", spec.name)
                }
                Some(Datum::Message(_)) if is_inlined(spec) => Ok(()),
                Some(datum) => write!(self.f, " {prefix}{dot}{}={datum}", spec.name),
                None => Ok(()),
            }
        } else if title(spec).is_none() && spec.kind != Kind::Nested(Message::KeyValue) {
            write!(self.f, " {prefix}{dot}{}=", spec.name)?;
            write_list(self.f, ['[', ']'], view.each(spec))
        } else {
            Ok(())
        }
    }
}

/// Visits the fields of `view`, and those of the single messages that share its line.
fn each_field(
    view: &View<'_>,
    prefix: &str,
    visit: &mut dyn FnMut(&View<'_>, &str, &'static FieldSpec) -> fmt::Result,
) -> fmt::Result {
    for spec in view.specs() {
        visit(view, prefix, spec)?;
        if is_inlined(spec)
            && let Some(Datum::Message(part)) = view.single(spec)
        {
            let is_ambiguous = matches!(part.message, Message::Status | Message::Buckets);
            each_field(&part, if is_ambiguous { spec.name } else { "" }, visit)?;
        }
    }
    Ok(())
}

fn is_inlined(spec: &FieldSpec) -> bool {
    spec.label != Label::Repeated
        && matches!(spec.kind, Kind::Nested(message) if message != Message::AnyValue)
}

/// The first word of the lines for a field's values, if they get lines of their own.
fn title(spec: &FieldSpec) -> Option<&'static str> {
    use Message::*;
    let Kind::Nested(message) = spec.kind else { return None };
    Some(match message {
        ResourceSpans | ResourceMetrics | ResourceLogs => "resource",
        ScopeSpans | ScopeMetrics | ScopeLogs => "scope",
        NumberPoint | HistogramPoint | ExponentialPoint | SummaryPoint => "point",
        Metric => "metric",
        Span => "span",
        LogRecord => "log",
        Event => "event",
        Link => "link",
        Exemplar => "exemplar",
        Quantile => "quantile",
        EntityRef => "entity",
        _ => return None,
    })
}

impl Display for Datum<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Narrow(value) => value.fmt(f),
            Self::Wide(value) => value.fmt(f),
            Self::Double(value) => write!(f, "{value:?}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Bytes(bytes) => write!(f, "0x{}", const_hex::encode(bytes)),
            Self::Id(id) => f.write_str(&const_hex::encode(id)),
            Self::Message(view) => write_value(f, view),
        }
    }
}

/// Writes an attribute, or any part of its value.
fn write_value(f: &mut Formatter<'_>, view: &View<'_>) -> fmt::Result {
    match (view.message, view.message.fields()) {
        (Message::ArrayValue, [values]) => write_list(f, ['[', ']'], view.each(values)),
        (Message::KeyValueList, [values]) => write_list(f, ['{', '}'], view.each(values)),
        (Message::KeyValue, [key, value, ..]) => {
            if let Some(Datum::Text(key)) = view.single(key) {
                key.escape_debug().fmt(f)?;
            }
            f.write_char('=')?;
            view.single(value).map_or(Ok(()), |value| value.fmt(f))
        }
        _ => view.specs().find_map(|spec| view.single(spec)).map_or(Ok(()), |value| value.fmt(f)),
    }
}

fn write_list<'a>(
    f: &mut Formatter<'_>,
    [open, close]: [char; 2],
    items: impl Iterator<Item = Datum<'a>>,
) -> fmt::Result {
    f.write_char(open)?;
    for (index, item) in items.enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
    }
    f.write_char(close)
}
