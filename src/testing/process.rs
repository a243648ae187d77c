//! The file system as one handle sees it, from when it connects until the next crash.

use std::{
    ffi::OsString,
    io::{self, ErrorKind},
    path::Path,
    sync::Arc,
};

use parking_lot::MutexGuard;

use super::{
    Fault, NetworkFs, SyncKind,
    fault::Operation,
    file::SimFile,
    machine::{Machine, State},
    media::NodeId,
};
use crate::storage::fs::{File, FileSystem, Mode, Mount};

#[derive(Clone)]
pub(super) struct Process {
    pub machine: Arc<Machine>,
    pub crashes: u64,
    /// The network file system that it goes through, and its host.
    pub share: Option<(NetworkFs, u32)>,
}

impl Process {
    pub(super) fn start(machine: &Arc<Machine>, share: Option<(NetworkFs, u32)>) -> Self {
        Self { machine: machine.clone(), crashes: machine.state.lock().crashes, share }
    }

    pub fn begin(&self, operation: Operation) -> io::Result<(MutexGuard<'_, State>, Option<Fault>)> {
        self.machine.begin(self.crashes, operation)
    }

    pub fn is_on(&self, wanted: NetworkFs) -> bool {
        self.share.is_some_and(|(share, _)| share == wanted)
    }

    pub fn host(&self) -> Option<u32> {
        self.share.map(|(_, host)| host)
    }

    fn file(&self, state: &mut State, node: NodeId, mode: Mode, kind: SyncKind) -> Arc<dyn File> {
        let descriptor = state.operations;
        state.open.insert(descriptor, node);
        Arc::new(SimFile { process: self.clone(), node, descriptor, mode, kind })
    }

    /// Begins an operation that either happens or does not.
    pub fn call(&self) -> io::Result<MutexGuard<'_, State>> {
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

    fn mount(&self, _: &Path) -> Mount {
        Mount {
            is_shared: self.share.is_some(),
            has_mandatory_locks: self.is_on(NetworkFs::Smb),
            locks_only_on: self
                .host()
                .filter(|_| self.is_on(NetworkFs::LocalLocks))
                .map(|host| format!("host-{host}")),
        }
    }

    fn free_space(&self, _: &Path) -> Option<u64> {
        let state = self.machine.state.lock();
        state.limits.capacity.map(|capacity| capacity.saturating_sub(state.used()))
    }

    fn open_anonymous(&self, _: &Path) -> io::Result<Arc<dyn File>> {
        let (mut state, _) = self.begin(Operation::Create)?;
        state.check_descriptors()?;
        let node = state.media.create_anonymous();
        Ok(self.file(&mut state, node, Mode::Create, SyncKind::Segment))
    }

    fn open(&self, path: &Path, mode: Mode) -> io::Result<Arc<dyn File>> {
        let creates = mode == Mode::Create;
        let (mut state, _) = self.begin(if creates { Operation::Create } else { Operation::Other })?;
        state.check_descriptors()?;
        // A new name takes space too.
        if let (_, Some(full)) = state.fit(creates.into()) {
            return Err(full);
        }
        let node = if creates { state.media.create_file(path)? } else { state.media.find(path)? };
        let is_segment = path.extension().is_some_and(|extension| extension == "seg");
        let kind = if is_segment { SyncKind::Segment } else { SyncKind::Head };
        Ok(self.file(&mut state, node, mode, kind))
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

    fn sync_dir(&self, path: &Path) -> io::Result<io::Result<()>> {
        let (mut state, fault) = self.begin(Operation::Sync)?;
        state.check_descriptors()?;
        let State { media, ignored_syncs, open, .. } = &mut *state;
        let folder = media.folder_at(path)?;
        if let Some(fault) = fault {
            return Ok(Err(fault.error()));
        }
        if !ignored_syncs.contains(&SyncKind::Folder) {
            folder.sync();
            media.free_unreachable(open.values().copied());
        }
        Ok(Ok(()))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let mut state = self.call()?;
        state.check_descriptors()?;
        Ok(state.media.folder_at(path)?.visible.keys().cloned().collect())
    }
}
