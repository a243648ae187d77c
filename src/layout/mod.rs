//! Which elements a block holds.
//!
//! A [`Layout`] gives every element a [`Position`], its place in storage order, and every block a [`Key`], and knows what
//! is inside a block. It does no I/O. Values are bytes of a known width throughout.

mod boxes;
pub(crate) mod dense;
mod mask;
mod region;
mod slabs;
mod sparse;
mod strided;

use std::ops::Range;

pub(crate) use boxes::boxes_under;
pub(crate) use dense::Dense;
pub(crate) use mask::{Mask, MaskedPart};
pub(crate) use region::Region;
pub(crate) use slabs::AlignedSlabs;
pub(crate) use sparse::Sparse;
pub(crate) use strided::{Strided, row_major_strides};

use crate::{
    codec::{CloseElements, Elements, Position},
    error::Result,
    schema::{Coord, DType, Dims, Schema, Shape, grow_box},
    store::{Entry, Key, Summary},
    transform::{Bounds, Transform},
};

/// How elements fill blocks. Positions and keys do not depend on the length of the first axis.
pub(crate) trait Layout: Send + Sync {
    /// The schema at some version; ignore the length of its first axis.
    fn schema(&self) -> &Schema;

    fn position(&self, coord: &[u64]) -> Position;

    /// Appends the positions of some rows of coordinate columns.
    fn extend_positions(&self, columns: &[&[u64]], rows: Range<usize>, out: &mut Vec<Position>) {
        out.extend(
            rows.map(|row| self.position(&columns.iter().map(|column| column[row]).collect::<Dims>())),
        );
    }

    fn unravel(&self, position: Position, coord: &mut [u64]);

    /// The key in the index under which a position is stored.
    fn key(&self, position: Position) -> Key;

    /// The positions stored under one key.
    fn positions(&self, key: Key) -> Range<Position>;

    /// Where the elements of `view` are stored, unless it is empty.
    fn region(&self, view: &Transform) -> Result<Option<Region>>;

    /// Whether `region` is known to select every position that the block spans.
    fn covers(&self, region: &Region, entry: &Entry) -> bool;

    /// Copies out the value at `position`. If none is stored, `value` is left as it is.
    fn lookup(&self, entry: &Entry, block: &[u8], position: Position, value: &mut [u8]) -> Result<()>;

    /// Appends the block's elements that differ from the background; it may leave out those outside `bounds`.
    fn decode(&self, entry: &Entry, block: &[u8], bounds: Option<&Bounds>, out: &mut Elements) -> Result<()>;

    /// A quicker [`Self::decode`] of a whole block, which replaces `out`. Returns whether the block allows it.
    fn decode_close(&self, _entry: &Entry, _block: &[u8], _out: &mut CloseElements) -> Result<bool> {
        Ok(false)
    }

    /// The count and the fingerprint that the block should have in the index.
    fn summarize(&self, entry: &Entry, block: &[u8]) -> Result<(u64, u128)>;

    /// Appends what the fingerprints of blocks depend on besides the values, for the tensor's own fingerprint.
    fn put_fingerprint_terms(&self, out: &mut Vec<u8>);

    /// The shape of a cell that is about one block's worth of a tensor.
    fn cell(&self, shape: &Shape, stored: &Summary) -> Dims;

    /// Whether writing `value` leaves an element as if it had never been written.
    fn is_background(&self, value: &[u8]) -> bool;

    /// How many elements of a tensor of `shape` are not zero, given the sum of the counts in its index.
    fn nonzeros(&self, _shape: &Shape, counted: u64) -> u64 {
        counted
    }

    /// What an element is where nothing is stored: the fill value.
    fn background(&self) -> &[u8] {
        self.schema().fill_bytes()
    }

    /// Sets every element of `values` to the background.
    fn clear(&self, values: &mut [u8]) {
        if self.schema().has_fill() {
            values.chunks_exact_mut(self.width()).for_each(|value| value.copy_from_slice(self.background()));
        } else {
            values.fill(0);
        }
    }

    /// So many elements of background.
    fn filled(&self, count: usize) -> Vec<u8> {
        self.background().repeat(count)
    }

    fn dtype(&self) -> DType {
        self.schema().dtype()
    }

    fn width(&self) -> usize {
        self.dtype().width()
    }

    fn coord(&self, position: Position) -> Coord {
        let mut coord = Dims::from_elem(0, self.schema().shape().rank());
        self.unravel(position, &mut coord);
        Coord(coord)
    }

    /// The positions stored under a range of keys that is not empty.
    fn positions_under(&self, keys: &Range<Key>) -> Range<Position> {
        self.positions(keys.start).start..self.positions(keys.end - 1).end
    }

    /// The keys under which a range of positions that is not empty is stored.
    fn keys_of(&self, positions: &Range<Position>) -> Range<Key> {
        self.key(positions.start)..self.key(positions.end - 1) + 1
    }

    /// A range of positions that holds the box from `low` to `high`, both included.
    fn positions_between(&self, low: &[u64], high: &[u64]) -> Range<Position> {
        self.position(low)..self.position(high) + 1
    }

    /// Whole blocks' worth of a tensor of `shape`, trailing axes first: up to `elements`, and at least one block.
    fn cell_within(&self, shape: &Shape, stored: &Summary, elements: u64) -> Dims {
        grow_box(&self.cell(shape, stored), shape, elements)
    }
}
