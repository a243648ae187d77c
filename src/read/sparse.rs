//! Reads a view of a sparse tensor: as an array by scattering its nonzeros, or as a short run.

use std::sync::Arc;

use async_trait::async_trait;
use smallvec::SmallVec;

use super::{Blocks, Compressed, Coordinates, IndexWidth, Output, ReadLayout, Scan, matrix};
use crate::{
    codec::{Elements, Position},
    error::Result,
    exec::Pace,
    layout::{Layout, Region, Sparse},
    schema::Dims,
    store::{Cursor, Entry, Reuse, Summary},
    transform::Transform,
};

/// The most blocks that a short run lies in.
const RUN_BLOCKS: usize = 2;

/// From this many elements on, listed rows or columns are worth a table each.
const LEAST_FOR_TABLES: u128 = 1 << 10;

#[async_trait]
impl ReadLayout for Sparse {
    async fn read(&self, blocks: &Blocks, view: &Transform, mut out: Output<'_>) -> Result<()> {
        out.clear(self);
        let shape = view.shape();
        if shape.rank() != 2 || shape.size() < LEAST_FOR_TABLES || view.listed_indices() == 0 {
            return self.scatter_nonzeros(blocks, view, out.bytes).await;
        }
        // However full a slab is, its CSR form fits in a batch, and the copy that puts its rows in order.
        let elements = blocks.store.budget().batch_bytes() / (2 * (size_of::<u32>() + self.width()));
        for selection in view.slabs(elements.max(1) as u64) {
            let slab = view.slice(selection)?;
            let bytes =
                out.bytes.split_off_mut(..slab.shape().dense_bytes(self.width())?).unwrap_or_default();
            match matrix::read(self, blocks, &slab).await? {
                Some(matrix) => matrix.scatter(bytes, self.width()),
                None => self.scatter_nonzeros(blocks, &slab, bytes).await?,
            }
        }
        Ok(())
    }

    fn read_cost(&self, view: &Transform, stored: &Summary) -> u128 {
        let passed = view.bounds().map_or(0.0, |bounds| {
            let (low, high) = bounds.hull();
            (self.position(&high) - self.position(&low)) as f64 / view.source_shape().size() as f64
        });
        view.shape().size().saturating_add((passed * stored.nonzeros as f64) as u128).saturating_mul(16)
    }

    fn prefers_reading(&self, _: u128, _: &Summary) -> bool {
        false
    }

    /// A block spans the positions between its elements too, and those may be nearly all.
    async fn may_hold(&self, blocks: &Blocks, entry: &Entry, region: &Region) -> Result<bool> {
        if self.covers(region, entry) {
            return Ok(true);
        }
        let mut inside = Elements::new(self.width());
        let decode = |block: &[u8]| self.decode(entry, block, Some(&region.bounds), &mut inside);
        blocks.store.visit_one(entry, Reuse::Likely, decode).await?;
        Ok(!inside.is_empty())
    }

    async fn compressed(&self, blocks: &Blocks, view: &Transform) -> Result<Option<Compressed>> {
        matrix::read(self, blocks, view).await
    }

    /// A row, or any other run of positions, that lies in a block or two.
    async fn short_run(
        &self,
        blocks: &Blocks,
        view: &Transform,
        index_width: IndexWidth,
    ) -> Result<Option<Coordinates>> {
        let store = &blocks.store;
        let mut room = store.profile().unplanned_elements;
        let Some(run) = view.run().filter(|_| room > 0) else { return Ok(None) };
        let run = Position(run.start)..Position(run.end);
        let end = self.key(run.end);
        let mut next = self.key(run.start);
        let mut cursor = Cursor::new(blocks.tree);
        let mut entries = SmallVec::<[_; RUN_BLOCKS]>::new();
        while next < end {
            let Some(entry) = cursor.seek(store, next).await?.filter(|entry| entry.first < end) else {
                break;
            };
            if entries.len() == RUN_BLOCKS || entry.summary.nonzeros > room {
                return Ok(None);
            }
            next = entry.last + 1;
            room -= entry.summary.nonzeros;
            entries.push(entry);
        }
        let mut pieces = SmallVec::<[_; RUN_BLOCKS]>::new();
        for entry in &entries {
            let decode = |block: &[u8]| {
                let elements = self.open(entry, block)?.unpack_around(&run)?;
                pieces.push((elements.seek(0, run.start)..elements.seek(0, run.end), elements));
                Ok(())
            };
            store.visit_one(entry, Reuse::Likely, decode).await?;
        }
        let shape = view.shape();
        let count = pieces.iter().map(|(inside, _)| inside.len()).sum();
        let mut coordinates = Coordinates::zeroed(shape.rank(), count, index_width, self.width())?;
        let mut unfilled = coordinates.unfilled(shape.rank());
        for (inside, elements) in &pieces {
            unfilled.fill_from(shape, elements, inside.clone(), run.start);
        }
        drop(unfilled);
        Ok(Some(coordinates))
    }
}

impl Sparse {
    /// Copies each nonzero of a view to its place among zeros.
    async fn scatter_nonzeros(&self, blocks: &Blocks, view: &Transform, out: &mut [u8]) -> Result<()> {
        let Some(region) = self.region(view)?.map(Arc::new) else { return Ok(()) };
        let mut scan = Scan::new(blocks.clone(), Arc::clone(&region));
        let mut coord = Dims::new();
        let mut pace = Pace::default();
        let width = self.width();
        let mut put =
            |offset: u128, value: &[u8]| out[offset as usize * width..][..width].copy_from_slice(value);
        while !scan.is_done() {
            let batch = scan.next_elements(self).await?;
            pace.tick().await;
            for piece in batch.pieces() {
                for (position, value) in piece {
                    match region.run_start {
                        Some(start) => put(position - start, value),
                        None => {
                            region.offsets(self, position, &mut coord).for_each(|offset| put(offset, value))
                        }
                    }
                }
                pace.tick().await;
            }
        }
        Ok(())
    }
}
