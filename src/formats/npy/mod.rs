//! NumPy's `.npy`: a header and one dense array.

mod header;

use std::{fs::File, io::Seek, path::Path};

pub(super) use header::Header;

use super::{export::Export, import::Import, input::Input, raw};
use crate::{NewTensor, Scalar, error::Result};

pub(super) async fn import(source: &Path, import: &Import) -> Result<NewTensor<Scalar>> {
    let Input { mut file, len } = Input::open(source)?;
    let array = Header::read(&mut file)?.numeric()?;
    let Some(len) = len else { return array.import_stream(file, import).await };
    let start = file.stream_position()?;
    array.check_len(len.saturating_sub(start))?;
    array.import_file(&file, start, import).await
}

pub(super) async fn export(export: &Export, file: &File) -> Result<()> {
    raw::export(export, &Header::of(export.dtype, export.view.shape())?.to_bytes(), file).await
}
