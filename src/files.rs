//! Reads the files that users hand us.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Reads a whole file of at most `limit` bytes.
pub fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut content)?;
    if content.len() > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("the file is over {} MiB", limit >> 20),
        ));
    }
    Ok(content)
}

pub fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    decode(&read(path, limit)?)
}

/// UTF-8, or what a byte order mark says: Windows tools write UTF-16 with one.
pub fn decode(content: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(content) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "the file is not UTF-8 text; save it as UTF-8")),
    }
}
