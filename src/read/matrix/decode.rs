//! Decodes the selected rows of a matrix in stored order, on all cores, straight into indices and values.

use std::sync::Arc;

use super::{
    Compressed, LEAST_SHARE, allocate,
    axes::{Axes, Columns, DROPPED},
};
use crate::{
    buffer::Buffer,
    codec::{CloseElements, Elements, Position},
    error::Result,
    exec,
    layout::{Layout, Region, Sparse},
    read::{
        Blocks, Scan,
        offsets::{Distance, Offsets},
    },
    schema::with_width,
    store::{Entry, Reuse},
};

/// A thread gets at most this many elements in one round, which cannot be cancelled.
const MOST_SHARE: usize = 1 << 20;

/// Nonzeros in stored order, with the columns that they have in the view.
pub(super) struct StoredRows {
    /// Stored rows, each with the number of its nonzeros. A row that spans blocks comes once for each.
    pub runs: Vec<(u64, usize)>,
    pub indices: Buffer,
    pub values: Buffer,
}

/// One block's place in the result, which has room for all of its elements.
struct Slot<'a> {
    indices: &'a mut [u32],
    values: &'a mut [u8],
    filled: Filled,
}

#[derive(Default)]
struct Filled {
    runs: Vec<(u64, usize)>,
    len: usize,
}

pub(super) async fn decode(layout: &Sparse, blocks: &Blocks, axes: &Axes) -> Result<StoredRows> {
    let mut rows = StoredRows { runs: Vec::new(), indices: Buffer::default(), values: Buffer::default() };
    let Some(region) = layout.region(&axes.around)?.map(Arc::new) else { return Ok(rows) };
    let mut scan = Scan::new(blocks.clone(), Arc::clone(&region));
    let mut entries = Vec::new();
    while !scan.is_done() {
        entries.extend(scan.next_entries(layout).await?);
        exec::yield_now().await;
    }
    let decoder = Decoder { layout, blocks, region: &region, columns: &axes.columns, reuse: scan.reuse() };
    let width = layout.width();
    let most: usize = entries.iter().map(|entry| decoder.room(entry)).sum();
    let keeps_all = region.run_start.is_some() && axes.columns.table.is_none();
    let lanes = exec::lanes().min(blocks.store.profile().read_threads).min(most / LEAST_SHARE + 1);
    // Short rounds need little room beyond what they keep, but each costs new threads, or a round trip.
    let has_short_rounds = !keeps_all && lanes == 1 && !blocks.store.profile().reads_ahead;
    let most_share = if has_short_rounds { LEAST_SHARE / 2 } else { MOST_SHARE };
    let share = entries.len().div_ceil(lanes).clamp(1, most_share.div_ceil(layout.schema().block_size()));
    // What is kept if the nonzeros are spread evenly, and an eighth more.
    let (low, high) = region.bounds.hull();
    let spanned = (high[0] - low[0] + 1) as f64 * layout.schema().shape()[1] as f64;
    let expected = (most as f64 * 1.125 * axes.lengths[0] as f64 * axes.lengths[1] as f64 / spanned) as usize;
    let mut len = 0;
    for round in entries.chunks(share * lanes) {
        let needed = len + round.iter().map(|entry| decoder.room(entry)).sum::<usize>();
        if rows.values.len() < needed * width {
            rows.grow(len, most.min(needed.saturating_add(expected.max(len))), width)?;
        }
        let mut indices = &mut bytemuck::cast_slice_mut::<u8, u32>(&mut rows.indices)[len..];
        let mut values = &mut rows.values[len * width..];
        let mut slot = |entry: &Entry| Slot {
            indices: indices.split_off_mut(..decoder.room(entry)).unwrap_or_default(),
            values: values.split_off_mut(..decoder.room(entry) * width).unwrap_or_default(),
            filled: Filled::default(),
        };
        let jobs = round.chunks(share).map(|part| decoder.fill(part, part.iter().map(&mut slot).collect()));
        let filled = exec::parallel(jobs.collect()).await?;
        // Each block's elements move up to those of the one before.
        let mut start = len;
        for (entry, filled) in round.iter().zip(filled.into_iter().flatten()) {
            if start > len {
                rows.indices.copy_within(
                    start * Compressed::INDEX..(start + filled.len) * Compressed::INDEX,
                    len * Compressed::INDEX,
                );
                rows.values.copy_within(start * width..(start + filled.len) * width, len * width);
            }
            rows.runs.extend(filled.runs);
            len += filled.len;
            start += decoder.room(entry);
        }
        exec::yield_now().await;
    }
    rows.indices.truncate(len * Compressed::INDEX);
    rows.values.truncate(len * width);
    Ok(rows)
}

impl StoredRows {
    /// Makes room for `room` nonzeros, and keeps the first `len`.
    fn grow(&mut self, len: usize, room: usize, width: usize) -> Result<()> {
        for (buffer, width) in [(&mut self.indices, Compressed::INDEX), (&mut self.values, width)] {
            let mut larger = allocate(room, width)?;
            larger[..len * width].copy_from_slice(&buffer[..len * width]);
            *buffer = larger;
        }
        Ok(())
    }
}

struct Decoder<'a> {
    layout: &'a Sparse,
    blocks: &'a Blocks,
    region: &'a Region,
    columns: &'a Columns,
    reuse: Reuse,
}

impl Decoder<'_> {
    /// How many elements a block holds. One that holds another number fails to decode.
    fn room(&self, entry: &Entry) -> usize {
        entry.summary.nonzeros.min(self.layout.schema().block_size() as u64) as usize
    }

    async fn fill(&self, entries: &[Entry], mut slots: Vec<Slot<'_>>) -> Result<Vec<Filled>> {
        let mut elements = Elements::new(self.layout.width());
        let mut close = CloseElements::default();
        let decode = |index: usize, block: &[u8]| {
            let entry = &entries[index];
            let slot = &mut slots[index];
            let bounds = (!self.layout.covers(self.region, entry)).then_some(&self.region.bounds);
            let is_close = match bounds {
                None => self.layout.decode_close(entry, block, &mut close)?,
                Some(_) => false,
            };
            if is_close {
                self.place(Offsets::of_close(&close, Position(0)), &close.values, slot);
            } else {
                elements.clear();
                self.layout.decode(entry, block, bounds, &mut elements)?;
                self.place(Offsets::of(&elements.positions, Position(0)), &elements.values, slot);
            }
            Ok(())
        };
        self.blocks.store.visit(entries, self.reuse, decode).await?;
        Ok(slots.into_iter().map(|slot| slot.filled).collect())
    }

    /// Cuts ascending elements into rows, and keeps those in the selected columns.
    fn place(&self, offsets: Offsets<'_, impl Distance>, found: &[u8], slot: &mut Slot<'_>) {
        let width = self.layout.width();
        offsets.for_each_row(self.layout.schema().shape(), |row| {
            let count = row.members.len();
            let found = &found[row.members.start * width..][..count * width];
            let columns = offsets.past(row.start + u128::from(self.columns.first), row.members);
            let indices = &mut slot.indices[slot.filled.len..];
            let values = &mut slot.values[slot.filled.len * width..];
            let kept = match &self.columns.table {
                Some(table) => keep_listed(table, columns, found, indices, values, width),
                None => {
                    indices.iter_mut().zip(columns).for_each(|(index, column)| *index = column as u32);
                    values[..found.len()].copy_from_slice(found);
                    count
                }
            };
            if kept > 0 {
                slot.filled.runs.push((row.leading[0], kept));
                slot.filled.len += kept;
            }
        });
    }
}

/// Copies the elements whose columns are in the table, with no branch on that, and returns how many they are.
fn keep_listed(
    table: &[u32],
    columns: impl Iterator<Item = u64>,
    found: &[u8],
    indices: &mut [u32],
    values: &mut [u8],
    width: usize,
) -> usize {
    let mut kept = 0;
    with_width!(width, W => {
        let values = values.as_chunks_mut::<W>().0;
        for (column, &value) in columns.zip(found.as_chunks::<W>().0) {
            let index = table.get(column as usize).copied().unwrap_or(DROPPED);
            indices[kept] = index;
            values[kept] = value;
            kept += usize::from(index != DROPPED);
        }
    });
    kept
}
