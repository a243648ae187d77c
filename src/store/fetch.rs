//! Reads what pointers name, and checks it against their checksums. No other code reads a segment.
//!
//! Requests are sorted by place, and neighbours share one read. Nothing here uses the cache.

use std::{
    borrow::Cow,
    cell::Cell,
    convert::Infallible,
    slice,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{
    FutureExt, StreamExt,
    stream::{self, FuturesUnordered},
};

use super::{Entry, Part, Pointer, Store};
use crate::{
    codec::{Record, checksum},
    error::{Error, ErrorKind, Result, ensure, err},
    exec::{self, Pace},
    storage::SegmentId,
};

/// The longest read that is tried without a thread hop.
const DIRECT_LEN: usize = 1 << 20;

/// A read that takes this long, and a nanosecond for each byte, has waited for a device.
const DEVICE_WAIT: Duration = Duration::from_micros(20);

const CACHE_LINE: usize = 64;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A pointer to fetch, with the index by which the caller knows it.
pub(super) struct Request<'a> {
    pub index: usize,
    pub pointer: &'a Pointer,
}

/// Neighbouring requests that one read serves.
struct Span<'a> {
    segment: SegmentId,
    offset: u64,
    len: usize,
    requests: &'a [Request<'a>],
}

/// What one read gave: the index and the stored bytes of each of its requests, checked as they are taken.
pub(super) struct Fetched<'a> {
    requests: slice::Iter<'a, Request<'a>>,
    offset: u64,
    bytes: Result<&'a [u8], &'a Error>,
}

impl<'a> Iterator for Fetched<'a> {
    type Item = (usize, Result<&'a [u8]>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let &Request { index, pointer } = self.requests.next()?;
        let start = (pointer.offset - self.offset) as usize;
        let stored = match self.bytes {
            Ok(bytes) => checked(bytes.get(start..).unwrap_or_default(), pointer),
            Err(error) => Err(error.clone()),
        };
        Some((index, stored))
    }
}

/// The bytes that `pointer` names, from the start of `bytes`.
fn checked<'a>(bytes: &'a [u8], pointer: &Pointer) -> Result<&'a [u8]> {
    let stored = bytes.get(..pointer.len as usize).ok_or_else(|| err!(Corrupt, "the file ends early"))?;
    let found = checksum(stored);
    let expected = pointer.checksum;
    ensure!(found == expected, Corrupt, "its checksum is {found:#018x}, expected {expected:#018x}");
    Ok(stored)
}

impl Store {
    /// Reads all of `requests` in the order that is cheapest, and calls `deliver` once for each read. Only
    /// `deliver` can make it fail.
    pub(super) async fn fetch_each<E: Send>(
        &self,
        requests: &mut [Request<'_>],
        mut deliver: impl FnMut(Fetched<'_>) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let mut deliver = |span: &Span<'_>, bytes: Result<&[u8], &Error>| {
            self.counters.bytes_read.add(span.len);
            deliver(Fetched { requests: span.requests.iter(), offset: span.offset, bytes })
        };
        // What may wait is boxed, so that the future of a point read stays small.
        if requests.len() > 1 {
            requests.sort_unstable_by_key(|request| (request.pointer.segment, request.pointer.offset));
            return Box::pin(self.read_spans(requests, deliver)).await;
        }
        let Some(span) = self.span(requests) else { return Ok(()) };
        match self.read_in_place(&span, |bytes| deliver(&span, Ok(bytes))) {
            Some(outcome) => outcome,
            None => deliver(&span, Box::pin(self.read_span(&span)).await.as_deref()),
        }
    }

    /// Reads the spans of sorted requests, with many in flight where they cannot be read in place.
    async fn read_spans<E: Send>(
        &self,
        requests: &[Request<'_>],
        mut deliver: impl FnMut(&Span<'_>, Result<&[u8], &Error>) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let mut rest = requests;
        let mut in_flight = None::<FuturesUnordered<_>>;
        let mut reads_in_flight = 0;
        let mut bytes_in_flight = 0;
        let mut is_announced = false;
        let mut pace = Pace::default();
        loop {
            let has_room = reads_in_flight < self.profile.reads_in_flight
                && bytes_in_flight <= 2 * self.budget.batch_bytes();
            if has_room && let Some(span) = self.span(rest) {
                rest = &rest[span.requests.len()..];
                let started = Instant::now();
                let consume = |bytes: &[u8]| {
                    if !is_announced
                        && started.elapsed() > DEVICE_WAIT + Duration::from_nanos(span.len as u64)
                    {
                        is_announced = true;
                        self.announce(rest);
                    }
                    deliver(&span, Ok(bytes))
                };
                if let Some(outcome) = self.read_in_place(&span, consume) {
                    outcome?;
                } else {
                    reads_in_flight += 1;
                    bytes_in_flight += span.len;
                    in_flight
                        .get_or_insert_default()
                        .push(async move { (self.read_span(&span).await, span) });
                }
            } else {
                let Some(reads) = &mut in_flight else { return Ok(()) };
                let Some((bytes, span)) = reads.next().await else { return Ok(()) };
                reads_in_flight -= 1;
                bytes_in_flight -= span.len;
                deliver(&span, bytes.as_deref())?;
            }
            if !rest.is_empty() {
                pace.tick().await;
            }
        }
    }

    /// The longest worthwhile read that starts with the first of some sorted requests.
    #[inline]
    fn span<'a>(&self, requests: &'a [Request<'a>]) -> Option<Span<'a>> {
        let first = requests.first()?.pointer;
        let mut end = first.end();
        let mut count = 1;
        while let Some(&Request { pointer, .. }) = requests.get(count)
            && pointer.segment == first.segment
            && pointer.offset <= end + self.profile.merge_gap
            && pointer.end() - first.offset <= self.profile.read_len
        {
            end = end.max(pointer.end());
            count += 1;
        }
        let len = (end - first.offset) as usize;
        Some(Span { segment: first.segment, offset: first.offset, len, requests: &requests[..count] })
    }

    /// Tells the device of the reads to come, so that it can work on many at once.
    fn announce(&self, mut requests: &[Request<'_>]) {
        let mut spans = Vec::new();
        let mut bytes = 0;
        while bytes < self.budget.batch_bytes()
            && let Some(span) = self.span(requests)
        {
            requests = &requests[span.requests.len()..];
            bytes += span.len;
            spans.push(span);
        }
        // The system reads ahead of long spans by itself, and faster.
        if bytes as u64 <= spans.len() as u64 * self.profile.read_len / 2 {
            spans.iter().for_each(|span| self.storage.will_read(span.segment, span.offset, span.len));
        }
    }

    /// Reads into this thread's buffer, which is warm in the processor's cache, if that needs no thread hop.
    fn read_in_place<T>(&self, span: &Span<'_>, consume: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if span.len > DIRECT_LEN {
            return None;
        }
        let mut buffer = BUFFER.take();
        if buffer.len() < span.len + CACHE_LINE {
            buffer.resize(span.len + CACHE_LINE, 0);
        }
        // Some processors copy at half the speed unless both sides start at the same place in a cache line.
        let start = (span.offset as usize).wrapping_sub(buffer.as_ptr().addr()) % CACHE_LINE;
        let bytes = &mut buffer[start..][..span.len];
        let is_read = self.storage.try_read(span.segment, span.offset, bytes);
        let outcome = is_read.then(|| consume(bytes));
        BUFFER.set(buffer);
        outcome
    }

    /// Reads with a thread hop or a round trip. A missing segment is damage, never "not found".
    async fn read_span(&self, span: &Span<'_>) -> Result<Bytes> {
        self.storage.read(span.segment, span.offset, span.len).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => err!(Corrupt, "the file is missing"),
            _ => error,
        })
    }

    /// A copy of the stored bytes of each of `parts`, or what is wrong with it.
    pub(super) async fn fetch_stored(&self, parts: &[(Part, Pointer)]) -> Vec<Result<Vec<u8>>> {
        let mut requests: Vec<_> =
            parts.iter().enumerate().map(|(index, (_, pointer))| Request { index, pointer }).collect();
        let mut outcomes = vec![Ok(Vec::new()); parts.len()];
        let keep = |fetched: Fetched<'_>| {
            for (index, stored) in fetched {
                let (part, pointer) = &parts[index];
                outcomes[index] =
                    stored.map(<[u8]>::to_vec).map_err(|error| self.locate(error, *part, pointer));
            }
            Ok::<(), Infallible>(())
        };
        let Ok(()) = self.fetch_each(&mut requests, keep).await;
        outcomes
    }

    /// Like [`Self::fetch_stored`], for blocks.
    pub(super) async fn fetch_blocks(&self, entries: &[Entry]) -> Vec<Result<Vec<u8>>> {
        let parts: Vec<_> = entries.iter().map(|entry| (Part::Block(entry.first), entry.pointer)).collect();
        self.fetch_stored(&parts).await
    }

    /// Decodes what [`Self::fetch_stored`] gave.
    pub(super) fn decode(&self, part: Part, pointer: &Pointer, stored: Vec<u8>) -> Result<Vec<u8>> {
        match pointer.codec.decode(&stored).map_err(|error| self.locate(error, part, pointer))? {
            Cow::Borrowed(_) => Ok(stored),
            Cow::Owned(decoded) => Ok(decoded),
        }
    }

    /// Reads, checks and decodes one thing, and has `parse` make something of its bytes where they lie.
    pub(super) async fn fetch_with<T: Send>(
        &self,
        part: Part,
        pointer: &Pointer,
        mut parse: impl FnMut(&[u8]) -> Result<T> + Send,
    ) -> Result<T> {
        let mut parsed = None;
        let deliver = |fetched: Fetched<'_>| {
            for (_, stored) in fetched {
                let bytes = stored.and_then(|stored| pointer.codec.decode(stored));
                parsed = Some(parse(&bytes.map_err(|error| self.locate(error, part, pointer))?)?);
            }
            Ok::<(), Error>(())
        };
        // Boxed, since the compiler limits how deeply futures nest, and this is at the bottom of most.
        self.fetch_each(&mut [Request { index: 0, pointer }], deliver).boxed().await?;
        parsed.ok_or_else(exec::abandoned)
    }

    /// Reads, checks and decodes one thing.
    pub async fn fetch(&self, part: Part, pointer: &Pointer) -> Result<Vec<u8>> {
        self.fetch_with(part, pointer, |bytes| Ok(bytes.to_vec())).await
    }

    /// Reads a stored structure.
    pub(super) async fn record<R: Record>(&self, part: Part, pointer: &Pointer) -> Result<R> {
        R::from_bytes(&self.fetch(part, pointer).await?).map_err(|error| self.locate(error, part, pointer))
    }

    /// Says which stored thing `error` is about.
    pub fn locate(&self, error: Error, part: Part, pointer: &Pointer) -> Error {
        let file = self.storage.describe_segment(pointer.segment);
        error.context(format_args!("{part} (bytes {}..{} of {file})", pointer.offset, pointer.end()))
    }

    /// One of `segments` that does not exist, if there is any.
    pub(super) async fn find_missing(&self, segments: Vec<SegmentId>) -> Result<Option<SegmentId>> {
        let probe = |segment| async move { (segment, self.storage.has_segment(segment).await) };
        let probes: Vec<_> = segments.into_iter().map(probe).collect();
        let mut probes = stream::iter(probes).buffer_unordered(self.profile.reads_in_flight);
        while let Some((segment, outcome)) = probes.next().await {
            if !outcome? {
                return Ok(Some(segment));
            }
        }
        Ok(None)
    }
}
