//! Turns pointers into verified bytes. No other code reads a segment, but for [`super::ahead`].

use std::{borrow::Cow, cell::Cell, ops::Range, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};

use super::{
    Entry, Part, Pointer, Store,
    cache::Cached,
    compress::decompress,
    encoding::{Record, checksum},
    pointer::Codec,
    tree::Page,
};
use crate::{
    error::{Error, ErrorKind, Result, ensure, err},
    exec::Pace,
    storage::SegmentId,
};

/// Whether the blocks of a read are likely to be wanted again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    /// A point or a small region: its blocks may enter the cache.
    Likely,
    /// A scan: it uses the cache, but must not flush it.
    Unlikely,
}

/// The index of a block among those that were asked for, and its bytes.
pub(crate) type Visited<'a> = (usize, Cow<'a, [u8]>);

/// About the most bytes that are visited together, so that they are still in the processor's cache.
const TOGETHER: usize = 512 << 10;

/// The longest read buffer that a thread keeps for its next read.
const KEPT_BUFFER: usize = 1 << 20;

const CACHE_LINE: usize = 64;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Neighbouring blocks that one read fetches.
pub(super) struct Span {
    pub segment: SegmentId,
    pub offset: u64,
    pub len: usize,
    pub members: Range<usize>,
}

impl Span {
    /// As much of a member as there is in the `bytes` that the read gave.
    pub fn part<'a>(&self, bytes: &'a [u8], member: &Pointer) -> &'a [u8] {
        let rest = bytes.get((member.offset - self.offset) as usize..).unwrap_or_default();
        &rest[..rest.len().min(member.len as usize)]
    }
}

impl Store {
    /// Says which stored thing `error` is about.
    pub fn locate(&self, error: Error, part: Part, pointer: &Pointer) -> Error {
        let (file, start, end) =
            (self.storage.describe_segment(pointer.segment), pointer.offset, pointer.end());
        error.context(format_args!("{part} (bytes {start}..{end} of {file})"))
    }

    /// Reads a range with a thread hop or a round trip. A missing segment is damage, never "not found".
    pub(super) async fn read_slowly(&self, segment: SegmentId, offset: u64, len: usize) -> Result<Bytes> {
        self.storage.read(segment, offset, len).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => err!(Corrupt, "the file is missing"),
            _ => error,
        })
    }

    /// Reads the bytes as they are stored, past the cache, and checks them.
    pub(super) async fn fetch_stored(&self, part: Part, pointer: &Pointer) -> Result<Bytes> {
        let (segment, offset, len) = (pointer.segment, pointer.offset, pointer.len as usize);
        self.counters.bytes_read.add(len);
        let mut buffer = vec![0; if len <= KEPT_BUFFER { len } else { 0 }];
        let stored = match buffer.len() == len && self.storage.try_read(segment, offset, &mut buffer) {
            true => Ok(buffer.into()),
            false => self.read_slowly(segment, offset, len).await,
        };
        let checked = stored.and_then(|stored| check(pointer, &stored).map(|()| stored));
        checked.map_err(|error| self.locate(error, part, pointer))
    }

    /// Reads, checks and decompresses, past the cache.
    pub async fn fetch(&self, part: Part, pointer: &Pointer) -> Result<Bytes> {
        let stored = self.fetch_stored(part, pointer).await?;
        decoded(pointer, stored).map_err(|error| self.locate(error, part, pointer))
    }

    /// Reads a stored structure, past the cache.
    pub async fn record<R: Record>(&self, part: Part, pointer: &Pointer) -> Result<R> {
        R::from_bytes(&self.fetch(part, pointer).await?).map_err(|error| self.locate(error, part, pointer))
    }

    /// The index page that `entry` names, which should be at `level`, if it is in the cache.
    pub(super) fn cached_page(&self, entry: &Entry, level: u8) -> Option<Arc<Page>> {
        match self.budget.cache().get(self.cache_id, &entry.pointer) {
            Some(Cached::Page(page)) if page.matches(entry, level) => Some(page),
            _ => None,
        }
    }

    /// The index page that `entry` names, which should be at `level`.
    pub(super) async fn page(&self, entry: &Entry, level: u8) -> Result<Arc<Page>> {
        if let Some(page) = self.cached_page(entry, level) {
            return Ok(page);
        }
        let page = self.fetch_page(entry, level).await?;
        self.cache_page(&entry.pointer, Arc::clone(&page));
        Ok(page)
    }

    /// Reads an index page, past the cache.
    pub(super) async fn fetch_page(&self, entry: &Entry, level: u8) -> Result<Arc<Page>> {
        self.parse_page(entry, level, &self.fetch(Part::Page(entry.first), &entry.pointer).await?)
    }

    pub(super) fn parse_page(&self, entry: &Entry, level: u8, bytes: &[u8]) -> Result<Arc<Page>> {
        self.counters.pages_read.add(1);
        let parse = || {
            let page = Page::from_bytes(bytes)?;
            ensure!(page.matches(entry, level), Corrupt, "it is not what its parent describes");
            Ok(Arc::new(page))
        };
        parse().map_err(|error| self.locate(error, Part::Page(entry.first), &entry.pointer))
    }

    pub(super) fn cache_page(&self, pointer: &Pointer, page: Arc<Page>) {
        self.budget.cache().insert(self.cache_id, pointer, Cached::Page(page));
    }

    /// Frees the cache of a page that only older versions still use.
    pub(super) fn forget_page(&self, pointer: &Pointer) {
        self.budget.cache().remove(self.cache_id, pointer);
    }

    /// A copy of one block.
    pub async fn block(&self, entry: &Entry) -> Result<Vec<u8>> {
        let mut copy = Vec::new();
        let keep = |_, block: &[u8]| {
            copy = block.to_vec();
            Ok(())
        };
        self.visit(std::slice::from_ref(entry), Reuse::Unlikely, keep).await?;
        Ok(copy)
    }

    /// Where reads are round trips, fetches blocks that are about to be read one by one, all at once.
    pub async fn prefetch(&self, entries: &[Entry]) -> Result<()> {
        if self.is_remote() { self.visit(entries, Reuse::Likely, |_, _| Ok(())).await } else { Ok(()) }
    }

    /// Calls `visit` with the index and the bytes of each block, in the order that is cheapest.
    pub fn visit(
        &self,
        entries: &[Entry],
        reuse: Reuse,
        mut visit: impl FnMut(usize, &[u8]) -> Result<()> + Send,
    ) -> impl Future<Output = Result<()>> + Send {
        self.visit_together(entries, reuse, move |blocks| {
            let each = |(index, block): &Visited<'_>| {
                visit(*index, block).map_err(|error| self.blame(error, &entries[*index]))
            };
            blocks.iter().try_for_each(each)
        })
    }

    /// Like [`Self::visit`], for several neighbours at a time. It is for `visit` to [blame](Self::blame) a block.
    pub async fn visit_together(
        &self,
        entries: &[Entry],
        reuse: Reuse,
        mut visit: impl FnMut(&[Visited<'_>]) -> Result<()> + Send,
    ) -> Result<()> {
        let mut pace = Pace::default();
        let mut missing = smallvec::SmallVec::<[usize; 8]>::new();
        for (index, entry) in entries.iter().enumerate() {
            let Some(Cached::Block(block)) = self.budget.cache().get(self.cache_id, &entry.pointer) else {
                missing.push(index);
                continue;
            };
            self.counters.cache_hits.add(1);
            visit(&[(index, Cow::Borrowed(&block))])?;
            if index > 0 {
                pace.tick().await;
            }
        }
        missing
            .sort_unstable_by_key(|&index| (entries[index].pointer.segment, entries[index].pointer.offset));

        let mut deliver = |span: &Span, bytes: Result<&[u8], &Error>| {
            self.counters.bytes_read.add(span.len);
            self.counters.blocks_read.add(span.members.len());
            let (mut blocks, mut len) = (smallvec::SmallVec::<[_; 16]>::new(), 0);
            for &index in &missing[span.members.clone()] {
                if len >= TOGETHER {
                    visit(&blocks)?;
                    blocks.clear();
                    len = 0;
                }
                let (entry, pointer) = (&entries[index], &entries[index].pointer);
                let bytes =
                    bytes.map_err(|error| self.locate(error.clone(), Part::Block(entry.first), pointer))?;
                let stored = span.part(bytes, pointer);
                let block = check(pointer, stored).and_then(|()| decode(pointer, stored));
                let block = block.map_err(|error| self.blame(error, entry))?;
                self.admit(pointer, &block, reuse);
                len += block.len();
                blocks.push((index, block));
            }
            visit(&blocks)
        };

        let mut in_flight = None::<FuturesUnordered<_>>;
        let (mut next, mut bytes_in_flight) = (0, 0);
        while next < missing.len() || bytes_in_flight > 0 {
            let room = in_flight.as_ref().is_none_or(|reads| reads.len() < self.profile.reads_in_flight)
                && bytes_in_flight <= 2 * self.budget.batch_bytes();
            if next < missing.len() && room {
                let span = self.span(entries, &missing, next);
                next = span.members.end;
                if let Some(outcome) = self.try_span(&span, |bytes| deliver(&span, Ok(bytes))) {
                    outcome?;
                } else {
                    bytes_in_flight += span.len + 1;
                    let read =
                        async move { (self.read_slowly(span.segment, span.offset, span.len).await, span) };
                    in_flight.get_or_insert_default().push(read);
                }
            } else if let Some((bytes, span)) = in_flight.get_or_insert_default().next().await {
                bytes_in_flight -= span.len + 1;
                deliver(&span, bytes.as_deref())?;
            }
            if next < missing.len() {
                pace.tick().await;
            }
        }
        Ok(())
    }

    /// Names the block in an error that says it is damaged.
    pub fn blame(&self, error: Error, entry: &Entry) -> Error {
        match error.kind() {
            ErrorKind::Corrupt => self.locate(error, Part::Block(entry.first), &entry.pointer),
            _ => error,
        }
    }

    fn admit(&self, pointer: &Pointer, block: &[u8], reuse: Reuse) {
        let cache = self.budget.cache();
        let costly = self.is_remote() || pointer.codec != Codec::Raw;
        if reuse == Reuse::Likely && (costly || cache.seen_before(pointer)) {
            cache.insert(self.cache_id, pointer, Cached::Block(Bytes::copy_from_slice(block)));
        }
    }

    /// The longest worthwhile read that starts with block `order[start]`.
    pub(super) fn span(&self, entries: &[Entry], order: &[usize], start: usize) -> Span {
        let first = &entries[order[start]].pointer;
        let (mut end, mut next) = (first.end(), start + 1);
        while let Some(pointer) = order.get(next).map(|&index| &entries[index].pointer)
            && pointer.segment == first.segment
            && pointer.offset <= end + self.profile.merge_gap
            && pointer.end() - first.offset <= self.profile.read_len
        {
            end = end.max(pointer.end());
            next += 1;
        }
        Span {
            segment: first.segment,
            offset: first.offset,
            len: (end - first.offset) as usize,
            members: start..next,
        }
    }

    /// Reads into this thread's buffer, which is warm in the processor's cache, if that needs no thread hop.
    fn try_span<T>(&self, span: &Span, consume: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if span.len > KEPT_BUFFER {
            return None;
        }
        let mut buffer = BUFFER.take();
        if buffer.len() < span.len + CACHE_LINE {
            buffer.resize(span.len + CACHE_LINE, 0);
        }
        // Some processors copy at half the speed unless both sides start at the same place in a cache line.
        let start = (span.offset as usize).wrapping_sub(buffer.as_ptr().addr()) % CACHE_LINE;
        let bytes = &mut buffer[start..][..span.len];
        let outcome = self.storage.try_read(span.segment, span.offset, bytes).then(|| consume(bytes));
        BUFFER.set(buffer);
        outcome
    }
}

pub(super) fn check(pointer: &Pointer, stored: &[u8]) -> Result<()> {
    ensure!(stored.len() == pointer.len as usize, Corrupt, "the file ends early");
    let (found, expected) = (checksum(stored), pointer.checksum);
    ensure!(found == expected, Corrupt, "its checksum is {found:#018x}, expected {expected:#018x}");
    Ok(())
}

pub(super) fn decoded(pointer: &Pointer, stored: Bytes) -> Result<Bytes> {
    match decode(pointer, &stored)? {
        Cow::Borrowed(_) => Ok(stored),
        Cow::Owned(decoded) => Ok(decoded.into()),
    }
}

fn decode<'a>(pointer: &Pointer, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    match pointer.codec {
        Codec::Raw => Ok(stored.into()),
        Codec::Zstd { width, decoded_len } => {
            Ok(decompress(stored, width.into(), decoded_len as usize)?.into())
        }
    }
}
