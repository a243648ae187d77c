//! Every choice that differs between a folder and an object store.
//!
//! The layers above never ask which of the two they are on. They read the field that answers their question.

use std::time::Duration;

/// How a backend likes to be used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    // Writing
    /// The most entries in an index page.
    pub page_entries: usize,
    /// A segment is sealed once it is this long.
    pub segment_len: u64,
    /// Set if a synced segment can take more bytes, which must then start at a multiple of this.
    pub append_alignment: Option<u64>,
    /// Whether a segment stays in memory until it is synced, and so counts against the budget.
    pub buffers_segments: bool,
    /// An append of more bytes than this pins the end of the tensor, rather than risk writing them again.
    pub large_append: usize,
    /// How many neighbouring rows of tiles are interleaved as they are written, so that one read serves them all.
    pub grouped_tile_rows: u64,
    /// The fewest edits whose blocks a commit looks for at a time.
    pub edit_batch: usize,

    // Reading
    /// Reads that lie no further apart than this are merged.
    pub merge_gap: u64,
    /// A merged read grows no longer than this.
    pub read_len: u64,
    /// How many reads are worth having in flight.
    pub reads_in_flight: usize,
    /// The most threads that share one read.
    pub read_threads: usize,
    /// Whether blocks and pages that will be needed one by one are first fetched together.
    pub reads_ahead: bool,
    /// How many tiles a dense read finds, and then fetches, at a time.
    pub tile_batch: usize,
    /// How many elements a scan fetches at a time.
    pub scan_batch: Growth,
    /// The most elements in the blocks of a row that is read without the planning of a scan.
    pub unplanned_elements: u64,
    /// The bytes of rows that a loader reads at a time, if its budget allows.
    pub loader_read_bytes: usize,

    // Caching
    /// Whether a block enters the cache when a small read first wants it, and not only when reads keep coming.
    pub caches_first_read: bool,
    /// Whether the index pages that a scan passes through enter the cache.
    pub caches_scanned_pages: bool,
    /// How many of the index pages that one edit writes enter the cache.
    pub cached_new_pages: usize,
    /// Whether the index pages that an edit replaces leave the cache.
    pub evicts_replaced_pages: bool,

    // Committing
    /// Whether a handle that seems to be the only writer commits without reading the head first.
    pub commits_optimistically: bool,
    /// Whether the writers' lock holds for every process.
    pub locks_writers: bool,
    /// Whether a commit opens files, and so needs one of the budget's permits.
    pub commit_needs_permit: bool,
    /// The longest first pause of a writer that has lost a race.
    pub first_backoff: Duration,

    // Reclaiming
    /// Whether a commit is followed by a reclaiming step when one is due.
    pub reclaims_on_commit: bool,
    /// Set if an unused segment must stay this long before it is deleted, since no lease shows who reads it.
    pub grace: Option<Duration>,
    /// Dead bytes that are never worth a reclaiming step, however small the tensor.
    pub slack: u64,
    /// About the most that one reclaiming step copies.
    pub step_bytes: u64,
    /// The most that a routine reclaiming step spends on sparing recent versions.
    pub spared_bytes: u64,
    /// The least that is set aside for a full disk, and the size from which a store does so.
    pub least_reserve: u64,
    pub reserves_from: u64,
}

/// A size that starts at `first`, and is multiplied by `factor` each time up to `most`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Growth {
    pub first: u64,
    pub factor: u64,
    pub most: u64,
}

impl Profile {
    /// A read is a system call, and the operating system has a cache of its own. There are locks and leases.
    pub const FOLDER: Self = Self {
        page_entries: 64,
        segment_len: 64 << 20,
        append_alignment: Some(4096),
        buffers_segments: false,
        large_append: 4 << 20,
        grouped_tile_rows: 1,
        edit_batch: 1,

        merge_gap: 4 << 10,
        read_len: 512 << 10,
        reads_in_flight: 1,
        read_threads: usize::MAX,
        reads_ahead: false,
        tile_batch: 256,
        // The first is quick enough for any thread. Larger ones gain nothing, and each take fresh pages of memory.
        scan_batch: Growth { first: 1 << 15, factor: 4, most: 1 << 16 },
        unplanned_elements: 1 << 14,
        // So much stays in the processor's cache until it has been copied out.
        loader_read_bytes: 512 << 10,

        // Fetching again is cheap, so scans and bulk writes must not fill the cache.
        caches_first_read: false,
        caches_scanned_pages: false,
        cached_new_pages: 256,
        evicts_replaced_pages: true,

        commits_optimistically: false,
        locks_writers: true,
        commit_needs_permit: true,
        first_backoff: Duration::from_micros(250),

        reclaims_on_commit: true,
        grace: None,
        slack: 48 << 20,
        step_bytes: 64 << 20,
        spared_bytes: 8 << 20,
        least_reserve: 16 << 10,
        reserves_from: 2 << 20,
    };

    /// A read is a round trip, which one long list of requests hides better than threads do. There are no locks or
    /// leases, so writers race for the head, and readers rely on the grace period.
    #[cfg(feature = "object-store")]
    pub const fn object_store(grace: Duration) -> Self {
        Self {
            page_entries: 2048,
            segment_len: 16 << 20,
            append_alignment: None,
            buffers_segments: true,
            grouped_tile_rows: 4,
            edit_batch: 1 << 18,

            merge_gap: 256 << 10,
            read_len: 8 << 20,
            reads_in_flight: 64,
            read_threads: 1,
            reads_ahead: true,
            tile_batch: 1 << 16,
            scan_batch: Growth { first: 1 << 19, factor: 64, most: u64::MAX },
            // A scan makes fewer round trips, and its planning counts for nothing beside one.
            unplanned_elements: 0,
            loader_read_bytes: usize::MAX,

            caches_first_read: true,
            caches_scanned_pages: true,
            cached_new_pages: usize::MAX,
            evicts_replaced_pages: false,

            commits_optimistically: true,
            locks_writers: false,
            commit_needs_permit: false,
            first_backoff: Duration::from_millis(8),

            reclaims_on_commit: false,
            grace: Some(grace),
            reserves_from: u64::MAX,
            ..Self::FOLDER
        }
    }
}
