//! An async, transactional storage engine for dense and sparse tensors larger than memory.

mod error;
mod exec;
mod schema;
mod storage;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod transform;

pub use error::{Error, ErrorKind, Result};
pub use exec::block_on;
pub use schema::{Compression, Coord, DType, Element, Kind, Scalar, Schema, Shape, Value};
pub use storage::Location;
pub use transform::{Index, Transform};
