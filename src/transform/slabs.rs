//! Cuts a view into boxes that follow one another in its own row-major order.

use super::{Index, Transform};
use crate::schema::{Dims, Shape};

/// The selection of each box: one range per dim.
#[derive(Clone, Debug)]
pub(crate) struct Slabs {
    shape: Shape,
    sides: Dims,
    corner: Option<Dims>,
}

impl Transform {
    /// Lazily cuts the view into consecutive boxes of at most `elements` elements, and at least one.
    pub(crate) fn slabs(&self, elements: u64) -> Slabs {
        let shape = self.shape().clone();
        let mut sides = Dims::from_elem(1, shape.rank());
        let mut room = elements;
        for (side, &len) in sides.iter_mut().zip(shape.iter()).rev() {
            *side = room.min(len).max(1);
            room /= len.max(1);
        }
        let corner = (!self.is_empty()).then(|| Dims::from_elem(0, shape.rank()));
        Slabs { shape, sides, corner }
    }
}

impl Iterator for Slabs {
    type Item = Vec<Index>;

    fn next(&mut self) -> Option<Vec<Index>> {
        let mut corner = self.corner.take()?;
        let end = |dim: usize, start: u64| start.saturating_add(self.sides[dim]).min(self.shape[dim]);
        let selection =
            corner.iter().enumerate().map(|(dim, &start)| (start..end(dim, start)).into()).collect();
        if let Some(dim) = (0..corner.len()).rfind(|&dim| end(dim, corner[dim]) < self.shape[dim]) {
            corner[dim] = end(dim, corner[dim]);
            corner[dim + 1..].fill(0);
            self.corner = Some(corner);
        }
        Some(selection)
    }
}
