//! The part of a tensor that a view selects, in the terms of a layout.

use std::{ops::Range, sync::OnceLock};

use super::{Elements, Layout};
use crate::{
    error::Result,
    schema::{Coord, Dims},
    transform::{Bounds, Inverse, Transform},
};

/// How many runs [`Region::meets`] looks at. A region of a sparse tensor can have far more than can be counted.
const COMPARED_RUNS: usize = 1 << 20;

/// A selection that is not empty.
pub(crate) struct Region {
    pub view: Transform,
    /// A superset of its elements.
    pub bounds: Bounds,
    /// A superset of the keys of its blocks.
    pub keys: Bounds,
    /// If the view is one unbroken run of row-major offsets, in order: where that starts.
    pub shift: Option<u128>,
    pub is_ordered: bool,
    inverse: OnceLock<Box<Inverse>>,
}

impl Region {
    /// The region of `view`, unless that is empty.
    pub fn of(layout: &dyn Layout, view: &Transform) -> Result<Option<Self>> {
        let Some(bounds) = view.bounds() else { return Ok(None) };
        let Some(keys) = layout.key_bounds(&bounds)? else { return Ok(None) };
        let is_ordered = view.is_ordered();
        let is_whole =
            |run: &Range<u128>| is_ordered && bounds.is_exact() && run.end - run.start == view.shape().size();
        let shift = bounds.next_run(0).filter(is_whole).map(|run| run.start);
        Ok(Some(Self { view: view.clone(), bounds, keys, shift, is_ordered, inverse: OnceLock::new() }))
    }

    fn inverse(&self) -> &Inverse {
        self.inverse.get_or_init(|| Box::new(self.view.inverse()))
    }

    pub fn contains(&self, coord: &[u64]) -> bool {
        self.inverse().contains(coord)
    }

    /// A range of positions that holds the whole region.
    pub fn positions(&self, layout: &dyn Layout) -> Range<u128> {
        let (low, high) = self.bounds.hull();
        layout.position(&low)..layout.position(&high) + 1
    }

    /// Each place in the view at which the element at `position` shows. `coord` is scratch space.
    pub fn coords<'a>(
        &'a self,
        layout: &dyn Layout,
        position: u128,
        coord: &mut Dims,
    ) -> impl Iterator<Item = Coord> + Send + use<'a> {
        coord.resize(self.view.source_shape().rank(), 0);
        layout.unravel(position, coord);
        self.inverse().images(coord)
    }

    /// The same places as row-major offsets.
    pub fn images<'a>(
        &'a self,
        layout: &dyn Layout,
        position: u128,
        coord: &mut Dims,
    ) -> impl Iterator<Item = u128> + Send + use<'a> {
        self.coords(layout, position, coord).map(|image| self.view.shape().offset_of(&image))
    }

    /// Turns positions into offsets in an ordered view, dropping the elements that it does not show.
    pub fn place(&self, layout: &dyn Layout, elements: &mut Elements) {
        if let Some(shift) = self.shift.filter(|_| layout.is_row_major()) {
            elements.positions.iter_mut().for_each(|position| *position -= shift);
            return;
        }
        let mut coord = Dims::new();
        for position in &mut elements.positions {
            *position = self.images(layout, *position, &mut coord).next().unwrap_or(u128::MAX);
        }
        elements.retain(|offset, _| offset != u128::MAX);
    }

    /// Whether the two may share an element. It errs towards yes, if their bounds are loose or finely interleaved.
    pub fn meets(&self, other: &Self) -> bool {
        let ((low, high), (least, most)) = (self.bounds.hull(), other.bounds.hull());
        if (0..low.len()).any(|axis| high[axis] < least[axis] || most[axis] < low[axis]) {
            return false;
        }
        let mut offset = 0;
        for _ in 0..COMPARED_RUNS {
            let Some(ours) = self.bounds.next_run(offset) else { return false };
            let Some(theirs) = other.bounds.next_run(ours.start) else { return false };
            if theirs.start < ours.end {
                return true;
            }
            offset = theirs.start;
        }
        true
    }
}
