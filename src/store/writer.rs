//! Appends blocks and pages to segments, and makes them durable.
//!
//! A writer hands out a pointer at once and writes later, in large pieces. After any error it must be
//! dropped: its segment is then never appended to again.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::{Bytes, BytesMut};
use futures::future::BoxFuture;

use super::{Entry, Pointer, Reservation, Store, pointer::MAX_LEN};
use crate::{
    codec::{Codec, Encoded, checksum},
    error::{Result, ensure},
    storage::{OwnerId, SegmentId, SegmentWriter},
};

/// Bytes are handed to storage in pieces of about this part of the budget, within these bounds. Larger ones would leave
/// the processor's cache, and smaller ones cost the page cache more.
const PIECES_PER_BUDGET: usize = 256;
const LEAST_PIECE: usize = 256 << 10;
const MOST_PIECE: usize = 1 << 20;

/// How many full segments may be on their way to the device or service at once.
const SEALED_IN_FLIGHT: usize = 3;

/// A segment that stays in memory takes no more than one part in so many of the budget.
const SEGMENTS_PER_BUDGET: usize = 16;

/// One on a disk takes no more than one part in so many of the free space, so that a later step has room to empty it.
const SEGMENTS_PER_FREE_SPACE: u64 = 8;

/// The end of a synced segment that can take more.
#[derive(Clone, Copy)]
pub(super) struct Tail {
    segment: SegmentId,
    len: u64,
}

/// Frees what space it can, on a worker that does not hold the writers' lock.
pub(crate) type MakeRoom = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// Awaits `$write`, and if the disk is full and there is a way to make room, does that and awaits it once more.
macro_rules! making_room {
    ($make_room:expr, $write:expr) => {
        match ($write.await, &$make_room) {
            (Err(error), Some(make_room)) if error.is_out_of_space() => {
                make_room().await;
                $write.await
            }
            (outcome, _) => outcome,
        }
    };
}
pub(super) use making_room;

/// A segment that is not durable yet, and the memory that storage holds for it.
struct Unsynced {
    file: Box<dyn SegmentWriter>,
    memory: Reservation,
}

pub(crate) struct Writer {
    store: Arc<Store>,
    owner: OwnerId,
    /// The segment being filled, counting the bytes in `buffer`.
    tail: Option<Tail>,
    file: Option<Unsynced>,
    buffer: BytesMut,
    sealed: VecDeque<Unsynced>,
    /// The segments that this writer started.
    pub(super) created: Vec<SegmentId>,
    /// The bytes that it has appended.
    pub(super) appended: u64,
    pub(super) make_room: Option<MakeRoom>,
}

impl Writer {
    pub(super) fn new(store: Arc<Store>, owner: OwnerId, tail: Option<Tail>) -> Self {
        let buffer = BytesMut::new();
        let sealed = VecDeque::new();
        Self {
            store,
            owner,
            tail,
            file: None,
            buffer,
            sealed,
            created: Vec::new(),
            appended: 0,
            make_room: None,
        }
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub async fn append_block(&mut self, block: &Encoded<'_>) -> Result<Pointer> {
        self.store.counters.blocks_written.add(1);
        Ok(Pointer { codec: block.codec, ..self.append(&block.bytes).await? })
    }

    /// Appends a copy of a stored block, which is checked on the way and not decoded.
    pub async fn append_copy(&mut self, entry: &Entry) -> Result<Entry> {
        let stored = self.store.fetch_blocks(&[*entry]).await.swap_remove(0)?;
        self.store.counters.blocks_written.add(1);
        Ok(Entry { pointer: self.append_stored(&stored, &entry.pointer).await?, ..*entry })
    }

    /// Appends stored bytes that have passed the checksum of `original`, which they keep.
    pub async fn append_stored(&mut self, stored: &[u8], original: &Pointer) -> Result<Pointer> {
        let (segment, offset) = self.place(stored).await?;
        Ok(Pointer { segment, offset, ..*original })
    }

    /// Appends `bytes` as they are.
    pub async fn append(&mut self, bytes: &[u8]) -> Result<Pointer> {
        let (segment, offset) = self.place(bytes).await?;
        Ok(Pointer { segment, offset, len: bytes.len() as u32, codec: Codec::Raw, checksum: checksum(bytes) })
    }

    async fn place(&mut self, bytes: &[u8]) -> Result<(SegmentId, u64)> {
        let len = bytes.len();
        ensure!(
            len <= MAX_LEN as usize,
            LimitExceeded,
            "a record of {len} bytes is above the limit of {MAX_LEN}"
        );
        if self.tail.is_some_and(|tail| tail.len >= self.segment_len()) {
            self.seal().await?;
        } else if self.buffer.len() + len > self.piece_len() {
            self.flush().await?;
            self.relieve_budget().await?;
        }
        let Tail { segment, len: offset } = match self.tail {
            Some(tail) => tail,
            None => Tail { segment: SegmentId { owner: self.owner, serial: self.store.random()? }, len: 0 },
        };
        self.tail = Some(Tail { segment, len: offset + len as u64 });
        self.buffer.reserve(len.max(32 << 10));
        self.buffer.extend_from_slice(bytes);
        Ok((segment, offset))
    }

    fn piece_len(&self) -> usize {
        (self.store.budget.memory() / PIECES_PER_BUDGET).clamp(LEAST_PIECE, MOST_PIECE)
    }

    fn segment_len(&self) -> u64 {
        let store = &self.store;
        let affordable = if store.profile.buffers_segments {
            (store.budget.memory() / SEGMENTS_PER_BUDGET) as u64
        } else {
            store.free_space.load(Relaxed) / SEGMENTS_PER_FREE_SPACE
        };
        store.profile.segment_len.min(affordable.max(LEAST_PIECE as u64))
    }

    /// While the budget is short of memory, waits for this writer's own uploads, and never for another's.
    async fn relieve_budget(&mut self) -> Result<()> {
        while self.sealed.front().is_some_and(|oldest| oldest.memory.is_crowded()) {
            self.sync_sealed(self.sealed.len() - 1).await?;
        }
        // Whoever crowds the budget must not turn this write into a great many tiny objects.
        let least = self.store.budget.memory() / SEGMENTS_PER_BUDGET.pow(2);
        if self.file.as_ref().is_some_and(|open| open.memory.is_crowded() && open.memory.bytes() >= least) {
            self.seal().await?;
            self.sync_sealed(0).await?;
        }
        Ok(())
    }

    /// Hands the buffer to storage, after which every pointer given out can be read.
    pub async fn flush(&mut self) -> Result<()> {
        let Some(tail) = self.tail.filter(|_| !self.buffer.is_empty()) else { return Ok(()) };
        let storage = &self.store.storage;
        let len = self.buffer.len();
        let offset = tail.len - len as u64;
        let unsynced = |file| Unsynced { file, memory: self.store.budget.reservation() };
        let open = match self.file.take() {
            Some(open) => open,
            None if offset == 0 => {
                let file = making_room!(self.make_room, storage.create_segment(tail.segment))?;
                self.created.push(tail.segment);
                unsynced(file)
            }
            None => unsynced(storage.resume_segment(tail.segment, offset).await?),
        };
        let open = self.file.insert(open);
        self.store.counters.bytes_written.add(len);
        self.appended += len as u64;
        let bytes = if self.store.profile.buffers_segments {
            // Storage keeps these bytes, which must not keep a larger allocation alive.
            open.memory.grow(len);
            let copy = Bytes::copy_from_slice(&self.buffer);
            self.buffer.clear();
            copy
        } else {
            // Once storage lets go of these bytes, the next `reserve` takes their allocation back.
            self.buffer.split().freeze()
        };
        making_room!(self.make_room, open.file.write(bytes.clone()))
    }

    /// Ends the present segment, and starts it on its way to being durable.
    pub(super) async fn seal(&mut self) -> Result<()> {
        self.flush().await?;
        self.tail = None;
        if let Some(mut open) = self.file.take() {
            open.file.seal().await?;
            self.sealed.push_back(open);
        }
        self.sync_sealed(SEALED_IN_FLIGHT).await
    }

    async fn sync_sealed(&mut self, leave: usize) -> Result<()> {
        while self.sealed.len() > leave {
            let Some(Unsynced { file, memory: _memory }) = self.sealed.pop_front() else { break };
            file.sync().await?;
        }
        Ok(())
    }

    /// Hands all to storage, and pads it: the next commit starts on a page of its own, so that tearing it cannot reach these bytes.
    pub(super) async fn finish(&mut self) -> Result<()> {
        if let (Some(tail), Some(alignment)) = (&mut self.tail, self.store.profile.append_alignment) {
            let padding = tail.len.next_multiple_of(alignment) - tail.len;
            self.buffer.resize(self.buffer.len() + padding as usize, 0);
            tail.len += padding;
        }
        self.flush().await
    }

    /// Makes everything appended durable, and returns the place where a later commit can go on.
    pub(super) async fn sync(&mut self) -> Result<Option<Tail>> {
        self.finish().await?;
        self.tail = self.tail.filter(|_| self.store.profile.append_alignment.is_some());
        self.sealed.extend(self.file.take());
        self.sync_sealed(0).await?;
        Ok(self.tail)
    }
}
