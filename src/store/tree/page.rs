//! An index page, which is searched as it is stored.
//!
//! Its keys are a column of one width, and its entries are rows of one length. So a search decodes one entry and
//! not the page, and the cache holds about 40 bytes for each block.

use std::{hint::select_unpredictable, ops::Range};

use smallvec::SmallVec;

use crate::codec::{Input, Record, malformed};
use crate::{
    error::Result,
    storage::SegmentId,
    store::{Entry, Key, Part, Pointer, Store, Summary},
};

/// Entries in ascending order, with disjoint keys. There is at least one.
pub(crate) struct Page {
    pub level: u8,
    /// Where it is stored.
    pub pointer: Pointer,
    keys: Range<Key>,
    len: usize,
    key_width: usize,
    row_len: usize,
    segments: SmallVec<[SegmentId; 2]>,
    /// The last key of each entry, less the page's first; then the rows.
    body: Box<[u8]>,
}

impl Page {
    /// About the most that an entry takes.
    pub const ENTRY_LEN: usize = 64;

    /// The stored form of entries that are in order.
    pub fn encode(level: u8, entries: &[Entry]) -> Vec<u8> {
        let mut segments: Vec<_> = entries.iter().map(|entry| entry.pointer.segment).collect();
        segments.dedup();
        segments.sort_unstable();
        segments.dedup();
        let start = entries[0].first;
        let end = entries[entries.len() - 1].last;
        let key_width = (u128::BITS - (end - start).leading_zeros()).div_ceil(8) as usize;

        let mut rows = Vec::with_capacity(entries.len() * Self::ENTRY_LEN);
        let mut places = Vec::with_capacity(entries.len());
        let mut next_key = start;
        for Entry { first, last, pointer, summary } in entries {
            let row_start = rows.len();
            (*first - next_key).put(&mut rows);
            segments.partition_point(|segment| *segment < pointer.segment).put(&mut rows);
            pointer.offset.put(&mut rows);
            pointer.put_target(&mut rows);
            summary.nonzeros.put(&mut rows);
            rows.extend(summary.fingerprint.to_le_bytes());
            if level > 0 {
                summary.blocks.put(&mut rows);
                summary.bytes.put(&mut rows);
            }
            places.push(row_start..rows.len());
            next_key = *last + 1;
        }
        let row_len = places.iter().map(Range::len).max().unwrap_or(0);

        let mut out = vec![level];
        segments.put(&mut out);
        start.put(&mut out);
        [entries.len(), key_width, row_len].iter().for_each(|number| number.put(&mut out));
        out.reserve_exact(entries.len() * (key_width + row_len));
        entries.iter().for_each(|entry| out.extend(&(entry.last - start).to_le_bytes()[..key_width]));
        for place in places {
            let end = out.len() + row_len;
            out.extend_from_slice(&rows[place]);
            out.resize(end, 0);
        }
        out
    }

    /// Checks the header and the keys. Each row is checked when it is read.
    pub fn open(pointer: Pointer, bytes: &[u8]) -> Result<Self> {
        let mut input = Input(bytes);
        let level = input.get()?;
        let segments = (0..input.count()?).map(|_| input.get()).collect::<Result<_>>()?;
        let start: Key = input.get()?;
        let len: usize = input.count()?;
        let key_width: usize = input.get()?;
        let row_len: usize = input.get()?;
        let body_len = key_width.saturating_add(row_len).saturating_mul(len);
        if len == 0
            || key_width > size_of::<u128>()
            || row_len < size_of::<u128>()
            || body_len != input.0.len()
        {
            return Err(malformed("its header does not describe it"));
        }
        // A copy, so that the cache does not keep a larger buffer of the network's alive.
        let body = input.0.into();
        let mut page = Self { level, pointer, keys: start..start, len, key_width, row_len, segments, body };
        if !(0..len).map(|at| page.distance(at)).is_sorted_by(|one, next| one < next) {
            return Err(malformed("its keys are out of order"));
        }
        let end = start.0.saturating_add(page.distance(len - 1)).checked_add(1).map(Key);
        page.keys.end = end.ok_or_else(|| malformed("a key is out of range"))?;
        Ok(page)
    }

    /// The entry that names a page of `entries` once it is stored at `pointer`.
    pub fn parent(entries: &[Entry], pointer: Pointer) -> Entry {
        let own = Summary { bytes: pointer.len.into(), ..Summary::default() };
        let summary = entries.iter().fold(own, |sum, entry| sum.add(entry.summary));
        Entry { first: entries[0].first, last: entries[entries.len() - 1].last, pointer, summary }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn spans(&self, key: Key) -> bool {
        self.keys.contains(&key)
    }

    /// Whether this is a page that `parent` could name at `level`.
    pub fn matches(&self, parent: &Entry, level: u8) -> bool {
        self.level == level && self.keys == parent.keys()
    }

    /// How far an entry's last key is from the page's first.
    #[inline(always)]
    fn distance(&self, at: usize) -> u128 {
        // A row follows the keys, so there are always enough bytes.
        let word =
            self.body[at * self.key_width..].first_chunk().map_or(0, |word| u128::from_le_bytes(*word));
        word & !u128::MAX.unbounded_shl(8 * self.key_width as u32)
    }

    /// How many entries end before `key`.
    pub fn rank(&self, key: Key) -> usize {
        let distance = key.0.saturating_sub(self.keys.start.0);
        let mut low = 0;
        let mut len = self.len;
        while len > 1 {
            let middle = low + len / 2;
            low = select_unpredictable(self.distance(middle) < distance, middle, low);
            len -= len / 2;
        }
        low + usize::from(self.distance(low) < distance)
    }

    /// One of the entries. `store` names the page if that is malformed.
    #[inline]
    pub fn get(&self, store: &Store, at: usize) -> Result<Entry> {
        self.decode(at).map_err(|error| store.locate(error, Part::Page(self.keys.start), &self.pointer))
    }

    pub fn entries(&self, store: &Store) -> Result<Vec<Entry>> {
        let mut entries = Vec::with_capacity(self.len);
        for at in 0..self.len {
            entries.push(self.get(store, at)?);
        }
        Ok(entries)
    }

    fn decode(&self, at: usize) -> Result<Entry> {
        let mut row = Input(&self.body[self.len * self.key_width + at * self.row_len..][..self.row_len]);
        let free = self.keys.start + at.checked_sub(1).map_or(0, |before| self.distance(before) + 1);
        let first = Key(free.0.saturating_add(row.get()?));
        let last = self.keys.start + self.distance(at);
        if first > last || (at == 0 && first != free) {
            return Err(malformed("an entry leaves its range of keys"));
        }
        let segment = self.segments.get(row.get::<usize>()?).ok_or_else(|| malformed("a segment is unknown"));
        let pointer = Pointer::take_target(*segment?, row.get()?, &mut row)?;
        let nonzeros = row.get()?;
        let fingerprint = u128::from_le_bytes(row.array()?);
        let (blocks, bytes) = if self.level > 0 { (row.get()?, row.get()?) } else { (1, pointer.len.into()) };
        Ok(Entry { first, last, pointer, summary: Summary { blocks, bytes, nonzeros, fingerprint } })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries_of(bytes: Vec<u8>) -> Result<Vec<Entry>> {
        let page = Page::open(Pointer::NOWHERE, &bytes)?;
        (0..page.len).map(|at| page.decode(at)).collect()
    }

    fn entries(start: u128, step: u128) -> Vec<Entry> {
        let entry = |at: u128| {
            let segment = SegmentId { owner: crate::storage::OwnerId(at as u64 % 3), serial: 1 };
            let pointer = Pointer { segment, offset: 1 << (9 * at), ..Pointer::NOWHERE };
            Entry::block(Key(start + at * step)..Key(start + at * step) + step.div_ceil(2), pointer, 5, !at)
        };
        (0..5).map(entry).collect()
    }

    #[test]
    fn keys_of_every_width_come_back_and_are_found() -> Result<()> {
        for bits in 0..125 {
            let entries = entries(7 << bits, 1 << bits);
            assert_eq!(entries_of(Page::encode(0, &entries))?, entries);
            assert_eq!(entries_of(Page::encode(1, &entries[..1]))?, entries[..1]);
            let page = Page::open(Pointer::NOWHERE, &Page::encode(0, &entries))?;
            for (at, entry) in entries.iter().enumerate() {
                assert_eq!(
                    [entry.first, entry.last, entry.last + 1].map(|key| page.rank(key)),
                    [at, at, at + 1]
                );
            }
            assert_eq!([Key(0), Key::END].map(|key| page.rank(key)), [0, 5]);
        }
        Ok(())
    }

    #[test]
    fn whatever_its_bytes_a_page_is_refused_or_in_order() {
        let sound = Page::encode(0, &entries(u128::MAX - 500, 100));
        for (at, byte) in (0..sound.len()).flat_map(|at| [0, 1, 17, 0x7f, 0x80, 0xff].map(|byte| (at, byte)))
        {
            let mut bytes = sound.clone();
            bytes[at] = byte;
            if let Ok(entries) = entries_of(bytes) {
                assert!(entries.iter().all(|entry| entry.first <= entry.last && entry.last < Key::END));
                assert!(entries.is_sorted_by(|one, next| one.last < next.first));
            }
            assert!(entries_of(sound[..at].to_vec()).is_err());
        }
    }
}
