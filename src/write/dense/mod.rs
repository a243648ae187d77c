//! Writes a view of a dense tensor: whole tiles become blocks at once, and the rest patches or edits.

mod carry;
mod merge;
mod overlay;
mod reshaped;
mod tiles;

use async_trait::async_trait;

use super::{Draft, EditStream, Patches, Pieces, Twin, WriteBuffer, WriteLayout, is_distinct, is_sliced};
use crate::{
    codec::Encoded,
    error::Result,
    layout::{Dense, Layout, Strided, dense::Plan},
    read::Source,
    schema::Shape,
    store::{Key, Summary, Tree, Writer},
    transform::Transform,
};

/// Above this many tiles, besides one for each index that is listed, the background is written by erasing what is stored and not tile by tile.
const ERASED_TILES: u128 = 1 << 16;

#[async_trait]
impl WriteLayout for Dense {
    async fn write(&self, buffer: &mut WriteBuffer, view: &Transform, values: &Strided<'_>) -> Result<()> {
        let is_background = values.repeated(self.width).is_some_and(|value| self.is_background(value));
        if is_background && self.most_tiles(view) > ERASED_TILES + view.listed_indices() as u128 {
            return buffer.clear(view).await;
        }
        buffer.touch_view(view);
        let Some(stage) = view.flat() else { return reshaped::write_runs(self, buffer, view, values).await };
        let Some(values) = values.reshaped(view.shape(), &stage.shape) else {
            return buffer.put_pointwise(view, values, |_| false).await;
        };
        let plan = Plan::new(&self.grid, stage, values.start, &values.strides);
        let bytes = if is_background { 0 } else { view.shape().size() * self.width as u128 };
        tiles::write_tiles(self, buffer, &plan, &values, bytes).await
    }

    async fn write_masked(
        &self,
        buffer: &mut WriteBuffer,
        view: &Transform,
        values: &Strided<'_>,
        flags: &[u8],
    ) -> Result<()> {
        let Some(stage) = view.flat().filter(|_| is_distinct(view)) else {
            return buffer.put_flagged(view, values, flags).await;
        };
        let flags = Strided::row_major(flags, &stage.shape);
        let plan = Plan::new(&self.grid, stage, 0, &flags.strides);
        tiles::write_flagged(self, buffer, &plan, values, &flags).await
    }

    fn pieces(&self, view: &Transform, elements: u64) -> Pieces {
        let follows_tiles = is_sliced(view) && view.flat().is_some_and(|stage| stage.shape == *view.shape());
        if !follows_tiles {
            return Box::new(view.slabs(elements.max(1)));
        }
        let cell = self.cell_within(view.source_shape(), &Summary::default(), elements);
        Box::new(view.cut(&cell).map(|cut| cut.out_selection))
    }

    fn encode<'a>(&self, key: Key, tile: &'a [u8]) -> Result<Encoded<'a>> {
        self.encode(key, tile)
    }

    async fn merge(
        &self,
        writer: &mut Writer,
        tree: Tree,
        twin: &mut Twin,
        edits: EditStream,
    ) -> Result<Tree> {
        merge::merge(self, writer, tree, twin, edits).await
    }

    async fn merge_patches(
        &self,
        writer: &mut Writer,
        tree: Tree,
        twin: &mut Twin,
        patches: &Patches,
    ) -> Result<Tree> {
        merge::merge_patches(self, writer, tree, twin, patches).await
    }

    async fn carry_over(
        &self,
        source: &Source,
        shape: &Shape,
        draft: &mut Draft,
        may_borrow: bool,
    ) -> Result<()> {
        carry::carry_over(self, &source.blocks, shape, draft, may_borrow).await
    }

    async fn overlay(&self, buffer: &mut WriteBuffer, view: &Transform, out: &mut [u8]) -> Result<()> {
        overlay::overlay(self, buffer, view, out).await
    }
}
