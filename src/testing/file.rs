//! An open file on the simulated disk.

use std::{
    io::{self, ErrorKind},
    ops::Range,
    path::Path,
};

use rustix::io::Errno;

use super::{
    Fault, NetworkFs, SyncKind,
    fault::Operation,
    machine::{HeldLock, State},
    media::NodeId,
    process::Process,
};
use crate::storage::fs::{File, Lock, Mode, read_slice};

pub(super) struct SimFile {
    pub process: Process,
    pub node: NodeId,
    pub descriptor: u64,
    pub mode: Mode,
    pub kind: SyncKind,
}

impl SimFile {
    fn lock_scope(&self) -> Option<u32> {
        self.process.host().filter(|_| self.process.is_on(NetworkFs::LocalLocks))
    }

    /// Whether another open file holds a lock that `wanted` cannot go with.
    fn is_excluded(&self, state: &State, wanted: Lock) -> bool {
        let others = state.locks.iter().filter(|(holder, _)| **holder != self.descriptor);
        let mut here = others
            .map(|(_, held)| held)
            .filter(|held| held.node == self.node && held.only_on == self.lock_scope());
        here.any(|held| wanted == Lock::Exclusive || held.lock == Lock::Exclusive)
    }

    fn check_mandatory_lock(&self, state: &State, wanted: Lock) -> io::Result<()> {
        let is_denied = self.process.is_on(NetworkFs::Smb) && self.is_excluded(state, wanted);
        if is_denied { Err(Errno::ACCESS.into()) } else { Ok(()) }
    }

    fn take_lock(&self, state: &mut State, lock: Lock) -> io::Result<bool> {
        if lock == Lock::Exclusive && self.mode == Mode::Read && self.process.share.is_some() {
            return Err(Errno::BADF.into());
        }
        let is_free = !self.is_excluded(state, lock);
        if is_free {
            state
                .locks
                .insert(self.descriptor, HeldLock { node: self.node, lock, only_on: self.lock_scope() });
        }
        Ok(is_free)
    }
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut state = self.process.call()?;
        self.check_mandatory_lock(&state, Lock::Shared)?;
        Ok(read_slice(state.media.file(self.node)?.seen_by(self.process.host()), buffer, offset))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut state, fault) = self.process.begin(Operation::Write)?;
        if self.mode == Mode::Read {
            return Err(io::Error::other("the file is not open for writing"));
        }
        self.check_mandatory_lock(&state, Lock::Exclusive)?;
        let len = if fault.is_some() { state.rng.up_to(bytes.len().saturating_sub(1)) } else { bytes.len() };
        let growth = (offset + len as u64).saturating_sub(state.media.file(self.node)?.visible.len() as u64);
        let (fitting, full) = state.fit(growth);
        let file = state.media.file(self.node)?;
        file.writer = self.process.host();
        file.write(&bytes[..len.saturating_sub((growth - fitting) as usize)], offset)?;
        full.or(fault.map(Fault::error)).map_or(Ok(()), Err)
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

    fn punch_hole(&self, range: Range<u64>) -> io::Result<()> {
        let mut state = self.process.call()?;
        if state.limits.lacks_holes {
            return Err(ErrorKind::Unsupported.into());
        }
        state.media.file(self.node)?.punch_hole(range)
    }

    /// It is durable at once, which is the worst case: the deletion before it may not be.
    fn truncate(&self) -> io::Result<()> {
        self.process.call()?.media.file(self.node).map(|file| file.replace(&[]))
    }

    fn lock(&self) -> io::Result<()> {
        let mut state = self.process.call()?;
        while !self.take_lock(&mut state, Lock::Exclusive)? {
            if state.is_interrupted {
                return Err(ErrorKind::Deadlock.into());
            }
            self.process.machine.unlocked.wait(&mut state);
            if state.crashes != self.process.crashes {
                return Err(Fault::Kill.error());
            }
        }
        Ok(())
    }

    fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        self.take_lock(&mut *self.process.call()?, lock)
    }

    fn unlock(&self) {
        let machine = &self.process.machine;
        let released = machine.state.lock().locks.remove(&self.descriptor);
        if released.is_some() {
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
