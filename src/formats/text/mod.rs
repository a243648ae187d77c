//! What the text formats share: lines, fields, exact numbers, and parsing and printing on all cores.

mod cursor;
mod entries;
mod print;
mod reader;
mod token;
mod values;

pub(super) use cursor::Cursor;
pub(super) use entries::{Entries, Grammar};
pub(super) use print::Printer;
pub(super) use reader::Reader;
pub use token::parse_value;
pub(super) use token::quote;
pub(super) use values::{Choice, Field, Values, with_fitting_type};
