//! The controls of a simulated disk.

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::MutexGuard;

use super::{
    Fault, NetworkFs, SyncKind,
    machine::{Machine, State},
    media::Media,
    process::Process,
    rng::Rng,
};
use crate::{
    error::{Error, Result},
    storage::{Location, Profile},
};

/// See [`SimDisk::tiny_location`].
const TINY: Profile = Profile {
    page_entries: 4,
    segment_len: 2 << 10,
    merge_gap: 64,
    read_len: 512,
    append_alignment: Some(super::media::SECTOR as u64),
    large_append: 64,
    slack: 2 << 10,
    step_bytes: 1 << 10,
    spared_bytes: 1 << 10,
    least_reserve: 4 << 10,
    reserves_from: 8 << 10,
    ..Profile::FOLDER
};

/// A disk in memory that can lose power and fail on command. Clones control the same disk.
///
/// Every choice that it makes, and every id of a tensor on it, comes from its seed: the same operations in the
/// same order leave the same bytes. [`block_on`](crate::block_on) keeps that order fixed.
///
/// ```
/// use blocktensor::testing::{Fault, SimDisk};
///
/// let disk = SimDisk::new(7);
/// let location = disk.location("field"); // Create and open tensors here.
/// disk.inject(25, Fault::PowerCut); // 25 more operations succeed.
/// ```
#[derive(Clone)]
pub struct SimDisk(Arc<Machine>);

impl SimDisk {
    /// An empty disk.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Machine::new(Media::new(), Rng(seed))))
    }

    /// A folder on this disk. A crash ends the tensors opened there, but the location can be opened again.
    pub fn location(&self, folder: impl AsRef<Path>) -> Location {
        self.mount(folder.as_ref(), Profile::FOLDER, None)
    }

    /// Like [`Self::location`], but handles opened through it use tiny segments, index pages and thresholds.
    ///
    /// A few kilobytes of writes then seal segments, deepen the index and reclaim space, as gigabytes otherwise do.
    pub fn tiny_location(&self, folder: impl AsRef<Path>) -> Location {
        self.mount(folder.as_ref(), TINY, None)
    }

    /// Like [`Self::location`], as one of several hosts reaches it over a network.
    pub fn shared_location(&self, folder: impl AsRef<Path>, share: NetworkFs, host: u32) -> Location {
        self.mount(folder.as_ref(), Profile::FOLDER, Some((share, host)))
    }

    fn mount(&self, folder: &Path, profile: Profile, share: Option<(NetworkFs, u32)>) -> Location {
        let machine = self.0.clone();
        Location::mounted("sim", Path::new("/").join(folder), profile, move || {
            Arc::new(Process::start(&machine, share))
        })
    }

    /// A separate disk with the same limits and the same synced and unsynced contents, whose later choices depend on `seed`.
    ///
    /// It has no open files, locks, waiting faults or ignored syncs, and its counters start at zero.
    #[must_use]
    pub fn duplicate(&self, seed: u64) -> Self {
        let state = self.state();
        // Not `seed` alone, which could draw again the ids that are already on the disk.
        let rng = Rng(state.rng.clone().next() ^ Rng(seed).next().rotate_left(32));
        let duplicate = Self(Arc::new(Machine::new(state.media.clone(), rng)));
        duplicate.state().limits = state.limits;
        duplicate
    }

    /// Cuts the power and restores it.
    ///
    /// Any of the 512-byte sectors written since their file's last sync are lost, and so may its new length be.
    /// So are any of the creations, renames and deletions since their folder's last sync. Then as [`Self::kill`].
    pub fn cut_power(&self) {
        self.0.crash(&mut self.state(), Fault::PowerCut);
    }

    /// Kills every process that uses the disk: locks are released, and existing handles fail from now on.
    ///
    /// Unsynced writes can still be read, and can still be lost to a later power cut.
    pub fn kill(&self) {
        self.0.crash(&mut self.state(), Fault::Kill);
    }

    /// Lets `skip` operations pass, then has `fault` strike, once, the first operation that it applies to.
    pub fn inject(&self, skip: u64, fault: Fault) {
        let mut state = self.state();
        let from = state.operations.saturating_add(skip);
        state.faults.push((from, fault));
    }

    /// Lets `skip` operations pass, then calls `action` just before the next, as if another process had cut in.
    ///
    /// The action must open handles of its own. A call of its that would wait for a lock fails with `Io`, caused
    /// by [`io::ErrorKind::Deadlock`]. It takes the place of any action that is still waiting.
    pub fn interrupt(&self, skip: u64, action: impl FnOnce() + Send + 'static) {
        let from = self.operations().saturating_add(skip);
        // An action may own handles, so it is never dropped under the lock that they need.
        let _replaced = self.state().interruption.replace((from, Box::new(action)));
    }

    /// Withdraws the faults that have not struck yet, and returns them. A waiting interruption goes too.
    pub fn clear_faults(&self) -> Vec<Fault> {
        let _withdrawn = self.state().interruption.take();
        self.state().faults.drain(..).map(|(_, fault)| fault).collect()
    }

    /// From now on, syncs of these kinds and no others do nothing. A test that still passes cannot see lost data.
    pub fn ignore_syncs(&self, kinds: impl IntoIterator<Item = SyncKind>) {
        self.state().ignored_syncs = kinds.into_iter().collect();
    }

    /// Sets the size of the disk. A write that passes it stores what fits, and fails.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.state().limits.capacity = bytes;
    }

    /// Like [`Self::set_capacity`], for a limit that does not show in the free space.
    pub fn set_quota(&self, bytes: Option<u64>) {
        self.state().limits.quota = bytes;
    }

    /// Sets how many files all its users together may have open.
    pub fn set_open_file_limit(&self, files: Option<usize>) {
        self.state().limits.open_files = files;
    }

    /// Sets whether a part of a file can be freed in place, as it can at first.
    pub fn set_holes(&self, are_supported: bool) {
        self.state().limits.lacks_holes = !are_supported;
    }

    /// The bytes that its files take.
    pub fn used(&self) -> u64 {
        self.state().used()
    }

    /// How many file operations, reads included, tensors have asked of this disk.
    pub fn operations(&self) -> u64 {
        self.state().operations
    }

    /// How many power cuts and kills there have been.
    pub fn crashes(&self) -> u64 {
        self.state().crashes
    }

    /// The paths of everything in a folder, in order.
    ///
    /// # Errors
    /// `NotFound` if there is no such folder.
    pub fn list(&self, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        self.access("list", folder.as_ref(), |media, path| {
            Ok(media.folder_at(path)?.visible.keys().map(|name| path.join(name)).collect())
        })
    }

    /// A file's contents.
    ///
    /// # Errors
    /// `NotFound` if there is no such file.
    pub fn read(&self, file: impl AsRef<Path>) -> Result<Vec<u8>> {
        self.access("read", file.as_ref(), |media, path| Ok(media.file_at(path)?.visible.clone()))
    }

    /// Durably creates a file or replaces its contents. With [`Self::read`] it flips, cuts and swaps files.
    ///
    /// # Errors
    /// `NotFound` if its folder does not exist.
    pub fn write(&self, file: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
        self.access("write", file.as_ref(), |media, path| {
            let node = media.find(path).or_else(|_| media.create_file(path))?;
            media.file(node)?.replace(contents.as_ref());
            media.parent(path).map(|(folder, name)| folder.sync_name(name))
        })
    }

    /// Durably deletes a file, or a folder and all that it holds.
    ///
    /// # Errors
    /// `NotFound` if there is none.
    pub fn remove(&self, path: impl AsRef<Path>) -> Result<()> {
        self.access("delete", path.as_ref(), |media, path| {
            media.unlink(path, None)?;
            media.parent(path).map(|(folder, name)| folder.sync_name(name))
        })
    }

    /// Reaches the files directly: nothing is counted, and no fault strikes.
    fn access<T>(
        &self,
        verb: &str,
        path: &Path,
        call: impl FnOnce(&mut Media, &Path) -> io::Result<T>,
    ) -> Result<T> {
        call(&mut self.state().media, path)
            .map_err(|cause| Error::io(format_args!("cannot {verb} {}", path.display()), cause))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimDisk")
            .field("operations", &self.operations())
            .field("crashes", &self.crashes())
            .finish_non_exhaustive()
    }
}
