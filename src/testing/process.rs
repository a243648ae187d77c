//! The file system as one handle sees it, from when it connects until the next crash.

use std::{
    ffi::OsString,
    io::{self, ErrorKind},
    path::Path,
    sync::Arc,
};

use parking_lot::MutexGuard;

use super::{
    Fault, SyncKind,
    fault::Operation,
    machine::{Machine, State},
    media::NodeId,
};
use crate::storage::fs::{File, FileSystem, Mode, read_slice};

#[derive(Clone)]
pub(super) struct Process {
    machine: Arc<Machine>,
    crashes: u64,
}

impl Process {
    pub(super) fn start(machine: &Arc<Machine>) -> Self {
        Self { machine: machine.clone(), crashes: machine.state.lock().crashes }
    }

    fn begin(&self, operation: Operation) -> io::Result<(MutexGuard<'_, State>, Option<Fault>)> {
        self.machine.begin(self.crashes, operation)
    }

    /// Begins an operation that either happens or does not.
    fn call(&self) -> io::Result<MutexGuard<'_, State>> {
        Ok(self.begin(Operation::Other)?.0)
    }
}

impl FileSystem for Process {
    fn blocks(&self) -> bool {
        false
    }

    fn random(&self) -> io::Result<u64> {
        Ok(self.machine.state.lock().rng.next())
    }

    fn open(&self, path: &Path, mode: Mode) -> io::Result<Arc<dyn File>> {
        let creates = mode == Mode::Create;
        let (mut state, _) = self.begin(if creates { Operation::Create } else { Operation::Other })?;
        let node = if creates { state.media.create_file(path)? } else { state.media.find(path)? };
        let descriptor = state.operations;
        state.open.insert(descriptor, node);
        let is_segment = path.extension().is_some_and(|extension| extension == "seg");
        let kind = if is_segment { SyncKind::Segment } else { SyncKind::Head };
        Ok(Arc::new(SimFile { process: self.clone(), node, descriptor, mode, kind }))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        Ok(self.call()?.media.file_at(path)?.visible.len() as u64)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let media = &mut self.call()?.media;
        media.ensure_vacant(to)?;
        media.unlink(from, to.file_name())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let media = &mut self.call()?.media;
        media.file_at(path)?;
        media.unlink(path, None)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.begin(Operation::Create)?.0.media.create_folder(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        let media = &mut self.call()?.media;
        if !media.folder_at(path)?.visible.is_empty() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        media.unlink(path, None)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let (mut state, fault) = self.begin(Operation::Sync)?;
        let State { media, ignored_syncs, open, .. } = &mut *state;
        let folder = media.folder_at(path)?;
        if let Some(fault) = fault {
            return Err(fault.error());
        }
        if !ignored_syncs.contains(&SyncKind::Folder) {
            folder.sync();
            media.free_unreachable(open.values().copied());
        }
        Ok(())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        Ok(self.call()?.media.folder_at(path)?.visible.keys().cloned().collect())
    }
}

struct SimFile {
    process: Process,
    node: NodeId,
    descriptor: u64,
    mode: Mode,
    kind: SyncKind,
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        Ok(read_slice(&self.process.call()?.media.file(self.node)?.visible, buffer, offset))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut state, fault) = self.process.begin(Operation::Write)?;
        if self.mode == Mode::Read {
            return Err(io::Error::other("the file is not open for writing"));
        }
        let len = if fault.is_some() { state.rng.up_to(bytes.len().saturating_sub(1)) } else { bytes.len() };
        state.media.file(self.node)?.write(&bytes[..len], offset)?;
        fault.map_or(Ok(()), |fault| Err(fault.error()))
    }

    fn sync(&self) -> io::Result<()> {
        let (mut state, fault) = self.process.begin(Operation::Sync)?;
        let State { media, rng, ignored_syncs, .. } = &mut *state;
        let file = media.file(self.node)?;
        if let Some(fault) = fault {
            file.fail_sync(rng);
            return Err(fault.error());
        }
        if !ignored_syncs.contains(&self.kind) {
            file.sync();
        }
        Ok(())
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.process.call()?.media.file(self.node)?.visible.len() as u64)
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(self.process.call()?.media.find(path).is_ok_and(|node| node == self.node))
    }

    fn is_deleted(&self) -> bool {
        !self.process.machine.state.lock().media.has_name(self.node)
    }

    fn lock(&self, wait: bool) -> io::Result<bool> {
        let mut state = self.process.call()?;
        while state.locks.contains_key(&self.node) {
            if !wait {
                return Ok(false);
            }
            if state.is_interrupted {
                return Err(ErrorKind::Deadlock.into());
            }
            self.process.machine.unlocked.wait(&mut state);
            if state.crashes != self.process.crashes {
                return Err(Fault::Kill.error());
            }
        }
        state.locks.insert(self.node, self.descriptor);
        Ok(true)
    }

    fn is_locked(&self) -> io::Result<bool> {
        Ok(self.process.call()?.locks.contains_key(&self.node))
    }

    fn unlock(&self) {
        let machine = &self.process.machine;
        let mut state = machine.state.lock();
        if state.locks.get(&self.node) == Some(&self.descriptor) {
            state.locks.remove(&self.node);
            machine.unlocked.notify_all();
        }
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        self.unlock();
        self.process.machine.state.lock().open.remove(&self.descriptor);
    }
}
