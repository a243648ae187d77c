//! The dense layout: a block is a tile of a grid, keyed by its row-major number.
//!
//! A tile is clipped at the far edge of every axis but the first, where it is padded with zeros so that the
//! tensor can grow. A tile without a set bit is not stored.

mod bands;
mod grid;
mod merge;
mod patch;
mod plan;
mod read;
mod strip;
mod write;

use std::ops::Range;

use async_trait::async_trait;
use grid::Grid;
use twox_hash::XxHash3_128;

use super::{Draft, Elements, Layout, Merge, Output, Region, Source, Strided};
use crate::{
    error::{Result, ensure},
    schema::{Dims, Schema, Shape},
    store::{Entry, Summary, Tree, Writer},
    transform::{Bounds, Index, Transform},
};

pub(super) struct Dense {
    schema: Schema,
    grid: Grid,
    width: usize,
}

impl Dense {
    pub fn new(schema: &Schema) -> Self {
        let grid = Grid::new(schema.shape(), schema.tile().unwrap_or_default());
        Self { schema: schema.clone(), grid, width: schema.dtype().width() }
    }

    fn tile_bytes(&self) -> usize {
        self.grid.volume * self.width
    }

    /// Checks that a block has the length of its tile, which makes every offset in that tile safe.
    fn check(&self, entry: &Entry, block: &[u8]) -> Result<()> {
        let (found, expected) = (block.len(), self.grid.len(entry.first) * self.width);
        ensure!(
            entry.first == entry.last && entry.first <= u64::MAX.into(),
            Corrupt,
            "its key is not a tile's"
        );
        ensure!(found == expected, Corrupt, "it has {found} bytes, and its tile {expected}");
        Ok(())
    }

    /// The count of nonzeros and the fingerprint of a tile, unless it has no bit set.
    fn describe(&self, key: u128, tile: &[u8]) -> Option<(u64, u128)> {
        let nonzeros = self.schema.dtype().count_nonzeros(tile);
        let is_blank = nonzeros == 0 && tile.iter().fold(0, |any, byte| any | byte) == 0;
        (!is_blank).then(|| (nonzeros, XxHash3_128::oneshot_with_seed(key as u64, tile)))
    }
}

#[async_trait]
impl Layout for Dense {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn position(&self, coord: &[u64]) -> u128 {
        self.grid.position(coord)
    }

    fn unravel(&self, position: u128, coord: &mut [u64]) {
        self.grid.unravel(position, coord);
    }

    fn is_row_major(&self) -> bool {
        false
    }

    fn lists_zeros(&self) -> bool {
        true
    }

    fn key(&self, position: u128) -> u128 {
        position >> Grid::OFFSET_BITS
    }

    fn positions(&self, key: u128) -> Range<u128> {
        let start = key.min(u64::MAX.into()) << Grid::OFFSET_BITS;
        start..start + self.grid.len(key) as u128
    }

    fn key_bounds(&self, bounds: &Bounds) -> Result<Option<Bounds>> {
        let (low, high) = bounds.hull();
        let tiles = |axis: usize| low[axis] / self.grid.tile[axis]..high[axis] / self.grid.tile[axis] + 1;
        let count = |axis: usize| if axis == 0 { tiles(0).end } else { self.grid.counts[axis] };
        let grid = Shape::new((0..low.len()).map(count).collect::<Dims>())?;
        let selection: Vec<Index> = (0..low.len()).map(|axis| tiles(axis).into()).collect();
        Ok(Transform::identity(&grid).slice(selection)?.bounds())
    }

    fn covers(&self, region: &Region, entry: &Entry) -> bool {
        let (low, high) = region.bounds.hull();
        let volume: u128 = low.iter().zip(&high).map(|(low, high)| u128::from(high - low) + 1).product();
        let (origin, sides) = self.grid.tile_of(entry.first);
        let inside = |axis: usize| {
            low[axis] <= origin[axis] && origin[axis].saturating_add(sides[axis] - 1) <= high[axis]
        };
        region.is_ordered && volume == region.view.shape().size() && (0..low.len()).all(inside)
    }

    fn lookup(&self, entry: &Entry, block: &[u8], position: u128, value: &mut [u8]) -> Result<()> {
        self.check(entry, block)?;
        let stored = block.chunks_exact(self.width).nth(Grid::offset(position));
        stored.iter().for_each(|stored| value.copy_from_slice(stored));
        Ok(())
    }

    fn decode(&self, entry: &Entry, block: &[u8], _: Option<&Bounds>, out: &mut Elements) -> Result<()> {
        self.check(entry, block)?;
        for (position, value) in self.positions(entry.first).zip(block.chunks_exact(self.width)) {
            if value.iter().any(|&byte| byte != 0) {
                out.push(position, value);
            }
        }
        Ok(())
    }

    fn summarize(&self, entry: &Entry, block: &[u8]) -> Result<(u64, u128)> {
        self.check(entry, block)?;
        Ok(self.describe(entry.first, block).unwrap_or_default())
    }

    fn prefers_reading(&self, size: u128, stored: &Summary) -> bool {
        size / 8 <= u128::from(stored.blocks) * self.grid.volume as u128
    }

    fn cell(&self, _: &Shape, _: &Summary) -> Dims {
        self.grid.tile.clone()
    }

    fn read_cost(&self, view: &Transform, _: &Summary) -> u128 {
        let size = view.shape().size();
        let tiles = view.flat().map_or(size, |stage| plan::most_tiles(&self.grid, stage));
        tiles.saturating_mul(self.tile_bytes().max(4096) as u128).max(size.saturating_mul(self.width as u128))
    }

    async fn read(&self, source: &Source, view: &Transform, out: Output<'_>) -> Result<()> {
        match view.flat() {
            _ if out.bytes.is_empty() => Ok(()),
            Some(stage) => read::read(self, source, stage, out).await,
            None => source.read_pointwise(view, out).await,
        }
    }

    async fn write(&self, draft: &mut Draft, view: &Transform, values: &Strided<'_>) -> Result<()> {
        write::write(self, draft, view, values).await
    }

    async fn merge(&self, writer: &mut Writer, tree: Tree, edits: Merge) -> Result<Tree> {
        merge::merge(self, writer, tree, edits).await
    }
}
