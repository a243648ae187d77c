//! The choices that a caller can make about an import or an export.

use super::{Format, Progress};
use crate::{Compression, DType, Duplicates, Kind, Options};

/// How to [`import`](super::import()). Start from the default, which follows the file, and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The source's format, if its name does not tell.
    pub format: Option<Format>,
    /// Which array to read, where the source holds several.
    pub name: Option<String>,
    /// Dense or sparse. By default, what the source is.
    pub kind: Option<Kind>,
    /// The type to convert to. A value that would change is refused, unless that only rounds a float.
    pub dtype: Option<DType>,
    /// The shape of a `tns` file, by default its largest indices. A file that states its shape must agree.
    pub shape: Option<Vec<u64>>,
    /// The first index in a `tns` file: 1, the default, or 0.
    pub index_base: Option<u64>,
    /// See [`Schema::with_sparse_axis`](crate::Schema::with_sparse_axis).
    pub sparse_axis: Option<usize>,
    /// See [`Schema::with_block_size`](crate::Schema::with_block_size).
    pub block_size: Option<usize>,
    /// See [`Schema::with_tile`](crate::Schema::with_tile).
    pub tile: Option<Vec<u64>>,
    /// How the new tensor's blocks are compressed.
    pub compression: Compression,
    /// What to do when the source names a coordinate twice.
    pub duplicates: Duplicates,
    /// The options of the new handle, whose memory budget the import keeps to.
    pub options: Options,
    /// Told how much of the source has been read.
    pub progress: Option<Progress>,
}

/// How to [`export`](super::export()). Start from the default and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// The target's format, if its name does not tell.
    pub format: Option<Format>,
    /// The array's name, in the formats that have names.
    pub name: Option<String>,
    /// The type to convert to. A value that would change is refused, unless that only rounds a float.
    pub dtype: Option<DType>,
    /// The first index in a `tns` file: 1, the default, or 0.
    pub index_base: Option<u64>,
    /// Whether to replace a file, or a Zarr store, that is already at the target.
    pub force: bool,
    /// Told how much of the view has been written.
    pub progress: Option<Progress>,
}
