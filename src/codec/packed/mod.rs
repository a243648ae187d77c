//! The stored form of a sorted run of elements: sparse blocks, and chunks of buffered edits.
//!
//! Elements go in groups of 128 behind a directory, so that a point or a row decodes one group and not the
//! block. The first position is not stored here; whatever points at the run holds it.

mod numbers;
mod values;

use std::ops::Range;

pub(crate) use numbers::GROUP;

use super::{CloseElements, Elements, Position};
use crate::{
    codec::{Input, Record, malformed},
    error::Result,
    schema::{DType, MAX_BLOCK_SIZE},
};

/// Packs a part of a strictly ascending batch that is not empty.
///
/// Its choices are part of format 2, and must not change: a modelled block is decoded by packing its elements again,
/// to the length that its pointer records.
pub(crate) fn pack(dtype: DType, elements: &Elements, range: Range<usize>) -> Vec<u8> {
    let mut out = Vec::with_capacity(range.len() * 3 + 16);
    let mut groups = Vec::with_capacity(range.len() * 3);
    range.len().put(&mut out);
    let mut previous = elements.positions[range.start];
    for start in range.clone().step_by(GROUP) {
        let members = start..range.end.min(start + GROUP);
        let before = groups.len();
        numbers::put_positions(&elements.positions[members.clone()], &mut groups);
        values::put(dtype, elements.values_of(members), &mut groups);
        (elements.positions[start] - previous).put(&mut out);
        (groups.len() - before).put(&mut out);
        previous = elements.positions[start];
    }
    out.extend_from_slice(&groups);
    out
}

/// The first position of each group, and where its bytes end.
type Directory = smallvec::SmallVec<[(Position, usize); 32]>;

/// A packed run whose directory has been read.
pub(crate) struct Packed<'a> {
    dtype: DType,
    count: usize,
    last: Position,
    directory: Directory,
    groups: &'a [u8],
}

impl<'a> Packed<'a> {
    /// Reads the directory of a run whose first and last positions are known.
    pub fn open(dtype: DType, first: Position, last: Position, bytes: &'a [u8]) -> Result<Self> {
        let mut input = Input(bytes);
        let count: usize = input.get()?;
        if !(1..=MAX_BLOCK_SIZE).contains(&count) {
            return Err(malformed("its count of elements is out of range"));
        }
        let mut directory = Directory::new();
        let mut position = first;
        let mut end = 0usize;
        for _ in 0..count.div_ceil(GROUP) {
            position = Position(position.0.saturating_add(input.get()?));
            end = end.saturating_add(input.get()?);
            directory.push((position, end));
        }
        if position > last || end != input.0.len() || directory[0].0 != first {
            return Err(malformed("its directory does not describe it"));
        }
        Ok(Self { dtype, count, last, directory, groups: input.0 })
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn groups(&self) -> usize {
        self.directory.len()
    }

    /// The only group that could hold `position`.
    pub fn group_of(&self, position: Position) -> usize {
        self.directory.partition_point(|&(first, _)| first <= position).saturating_sub(1)
    }

    /// The first position past a group.
    pub fn group_end(&self, group: usize) -> Position {
        self.directory.get(group + 1).map_or(self.last + 1, |&(first, _)| first)
    }

    /// The bytes of one group, and the count of its elements.
    fn group(&self, group: usize) -> (Input<'a>, usize) {
        let start = group.checked_sub(1).map_or(0, |before| self.directory[before].1);
        (Input(&self.groups[start..self.directory[group].1]), (self.count - group * GROUP).min(GROUP))
    }

    fn check_last(&self, group: usize, last: Position) -> Result<()> {
        if last >= self.group_end(group) || (group + 1 == self.groups() && last != self.last) {
            return Err(malformed("a group leaves its range of positions"));
        }
        Ok(())
    }

    /// Appends the positions of one group, and returns the rest of its bytes and the count of its elements.
    fn unpack_positions(&self, group: usize, out: &mut impl Extend<Position>) -> Result<(Input<'a>, usize)> {
        let (mut input, count) = self.group(group);
        let last = numbers::take_positions(&mut input, self.directory[group].0, count, out)?;
        self.check_last(group, last)?;
        Ok((input, count))
    }

    /// Appends the elements of one group.
    pub fn unpack_group(&self, group: usize, out: &mut Elements) -> Result<()> {
        let (mut input, count) = self.unpack_positions(group, &mut out.positions)?;
        values::take(self.dtype, &mut input, count, &mut out.values)?;
        input.finish()
    }

    /// Copies out the value at `position`, if there is one.
    pub fn lookup(&self, position: Position, value: &mut [u8]) -> Result<()> {
        let mut search = Search { position, before: 0, is_found: false };
        let (mut input, count) = self.unpack_positions(self.group_of(position), &mut search)?;
        if search.is_found {
            let mut values = Vec::new();
            values::take(self.dtype, &mut input, count, &mut values)?;
            input.finish()?;
            value.copy_from_slice(&values[search.before * value.len()..][..value.len()]);
        }
        Ok(())
    }

    /// The elements of the groups that could hold a part of `positions`, which is not empty.
    pub fn unpack_around(&self, positions: &Range<Position>) -> Result<Elements> {
        let mut groups = self.group_of(positions.start)..self.group_of(positions.end - 1) + 1;
        let mut elements = Elements::with_capacity(self.dtype.width(), groups.len() * GROUP);
        groups.try_for_each(|group| self.unpack_group(group, &mut elements))?;
        Ok(elements)
    }

    /// Appends all the elements.
    pub fn unpack(&self, out: &mut Elements) -> Result<()> {
        out.positions.reserve(self.count);
        out.values.reserve(self.count * out.width);
        (0..self.groups()).try_for_each(|group| self.unpack_group(group, out))
    }

    /// Replaces `out` with all the elements, unless they lie too far apart. Returns whether it did.
    pub fn unpack_close(&self, out: &mut CloseElements) -> Result<bool> {
        let first = self.directory[0].0;
        if self.last - first > u32::MAX.into() {
            return Ok(false);
        }
        out.first = first;
        out.width = self.dtype.width();
        out.distances.resize(self.count, 0);
        out.values.clear();
        for (group, distances) in out.distances.chunks_mut(GROUP).enumerate() {
            let (mut input, count) = self.group(group);
            let last =
                numbers::take_distances(&mut input, (self.directory[group].0 - first) as u32, distances)?;
            self.check_last(group, Position(first.0.saturating_add(last.0)))?;
            values::take(self.dtype, &mut input, count, &mut out.values)?;
            input.finish()?;
        }
        Ok(true)
    }
}

/// Looks for one position among those that go by, and keeps none.
struct Search {
    position: Position,
    before: usize,
    is_found: bool,
}

impl Extend<Position> for Search {
    fn extend<I: IntoIterator<Item = Position>>(&mut self, positions: I) {
        for position in positions {
            self.before += usize::from(position < self.position);
            self.is_found |= position == self.position;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn unpack_close(packed: &Packed<'_>) -> Result<Option<Elements>> {
        let mut close = CloseElements::default();
        Ok(packed.unpack_close(&mut close)?.then(|| Elements {
            positions: close.distances.iter().map(|&distance| close.first + u128::from(distance)).collect(),
            values: close.values,
            width: close.width,
        }))
    }

    fn round_trip(dtype: DType, elements: &Elements) -> Result<usize> {
        let bytes = pack(dtype, elements, 0..elements.len());
        let (first, last) = (elements.positions[0], elements.positions[elements.len() - 1]);
        let packed = Packed::open(dtype, first, last, &bytes)?;
        let mut back = Elements::new(dtype.width());
        packed.unpack(&mut back)?;
        assert_eq!(back, *elements, "{dtype}");
        let expected = (last - first < 1 << 32).then_some(back);
        assert_eq!(unpack_close(&packed)?, expected, "{dtype}");
        Ok(bytes.len())
    }

    #[test]
    fn any_gaps_and_any_bits_come_back() -> Result<()> {
        let mut rng = StdRng::seed_from_u64(2);
        for gap_bits in 0..=118 {
            for &dtype in DType::ALL {
                let mut elements = Elements::new(dtype.width());
                let mut position = 0;
                let mask = [u128::MAX, 3, 0xff80_ff80_ff80_ff80, 0xc7c0_0000][gap_bits % 4];
                for _ in 0..rng.random_range(1..300) {
                    position += rng.random_range(1..=1u128 << gap_bits);
                    let bits = rng.random::<u128>() & if dtype == DType::Bool { 1 } else { mask };
                    elements.push(Position(position), &bits.to_le_bytes());
                }
                round_trip(dtype, &elements)?;
            }
        }
        Ok(())
    }

    /// Two full groups and a short one, with one gap of `gap` in the second.
    fn run_with_gap(first: u128, gap: u128) -> Elements {
        let mut elements = Elements::new(1);
        (0..300).for_each(|at| elements.push(Position(first + 3 * at + gap * u128::from(at > 200)), &[1]));
        elements
    }

    #[test]
    fn runs_come_back_on_either_side_of_the_widest_close_span() -> Result<()> {
        for first in [0, u128::from(u64::MAX) - 400, 1 << 120] {
            for gap in [0, (1 << 24) - 3, 1 << 24, (1 << 32) - 898, (1 << 32) - 897] {
                round_trip(DType::U8, &run_with_gap(first, gap))?;
            }
        }
        Ok(())
    }

    #[test]
    fn both_decoders_refuse_damaged_bytes_or_read_them_alike() -> Result<()> {
        for gap in [1000, (1 << 24) - 3, (1 << 32) - 898] {
            let elements = run_with_gap(7, gap);
            let sound = pack(DType::U8, &elements, 0..elements.len());
            for bit in 0..8 * sound.len() {
                let mut bytes = sound.clone();
                bytes[bit / 8] ^= 1 << (bit % 8);
                let Ok(packed) = Packed::open(DType::U8, Position(7), elements.positions[299], &bytes) else {
                    continue;
                };
                let mut full = Elements::new(1);
                let expected = packed.unpack(&mut full).map(|()| Some(full));
                assert_eq!(unpack_close(&packed).ok(), expected.ok(), "bit {bit}");
            }
        }
        Ok(())
    }

    #[test]
    fn a_full_run_of_small_counts_takes_bits_not_bytes() -> Result<()> {
        let mut elements = Elements::new(4);
        (0..4096u16).for_each(|at| elements.push(Position(at.into()), &f32::from(1 + at % 4).to_le_bytes()));
        assert!(round_trip(DType::F32, &elements)? < 4096 * 3 / 8);
        Ok(())
    }
}
