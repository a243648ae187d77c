//! Format 2 is frozen: the files in `data` open, with the same values and hashes, in every later release.
//!
//! When a test here fails, fix the code, or pin the crate whose update has changed what it reads. Never make the
//! files again.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod codecs;
#[path = "../common/compressible.rs"]
mod compressible;
mod contents;
mod frozen;
mod generate;
mod model;
mod pending;
mod stores;
mod streams;
