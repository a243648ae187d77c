//! The generic path: destream's traits, an element at a time, in any encoding.

mod decode;
mod encode;
mod parts;

pub use decode::Received;
