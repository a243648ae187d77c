//! The sparse layout: a block is a packed run of nonzeros, keyed by their row-major offsets.

mod entries;
mod merge;

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
pub(crate) use entries::Entries;
use twox_hash::XxHash3_128;

use super::{
    Draft, Elements, Layout, Merge, Output, Region, Source, Strided,
    assign::is_distinct,
    packed::{GROUP, Packed},
    scan::Scan,
};
use crate::{
    error::{Result, ensure},
    exec::Pace,
    schema::{Dims, Schema, Shape, with_width},
    store::{Entry, Summary, Tree, Writer},
    transform::{Bounds, Transform},
};

/// A write of no more elements than this stores its zeros as edits, which is cheaper than clearing first.
const SMALL_WRITE: u128 = 256;

/// With fewer elements than this to a row, testing each is quicker than seeking to the wanted part of the row.
const THIN_ROW: u128 = 4;

pub(super) struct Sparse {
    schema: Schema,
}

impl Sparse {
    pub fn new(schema: &Schema) -> Self {
        Self { schema: schema.clone() }
    }

    fn open<'a>(&self, entry: &Entry, block: &'a [u8]) -> Result<Packed<'a>> {
        let packed = Packed::open(self.schema.dtype(), entry.first, entry.last, block)?;
        let (found, expected) = (packed.len(), entry.summary.nonzeros);
        let sound = found as u64 == expected && found <= self.schema.block_size();
        ensure!(sound, Corrupt, "it holds {found} elements, expected {expected}");
        Ok(packed)
    }
}

/// The wrapping sum of a hash of each element, which does not depend on how they are cut into blocks.
fn fingerprint(elements: &Elements, range: Range<usize>) -> u128 {
    let positions = &elements.positions[range.clone()];
    with_width!(elements.width, W => {
        let values = elements.values_of(range).as_chunks::<W>().0;
        let (mut inputs, mut sum) = ([[0; 16 + W]; 32], 0u128);
        // Hashing an input just after it is put together would stall on reads that straddle the writes.
        for (positions, values) in positions.chunks(inputs.len()).zip(values.chunks(inputs.len())) {
            for (input, (position, value)) in inputs.iter_mut().zip(positions.iter().zip(values)) {
                input[..16].copy_from_slice(&position.to_le_bytes());
                input[16..].copy_from_slice(value);
            }
            sum = inputs[..positions.len()].iter().map(|input| XxHash3_128::oneshot(input)).fold(sum, u128::wrapping_add);
        }
        sum
    })
}

#[async_trait]
impl Layout for Sparse {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn position(&self, coord: &[u64]) -> u128 {
        self.schema.shape().offset_of(coord)
    }

    fn extend_positions(&self, columns: &[&[u64]], range: Range<usize>, out: &mut Vec<u128>) {
        let Some((last, leading)) = columns.split_last() else { return out.extend(range.map(|_| 0)) };
        let start = out.len();
        out.extend(last[range.clone()].iter().map(|&index| u128::from(index)));
        for (column, stride) in leading.iter().zip(self.schema.shape().strides()) {
            let offsets = out[start..].iter_mut().zip(&column[range.clone()]);
            match u64::try_from(stride) {
                Ok(stride) => {
                    offsets.for_each(|(offset, &index)| *offset += u128::from(index) * u128::from(stride))
                }
                Err(_) => offsets.for_each(|(offset, &index)| *offset += u128::from(index) * stride),
            }
        }
    }

    fn unravel(&self, position: u128, coord: &mut [u64]) {
        self.schema.shape().unravel(position, coord);
    }

    fn is_row_major(&self) -> bool {
        true
    }

    fn lists_zeros(&self) -> bool {
        false
    }

    fn key(&self, position: u128) -> u128 {
        position
    }

    fn positions(&self, key: u128) -> Range<u128> {
        key..key + 1
    }

    fn key_bounds(&self, bounds: &Bounds) -> Result<Option<Bounds>> {
        Ok(Some(bounds.clone()))
    }

    fn covers(&self, region: &Region, entry: &Entry) -> bool {
        let spans = |run: Range<u128>| run.start == entry.first && entry.last < run.end;
        region.bounds.is_exact() && region.bounds.next_run(entry.first).is_some_and(spans)
    }

    fn lookup(&self, entry: &Entry, block: &[u8], position: u128, value: &mut [u8]) -> Result<()> {
        self.open(entry, block)?.lookup(position, value)
    }

    fn decode_around(&self, entry: &Entry, block: &[u8], positions: &Range<u128>) -> Result<Elements> {
        self.open(entry, block)?.unpack_around(positions)
    }

    fn decode(&self, entry: &Entry, block: &[u8], bounds: Option<&Bounds>, out: &mut Elements) -> Result<()> {
        let packed = self.open(entry, block)?;
        let Some(bounds) = bounds else { return packed.unpack(out) };
        let (mut group, mut used, mut group_end) = (Elements::with_capacity(out.width, GROUP), 0, 0);
        let gap = (entry.last - entry.first) / packed.len() as u128;
        let is_thin = bounds.row_len().is_some_and(|len| len / THIN_ROW < gap);
        let next_run = |offset| if is_thin { bounds.next_rows(offset) } else { bounds.next_run(offset) };
        let mut next = entry.first;
        while let Some(run) = next_run(next).filter(|run| run.start <= entry.last) {
            next = run.start;
            while next < run.end && next <= entry.last {
                if next >= group_end {
                    let index = packed.group_of(next);
                    group.clear();
                    packed.unpack_group(index, &mut group)?;
                    (used, group_end) = (0, packed.group_end(index));
                }
                let start = group.seek(used, next);
                used = group.seek(start, run.end);
                if is_thin {
                    let wanted = (start..used).filter(|&index| bounds.row_holds(group.positions[index]));
                    wanted.for_each(|index| out.push(group.positions[index], group.value(index)));
                } else {
                    out.extend(&group, start..used);
                }
                // Going on from the next stored element skips all the runs that hold nothing.
                next = group.positions.get(used).copied().unwrap_or(group_end);
            }
        }
        Ok(())
    }

    fn summarize(&self, entry: &Entry, block: &[u8]) -> Result<(u64, u128)> {
        let mut elements = Elements::new(self.schema.dtype().width());
        self.open(entry, block)?.unpack(&mut elements)?;
        let nonzeros = elements.iter().filter(|(_, value)| !self.schema.dtype().is_zero(value)).count();
        Ok((nonzeros as u64, fingerprint(&elements, 0..elements.len())))
    }

    fn prefers_reading(&self, _: u128, _: &Summary) -> bool {
        false
    }

    fn cell(&self, shape: &Shape, stored: &Summary) -> Dims {
        // Whole trailing axes first, until the cell holds one block at the tensor's mean density.
        let mut room = shape.size().div_ceil(stored.blocks.max(1).into());
        let mut cell = Dims::from_elem(1, shape.rank());
        for (side, &len) in cell.iter_mut().zip(shape.iter()).rev() {
            *side = room.clamp(1, len.max(1).into()) as u64;
            room /= u128::from(len.max(1));
        }
        cell
    }

    fn read_cost(&self, view: &Transform, stored: &Summary) -> u128 {
        let passed = view.bounds().map_or(0.0, |bounds| {
            let (low, high) = bounds.hull();
            (self.position(&high) - self.position(&low)) as f64 / view.source_shape().size() as f64
        });
        view.shape().size().saturating_add((passed * stored.nonzeros as f64) as u128).saturating_mul(16)
    }

    async fn read(&self, source: &Source, view: &Transform, mut out: Output<'_>) -> Result<()> {
        out.zero();
        let Some(region) = Region::of(self, view)?.map(Arc::new) else { return Ok(()) };
        let (mut scan, mut coord) = (Scan::new(source.clone(), Arc::clone(&region)), Dims::new());
        let (width, mut pace) = (self.schema.dtype().width(), Pace::default());
        let mut put =
            |offset: u128, value: &[u8]| out.bytes[offset as usize * width..][..width].copy_from_slice(value);
        while !scan.is_done() {
            let batch = scan.next_elements().await?;
            pace.tick().await;
            for piece in batch.pieces() {
                for (position, value) in piece {
                    match region.shift {
                        Some(shift) => put(position - shift, value),
                        None => {
                            region.images(self, position, &mut coord).for_each(|offset| put(offset, value))
                        }
                    }
                }
                pace.tick().await;
            }
        }
        Ok(())
    }

    async fn write(&self, draft: &mut Draft, view: &Transform, values: &Strided<'_>) -> Result<()> {
        let dtype = self.schema.dtype();
        let all_zero = values.repeated(dtype.width()).is_some_and(|value| dtype.is_zero(value));
        // Where an index repeats, a later zero must be able to undo an earlier value.
        if view.shape().size() <= SMALL_WRITE || !(all_zero || is_distinct(view)) {
            return draft.write_pointwise(view, values, |_| false).await;
        }
        draft.clear(view).await?;
        if all_zero {
            return Ok(());
        }
        draft.write_pointwise(view, values, |value| dtype.is_zero(value)).await
    }

    async fn merge(&self, writer: &mut Writer, tree: Tree, edits: Merge) -> Result<Tree> {
        merge::merge(self, writer, tree, edits).await
    }
}
