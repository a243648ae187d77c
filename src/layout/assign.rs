//! Copies one view into another, in bounded memory, and cuts views into pieces that suit a write.

use std::sync::Arc;

use super::{Draft, Elements, Layout, Output, Region, Source, Strided, scan::Scan};
use crate::{
    error::Result,
    exec,
    schema::{Dims, Shape},
    store::Summary,
    transform::{AxisMap, Index, Transform},
};

/// Whether a view is made of ranges and single indices alone.
pub(super) fn is_sliced(view: &Transform) -> bool {
    view.flat().is_some_and(|stage| stage.axes.iter().all(|axis| !matches!(axis, AxisMap::Array { .. })))
}

/// Whether a writable view is known to show no element twice.
pub(super) fn is_distinct(view: &Transform) -> bool {
    is_sliced(view) || view.is_ordered()
}

impl dyn Layout {
    /// Whole blocks' worth of a tensor of `shape`, trailing axes first: up to `elements`, and at least one block.
    pub fn cell_within(&self, shape: &Shape, stored: &Summary, elements: u64) -> Dims {
        let mut cell = self.cell(shape, stored);
        let mut room = u128::from(elements) / cell.iter().map(|&side| u128::from(side)).product::<u128>();
        for (side, &len) in cell.iter_mut().zip(shape.iter()).rev() {
            let count = room.clamp(1, len.div_ceil(*side).max(1).into());
            (*side, room) = (side.saturating_mul(count as u64), room / count);
        }
        cell
    }

    /// Cuts a view into boxes of about `elements`, to be written in turn: along blocks where that is possible.
    pub fn pieces(&self, view: &Transform, elements: u64) -> Box<dyn Iterator<Item = Vec<Index>> + Send> {
        if self.is_row_major()
            || !is_sliced(view)
            || view.flat().is_none_or(|stage| stage.shape != *view.shape())
        {
            return Box::new(view.slabs(elements.max(1)));
        }
        let cell = self.cell_within(view.source_shape(), &Summary::default(), elements);
        Box::new(view.cut(&cell).map(|cut| cut.out_selection))
    }
}

impl Draft {
    /// Writes to `target` what `source` shows through `view`, which has the same shape.
    pub async fn assign(&mut self, target: &Transform, source: &Source, view: &Transform) -> Result<()> {
        let size = view.shape().size();
        if size == 0 {
            Ok(())
        } else if source.layout.prefers_reading(size, &source.tree.summary()) || !is_distinct(target) {
            self.assign_all(target, source, view).await
        } else {
            self.assign_stored(target, source, view).await
        }
    }

    async fn assign_all(&mut self, target: &Transform, source: &Source, view: &Transform) -> Result<()> {
        let (width, mut bytes) = (self.layout().width(), Vec::new());
        for piece in self.layout().pieces(target, (self.store().budget().batch_bytes() / width) as u64) {
            let from = view.slice(&piece)?;
            bytes.resize(from.shape().dense_bytes(width)?, 0);
            source.layout.read(source, &from, Output { bytes: &mut bytes, zeroed: false }).await?;
            self.write(&target.slice(&piece)?, &Strided::row_major(&bytes, from.shape())).await?;
            exec::yield_now().await;
        }
        Ok(())
    }

    async fn assign_stored(&mut self, target: &Transform, source: &Source, view: &Transform) -> Result<()> {
        self.clear(target).await?;
        let Some(region) = Region::of(&*source.layout, view)?.map(Arc::new) else { return Ok(()) };
        let (layout, mut scan) = (Arc::clone(self.layout()), Scan::new(source.clone(), Arc::clone(&region)));
        let full = Elements::fitting(self.store().budget().batch_bytes(), layout.width());
        let (mut batch, mut from) = (Elements::new(layout.width()), Dims::new());
        let mut to: Dims = Dims::from_elem(0, target.source_shape().rank());
        while !scan.is_done() {
            let found = scan.next_elements().await?;
            for (position, value) in found.iter() {
                for image in region.coords(&*source.layout, position, &mut from) {
                    target.source_of(&image, &mut to);
                    batch.push(layout.position(&to), value);
                    if batch.len() >= full {
                        self.put(batch.take()).await?;
                        exec::yield_now().await;
                    }
                }
            }
            exec::yield_now().await;
        }
        self.put(batch).await
    }
}
