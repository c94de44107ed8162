//! Text for a terminal.

/// Others' text, in which nothing can start a line, steer the terminal or reverse what follows.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// To three significant digits, or in whole.
pub fn number(value: f64) -> String {
    let scale = 10f64.powf((2.0 - value.abs().log10().floor()).clamp(0.0, 9.0));
    ((value * scale).round() / scale).to_string()
}
