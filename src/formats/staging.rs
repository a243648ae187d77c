//! Makes an exported file appear whole or not at all: it is written under a hidden name, synced and renamed.

use std::{
    fs::{File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::{Builder, NamedTempFile};

use crate::{
    error::{Error, Result, ensure, err},
    exec,
};

/// What the name of an unfinished export starts with.
pub(super) const PREFIX: &str = ".blocktensor-export-";

/// A file that is deleted unless it is published.
pub(super) struct StagedFile {
    file: NamedTempFile,
    target: PathBuf,
    force: bool,
}

impl StagedFile {
    pub fn new(target: &Path, force: bool) -> Result<Self> {
        let existing = existing(target, force)?;
        let is_file = existing.as_deref().is_none_or(Path::is_file);
        ensure!(is_file, AlreadyExists, "it exists and is not a regular file, so it is never replaced");
        let permissions = match &existing {
            Some(old) => old.metadata()?.permissions(),
            None => Permissions::from_mode(0o666),
        };
        let target = existing.unwrap_or_else(|| target.to_owned());
        let file = Builder::new().prefix(PREFIX).permissions(permissions).tempfile_in(folder_of(&target))?;
        Ok(Self { file, target, force })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub async fn publish(self) -> Result<()> {
        let Self { file, target, force } = self;
        file.as_file().sync_all()?;
        // The sync can be long, and a caller who gave up meanwhile expects no file.
        exec::yield_now().await;
        let renamed = if force { file.persist(&target) } else { file.persist_noclobber(&target) };
        renamed.map_err(|failure| failure.error)?;
        sync(folder_of(&target))
    }
}

/// What an export to `target` would replace, with links followed.
pub(super) fn existing(target: &Path, force: bool) -> Result<Option<PathBuf>> {
    match target.symlink_metadata() {
        Ok(_) if force => Ok(Some(target.canonicalize()?)),
        Ok(_) => Err(err!(AlreadyExists, "it already exists; set the option `force` to replace it")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn sync(path: &Path) -> Result<()> {
    let synced = File::open(path).and_then(|file| file.sync_all());
    synced.map_err(|cause| Error::io(format_args!("cannot sync {}", path.display()), cause))
}

/// The bytes that are free on a file's disk. Some file systems do not tell, and then the writes themselves will.
pub(super) fn free_space(file: &File) -> u64 {
    let disk = rustix::fs::fstatvfs(file).ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(i64::MAX as u64, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
