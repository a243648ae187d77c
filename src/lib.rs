//! An async, transactional storage engine for dense and sparse tensors larger than memory.
//!
//! | to | use |
//! | --- | --- |
//! | create or open a tensor | [`DenseTensor`], [`SparseTensor`] or [`AnyTensor`], which have the methods of [`Tensor`] |
//! | choose its blocks, its place and its memory | [`Schema`] or [`SchemaOptions`], [`Location`], [`Options`] and [`Budget`] |
//! | keep many, with their labels, under one history | [`Group`], [`TextColumn`] and [`GroupTransaction`] |
//! | select a part of it, lazily | [`View`] and [`s!`] |
//! | read its nonzeros, or cut it into chunks | [`Coo`] and [`Csr`]; [`Parts`] and [`ChunkGrid`] |
//! | compute on it, in bounded memory | [`Expr`] and [`Reduction`] |
//! | read one version, or write many things at once | [`Snapshot`] and [`Transaction`] |
//! | write from many processes and commit once | [`Session`] and [`ChangeSet`] |
//! | back it up, compare versions, or repair it | [`replica`] |
//! | send it to another machine | [`wire`] |
//! | put it inside a database | [`host`] |
//! | train on it | [`loader`] |
//! | call all this from code that is not async | [`block_on`] |
//!
//! Every write is durable when it returns, and every read is checked against a checksum. Futures and streams are
//! `Send`, and run on either of tokio's runtimes.
//!
//! Types of [`ndarray`], [`serde_json`], [`destream`], [`tc_error`], `half` ([`struct@f16`], [`bf16`]), `num-complex`
//! ([`Complex`]) and `bytes` ([`wire::Bytes`]) are part of the API, and are re-exported at the versions that match.
//! `complex64` is `Complex<f32>`, and `complex128` is `Complex<f64>`.
//!
//! No feature is on by default.
//!
//! | feature | adds |
//! | --- | --- |
//! | `formats` | import and export of npy, npz, Matrix Market, FROSTT and safetensors files |
//! | `zarr` | the same for Zarr v2 and v3 |
//! | `compression` | compressed blocks |
//! | `zstd` | only [`Compression::Zstd`] |
//! | `object-store` | `s3://`, `gs://` and `az://` locations |
//! | `testing` | a simulated disk, for a host's own crash tests |
//! | `cli` | the `blocktensor` command |
#![forbid(unsafe_code)]

pub mod attribute;
mod buffer;
mod catalogue;
#[cfg(feature = "cli")]
pub mod cli;
mod codec;
mod compute;
mod error;
mod exec;
#[cfg(feature = "formats")]
pub mod formats;
mod group;
pub mod host;
mod layout;
pub mod loader;
mod read;
pub mod replica;
mod repository;
mod schema;
mod sort;
mod storage;
mod store;
mod tensor;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod transform;
pub mod wire;
mod write;

pub use buffer::Buffer;
pub use catalogue::{Attributes, MemberSchema};
pub use compute::{Expr, Numeric, Reduction};
pub use error::{Error, ErrorKind, Result};
pub use exec::block_on;
pub use group::{
    Group, GroupTransaction, Member, MemberInfo, MemberTransaction, NewGroup, TextColumn, TextTransaction,
};
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use repository::{
    Backoff, ChangeSet, CommitInfo, Report, Revision, Session, Stream, delete, delete_with,
};
pub use schema::{
    AxisNames, Cast, Compression, Coord, DType, Element, F8E4M3, F8E5M2, Kind, Scalar, Schema, SchemaOptions,
    Shape, TextSchema, TimeUnit, Value,
};
pub use sort::Duplicates;
pub use storage::Location;
pub use store::{Budget, Options, Stats};
pub use tensor::{
    AnyTensor, ContentHash, Coo, CooIndex, Csr, DenseTensor, Difference, Fingerprint, NewTensor, Part, Parts,
    Selection, Snapshot, SparseTensor, Tensor, Transaction, View,
};
pub use transform::{ChunkGrid, Index, IndexArray, IndexInteger, IndexSpan, IndexValue, Transform};
pub use {destream, ndarray, serde_json, tc_error};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/guide/first-steps.md")]
struct FirstStepsGuide;

#[cfg(doctest)]
#[doc = include_str!("../docs/guide/computing.md")]
struct ComputingGuide;

#[cfg(doctest)]
#[doc = include_str!("../docs/guide/embedding.md")]
struct EmbeddingGuide;

#[cfg(doctest)]
#[doc = include_str!("../docs/reference/rust.md")]
struct RustReference;

#[cfg(doctest)]
#[doc = include_str!("../docs/reference/groups.md")]
struct GroupsReference;

#[cfg(doctest)]
#[doc = include_str!("../docs/reference/hosting.md")]
struct HostingReference;

#[cfg(doctest)]
#[doc = include_str!("../docs/reference/streams.md")]
struct StreamsReference;

#[cfg(all(doctest, feature = "testing"))]
#[doc = include_str!("../docs/reliability.md")]
struct Reliability;
