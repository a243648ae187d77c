//! Sorts the tiles that a write touches into whole blocks, patches and scattered edits.

use std::{collections::BTreeSet, ops::Range};

use crate::{
    codec::Elements,
    error::Result,
    exec::{self, Pace},
    layout::{
        Dense, Layout, Strided,
        dense::{Plan, TileSlice},
    },
    store::{Entry, Key, Writer},
    write::{Twin, WriteBuffer, blocks::Block},
};

/// A write of more bytes than this is shared among all cores, and its blocks go to segments at once.
const LARGE_WRITE: u128 = 1 << 20;

/// Smaller writes keep this many bytes of blocks in memory, which spares a small commit a segment and syncs of its own.
const IN_MEMORY_BYTES: usize = 4 << 20;

/// A write is scattered where it touches more tiles than this, and no more than one element in so many of a tile.
const FEW_TILES: u64 = 16;
const SCATTERED_RATIO: usize = 128;

/// Writes the tiles of a plan in rounds. `bytes` is the size of the values, unless they are all background.
pub(super) async fn write_tiles(
    layout: &Dense,
    buffer: &mut WriteBuffer,
    plan: &Plan<'_>,
    values: &Strided<'_>,
    bytes: u128,
) -> Result<()> {
    let is_large = bytes > LARGE_WRITE;
    let lanes = if is_large { exec::lanes() } else { 1 };
    let lane_elements = Elements::fitting(2 * buffer.store().budget().batch_bytes() / lanes, layout.width);
    let round_len = lane_elements.div_ceil(layout.grid.volume) * lanes;
    let had_edits = !buffer.edits.is_empty();
    for start in (0..plan.tiles()).step_by(round_len) {
        let round = start..plan.tiles().min(start + round_len as u64);
        let mut whole = write_partial(layout, buffer, plan, round, values).await?;
        if had_edits {
            patch_edited(layout, buffer, &mut whole, values).await?;
        }
        if whole.is_empty() {
            continue;
        }
        let made = if is_large || is_staging(buffer) {
            let share = whole.len().div_ceil(lanes);
            buffer.staging.has_borrowed |= !buffer.twin.is_empty();
            let twin = &buffer.twin;
            let writers = buffer.staging.writers(lanes).await?;
            let job = |writer| {
                let slices = whole.split_off(whole.len().min(share));
                make_blocks(
                    layout,
                    std::mem::replace(&mut whole, slices),
                    values,
                    Some((writer, twin.clone())),
                )
            };
            exec::parallel(writers.iter_mut().map(job).collect()).await?
        } else {
            vec![make_blocks(layout, whole, values, None).await?]
        };
        buffer.put_blocks(made.into_iter().flatten()).await?;
        exec::yield_now().await;
    }
    Ok(())
}

/// Writes the elements of a plan whose flags are set. It shows no element twice.
pub(super) async fn write_flagged(
    layout: &Dense,
    buffer: &mut WriteBuffer,
    plan: &Plan<'_>,
    values: &Strided<'_>,
    flags: &Strided<'_>,
) -> Result<()> {
    let mut tile_flags = Vec::new();
    let mut tile = Vec::new();
    let mut pace = Pace::default();
    for number in 0..plan.tiles() {
        let slice = plan.slice(number);
        let key = slice.key;
        tile.resize(slice.len * layout.width, 0);
        tile_flags.clear();
        tile_flags.resize(slice.len, 0);
        slice.gather(flags, &mut tile_flags, 1);
        if tile_flags.iter().any(|&flag| flag != 0) {
            plan.slice(number).gather(values, &mut tile, layout.width);
            buffer.patches.open(key).write_flagged(&tile, &tile_flags);
            settle_patch(layout, buffer, key).await?;
        }
        pace.tick().await;
    }
    Ok(())
}

/// Whether the draft has outgrown a small commit.
fn is_staging(buffer: &WriteBuffer) -> bool {
    buffer.staging.has_begun() || buffer.blocks.memory() > IN_MEMORY_BYTES
}

/// Writes those of some tiles that the plan covers in part, and returns the others in the order to store them in.
async fn write_partial(
    layout: &Dense,
    buffer: &mut WriteBuffer,
    plan: &Plan<'_>,
    tiles: Range<u64>,
    values: &Strided<'_>,
) -> Result<Vec<TileSlice>> {
    let may_be_scattered = plan.tiles() > FEW_TILES;
    let mut whole = Vec::new();
    let mut edits = Elements::new(layout.width);
    let mut pace = Pace::default();
    let group = buffer.store().profile().grouped_tile_rows;
    for place in tiles {
        let slice = plan.slice(plan.grouped(place, group));
        let key = slice.key;
        if slice.is_whole() {
            whole.push(slice);
        } else if may_be_scattered
            && slice.count() <= slice.len / SCATTERED_RATIO
            && !buffer.patches.contains(key)
        {
            slice.list(values, layout.positions(key).start, &mut edits);
        } else {
            patch(layout, buffer, slice, values).await?;
        }
        if place % 64 == 63 {
            pace.tick().await;
        }
    }
    buffer.put(edits).await?;
    Ok(whole)
}

/// A block goes under all edits, so a whole tile that has some is taken out of `whole`, and becomes a patch over them.
async fn patch_edited(
    layout: &Dense,
    buffer: &mut WriteBuffer,
    whole: &mut Vec<TileSlice>,
    values: &Strided<'_>,
) -> Result<()> {
    let keys: BTreeSet<Key> = whole.iter().map(|slice| slice.key).collect();
    let (Some(&first), Some(&last)) = (keys.first(), keys.last()) else { return Ok(()) };
    let edited = buffer.edited_keys(first..last + 1).await?;
    let covered: Vec<_> = whole.extract_if(.., |slice| edited.contains(&slice.key)).collect();
    for slice in covered {
        patch(layout, buffer, slice, values).await?;
    }
    Ok(())
}

async fn patch(
    layout: &Dense,
    buffer: &mut WriteBuffer,
    slice: TileSlice,
    values: &Strided<'_>,
) -> Result<()> {
    let key = slice.key;
    buffer.patches.open(key).write(slice, values);
    settle_patch(layout, buffer, key).await
}

/// Makes a block of a patch that has filled up, or spills patches if there are too many.
async fn settle_patch(layout: &Dense, buffer: &mut WriteBuffer, key: Key) -> Result<()> {
    buffer.patches.join_if_due(key).await?;
    let becomes_block = buffer.patches.is_full(key) && !buffer.edits.has_any(layout.positions(key)).await?;
    let full = if becomes_block { buffer.patches.remove(key) } else { None };
    if let Some(full) = full {
        let block = if is_staging(buffer) {
            buffer.staging.has_borrowed |= !buffer.twin.is_empty();
            stage_block(layout, key, full.bytes(), buffer.staging.writer().await?, &mut buffer.twin).await?
        } else {
            Block::of_tile(layout, key, full.bytes())
        };
        return buffer.put_blocks([(key, block)]).await;
    }
    if buffer.patches.is_over() { buffer.spill_patches().await } else { Ok(()) }
}

/// The blocks go to a writer if there is one, and otherwise stay in memory.
async fn make_blocks(
    layout: &Dense,
    slices: Vec<TileSlice>,
    values: &Strided<'_>,
    mut lane: Option<(&mut Writer, Twin)>,
) -> Result<Vec<(Key, Block)>> {
    let mut blocks = Vec::with_capacity(slices.len());
    let mut tile = Vec::new();
    for slice in slices {
        let key = slice.key;
        tile.resize(slice.len * layout.width, 0);
        slice.gather(values, &mut tile, layout.width);
        let block = match &mut lane {
            Some((writer, twin)) => stage_block(layout, key, &tile, writer, twin).await?,
            None => Block::of_tile(layout, key, &tile),
        };
        blocks.push((key, block));
    }
    Ok(blocks)
}

impl Block {
    /// A block that stays in memory.
    fn of_tile(layout: &Dense, key: Key, tile: &[u8]) -> Self {
        match layout.describe(key, tile) {
            Some((nonzeros, fingerprint)) => Self::InMemory { bytes: tile.to_vec(), nonzeros, fingerprint },
            None => Self::Tombstone,
        }
    }
}

async fn stage_block(
    layout: &Dense,
    key: Key,
    tile: &[u8],
    writer: &mut Writer,
    twin: &mut Twin,
) -> Result<Block> {
    let Some((nonzeros, fingerprint)) = layout.describe(key, tile) else { return Ok(Block::Tombstone) };
    if let Some(same) = twin.find(writer.store(), key..key + 1, fingerprint, tile).await {
        return Ok(Block::Staged(same));
    }
    let pointer = writer.append_block(&layout.encode(key, tile)?).await?;
    Ok(Block::Staged(Entry::block(key..key + 1, pointer, nonzeros, fingerprint)))
}
