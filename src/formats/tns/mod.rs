//! FROSTT's `.tns`, where each line is a coordinate and a value, and the Tensor Toolbox's header for it.

mod read;
mod write;

pub(super) use read::import;
pub(super) use write::export;
