//! The operating system's files.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    sync::Arc,
};

use rustix::{
    fs::{FlockOperation, OFlags, flock},
    io::{Errno, retry_on_intr},
};

use super::{File, FileSystem, Mode, found};

pub(crate) struct OsFs;

/// Opens without waiting, which changes nothing for a regular file but keeps a stray FIFO from hanging us.
fn open(path: &Path, flags: OFlags) -> io::Result<fs::File> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(retry_on_intr(|| rustix::fs::open(path, flags, rustix::fs::Mode::from_raw_mode(0o666)))?.into())
}

impl FileSystem for OsFs {
    fn blocks(&self) -> bool {
        true
    }

    fn open(&self, path: &Path, mode: Mode) -> io::Result<Arc<dyn File>> {
        let flags = match mode {
            Mode::Read => OFlags::RDONLY,
            Mode::Write => OFlags::RDWR,
            Mode::Create => OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
        };
        Ok(Arc::new(OsFile(open(path, flags)?)))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.len())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
                // Some file systems, NFS among them, lack the flag. A link never replaces either.
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
                result => return Ok(result?),
            }
        }
        fs::hard_link(from, to)?;
        fs::remove_file(from)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        open(path, OFlags::RDONLY | OFlags::DIRECTORY)?.sync_all()
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect()
    }
}

struct OsFile(fs::File);

impl OsFile {
    /// Says whether the lock was free.
    fn flock(&self, operation: FlockOperation) -> io::Result<bool> {
        match retry_on_intr(|| flock(&self.0, operation)) {
            Ok(()) => Ok(true),
            Err(Errno::WOULDBLOCK) => Ok(false),
            Err(cause) => Err(cause.into()),
        }
    }
}

impl File for OsFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            let position = offset.saturating_add(filled as u64);
            match retry_on_intr(|| rustix::io::pread(&self.0, &mut buffer[filled..], position))? {
                0 => break,
                len => filled += len,
            }
        }
        Ok(filled)
    }

    #[cfg(target_os = "linux")]
    fn read_cached(&self, buffer: &mut [u8], offset: u64) -> bool {
        use rustix::io::{ReadWriteFlags, preadv2};
        let len = buffer.len();
        // To this call, the largest offset means "the file's cursor".
        offset != u64::MAX
            && preadv2(&self.0, &mut [io::IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT) == Ok(len)
    }

    #[cfg(not(target_os = "linux"))]
    fn read_cached(&self, _: &mut [u8], _: u64) -> bool {
        false
    }

    #[cfg(target_os = "linux")]
    fn will_read(&self, offset: u64, len: usize) {
        use rustix::fs::{Advice, fadvise};
        // No length means "to the end of the file". If the advice fails, so will the read, and say why.
        if let Some(len) = std::num::NonZero::new(len as u64) {
            let _ = fadvise(&self.0, offset, Some(len), Advice::WillNeed);
        }
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        let own = self.0.metadata()?;
        let named = found(fs::symlink_metadata(path))?;
        Ok(named.is_some_and(|named| (named.dev(), named.ino()) == (own.dev(), own.ino())))
    }

    fn is_deleted(&self) -> bool {
        !self.0.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
    }

    fn lock(&self, wait: bool) -> io::Result<bool> {
        self.flock(if wait {
            FlockOperation::LockExclusive
        } else {
            FlockOperation::NonBlockingLockExclusive
        })
    }

    fn is_locked(&self) -> io::Result<bool> {
        let free = self.flock(FlockOperation::NonBlockingLockShared)?;
        if free {
            self.unlock();
        }
        Ok(!free)
    }

    fn unlock(&self) {
        // Should this fail, closing the file releases the lock.
        drop(self.flock(FlockOperation::Unlock));
    }
}
