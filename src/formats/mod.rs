//! Import and export of the files that other tools read and write.
//!
//! Both directions stream within the memory budget, and their result appears whole or not at all. Readers are
//! lenient about layout and exact about values. `docs/reference/import-export.md` gives the rules of each [`Format`].
//!
//! ```
//! # use blocktensor::{Location, Scalar, formats};
//! # blocktensor::block_on(async {
//! # let folder = tempfile::tempdir()?;
//! # let source = folder.path().join("a.mtx");
//! # let target = folder.path().join("a.npy");
//! std::fs::write(&source, "%%MatrixMarket matrix coordinate real symmetric\n3 3 1\n3 1 0.5\n")?;
//! let matrix = formats::import(&source, Location::memory(), Default::default()).await?;
//! assert_eq!(matrix.get([0, 2]).await?, Scalar::F64(0.5));
//! formats::export(&matrix.view(), &target, Default::default()).await?;
//! # Ok::<(), blocktensor::Error>(()) })?;
//! # Ok::<(), blocktensor::Error>(())
//! ```

// Everything below `import` and `export` runs on a worker, so it makes blocking calls in place.
mod archive;
mod batch;
mod boxes;
mod columns;
mod copier;
mod destination;
mod export;
mod format;
mod group;
mod import;
mod input;
mod mtx;
mod npy;
mod npz;
mod options;
mod progress;
mod raw;
mod safetensors;
mod staging;
mod strings;
mod target;
mod text;
mod tns;
#[cfg(feature = "cli")]
mod whole_file;
#[cfg(feature = "zarr")]
mod zarr;

pub use export::export;
pub use format::Format;
pub use group::{export_group, holds_several, import_group, import_group_member};
pub use import::{import, import_member};
pub use options::{ExportOptions, ImportOptions};
pub use progress::Progress;
pub use target::check_target;
pub use text::parse_value;
#[cfg(feature = "cli")]
pub(crate) use whole_file::write_file;
