//! A replacement with `$1`, `${1}` and `$name` in it, expanded as Go expands it.

use regex::Captures;

use super::{Full, Room};

#[derive(Debug)]
pub struct Template(Vec<Piece>);

#[derive(Debug)]
enum Piece {
    Text(String),
    Number(usize),
    Name(String),
}

impl Template {
    pub fn parse(mut rest: &str) -> Self {
        let mut pieces = Vec::new();
        while let Some((before, after)) = rest.split_once('$') {
            pieces.push(Piece::Text(before.to_owned()));
            let (piece, after) = reference(after)
                .unwrap_or((Piece::Text("$".to_owned()), after.strip_prefix('$').unwrap_or(after)));
            pieces.push(piece);
            rest = after;
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Self(pieces)
    }

    /// A group that does not exist, or did not match, is empty.
    pub(super) fn expand(&self, captures: &Captures<'_>, room: &mut Room) -> Result<String, Full> {
        let pieces = self.0.iter().filter_map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Number(number) => captures.get(*number).map(|group| group.as_str()),
            Piece::Name(name) => captures.name(name).map(|group| group.as_str()),
        });
        pieces.map(|piece| room.take(piece.len()).map(|()| piece)).collect()
    }
}

/// The longest name wins, so `$1_x` is the group `1_x`.
fn reference(after_dollar: &str) -> Option<(Piece, &str)> {
    let inner = after_dollar.strip_prefix('{').unwrap_or(after_dollar);
    let (name, after) =
        inner.split_at(inner.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inner.len()));
    let after = if after_dollar.starts_with('{') { after.strip_prefix('}')? } else { after };
    match name.parse() {
        _ if name.is_empty() => None,
        Ok(number) if name == "0" || !name.starts_with('0') => Some((Piece::Number(number), after)),
        _ => Some((Piece::Name(name.to_owned()), after)),
    }
}
