//! Matrix Market text: coordinate and array files, of every field and symmetry.

mod header;
mod read;
mod write;

pub(super) use read::import;
pub(super) use write::export;

/// Marks a matrix of one column as a tensor of rank 1. SciPy refuses the format's own `vector` object.
const VECTOR_COMMENT: &str = "% blocktensor: rank 1";
