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

/// What a sort can expect to find.
#[derive(Clone, Copy)]
pub(super) enum Disorder {
    Random,
    /// A few ascending runs, one after another.
    Runs,
}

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
    pub(super) fn sort(&mut self, disorder: Disorder) {
        if self.positions.is_sorted() {
            return;
        }
        let extremes = |(low, high): (u128, u128), &position: &u128| (low.min(position), high.max(position));
        let (low, high) = self.positions.iter().fold((u128::MAX, 0), extremes);
        let index_bits = self.len().ilog2() + 1;
        // With the index in its low bits a key is unique, and sorting bare words is several times quicker.
        if (high - low) >> (64 - index_bits) == 0 {
            let key = |(position, index): (&u128, u64)| ((position - low) as u64) << index_bits | index;
            let mut keys: Vec<u64> = self.positions.iter().zip(0..).map(key).collect();
            match disorder {
                Disorder::Random => keys.sort_unstable(),
                Disorder::Runs => keys.sort(),
            }
            let mask = (1 << index_bits) - 1;
            self.permute(keys.iter().map(|key| (low + u128::from(key >> index_bits), (key & mask) as usize)));
        } else {
            let mut keys: Vec<_> = self.positions.iter().copied().zip(0..).collect();
            keys.sort_unstable();
            self.permute(keys.into_iter());
        }
    }

    fn permute(&mut self, order: impl Iterator<Item = (u128, usize)>) {
        with_width!(self.width, W => {
            let values = self.values.as_chunks::<W>().0;
            let place = |(slot, (position, index)): (&mut u128, (u128, usize))| {
                *slot = position;
                values[index]
            };
            self.values = self.positions.iter_mut().zip(order).map(place).collect::<Vec<_>>().into_flattened();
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
