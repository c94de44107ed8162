//! The tokens of the text formats. What is accepted follows Prometheus's own lexers.

use std::borrow::Cow;

use memchr::memchr3;

use super::Format;

/// Far above any real series, and low enough that work on one series stays small.
const MAX_LABELS: usize = 1024;

pub const METRIC_NAME: &str = "__name__";

/// What was expected where the scanner stopped.
pub type Scan<T> = Result<T, &'static str>;

/// Text from a page, which may still hold escapes.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Escaped<'a>(pub &'a str);

impl<'a> Escaped<'a> {
    pub fn text(self) -> Cow<'a, str> {
        self.unescape(true)
    }

    /// In the text format's HELP lines, `\"` is no escape.
    pub fn unescape(self, quotes: bool) -> Cow<'a, str> {
        if !self.0.contains('\\') {
            return Cow::Borrowed(self.0);
        }
        let (mut text, mut rest) = (String::with_capacity(self.0.len()), self.0);
        while let Some((before, after)) = rest.split_once('\\') {
            let (meant, length) = match after.as_bytes().first() {
                Some(b'n') => ('\n', 1),
                Some(b'\\') => ('\\', 1),
                Some(b'"') if quotes => ('"', 1),
                _ => ('\\', 0),
            };
            text.push_str(before);
            text.push(meant);
            rest = &after[length..];
        }
        Cow::Owned(text + rest)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Scanner<'a> {
    pub rest: &'a str,
    pub format: Format,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.rest.as_bytes().first().copied()
    }

    #[inline]
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// `accept` must treat all bytes above ASCII alike, so that no character is cut.
    #[inline]
    pub fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> &'a str {
        let length = self.rest.bytes().position(|byte| !accept(byte)).unwrap_or(self.rest.len());
        self.take(length)
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// The rest of the line, leaving its newline.
    pub fn line(&mut self) -> &'a str {
        self.take(memchr::memchr(b'\n', self.rest.as_bytes()).unwrap_or(self.rest.len()))
    }

    /// Skips the blanks that only the text format allows between tokens. Says if there were any.
    #[inline]
    pub fn blanks(&mut self) -> bool {
        self.format == Format::Text && !self.take_while(|byte| matches!(byte, b' ' | b'\t')).is_empty()
    }

    /// What must stand between two words: one space or, in the text format, any blanks.
    #[inline]
    pub fn gap(&mut self) -> bool {
        self.blanks() || self.eat(" ")
    }

    /// A bare or quoted metric name.
    pub fn metric_name(&mut self) -> Scan<Escaped<'a>> {
        if self.peek() == Some(b'"') {
            self.quoted()
        } else {
            self.bare_name(true).ok_or("expected a metric name")
        }
    }

    /// A metric name and its labels. The name is passed to `label` too, as [`METRIC_NAME`].
    pub fn series(&mut self, mut label: impl FnMut(Escaped<'a>, Escaped<'a>)) -> Scan<()> {
        let name = self.bare_name(true);
        let mut ahead = *self;
        ahead.blanks();
        let quoted_name = if ahead.peek() == Some(b'{') {
            *self = ahead;
            self.labels(&mut label)?
        } else {
            None
        };
        match (name, quoted_name) {
            (Some(name), None) | (None, Some(name)) => label(Escaped(METRIC_NAME), name),
            (Some(_), Some(_)) => return Err("the metric is named twice"),
            (None, None) => return Err("expected a metric name"),
        }
        Ok(())
    }

    /// `{...}`. Returns the quoted metric name among the labels, if there is one.
    pub fn labels(&mut self, mut label: impl FnMut(Escaped<'a>, Escaped<'a>)) -> Scan<Option<Escaped<'a>>> {
        if !self.eat("{") {
            return Err("expected `{`");
        }
        let mut metric_name = None;
        for _ in 0..=MAX_LABELS {
            self.blanks();
            if self.eat("}") {
                return Ok(metric_name);
            }
            let is_quoted = self.peek() == Some(b'"');
            let name = if is_quoted {
                self.quoted()?
            } else {
                self.bare_name(false).ok_or("expected a label name")?
            };
            self.blanks();
            if self.eat("=") {
                self.blanks();
                label(name, self.quoted()?);
                self.blanks();
            } else if !is_quoted || !matches!(self.peek(), Some(b',' | b'}')) {
                return Err("expected `=` after the label name");
            } else if metric_name.replace(name).is_some() {
                return Err("the metric is named twice");
            }
            if !self.eat(",") && self.format == Format::OpenMetrics && self.peek() != Some(b'}') {
                return Err("expected `,` or `}` after the label");
            }
        }
        Err("the series has more than 1024 labels")
    }

    #[inline]
    pub fn word(&mut self) -> &'a str {
        self.take_while(|byte| !matches!(byte, b' ' | b'\t' | b'\n'))
    }

    #[inline]
    pub fn number(&mut self) -> Scan<f64> {
        let word = self.word();
        parse_number(word).ok_or(if word.ends_with('\r') {
            "lines must end in LF, not CRLF"
        } else {
            "expected a number"
        })
    }

    fn bare_name(&mut self, colons: bool) -> Option<Escaped<'a>> {
        self.peek().filter(|first| !first.is_ascii_digit())?;
        let name =
            self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || (colons && byte == b':'));
        (!name.is_empty()).then_some(Escaped(name))
    }

    fn quoted(&mut self) -> Scan<Escaped<'a>> {
        let content = self.rest.strip_prefix('"').ok_or("expected a quoted value")?;
        let (bytes, mut end) = (content.as_bytes(), 0);
        loop {
            end += bytes
                .get(end..)
                .and_then(|rest| memchr3(b'"', b'\\', b'\n', rest))
                .ok_or("a quote is never closed")?;
            match (bytes[end], bytes.get(end + 1)) {
                (b'"', _) => break,
                (b'\n', _) if self.format == Format::Text => end += 1,
                (b'\n', _) | (_, Some(b'\n')) => return Err("a quote is never closed"),
                _ => end += 2,
            }
        }
        self.rest = &content[end + 1..];
        Ok(Escaped(&content[..end]))
    }
}

/// Reads a number as Go does, which unlike Rust refuses a signed NaN and one that overflows.
#[inline]
pub fn parse_number(word: &str) -> Option<f64> {
    // Most values are whole, and up to this many digits they are exact as floats.
    let add_digit = |whole: i64, byte: u8| byte.is_ascii_digit().then(|| whole * 10 + i64::from(byte - b'0'));
    if (1..=f64::DIGITS as usize).contains(&word.len())
        && let Some(whole) = word.bytes().try_fold(0, add_digit)
    {
        return Some(whole as f64);
    }
    let number: f64 = word.parse().ok()?;
    let is_spelled_out =
        || !word.bytes().any(|byte| byte.is_ascii_digit()) && (number.is_infinite() || word.len() == 3);
    (number.is_finite() || is_spelled_out()).then_some(number)
}
