//! Nonzeros as coordinate columns: all the first indices, then all the second ones, and so on.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{
    Compressed,
    offsets::{Distance, Offsets},
};
use crate::{
    buffer::Buffer,
    codec::{CloseElements, Elements, Position},
    error::{Result, err},
    schema::{Dims, Shape},
};

/// A row with fewer elements than this costs more to find than a division for each.
const SHORT_ROW: u128 = 8;

/// How many offsets are divided at a time.
const DIVIDED_AT_ONCE: usize = 128;

/// The bytes of an index. Whoever asks for narrow ones has checked that they hold the shape.
#[derive(Clone, Copy)]
pub(crate) enum IndexWidth {
    Narrow = 4,
    Wide = 8,
}

/// Finished columns.
#[derive(Clone)]
pub(crate) struct Coordinates {
    pub count: usize,
    /// One run of `count` indices for each axis.
    pub indices: Buffer,
    index_width: IndexWidth,
    pub values: Buffer,
}

impl Coordinates {
    pub fn zeroed(rank: usize, count: usize, index_width: IndexWidth, width: usize) -> Result<Self> {
        let column = |width: usize| {
            let buffer = count.checked_mul(width).and_then(Buffer::zeroed);
            buffer.ok_or_else(|| err!(LimitExceeded, "{count} nonzeros cannot fit in memory"))
        };
        Ok(Self { count, indices: column(rank * index_width as usize)?, index_width, values: column(width)? })
    }

    /// The wide columns of ascending row-major offsets in `shape`.
    pub fn of(shape: &Shape, elements: &Elements) -> Result<Self> {
        let mut columns = Self::zeroed(shape.rank(), elements.len(), IndexWidth::Wide, elements.width)?;
        columns.unfilled(shape.rank()).fill(shape, elements, Position(0));
        Ok(columns)
    }

    /// The columns of a matrix. Its values are not copied.
    pub fn of_compressed(matrix: Compressed, index_width: IndexWidth) -> Result<Self> {
        let offsets = cast_slice(&matrix.offsets);
        let columns: &[u32] = cast_slice(&matrix.indices);
        let mut found = Self { values: matrix.values, ..Self::zeroed(2, columns.len(), index_width, 0)? };
        match index_width {
            IndexWidth::Narrow => expand::<u32>(offsets, columns, cast_slice_mut(&mut found.indices)),
            IndexWidth::Wide => expand::<u64>(offsets, columns, cast_slice_mut(&mut found.indices)),
        }
        Ok(found)
    }

    pub(super) fn unfilled(&mut self, rank: usize) -> Unfilled<'_> {
        let column_len = self.count * self.index_width as usize;
        let mut rest: &mut [u8] = &mut self.indices;
        let columns = (0..rank).map(|_| rest.split_off_mut(..column_len).unwrap_or_default()).collect();
        Unfilled { columns, index_width: self.index_width, values: &mut self.values }
    }
}

/// The part of the columns that has yet to be filled.
pub(super) struct Unfilled<'a> {
    columns: Dims<&'a mut [u8]>,
    index_width: IndexWidth,
    values: &'a mut [u8],
}

impl<'a> Unfilled<'a> {
    pub fn split_off(&mut self, count: usize, width: usize) -> Self {
        let index_width = self.index_width;
        let front = |bytes: &mut &'a mut [u8], len: usize| bytes.split_off_mut(..len).unwrap_or_default();
        let columns =
            self.columns.iter_mut().map(|column| front(column, count * index_width as usize)).collect();
        Self { columns, index_width, values: front(&mut self.values, count * width) }
    }

    /// Fills the next rows from ascending positions in a view of `shape` that starts at `origin`.
    pub fn fill(&mut self, shape: &Shape, elements: &Elements, origin: Position) {
        self.fill_from(shape, elements, 0..elements.len(), origin);
    }

    /// Like [`Self::fill`], from a part of the elements.
    pub fn fill_from(&mut self, shape: &Shape, elements: &Elements, part: Range<usize>, origin: Position) {
        let offsets = Offsets::of(&elements.positions[part.clone()], origin);
        self.put(shape, offsets, elements.values_of(part), elements.width);
    }

    /// Like [`Self::fill`].
    pub fn fill_close(&mut self, shape: &Shape, elements: &CloseElements, origin: Position) {
        self.put(shape, Offsets::of_close(elements, origin), &elements.values, elements.width);
    }

    fn put(&mut self, shape: &Shape, offsets: Offsets<'_, impl Distance>, values: &[u8], width: usize) {
        if values.is_empty() {
            return;
        }
        let mut part = self.split_off(offsets.len(), width);
        part.values.copy_from_slice(values);
        match part.index_width {
            IndexWidth::Narrow => unravel::<u32>(shape, offsets, &mut part.columns),
            IndexWidth::Wide => unravel::<u64>(shape, offsets, &mut part.columns),
        }
    }
}

/// An index as it is stored in a column.
trait Stored: Pod {
    fn of(index: u64) -> Self;
}

impl Stored for u32 {
    fn of(index: u64) -> Self {
        index as Self
    }
}

impl Stored for u64 {
    fn of(index: u64) -> Self {
        index
    }
}

/// Fills both columns of coordinates from a matrix's compressed rows.
fn expand<I: Stored>(offsets: &[u64], columns: &[u32], out: &mut [I]) {
    let (row_slots, column_slots) = out.split_at_mut(columns.len());
    for (row, ends) in (0..).zip(offsets.windows(2)) {
        row_slots[ends[0] as usize..ends[1] as usize].fill(I::of(row));
    }
    column_slots.iter_mut().zip(columns).for_each(|(slot, &column)| *slot = I::of(column.into()));
}

/// There is at least one offset.
fn unravel<I: Stored>(shape: &Shape, offsets: Offsets<'_, impl Distance>, columns: &mut [&mut [u8]]) {
    let Some(&row_len) = shape.last() else { return };
    let mut columns: Dims<&mut [I]> = columns.iter_mut().map(|column| cast_slice_mut(column)).collect();
    let last = offsets.get(offsets.len() - 1);
    let has_short_rows = last - offsets.get(0) > u128::from(row_len) * offsets.len() as u128 / SHORT_ROW;
    if has_short_rows && last <= u64::MAX.into() {
        unravel_by_axis(shape, offsets, &mut columns);
    } else {
        unravel_by_row(shape, offsets, &mut columns);
    }
}

/// Divides for each element, with no branch to mispredict. The offsets fit in 64 bits.
fn unravel_by_axis<I: Stored>(shape: &Shape, offsets: Offsets<'_, impl Distance>, columns: &mut [&mut [I]]) {
    let Some((first, rest)) = columns.split_first_mut() else { return };
    let mut quotients = [0; DIVIDED_AT_ONCE];
    for start in (0..offsets.len()).step_by(DIVIDED_AT_ONCE) {
        let members = start..offsets.len().min(start + DIVIDED_AT_ONCE);
        let quotients = &mut quotients[..members.len()];
        quotients.iter_mut().zip(offsets.past(0, members)).for_each(|(slot, offset)| *slot = offset);
        for (column, &len) in rest.iter_mut().zip(&shape[1..]).rev() {
            let len = len.max(1);
            for (quotient, slot) in quotients.iter_mut().zip(&mut column[start..]) {
                *slot = I::of(*quotient % len);
                *quotient /= len;
            }
        }
        first[start..].iter_mut().zip(quotients).for_each(|(slot, quotient)| *slot = I::of(*quotient));
    }
}

fn unravel_by_row<I: Stored>(shape: &Shape, offsets: Offsets<'_, impl Distance>, columns: &mut [&mut [I]]) {
    let Some((last, leading)) = columns.split_last_mut() else { return };
    offsets.for_each_row(shape, |row| {
        for (column, &index) in leading.iter_mut().zip(row.leading) {
            column[row.members.clone()].fill(I::of(index));
        }
        let slots = last[row.members.clone()].iter_mut();
        slots.zip(offsets.past(row.start, row.members)).for_each(|(slot, index)| *slot = I::of(index));
    });
}
