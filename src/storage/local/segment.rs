//! Reads and writes segment files.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Folder, Name, pool::OpenSegment, space::write_zeros};
use crate::{
    error::Result,
    exec,
    storage::{
        SegmentId, SegmentWriter,
        fs::{Mode, found},
    },
};

/// The most zeros written ahead of need. Syncing an overwrite takes about half as long as syncing an append,
/// which must also commit the file's new length.
const MAX_ZEROS_AHEAD: u64 = 1 << 20;

/// From this many bytes on, a sync's time goes to the data rather than to the file's length.
const LARGE_WRITE: u64 = 256 << 10;

/// From this many bytes on, a sealed segment is worth a thread that syncs it while the next one is filled.
const EARLY_SYNC: u64 = 4 << 20;

/// Once so many bytes wait in the page cache, a sync of them starts, so that the device works while more are made.
const WRITE_BEHIND: u64 = 8 << 20;

impl Folder {
    pub(super) fn try_read(&self, id: SegmentId, offset: u64, buffer: &mut [u8]) -> bool {
        if exec::on_worker() || !self.fs.blocks() {
            let Ok(segment) = self.open_segment(id, Mode::Read) else { return false };
            segment.file.read_at(buffer, offset).is_ok_and(|len| len == buffer.len())
        } else {
            self.pool.get(self.tenant, id).is_some_and(|segment| segment.file.read_cached(buffer, offset))
        }
    }

    pub(super) fn will_read(&self, id: SegmentId, offset: u64, len: usize) {
        if exec::on_worker()
            && self.fs.blocks()
            && let Ok(segment) = self.open_segment(id, Mode::Read)
        {
            segment.file.will_read(offset, len);
        }
    }

    pub(super) fn read(&self, id: SegmentId, offset: u64, mut len: usize) -> Result<Bytes> {
        let mut read = || {
            let file = &self.open_segment(id, Mode::Read)?.file;
            if len as u64 > self.profile.read_len || offset > self.profile.segment_len {
                // An absurd request must not become an absurd allocation.
                len = file.len()?.saturating_sub(offset).min(len as u64) as usize;
            }
            let mut buffer = vec![0; len];
            let filled = file.read_at(&mut buffer, offset)?;
            buffer.truncate(filled);
            Ok(buffer.into())
        };
        read().map_err(self.failed("read", id))
    }

    pub(super) fn list_segments(&self) -> Result<Vec<(SegmentId, u64)>> {
        self.pool.close_deleted(self.tenant);
        let mut segments = Vec::new();
        for name in self.list()?.ours {
            if let Name::Segment(id) = name {
                let len = found(self.fs.len(&self.path_of(name))).map_err(self.failed("examine", name))?;
                segments.extend(len.map(|len| (id, len)));
            }
        }
        Ok(segments)
    }

    /// Opens it, since a network file system may answer any other question from its cache.
    pub(super) fn has_segment(&self, id: SegmentId) -> Result<bool> {
        Ok(found(self.open(Name::Segment(id), Mode::Read)).map_err(self.failed("open", id))?.is_some())
    }

    fn open_segment(&self, id: SegmentId, mode: Mode) -> io::Result<Arc<OpenSegment>> {
        let suits =
            |segment: &Arc<OpenSegment>| mode == Mode::Read || (mode == Mode::Write && segment.writable);
        if let Some(segment) = self.pool.get(self.tenant, id).filter(suits) {
            return Ok(segment);
        }
        let file = self.open(Name::Segment(id), mode)?;
        let len = AtomicU64::new(if mode == Mode::Write { file.len()? } else { 0 });
        let segment = Arc::new(OpenSegment { file, writable: mode != Mode::Read, len });
        self.pool.insert(self.tenant, id, segment.clone());
        // A deletion since the open found nothing in the pool to close.
        if mode == Mode::Read && segment.file.is_deleted() {
            self.pool.close_segment(id);
        }
        Ok(segment)
    }
}

/// Keeps its descriptor to the end, because a write-back error is reported to those open at the time.
pub(super) struct FileWriter {
    folder: Arc<Folder>,
    id: SegmentId,
    segment: Arc<OpenSegment>,
    is_new: bool,
    start: u64,
    end: u64,
    /// Syncs that run in the background. Any of them may be the one to hear of a write-back error.
    early_syncs: Vec<JoinHandle<io::Result<()>>>,
    /// Where the bytes end that those cover.
    syncing_end: u64,
}

impl FileWriter {
    pub(super) fn create(folder: &Arc<Folder>, id: SegmentId) -> Result<Box<dyn SegmentWriter>> {
        folder.ensure_writable()?;
        folder.secure_marker()?;
        Self::open(folder, id, Mode::Create, 0)
    }

    pub(super) fn resume(folder: &Arc<Folder>, id: SegmentId, offset: u64) -> Result<Box<dyn SegmentWriter>> {
        folder.ensure_writable()?;
        Self::open(folder, id, Mode::Write, offset)
    }

    fn open(folder: &Arc<Folder>, id: SegmentId, mode: Mode, start: u64) -> Result<Box<dyn SegmentWriter>> {
        let is_new = mode == Mode::Create;
        let segment = folder
            .open_segment(id, mode)
            .map_err(folder.failed(if is_new { "create" } else { "open" }, id))?;
        Ok(Box::new(Self {
            folder: folder.clone(),
            id,
            segment,
            is_new,
            start,
            end: start,
            early_syncs: Vec::new(),
            syncing_end: start,
        }))
    }

    /// Makes room for the next small commits, if this one had to lengthen the file.
    fn grow(&self) {
        let mut len = self.segment.len.load(Relaxed);
        if self.end <= len {
            return;
        }
        len = self.end;
        if !self.is_new && self.end - self.start < LARGE_WRITE {
            let folder = &self.folder;
            let affordable = folder.fs.free_space(&folder.path).map_or(u64::MAX, |free| free / 8);
            let goal = (len + len.min(MAX_ZEROS_AHEAD).min(affordable)).min(folder.profile.segment_len);
            // A full disk need not fail a commit that fits.
            len = write_zeros(&*self.segment.file, len..goal);
        }
        self.segment.len.store(len, Relaxed);
    }

    /// Starts to sync all that has been written. Without a thread, [`Self::finish`] does the work itself.
    fn sync_early(&mut self) {
        if !self.folder.fs.blocks() {
            return;
        }
        let file = self.segment.file.clone();
        if let Ok(thread) = thread::Builder::new().name("blocktensor-sync".into()).spawn(move || file.sync())
        {
            self.early_syncs.push(thread);
            self.syncing_end = self.end;
        }
    }

    fn finish(mut self) -> Result<()> {
        self.folder.ensure_writable()?;
        self.grow();
        let early_syncs = std::mem::take(&mut self.early_syncs);
        let is_covered = !early_syncs.is_empty() && self.syncing_end == self.end;
        self.folder.sync(self.id, || {
            for thread in early_syncs {
                thread.join().map_err(|_| io::Error::other("the syncing thread panicked"))??;
            }
            if is_covered { Ok(()) } else { self.segment.file.sync() }
        })?;
        if self.is_new { self.folder.sync_folder() } else { Ok(()) }
    }
}

#[async_trait]
impl SegmentWriter for FileWriter {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let id = self.id;
        let segment = self.segment.clone();
        let offset = self.end;
        let len = bytes.len() as u64;
        let write = move |folder: &Arc<Folder>| {
            folder.ensure_writable()?;
            segment.file.write_at(&bytes, offset).map_err(folder.failed("write", id))
        };
        self.folder.run(write).await?;
        self.end += len;
        if self.end - self.syncing_end >= WRITE_BEHIND
            && self.early_syncs.last().is_none_or(JoinHandle::is_finished)
        {
            self.sync_early();
        }
        Ok(())
    }

    async fn seal(&mut self) -> Result<()> {
        if self.end - self.start >= EARLY_SYNC && self.syncing_end < self.end {
            self.sync_early();
        }
        Ok(())
    }

    async fn sync(self: Box<Self>) -> Result<()> {
        self.folder.clone().run(move |_| self.finish()).await
    }
}
