//! The dense layout: a block is a tile of a grid, keyed by its row-major number.
//!
//! A tile is clipped at the far edge of every axis but the first, where it is padded with the background so that
//! the tensor can grow. A tile of nothing but background is not stored.
//!
//! The index counts a tile's nonzeros, or if the background is not zero, its zeros. Either way padding counts for nothing.

mod grid;
mod plan;
mod slice;

use std::ops::Range;

pub(crate) use grid::Grid;
pub(crate) use plan::{Plan, most_tiles};
pub(crate) use slice::{Loop, Rows, TileSlice, walk};
use twox_hash::XxHash3_128;

use super::{Layout, Region};
use crate::{
    codec::{Contents, Elements, Encoded, Position},
    error::{Result, ensure},
    schema::{Dims, Schema, Shape, with_width},
    store::{Entry, Key, Summary},
    transform::{Bounds, Index, Transform},
};

pub(crate) struct Dense {
    schema: Schema,
    pub grid: Grid,
    /// The bytes in an element.
    pub width: usize,
    /// Whether tiles may be stored without their padding, which format 1 cannot do.
    trims: bool,
}

impl Dense {
    pub fn new(schema: &Schema, trims: bool) -> Self {
        let grid = Grid::new(schema.shape(), schema.tile().unwrap_or_default());
        Self { schema: schema.clone(), grid, width: schema.dtype().width(), trims }
    }

    pub fn tile_bytes(&self) -> usize {
        self.grid.volume * self.width
    }

    /// An upper bound on the tiles that a view touches.
    pub fn most_tiles(&self, view: &Transform) -> u128 {
        view.flat().map_or(view.shape().size(), |stage| most_tiles(&self.grid, stage))
    }

    /// Checks that a block has the length of its tile, which makes every offset in that tile safe.
    pub fn check(&self, entry: &Entry, block: &[u8]) -> Result<()> {
        let is_tile = entry.first == entry.last && entry.first.0 <= u64::MAX.into();
        ensure!(is_tile, Corrupt, "its key is not a tile's");
        let expected = self.grid.len(entry.first) * self.width;
        ensure!(block.len() == expected, Corrupt, "it has {} bytes, and its tile {expected}", block.len());
        Ok(())
    }

    /// The count and the fingerprint of a tile, unless it is all background.
    pub fn describe(&self, key: Key, tile: &[u8]) -> Option<(u64, u128)> {
        let nonzeros = self.dtype().count_nonzeros(tile);
        let count = if self.counts_zeros() { (tile.len() / self.width) as u64 - nonzeros } else { nonzeros };
        // Bytes equal themselves one element later only if all elements are the same.
        let is_background =
            count == 0 && tile.starts_with(self.background()) && tile.starts_with(&tile[self.width..]);
        (!is_background).then(|| (count, XxHash3_128::oneshot_with_seed(key.0 as u64, tile)))
    }

    fn counts_zeros(&self) -> bool {
        !self.dtype().is_zero(self.background())
    }

    /// A tile as it is stored.
    pub fn encode<'a>(&self, key: Key, tile: &'a [u8]) -> Result<Encoded<'a>> {
        let contents = Contents::Tile { dtype: self.dtype(), sides: &self.grid.tile_of(key).1 };
        let encoded = Encoded::new(tile, &contents, self.schema.compression())?;
        Ok(if self.trims { encoded.trimmed(self.width) } else { encoded })
    }

    /// The keys of all the tiles that could hold something within `bounds`.
    fn key_bounds(&self, bounds: &Bounds) -> Result<Option<Bounds>> {
        let (low, high) = bounds.hull();
        let tiles = |axis: usize| low[axis] / self.grid.tile[axis]..high[axis] / self.grid.tile[axis] + 1;
        let count = |axis: usize| if axis == 0 { tiles(0).end } else { self.grid.counts[axis] };
        let grid = Shape::new((0..low.len()).map(count).collect::<Dims>())?;
        let selection: Vec<Index> = (0..low.len()).map(|axis| tiles(axis).into()).collect();
        Ok(Transform::identity(&grid).slice(selection)?.bounds())
    }
}

impl Layout for Dense {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn position(&self, coord: &[u64]) -> Position {
        self.grid.position(coord)
    }

    fn unravel(&self, position: Position, coord: &mut [u64]) {
        self.grid.unravel(position, coord);
    }

    fn key(&self, position: Position) -> Key {
        Grid::key_of(position)
    }

    fn positions(&self, key: Key) -> Range<Position> {
        let start = Grid::start_of(key);
        start..start + self.grid.len(key) as u128
    }

    fn region(&self, view: &Transform) -> Result<Option<Region>> {
        let Some(bounds) = view.bounds() else { return Ok(None) };
        Ok(self.key_bounds(&bounds)?.map(|keys| Region::keyed(view, bounds, keys)))
    }

    fn covers(&self, region: &Region, entry: &Entry) -> bool {
        let (low, high) = region.bounds.hull();
        let (origin, sides) = self.grid.tile_of(entry.first);
        let is_inside = |axis: usize| {
            low[axis] <= origin[axis] && origin[axis].saturating_add(sides[axis] - 1) <= high[axis]
        };
        region.is_box() && (0..low.len()).all(is_inside)
    }

    fn lookup(&self, entry: &Entry, block: &[u8], position: Position, value: &mut [u8]) -> Result<()> {
        self.check(entry, block)?;
        if let Some(stored) = block.chunks_exact(self.width).nth(Grid::offset(position)) {
            value.copy_from_slice(stored);
        }
        Ok(())
    }

    fn decode(&self, entry: &Entry, block: &[u8], _: Option<&Bounds>, out: &mut Elements) -> Result<()> {
        self.check(entry, block)?;
        let start = Grid::start_of(entry.first);
        with_width!(self.width, W => {
            let background = self.background().as_chunks::<W>().0[0];
            for (offset, value) in block.as_chunks::<W>().0.iter().enumerate() {
                if *value != background {
                    out.push(start + offset as u128, value);
                }
            }
        });
        Ok(())
    }

    fn summarize(&self, entry: &Entry, block: &[u8]) -> Result<(u64, u128)> {
        self.check(entry, block)?;
        Ok(self.describe(entry.first, block).unwrap_or_default())
    }

    fn put_fingerprint_terms(&self, out: &mut Vec<u8>) {
        out.push(1);
        out.extend(self.grid.tile.iter().flat_map(|side| side.to_le_bytes()));
        if self.schema.has_fill() {
            out.extend_from_slice(self.background());
        }
    }

    fn is_background(&self, value: &[u8]) -> bool {
        value == self.background()
    }

    fn nonzeros(&self, shape: &Shape, counted: u64) -> u64 {
        if self.counts_zeros() { (shape.size() as u64).saturating_sub(counted) } else { counted }
    }

    fn cell(&self, _: &Shape, _: &Summary) -> Dims {
        self.grid.tile.clone()
    }
}
