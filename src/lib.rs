//! An async, transactional storage engine for dense and sparse tensors larger than memory.
#![forbid(unsafe_code)]

mod error;
mod exec;
#[cfg(feature = "formats")]
pub mod formats;
pub mod host;
mod layout;
pub mod loader;
mod schema;
mod storage;
mod store;
mod tensor;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod transform;
pub mod wire;

pub use error::{Error, ErrorKind, Result};
pub use exec::block_on;
pub use half::{bf16, f16};
pub use layout::Duplicates;
pub use ndarray;
pub use num_complex::{Complex32, Complex64};
pub use schema::{Compression, Coord, DType, Element, Kind, Scalar, Schema, Shape, Value};
pub use storage::Location;
pub use store::{Attributes, Budget, Stats};
pub use tensor::{
    AnyTensor, ChangeSet, CommitInfo, ContentHash, Coo, DenseTensor, Difference, Fingerprint, NewTensor,
    Options, Part, Parts, Report, Revision, Selection, Session, Snapshot, SparseTensor, Stream, Tensor,
    Transaction, View,
};
pub use transform::{Index, Transform};
