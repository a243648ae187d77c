//! The stored form of an index page.
//!
//! Keys and offsets are coded as distances from the entry before, and segments through a small table, which
//! leaves little but the checksum and the fingerprint: about 33 bytes an entry.

use smallvec::SmallVec;

use crate::{
    error::Result,
    storage::SegmentId,
    store::{
        Entry, Pointer, Summary,
        encoding::{Input, Record, malformed},
    },
};

/// The fewest bytes that an entry takes.
const MIN_ENTRY_LEN: usize = 31;

/// Entries in ascending order, with disjoint keys. There is at least one.
#[derive(Debug)]
pub(crate) struct Page {
    pub level: u8,
    pub entries: Vec<Entry>,
}

impl Page {
    pub fn first(&self) -> u128 {
        self.entries[0].first
    }

    pub fn last(&self) -> u128 {
        self.entries[self.entries.len() - 1].last
    }

    /// Whether this is a page that `parent` could name at `level`.
    pub fn matches(&self, parent: &Entry, level: u8) -> bool {
        (self.level, self.first(), self.last()) == (level, parent.first, parent.last)
    }

    /// The entry that names this page once it is stored at `pointer`.
    pub fn entry(&self, pointer: Pointer) -> Entry {
        let own = Summary { bytes: pointer.len.into(), ..Summary::default() };
        let summary = self.entries.iter().fold(own, |sum, entry| sum.add(entry.summary));
        Entry { first: self.first(), last: self.last(), pointer, summary }
    }
}

impl Record for Page {
    fn put(&self, out: &mut Vec<u8>) {
        out.reserve(self.entries.len() * 40);
        let mut segments: Vec<_> = self.entries.iter().map(|entry| entry.pointer.segment).collect();
        segments.dedup();
        segments.sort_unstable();
        segments.dedup();
        self.level.put(out);
        segments.put(out);
        self.entries.len().put(out);
        let (mut next_key, mut next_offset) = (0, 0);
        for Entry { first, last, pointer, summary } in &self.entries {
            (first - next_key).put(out);
            (last - first).put(out);
            segments.partition_point(|segment| *segment < pointer.segment).put(out);
            let jump = pointer.offset.wrapping_sub(next_offset).cast_signed();
            (jump << 1 ^ jump >> 63).cast_unsigned().put(out);
            pointer.put_target(out);
            summary.nonzeros.put(out);
            out.extend(summary.fingerprint.to_le_bytes());
            if self.level > 0 {
                summary.blocks.put(out);
                summary.bytes.put(out);
            }
            (next_key, next_offset) = (last + 1, pointer.end());
        }
    }

    fn take(input: &mut Input<'_>) -> Result<Self> {
        let level = input.get()?;
        let segments =
            (0..input.count()?).map(|_| input.get()).collect::<Result<SmallVec<[SegmentId; 4]>>>()?;
        let count = input.count()?;
        if count == 0 || count > input.0.len() / MIN_ENTRY_LEN {
            return Err(malformed("its count of entries is wrong"));
        }
        let mut entries = Vec::with_capacity(count);
        let (mut next_key, mut next_offset) = (0u128, 0u64);
        for _ in 0..count {
            let first = next_key.saturating_add(input.get()?);
            let last = first.saturating_add(input.get()?);
            next_key = last.checked_add(1).ok_or_else(|| malformed("a key is out of range"))?;
            let segment =
                *segments.get(input.get::<usize>()?).ok_or_else(|| malformed("a segment is unknown"))?;
            let jump: u64 = input.get()?;
            let offset = next_offset.wrapping_add(jump >> 1 ^ (jump & 1).wrapping_neg());
            let pointer = Pointer::take_target(segment, offset, input)?;
            next_offset = pointer.end();
            let (nonzeros, fingerprint) = (input.get()?, u128::from_le_bytes(input.array()?));
            let (blocks, bytes) =
                if level > 0 { (input.get()?, input.get()?) } else { (1, pointer.len.into()) };
            entries.push(Entry {
                first,
                last,
                pointer,
                summary: Summary { blocks, bytes, nonzeros, fingerprint },
            });
        }
        Ok(Self { level, entries })
    }
}
