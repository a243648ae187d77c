//! Copies what a draft writes to a dense tensor over a read of its base, a tile at a time.

use crate::{
    error::Result,
    exec::Pace,
    layout::{
        Dense, Layout,
        dense::{Plan, TileSlice},
        row_major_strides,
    },
    schema::Dims,
    store::Reuse,
    transform::Transform,
    write::{WriteBuffer, blocks::Block},
};

/// How many elements are looked up together where there is no plan.
const BATCH: usize = 1 << 16;

pub(super) async fn overlay(
    layout: &Dense,
    buffer: &mut WriteBuffer,
    view: &Transform,
    out: &mut [u8],
) -> Result<()> {
    let Some(stage) = view.flat() else { return overlay_pointwise(layout, buffer, view, out).await };
    let plan = Plan::new(&layout.grid, stage, 0, &row_major_strides(&stage.shape));
    if !buffer.blocks.is_empty() {
        buffer.staging.flush().await?;
        overlay_blocks(layout, buffer, &plan, out).await?;
    }
    let width = layout.width;
    buffer.visit_edits(view, |offset, value| out[offset * width..][..width].copy_from_slice(value)).await?;
    if !buffer.patches.is_empty() {
        let mut pace = Pace::default();
        for number in 0..plan.tiles() {
            if let Some(patch) = buffer.patches.get(plan.key(number)).await? {
                patch.scatter(plan.slice(number), out);
            }
            pace.tick().await;
        }
    }
    Ok(())
}

async fn overlay_blocks(layout: &Dense, buffer: &WriteBuffer, plan: &Plan<'_>, out: &mut [u8]) -> Result<()> {
    let store = buffer.store();
    let mut scatter = |mut slice: TileSlice, tile: &[u8]| {
        let row = slice.take_row(true);
        slice.scatter(row, tile, out, layout.width);
    };
    let batch_len = store.profile().tile_batch;
    let mut background = None;
    let mut pace = Pace::default();
    for start in (0..plan.tiles()).step_by(batch_len) {
        // The staged tiles of this batch, and the number of each in the plan.
        let mut entries = Vec::new();
        let mut numbers = Vec::new();
        for number in start..plan.tiles().min(start + batch_len as u64) {
            match buffer.blocks.get(store, plan.key(number)).await?.as_deref() {
                None => {}
                Some(Block::Tombstone) => {
                    scatter(
                        plan.slice(number),
                        background.get_or_insert_with(|| layout.filled(layout.grid.volume)),
                    );
                }
                Some(Block::InMemory { bytes, .. }) => scatter(plan.slice(number), bytes),
                Some(Block::Staged(entry)) => {
                    entries.push(*entry);
                    numbers.push(number);
                }
            }
        }
        let visit = |index: usize, tile: &[u8]| {
            layout.check(&entries[index], tile)?;
            scatter(plan.slice(numbers[index]), tile);
            Ok(())
        };
        store.visit(&entries, Reuse::Unlikely, visit).await?;
        pace.tick().await;
    }
    Ok(())
}

async fn overlay_pointwise(
    layout: &Dense,
    buffer: &mut WriteBuffer,
    view: &Transform,
    out: &mut [u8],
) -> Result<()> {
    let width = layout.width;
    let mut coord: Dims = Dims::from_elem(0, view.shape().rank());
    let mut source: Dims = Dims::from_elem(0, view.source_shape().rank());
    let mut pace = Pace::default();
    for batch in out.chunks_mut(BATCH * width) {
        let mut wanted = Vec::with_capacity(batch.len() / width);
        for slot in 0..batch.len() / width {
            view.source_of(&coord, &mut source);
            wanted.push((layout.position(&source), slot));
            view.shape().advance(&mut coord);
        }
        wanted.sort_unstable();
        let positions: Vec<_> = wanted.iter().map(|&(position, _)| position).collect();
        for ((_, slot), value) in wanted.into_iter().zip(buffer.values_at(&positions).await?) {
            if let Some(value) = value {
                batch[slot * width..][..width].copy_from_slice(&value[..width]);
            }
        }
        pace.tick().await;
    }
    Ok(())
}
