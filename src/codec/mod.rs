//! Values to bytes and back: records, lists of elements, packing, compression and checksums.
//!
//! Nothing here does I/O, and no decoder trusts its input.

mod checksum;
mod compress;
mod elements;
#[cfg(feature = "compression")]
mod modelled;
#[cfg(feature = "compression")]
mod numbers;
mod ordinal;
pub(crate) mod packed;
mod position;
mod record;
mod schema;
mod text;
#[cfg(feature = "zstd")]
mod zstd;

pub(crate) use checksum::checksum;
pub(crate) use compress::{Codec, Contents, Encoded, check_available};
pub(crate) use elements::{CloseElements, Elements};
pub(crate) use ordinal::ordinal;
pub(crate) use position::Position;
pub(crate) use record::{Edition, Extra, Input, Record, malformed, record};
pub(crate) use text::{Strings, StringsBuilder};
