//! Ascending row-major offsets, as either form of decoded elements holds them, and the rows that they fall into.

use std::ops::Range;

use crate::{
    codec::{CloseElements, Position},
    schema::{Dims, Shape},
};

/// A distance from some base.
pub(super) trait Distance: Copy + Ord {
    fn get(self) -> u128;
    fn saturating_step(self, more: u64) -> Self;
}

impl Distance for Position {
    fn get(self) -> u128 {
        self.0
    }

    fn saturating_step(self, more: u64) -> Self {
        Self(self.0.saturating_add(more.into()))
    }
}

impl Distance for u32 {
    fn get(self) -> u128 {
        self.into()
    }

    fn saturating_step(self, more: u64) -> Self {
        self.saturating_add(more.try_into().unwrap_or(Self::MAX))
    }
}

/// Each offset is the wrapping sum of the base and a distance.
#[derive(Clone, Copy)]
pub(super) struct Offsets<'a, D> {
    base: u128,
    distances: &'a [D],
}

/// Consecutive elements that differ only on the last axis.
pub(super) struct Row<'a> {
    /// The indices on all the other axes.
    pub leading: &'a [u64],
    pub members: Range<usize>,
    /// The offset of index 0 on the last axis.
    pub start: u128,
}

impl<'a> Offsets<'a, Position> {
    /// Those of `positions` in a view that starts at `origin`.
    pub fn of(positions: &'a [Position], origin: Position) -> Self {
        Self { base: origin.0.wrapping_neg(), distances: positions }
    }
}

impl<'a> Offsets<'a, u32> {
    /// Those of `elements` in a view that starts at `origin`.
    pub fn of_close(elements: &'a CloseElements, origin: Position) -> Self {
        Self { base: elements.first - origin, distances: &elements.distances }
    }
}

impl<D: Distance> Offsets<'_, D> {
    pub fn len(&self) -> usize {
        self.distances.len()
    }

    pub fn get(&self, index: usize) -> u128 {
        self.base.wrapping_add(self.distances[index].get())
    }

    /// The low 64 bits of how far some of the offsets lie past `start`.
    pub fn past(&self, start: u128, members: Range<usize>) -> impl Iterator<Item = u64> {
        let shift = self.base.wrapping_sub(start) as u64;
        self.distances[members].iter().map(move |distance| (distance.get() as u64).wrapping_add(shift))
    }

    /// Divides for the first element of each row alone. `shape` has some axes.
    pub fn for_each_row(&self, shape: &Shape, mut visit: impl FnMut(Row<'_>)) {
        let last = shape.rank() - 1;
        let mut coord: Dims = Dims::from_elem(0, shape.rank());
        let mut first = 0;
        while let Some(&distance) = self.distances.get(first) {
            let offset = self.get(first);
            shape.unravel(offset, &mut coord);
            let farthest =
                distance.saturating_step(shape[last].saturating_sub(coord[last]).saturating_sub(1));
            let end = first + count_up_to(&self.distances[first..], farthest);
            visit(Row {
                leading: &coord[..last],
                members: first..end,
                start: offset - u128::from(coord[last]),
            });
            first = end;
        }
    }
}

/// How many ascending distances are at most `farthest`. A small count takes few steps.
fn count_up_to<D: Distance>(distances: &[D], farthest: D) -> usize {
    let mut reach = 4;
    while distances.get(reach).is_some_and(|&distance| distance <= farthest) {
        reach *= 4;
    }
    distances[..distances.len().min(reach)].partition_point(|&distance| distance <= farthest)
}
