//! The memory and open files that one or many tensors may use.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use super::cache::Cache;
use crate::storage::OpenFiles;

/// Limits on memory and open files. Tensors opened with clones of one budget share it.
///
/// Three eighths of the memory cache blocks and index pages, three eighths hold writes that are not yet
/// committed, and the rest is for data on its way in or out. Arrays that you pass in or get back are yours,
/// and do not count. The default is 256 MiB and 64 files.
#[derive(Clone)]
pub struct Budget(Arc<Shared>);

struct Shared {
    memory: usize,
    cache: Cache,
    files: Arc<OpenFiles>,
    reserved: AtomicUsize,
}

impl Budget {
    /// A budget of `memory` bytes, in which up to `open_files` files stay open between calls.
    pub fn new(memory: usize, open_files: usize) -> Self {
        let (cache, files) = (Cache::new(memory / 8 * 3), OpenFiles::new(open_files));
        Self(Arc::new(Shared { memory, cache, files, reserved: AtomicUsize::new(0) }))
    }

    /// The memory limit, in bytes.
    pub fn memory(&self) -> usize {
        self.0.memory
    }

    /// The size of one batch of data on its way in or out.
    pub(crate) fn batch_bytes(&self) -> usize {
        (self.0.memory / 8).clamp(256, 64 << 20)
    }

    /// An empty share of the memory for uncommitted writes.
    pub(crate) fn reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }

    pub(super) fn cache(&self) -> &Cache {
        &self.0.cache
    }

    pub(super) fn open_files(&self) -> &Arc<OpenFiles> {
        &self.0.files
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(256 << 20, 64)
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("memory", &self.0.memory).finish_non_exhaustive()
    }
}

/// The memory that one write buffer holds. Nobody waits for memory: a buffer that is over spills.
pub(crate) struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Reservation {
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.budget.0.reserved.fetch_add(bytes, Relaxed);
    }

    pub fn release(&mut self) {
        self.budget.0.reserved.fetch_sub(std::mem::take(&mut self.bytes), Relaxed);
    }

    /// Whether all buffers together hold too much, and this one enough to be worth spilling.
    pub fn is_over(&self) -> bool {
        let limit = self.budget.0.memory / 8 * 3;
        self.bytes > limit / 1024 && self.budget.0.reserved.load(Relaxed) > limit
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}
