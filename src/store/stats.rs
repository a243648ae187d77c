//! Counts of the work that a handle has done.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Store;

/// What a handle and its clones have done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Blocks read from storage.
    pub blocks_read: u64,
    /// Index pages read from storage.
    pub pages_read: u64,
    /// Bytes read from segments, the index included.
    pub bytes_read: u64,
    /// Blocks written.
    pub blocks_written: u64,
    /// Bytes written to segments, the index included.
    pub bytes_written: u64,
    /// Blocks found in the cache.
    pub cache_hits: u64,
    /// Syncs of files and folders; on an object store, puts.
    pub syncs: u64,
}

#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Counters {
    pub blocks_read: Counter,
    pub pages_read: Counter,
    pub bytes_read: Counter,
    pub blocks_written: Counter,
    pub bytes_written: Counter,
    pub cache_hits: Counter,
}

impl Store {
    pub fn stats(&self) -> Stats {
        let counters = &self.counters;
        Stats {
            blocks_read: counters.blocks_read.0.load(Relaxed),
            pages_read: counters.pages_read.0.load(Relaxed),
            bytes_read: counters.bytes_read.0.load(Relaxed),
            blocks_written: counters.blocks_written.0.load(Relaxed),
            bytes_written: counters.bytes_written.0.load(Relaxed),
            cache_hits: counters.cache_hits.0.load(Relaxed),
            syncs: self.storage.syncs(),
        }
    }
}
