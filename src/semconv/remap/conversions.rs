//! The named conversions of attribute values.

use std::fmt::Write;

use crate::otlp::{NewValue, ValueRef};
use crate::semconv::rules::{Conversion, Rule};

pub struct Input<'a> {
    pub value: ValueRef<'a>,
    /// The value of the rule's `with`.
    pub with: Option<&'a str>,
    /// What joins the parts of a function's name in the sender's language.
    pub separator: &'static str,
    pub is_span: bool,
}

pub enum Converted<'a> {
    /// The rule is not for this value.
    Unfit,
    Same,
    /// The values of the rule's `to` and `and`.
    Into(NewValue<'a>, Option<NewValue<'a>>),
}

pub fn separator_of(language: Option<&str>) -> &'static str {
    match language {
        Some("rust" | "php" | "cpp") => "::",
        Some("erlang") => ":",
        _ => ".",
    }
}

/// A quick yes for the usual values of the commonest rules. After a no, [`convert`] decides.
#[inline(always)]
pub fn is_unchanged(rule: &Rule, value: ValueRef<'_>) -> bool {
    match (&rule.convert, value) {
        (Some(Conversion::HttpMethod), ValueRef::Text(method)) => matches!(
            method,
            b"GET"
                | b"POST"
                | b"PUT"
                | b"DELETE"
                | b"HEAD"
                | b"PATCH"
                | b"OPTIONS"
                | b"CONNECT"
                | b"TRACE"
                | b"QUERY"
                | b"_OTHER"
        ),
        (Some(Conversion::RedactCredentials), ValueRef::Text(url)) => memchr::memchr(b'@', url).is_none(),
        _ => false,
    }
}

pub fn convert<'a>(rule: &'a Rule, input: Input<'a>, scratch: &'a mut String) -> Converted<'a> {
    use Conversion::*;
    use Converted::{Into, Same, Unfit};
    let text = |text| Into(NewValue::Text(text), None);
    let or_of_language = |separator: &'a str| if separator.is_empty() { input.separator } else { separator };
    let mapped = |value: &str| rule.values.get(value).map(String::as_str);
    scratch.clear();

    let Some(value) = input.value.text() else {
        return match (&rule.convert, input.value) {
            (Some(Text), ValueRef::Int(number)) => {
                _ = write!(scratch, "{number}");
                text(mapped(scratch).unwrap_or(scratch))
            }
            (Some(First), list) => list.items().next().and_then(ValueRef::text).map_or(Unfit, text),
            (Some(List), ValueRef::List(_)) | (None | Some(HttpMethod | RedactCredentials), _)
                if !rule.only =>
            {
                Same
            }
            _ => Unfit,
        };
    };
    match &rule.convert {
        None | Some(Text) => mapped(value).map_or(if rule.only { Unfit } else { Same }, text),
        Some(Number) => mapped(value)
            .and_then(|digits| digits.parse().ok())
            .map_or(Unfit, |it| Into(NewValue::Int(it), None)),
        Some(List) => Into(NewValue::ListOfOne(value), None),
        Some(HttpMethod) => Into(NewValue::Text("_OTHER"), input.is_span.then_some(NewValue::Text(value))),
        Some(RedactCredentials) => match around_credentials(value) {
            Some((before, after)) => text(joined(scratch, [before, "REDACTED:REDACTED", after])),
            None => Same,
        },
        Some(HostPort) => {
            let (host, port) = split_port(value);
            Into(NewValue::Text(host), port.map(|port| NewValue::Int(port.into())))
        }
        Some(SplitTarget) => match value.split_once('?') {
            Some((path, query)) => {
                Into(NewValue::Text(path), (!query.is_empty()).then_some(NewValue::Text(query)))
            }
            None => Same,
        },
        Some(JoinTarget) => match input.with.filter(|query| !query.is_empty()) {
            Some(query) => text(joined(scratch, [value, "?", query])),
            None => Same,
        },
        Some(Qualify(separator)) => {
            let (Some(name), separator) = (input.with, or_of_language(separator)) else { return Unfit };
            let is_qualified =
                value.is_empty() || name.strip_prefix(value).is_some_and(|it| it.starts_with(separator));
            text(if is_qualified { name } else { joined(scratch, [value, separator, name]) })
        }
        Some(Unqualify(separator)) => match value.rsplit_once(or_of_language(separator)) {
            Some((qualifier, name)) => Into(NewValue::Text(qualifier), Some(NewValue::Text(name))),
            None => Unfit,
        },
        Some(First | EventName | NodeCondition) => Unfit,
    }
}

fn joined<'a>(scratch: &'a mut String, parts: [&str; 3]) -> &'a str {
    scratch.extend(parts);
    scratch
}

/// What comes before and after the user and password of a URL, if it has any.
fn around_credentials(url: &str) -> Option<(&str, &str)> {
    let start = url.find("//").filter(|&slashes| !url[..slashes].contains(['/', '?', '#']))? + 2;
    let authority = url[start..].split(['/', '?', '#']).next()?;
    Some((&url[..start], &url[start + authority.rfind('@')?..]))
}

/// An IPv6 address loses its brackets. Without them, its last group is no port.
fn split_port(authority: &str) -> (&str, Option<u16>) {
    let with_port = authority.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
    let with_port = with_port.and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
    let (host, port) = with_port.unwrap_or((authority, None));
    (host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host), port)
}
