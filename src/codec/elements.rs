//! A batch of positions and their values.

use std::ops::Range;

use super::Position;
use crate::schema::with_width;

/// A loop gets through this many elements in well under a millisecond.
const PIECE: usize = 4096;

/// Positions with one value of `width` bytes each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Elements {
    pub positions: Vec<Position>,
    pub values: Vec<u8>,
    pub width: usize,
}

/// Elements that all lie within 2^32 positions of the first. Loops over 32 bits vectorise, and those over 128 do not.
#[derive(Default)]
pub(crate) struct CloseElements {
    pub first: Position,
    /// How far each position is from the first.
    pub distances: Vec<u32>,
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
        (bytes / (size_of::<Position>() + width)).max(1)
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

    pub fn iter(&self) -> impl Iterator<Item = (Position, &[u8])> + Send {
        self.positions.iter().copied().zip(self.values.chunks_exact(self.width))
    }

    /// The elements in pieces, between which a long loop can let other work run.
    pub fn pieces(&self) -> impl Iterator<Item = impl Iterator<Item = (Position, &[u8])> + Send> + Send {
        let pieces = self.positions.chunks(PIECE).zip(self.values.chunks(PIECE * self.width));
        pieces.map(|(positions, values)| positions.iter().copied().zip(values.chunks_exact(self.width)))
    }

    #[inline]
    pub fn push(&mut self, position: Position, value: &[u8]) {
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
    pub fn seek(&self, start: usize, position: Position) -> usize {
        start + self.positions[start..].partition_point(|&found| found < position)
    }

    /// Keeps the elements for which `keep`, given the position and the value, says so.
    pub fn retain(&mut self, mut keep: impl FnMut(Position, &[u8]) -> bool) {
        let mut kept = 0;
        with_width!(self.width, W => {
            let values = self.values.as_chunks_mut::<W>().0;
            for index in 0..self.positions.len() {
                let position = self.positions[index];
                let value = values[index];
                self.positions[kept] = position;
                values[kept] = value;
                kept += usize::from(keep(position, &value));
            }
        });
        self.truncate(kept);
    }

    /// In a sorted batch, the first index from `start` on whose position the next element has too.
    pub fn find_repeat(&self, start: usize) -> Option<usize> {
        self.positions[start..].windows(2).position(|pair| pair[0] == pair[1]).map(|at| start + at)
    }
}
