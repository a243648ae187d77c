//! Zarr v2 and v3 stores: arrays, and the groups in which AnnData keeps a sparse matrix.

mod array;
mod codec;
mod fill;
mod hierarchy;
mod json;
mod keys;
mod metadata;
mod node;
mod overlap;
mod read;
mod shard;
mod staging;
mod store;
mod text;
mod write;
mod zipped;

use std::{
    error::Error,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
};

pub(super) use hierarchy::{export_group, holds_several, import_group};
pub(super) use read::import;
use serde_json::{Value, json};
pub(super) use write::export;
use zarrs::{
    array::{ArrayCreateError, ArrayError, CodecError},
    storage::StorageError,
};

use crate::{
    DType,
    error::{Result, err},
};

const TYPES: &[(&str, DType)] = &[
    ("bool", DType::Bool),
    ("uint8", DType::U8),
    ("uint16", DType::U16),
    ("uint32", DType::U32),
    ("uint64", DType::U64),
    ("int8", DType::I8),
    ("int16", DType::I16),
    ("int32", DType::I32),
    ("int64", DType::I64),
    ("float8_e4m3fn", DType::F8E4M3),
    ("float8_e5m2", DType::F8E5M2),
    ("float16", DType::F16),
    ("bfloat16", DType::BF16),
    ("float32", DType::F32),
    ("float64", DType::F64),
    ("complex64", DType::Complex64),
    ("complex128", DType::Complex128),
];

/// The types of version 3 for dates and durations, whose unit is one of their settings.
const DATETIME: &str = "numpy.datetime64";
const TIMEDELTA: &str = "numpy.timedelta64";

/// A type as version 3 describes it.
fn data_type(dtype: DType) -> Value {
    let Some(unit) = dtype.time_unit() else {
        return TYPES.iter().find(|(_, ours)| *ours == dtype).map(|(name, _)| *name).into();
    };
    let name = if dtype.is_datetime() { DATETIME } else { TIMEDELTA };
    json!({"name": name, "configuration": {"unit": unit.name(), "scale_factor": 1}})
}

/// The attributes with which AnnData describes a sparse matrix.
const ENCODING_TYPE: &str = "encoding-type";
const ENCODING_VERSION: &str = "encoding-version";
const SHAPE: &str = "shape";

/// The attribute in which we keep the names of such a matrix's axes.
const MATRIX_DIMS: &str = "$blocktensor.dims";

/// Calls into zarrs, which asserts some things about a store that a damaged one does not fulfil.
fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| {
        Err(err!(InvalidInput, "the store is damaged: its data contradicts its metadata"))
    })
}

/// The operating system's error, if one caused an error of zarrs.
fn system_error(cause: &(dyn Error + 'static)) -> Option<io::Error> {
    // These variants are transparent, so `source` skips what they hold.
    let inner: &(dyn Error + 'static) = if let Some(cause) = cause.downcast_ref::<io::Error>() {
        return cause.raw_os_error().map(io::Error::from_raw_os_error);
    } else if let Some(StorageError::IOError(inner)) = cause.downcast_ref() {
        &**inner
    } else if let Some(CodecError::StorageError(inner)) = cause.downcast_ref() {
        inner
    } else if let Some(ArrayError::StorageError(inner)) = cause.downcast_ref() {
        inner
    } else if let Some(ArrayError::CodecError(inner)) = cause.downcast_ref() {
        inner
    } else if let Some(ArrayCreateError::StorageError(inner)) = cause.downcast_ref() {
        inner
    } else {
        return None;
    };
    system_error(inner)
}
