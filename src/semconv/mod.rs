//! The semantic conventions: what attributes are called now, and were called before.

mod key_table;
mod renames;

pub use renames::{Renames, built_in_renames};
