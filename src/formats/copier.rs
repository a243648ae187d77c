//! Fills an imported tensor from a dense source, a box at a time.

use std::ops::Range;

use super::{
    boxes::{self, Region},
    destination::NewArray,
    import::{Description, Import, Labels},
};
use crate::{Cast, DType, Shape, Transform, error::Result};

impl Import {
    /// Prepares to fill a tensor box by box. A column-major source is read as the row-major array of its transpose.
    pub async fn copy(
        &self,
        source: &Description,
        labels: Labels,
        is_column_major: bool,
    ) -> Result<Copier<'_>> {
        let tensor = self.start(source, labels).await?;
        let rank = source.shape.rank();
        let mut order: Vec<usize> = (0..rank).collect();
        if is_column_major {
            order.reverse();
        }
        let view = Transform::identity(&source.shape).transpose(&order)?;
        let stored = tensor.schema().alignment();
        let alignment = order.iter().map(|&axis| stored[axis]).collect();
        self.meter.start(source.shape.size().saturating_mul(source.dtype.width() as u128));
        Ok(Copier { import: self, tensor, from: source.dtype, view, alignment })
    }
}

/// Fills a tensor from a dense source. Shapes and boxes are in the source's order of axes.
pub(super) struct Copier<'a> {
    import: &'a Import,
    tensor: NewArray,
    from: DType,
    view: Transform,
    /// Boxes should be made of whole tiles: partial ones are many times slower to write.
    pub alignment: Vec<u64>,
}

impl Copier<'_> {
    pub fn shape(&self) -> &Shape {
        self.view.shape()
    }

    /// Whether the tensor has `value` wherever nothing is written.
    #[cfg(feature = "zarr")]
    pub fn is_filled_with(&self, value: crate::Scalar) -> bool {
        let cast = Cast::Strict.apply(value.as_bytes(), self.from, self.tensor.dtype());
        cast.is_ok_and(|value| self.tensor.base.content.layout.is_background(&value))
    }

    /// How many elements to hold at a time.
    pub fn room(&self) -> u64 {
        (self.import.batch_bytes() / self.from.width().max(self.tensor.dtype().width())) as u64
    }

    /// Copies the boxes, each of which `read` gives as little-endian elements in row-major order.
    pub async fn run(
        mut self,
        regions: impl Iterator<Item = Region>,
        mut read: impl FnMut(&[Range<u64>], &mut [u8]) -> Result<()>,
    ) -> Result<NewArray> {
        let mut bytes = Vec::new();
        let to = self.tensor.dtype();
        for region in regions {
            bytes.resize(boxes::volume(&region) * self.from.width(), 0);
            read(&region, &mut bytes)?;
            let part = self.view.slice(boxes::selection(&region))?;
            self.tensor.write_bytes(&part, &Cast::Strict.apply(&bytes, self.from, to)?).await?;
            self.import.meter.add(bytes.len());
            self.import.meter.tick().await;
        }
        Ok(self.tensor)
    }
}
