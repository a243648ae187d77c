//! The elements that a draft writes.
//!
//! They are applied in this order: regions to *clear*, whole *blocks*, *edits* of single elements, and *patches* of
//! tiles that are written in part. A write that would land under an earlier one joins that one instead, so the last
//! write always wins.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use super::{
    Twin, WriteLayout,
    blocks::{Block, WholeBlocks},
    clears::Clears,
    edits::Edits,
    hull::Hull,
    patch::Patches,
};
use crate::{
    codec::{Elements, Position},
    error::Result,
    exec::Pace,
    layout::{Layout, Region, Strided},
    schema::{Dims, MAX_WIDTH},
    sort::{Repeats, Sorted},
    store::{Key, Staging, Store, Tree},
    transform::Transform,
};

/// How many elements are written one by one between looks at the clock.
const STEP: usize = 1 << 16;

pub(crate) struct WriteBuffer {
    pub(super) layout: Arc<dyn Layout>,
    pub(super) clears: Clears,
    pub(super) blocks: WholeBlocks,
    pub(super) edits: Edits,
    pub(super) patches: Patches,
    /// `None` until an element is written.
    pub(super) hull: Option<Hull>,
    /// Whether anything is written other than regions of background.
    pub(super) has_values: bool,
    /// Holds every block, edit and patch that lies in no cleared region.
    uncleared: Option<Hull>,
    /// The segments to which it writes ahead of the commit.
    pub staging: Staging,
    /// The blocks that it may name in place of writing their bytes again.
    pub(super) twin: Twin,
}

impl WriteBuffer {
    pub(super) fn new(write_layout: &Arc<dyn WriteLayout>, staging: Staging) -> Self {
        let layout: Arc<dyn Layout> = write_layout.clone();
        let store = staging.store();
        Self {
            clears: Clears::new(store),
            blocks: WholeBlocks::new(store, write_layout),
            edits: Edits::new(store, layout.dtype()),
            patches: Patches::new(store, &layout),
            hull: None,
            has_values: false,
            uncleared: None,
            layout,
            staging,
            twin: Twin::new(Tree::default()),
        }
    }

    pub fn store(&self) -> &Arc<Store> {
        self.staging.store()
    }

    /// Notes that elements are written in the box from `low` to `high`, both included.
    pub fn touch(&mut self, low: &[u64], high: &[u64]) {
        self.has_values = true;
        self.cover(low, high);
    }

    fn cover(&mut self, low: &[u64], high: &[u64]) {
        Hull::cover(&mut self.hull, low, high);
        Hull::cover(&mut self.uncleared, low, high);
    }

    /// Notes that the elements of a view are written.
    pub(super) fn touch_view(&mut self, view: &Transform) {
        if let Some(bounds) = view.bounds() {
            let (low, high) = bounds.hull();
            self.cover(&low, &high);
        }
    }

    /// Whether the box from `low` to `high` may hold something that is written.
    pub(super) fn may_touch(&self, low: &[u64], high: &[u64]) -> bool {
        self.hull.as_ref().is_some_and(|hull| hull.meets(low, high))
    }

    /// The highest index written on the first axis.
    pub(super) fn last_row(&self) -> Option<u64> {
        self.hull.as_ref()?.high.first().copied()
    }

    /// Writes one element, without I/O. Call [`Self::spill`] if the buffer then [is over](Self::is_over).
    pub fn set(&mut self, coord: &[u64], value: [u8; MAX_WIDTH]) {
        self.touch(coord, coord);
        let position = self.layout.position(coord);
        if self.patches.covers(position) {
            self.patches.set(position, &value[..self.layout.width()]);
        } else {
            self.edits.set(position, value);
        }
    }

    /// The bytes that it holds in memory.
    pub(super) fn memory(&self) -> usize {
        self.blocks.memory() + self.edits.memory() + self.patches.memory()
    }

    pub fn is_over(&self) -> bool {
        self.edits.is_over() || self.patches.is_over()
    }

    pub async fn spill(&mut self) -> Result<()> {
        if self.patches.is_over() {
            self.spill_patches().await?;
        }
        self.edits.pack_recent().await
    }

    pub(super) async fn spill_patches(&mut self) -> Result<()> {
        if self.patches.has_too_many_parts() {
            self.dissolve_patches(Key::ALL).await
        } else {
            self.patches.spill().await
        }
    }

    /// Turns the patches within `keys` into edits.
    pub(super) async fn dissolve_patches(&mut self, keys: Range<Key>) -> Result<()> {
        let full = Elements::fitting(self.store().budget().batch_bytes() / 8, self.layout.width());
        let mut batch = Elements::new(self.layout.width());
        let mut pace = Pace::default();
        for key in self.patches.keys(keys) {
            if let Some(patch) = self.patches.get(key).await? {
                patch.list(self.layout.positions(key).start, &mut batch);
            }
            self.patches.remove(key);
            if batch.len() >= full {
                self.edits.put_ascending(batch.take()).await?;
            }
            pace.tick().await;
        }
        self.edits.put_ascending(batch).await
    }

    /// Writes elements in any order, of which the last at each position wins.
    ///
    /// They must have been [touched](Self::touch) or [cleared](Self::clear).
    pub(super) async fn put(&mut self, mut elements: Elements) -> Result<()> {
        if elements.is_empty() {
            return Ok(());
        }
        if self.patches.is_empty() {
            return self.edits.put(elements).await;
        }
        // In order, each patch is written once, and so spills once.
        Repeats::KeepLast.sort(&mut elements)?;
        let mut unpatched = Elements::new(elements.width);
        for (position, value) in elements.iter() {
            if !self.patches.covers(position) {
                unpatched.push(position, value);
                continue;
            }
            self.patches.set(position, value);
            if self.patches.is_over() {
                self.spill_patches().await?;
            }
        }
        self.edits.put_ascending(unpatched).await
    }

    /// Like [`Self::put`], for all that comes out of a sort.
    pub async fn put_sorted(&mut self, sorted: Sorted) -> Result<()> {
        if !sorted.few.is_empty() && !self.patches.is_empty() {
            return self.put(sorted.few).await;
        }
        self.dissolve_patches(Key::ALL).await?;
        self.edits.put_sorted(sorted).await
    }

    /// Writes whole blocks, under whose keys there are no edits.
    pub(super) async fn put_blocks(
        &mut self,
        blocks: impl IntoIterator<Item = (Key, Block)> + Send,
    ) -> Result<()> {
        for (key, block) in blocks {
            self.patches.remove(key);
            self.blocks.insert(key, block);
        }
        if self.blocks.is_over() {
            self.blocks.spill(&mut self.staging, &mut self.twin).await?;
        }
        Ok(())
    }

    /// Writes each element of a view that is not empty, in row-major order, unless `skip` says so of its value.
    pub(super) async fn put_pointwise(
        &mut self,
        view: &Transform,
        values: &Strided<'_>,
        mut skip: impl FnMut(&[u8]) -> bool + Send,
    ) -> Result<()> {
        let width = self.layout.width();
        let full = Elements::fitting(self.store().budget().batch_bytes(), width);
        let mut coord: Dims = Dims::from_elem(0, view.shape().rank());
        let mut source: Dims = Dims::from_elem(0, view.source_shape().rank());
        let mut batch = Elements::new(width);
        let mut pace = Pace::default();
        let mut has_more = true;
        while has_more {
            for _ in 0..STEP {
                let value = values.at(values.index(&coord), width);
                if !skip(value) {
                    view.source_of(&coord, &mut source);
                    batch.push(self.layout.position(&source), value);
                }
                has_more = view.shape().advance(&mut coord);
                if !has_more {
                    break;
                }
            }
            if batch.len() >= full || !has_more {
                self.put(batch.take()).await?;
            }
            pace.tick().await;
        }
        Ok(())
    }

    /// Writes, one by one, the elements of a view whose flags are set.
    pub(super) async fn put_flagged(
        &mut self,
        view: &Transform,
        values: &Strided<'_>,
        flags: &[u8],
    ) -> Result<()> {
        let mut flags = flags.iter();
        self.put_pointwise(view, values, |_| flags.next() == Some(&0)).await
    }

    /// Writes the background, at the cost of what they replace.
    pub(super) async fn clear(&mut self, view: &Transform) -> Result<()> {
        let Some(region) = self.layout.region(view)? else { return Ok(()) };
        let (low, high) = region.bounds.hull();
        Hull::cover(&mut self.hull, &low, &high);
        self.cancel(&region).await?;
        self.clears.insert(region);
        Ok(())
    }

    /// Turns the blocks, edits and patches within `region` into background.
    pub(super) async fn cancel(&mut self, region: &Region) -> Result<()> {
        let (low, high) = region.bounds.hull();
        let meets_uncleared = self.uncleared.as_ref().is_some_and(|hull| hull.meets(&low, &high));
        if !meets_uncleared && !self.clears.may_meet(&low, &high) {
            return Ok(());
        }
        let width = self.layout.width();
        let span = region.positions(&*self.layout);
        self.dissolve_patches(self.layout.keys_of(&span)).await?;
        let mut written = self.written_positions(span);
        let mut pace = Pace::default();
        while let Some(mut positions) = written.next(self).await? {
            positions.retain(|&position: &Position| region.contains(&self.layout.coord(position)));
            let values = self.layout.filled(positions.len());
            self.edits.put(Elements { positions, values, width }).await?;
            pace.tick().await;
        }
        Ok(())
    }

    /// Those of `keys` under which there are edits.
    pub(super) async fn edited_keys(&self, keys: Range<Key>) -> Result<BTreeSet<Key>> {
        let mut edits = self.edits.merge(self.layout.positions_under(&keys));
        let mut edited = BTreeSet::new();
        while let Some(mut batch) = edits.next().await? {
            batch.positions.dedup_by_key(|position| self.layout.key(*position));
            edited.extend(batch.positions.iter().map(|&position| self.layout.key(position)));
        }
        Ok(edited)
    }
}
