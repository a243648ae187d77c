//! Writes a file whose contents are already in memory, such as a plot.

use std::{io::Write, path::Path};

use super::{check_target, staging::StagedFile};
use crate::{error::Result, exec};

/// Writes a file as [`export`](super::export()) writes one: whole and durable, or not at all.
///
/// With `force` it replaces a file that is there, following a link to it and keeping its permissions.
///
/// # Errors
/// `AlreadyExists` if the target exists and `force` is not set, or if it is not a regular file; those of
/// [`check_target`].
pub async fn write_file(target: impl AsRef<Path>, contents: impl Into<Vec<u8>>, force: bool) -> Result<()> {
    let target = target.as_ref().to_owned();
    let contents = contents.into();
    exec::offload(async move {
        let written = stage_and_publish(&target, &contents, force).await;
        written.map_err(|error| error.context(format_args!("cannot write {}", target.display())))
    })
    .await
}

async fn stage_and_publish(target: &Path, contents: &[u8], force: bool) -> Result<()> {
    check_target(target)?;
    let staged = StagedFile::new(target, force)?;
    staged.file().write_all(contents)?;
    staged.publish().await
}
