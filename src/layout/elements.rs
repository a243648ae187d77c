//! A batch of positions and their values, and how to put one in order.

use std::{fmt, ops::Range, str::FromStr};

use super::Layout;
use crate::{
    error::{Error, Result, ensure},
    schema::{parse_name, with_width},
};

/// What to do when a bulk load names a coordinate more than once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Duplicates {
    /// Add the values up. An integer sum that overflows is an error; booleans add as "or".
    #[default]
    Sum,
    /// Keep the last.
    Last,
    /// Refuse the load.
    Error,
}

impl Duplicates {
    /// Every rule.
    pub const ALL: &[Self] = &[Self::Sum, Self::Last, Self::Error];

    /// The name used on the command line and in Python.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Last => "last",
            Self::Error => "error",
        }
    }
}

impl fmt::Display for Duplicates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Duplicates {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        parse_name("rule for duplicates", Self::ALL, Self::name, name)
    }
}

/// Below this many elements, the tables of a radix sort cost more than comparisons.
const RADIX_LEN: usize = 128;

/// Positions, or offsets in a view, with one value of `width` bytes each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Elements {
    pub positions: Vec<u128>,
    pub values: Vec<u8>,
    pub width: usize,
}

impl Elements {
    pub fn new(width: usize) -> Self {
        Self::with_capacity(width, 0)
    }

    pub fn with_capacity(width: usize, count: usize) -> Self {
        Self { positions: Vec::with_capacity(count), values: Vec::with_capacity(count * width), width }
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// How many elements of `width` make a batch of about `bytes`.
    pub fn fitting(bytes: usize, width: usize) -> usize {
        (bytes / (size_of::<u128>() + width)).max(1)
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    pub fn truncate(&mut self, len: usize) {
        self.positions.truncate(len);
        self.values.truncate(len * self.width);
    }

    /// Moves the contents out.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.width))
    }

    #[inline]
    pub fn value(&self, index: usize) -> &[u8] {
        &self.values[index * self.width..][..self.width]
    }

    pub fn values_of(&self, range: Range<usize>) -> &[u8] {
        &self.values[range.start * self.width..range.end * self.width]
    }

    pub fn iter(&self) -> impl Iterator<Item = (u128, &[u8])> + Send {
        self.positions.iter().copied().zip(self.values.chunks_exact(self.width))
    }

    #[inline]
    pub fn push(&mut self, position: u128, value: &[u8]) {
        self.positions.push(position);
        with_width!(self.width, W => self.values.extend_from_slice(&value[..W]));
    }

    pub fn extend(&mut self, other: &Self, range: Range<usize>) {
        self.positions.extend_from_slice(&other.positions[range.clone()]);
        self.values.extend_from_slice(other.values_of(range));
    }

    pub fn append(&mut self, other: Self) {
        if self.is_empty() { *self = other } else { self.extend(&other, 0..other.len()) }
    }

    pub fn drop_front(&mut self, count: usize) {
        self.positions.drain(..count);
        self.values.drain(..count * self.width);
    }

    /// In a sorted batch, the index of the first position that is `position` or more, searching from `start`.
    pub fn seek(&self, start: usize, position: u128) -> usize {
        start + self.positions[start..].partition_point(|&found| found < position)
    }

    /// Keeps the elements for which `keep`, given the position and the value, says so.
    pub fn retain(&mut self, mut keep: impl FnMut(u128, &[u8]) -> bool) {
        let mut kept = 0;
        with_width!(self.width, W => {
            let values = self.values.as_chunks_mut::<W>().0;
            for index in 0..self.positions.len() {
                let (position, value) = (self.positions[index], values[index]);
                (self.positions[kept], values[kept]) = (position, value);
                kept += usize::from(keep(position, &value));
            }
        });
        self.truncate(kept);
    }

    /// Sorts by position, keeping equal positions in the order in which they came.
    pub(super) fn sort(&mut self) {
        if self.positions.is_sorted() {
            return;
        }
        let extremes = |(low, high): (u128, u128), &position: &u128| (low.min(position), high.max(position));
        let (low, high) = self.positions.iter().fold((u128::MAX, 0), extremes);
        // The keys are the top 32 bits of each position's distance from the lowest.
        let shift = (u128::BITS - (high - low).leading_zeros()).saturating_sub(u32::BITS);
        with_width!(self.width, W => {
            let (positions, values) = (&mut self.positions, self.values.as_chunks_mut::<W>().0);
            if shift == 0 {
                // The key tells the position, so the values can travel with it and need not be gathered.
                let keyed = positions.iter().zip(&*values).map(|(position, value)| ((position - low) as u32, *value));
                for ((key, value), slots) in by_key(keyed.collect()).into_iter().zip(positions.iter_mut().zip(values)) {
                    (*slots.0, *slots.1) = (low + u128::from(key), value);
                }
            } else {
                let order = wide_order(positions, low, shift);
                *positions = order.iter().map(|&(_, index)| positions[index]).collect();
                self.values = order.iter().map(|&(_, index)| values[index]).collect::<Vec<_>>().into_flattened();
            }
        });
    }

    /// Leaves one element at each position of a sorted batch.
    pub(super) fn combine(&mut self, rule: Duplicates, layout: &(dyn Layout + 'static)) -> Result<()> {
        let Some(mut last) = self.positions.windows(2).position(|pair| pair[0] == pair[1]) else {
            return Ok(());
        };
        let dtype = layout.dtype();
        with_width!(self.width, W => {
            let values = self.values.as_chunks_mut::<W>().0;
            for index in last + 1..values.len() {
                let (position, value) = (self.positions[index], values[index]);
                let coord = || layout.coord(position);
                if position != self.positions[last] {
                    last += 1;
                    (self.positions[last], values[last]) = (position, value);
                } else if rule == Duplicates::Last {
                    values[last] = value;
                } else {
                    ensure!(rule == Duplicates::Sum, InvalidInput, "coordinate {} is given more than once", coord());
                    let fits = dtype.add(&mut values[last], &value);
                    ensure!(fits, InvalidInput, "the sum of the values given for {} overflows {dtype}", coord());
                }
            }
        });
        self.truncate(last + 1);
        Ok(())
    }
}

/// A stable sort.
fn by_key<T>(mut records: Vec<(u32, T)>) -> Vec<(u32, T)> {
    if records.len() < RADIX_LEN {
        records.sort_by_key(|record| record.0);
    } else {
        radsort::sort_by_key(&mut records, |record| record.0);
    }
    records
}

/// Keys and indices in the order of positions that differ in more bits than a key has.
fn wide_order(positions: &[u128], low: u128, shift: u32) -> Vec<(u32, usize)> {
    let keyed = positions.iter().map(|position| ((position - low) >> shift) as u32).zip(0..);
    let mut order = by_key(keyed.collect());
    for ties in order.chunk_by_mut(|one, other| one.0 == other.0).filter(|ties| ties.len() > 1) {
        ties.sort_by_key(|&(_, index)| positions[index]);
    }
    order
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn a_sort_is_stable_however_far_apart_the_positions_are() {
        let mut rng = StdRng::seed_from_u64(3);
        for (bits, len) in [3, 20, 32, 33, 64, 127].into_iter().flat_map(|bits| [(bits, 50), (bits, 3000)]) {
            // Clusters make ties, both among the keys and among whole positions.
            let centres: Vec<u128> = (0..40).map(|_| rng.random_range(0..1 << bits)).collect();
            let mut pairs: Vec<(u128, u32)> =
                (0..len).map(|at| (centres[rng.random_range(0..40)] ^ rng.random_range(0..8), at)).collect();
            let batch = |pairs: &[(u128, u32)]| {
                let mut elements = Elements::new(4);
                pairs.iter().for_each(|(position, value)| elements.push(*position, &value.to_le_bytes()));
                elements
            };
            let mut elements = batch(&pairs);
            elements.sort();
            pairs.sort_unstable();
            assert!(elements == batch(&pairs), "{len} positions of {bits} bits");
        }
    }
}
