//! The sparse layout: a block is a packed run of nonzeros, keyed by their row-major offsets.

use std::ops::Range;

use twox_hash::XxHash3_128;

use super::{Layout, Region};
use crate::{
    codec::{
        CloseElements, Elements, Position,
        packed::{GROUP, Packed},
    },
    error::{Result, ensure},
    schema::{Dims, Schema, Shape, with_width},
    store::{Entry, Key, Summary},
    transform::{Bounds, Transform},
};

/// With fewer elements than this to a row, testing each is quicker than seeking to the wanted part of the row.
const THIN_ROW: u128 = 4;

pub(crate) struct Sparse {
    schema: Schema,
}

impl Sparse {
    pub fn new(schema: &Schema) -> Self {
        Self { schema: schema.clone() }
    }

    /// Reads the directory of a block.
    pub fn open<'a>(&self, entry: &Entry, block: &'a [u8]) -> Result<Packed<'a>> {
        let packed =
            Packed::open(self.schema.dtype(), Position(entry.first.0), Position(entry.last.0), block)?;
        let found = packed.len();
        let expected = entry.summary.nonzeros;
        let sound = found as u64 == expected && found <= self.schema.block_size();
        ensure!(sound, Corrupt, "it holds {found} elements, expected {expected}");
        Ok(packed)
    }

    /// The wrapping sum of a hash of each element, which does not depend on how they are cut into blocks.
    pub fn fingerprint(elements: &Elements, range: Range<usize>) -> u128 {
        let positions = &elements.positions[range.clone()];
        with_width!(elements.width, W => {
            let values = elements.values_of(range).as_chunks::<W>().0;
            let mut inputs = [[0; 16 + W]; 32];
            let mut sum = 0u128;
            // Hashing an input just after it is put together would stall on reads that straddle the writes.
            for (positions, values) in positions.chunks(inputs.len()).zip(values.chunks(inputs.len())) {
                for (input, (position, value)) in inputs.iter_mut().zip(positions.iter().zip(values)) {
                    input[..16].copy_from_slice(&position.0.to_le_bytes());
                    input[16..].copy_from_slice(value);
                }
                sum = inputs[..positions.len()].iter().map(|input| XxHash3_128::oneshot(input)).fold(sum, u128::wrapping_add);
            }
            sum
        })
    }
}

impl Layout for Sparse {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn position(&self, coord: &[u64]) -> Position {
        Position(self.schema.shape().offset_of(coord))
    }

    fn extend_positions(&self, columns: &[&[u64]], range: Range<usize>, out: &mut Vec<Position>) {
        let Some((last, leading)) = columns.split_last() else {
            return out.extend(range.map(|_| Position(0)));
        };
        let start = out.len();
        out.extend(last[range.clone()].iter().map(|&index| Position(index.into())));
        for (column, stride) in leading.iter().zip(self.schema.shape().strides()) {
            let offsets = out[start..].iter_mut().zip(&column[range.clone()]);
            match u64::try_from(stride) {
                Ok(stride) => {
                    offsets.for_each(|(offset, &index)| offset.0 += u128::from(index) * u128::from(stride))
                }
                Err(_) => offsets.for_each(|(offset, &index)| offset.0 += u128::from(index) * stride),
            }
        }
    }

    fn unravel(&self, position: Position, coord: &mut [u64]) {
        self.schema.shape().unravel(position.0, coord);
    }

    fn key(&self, position: Position) -> Key {
        Key(position.0)
    }

    fn positions(&self, key: Key) -> Range<Position> {
        Position(key.0)..Position(key.0) + 1
    }

    fn region(&self, view: &Transform) -> Result<Option<Region>> {
        Ok(view.bounds().map(|bounds| Region::row_major(view, bounds)))
    }

    fn covers(&self, region: &Region, entry: &Entry) -> bool {
        let spans = |run: Range<u128>| run.start == entry.first.0 && entry.last.0 < run.end;
        region.bounds.is_exact() && region.bounds.next_run(entry.first.0).is_some_and(spans)
    }

    fn lookup(&self, entry: &Entry, block: &[u8], position: Position, value: &mut [u8]) -> Result<()> {
        self.open(entry, block)?.lookup(position, value)
    }

    fn decode(&self, entry: &Entry, block: &[u8], bounds: Option<&Bounds>, out: &mut Elements) -> Result<()> {
        let packed = self.open(entry, block)?;
        match bounds {
            Some(bounds) => unpack_within(&packed, self.positions_under(&entry.keys()), bounds, out),
            None => packed.unpack(out),
        }
    }

    fn decode_close(&self, entry: &Entry, block: &[u8], out: &mut CloseElements) -> Result<bool> {
        self.open(entry, block)?.unpack_close(out)
    }

    fn summarize(&self, entry: &Entry, block: &[u8]) -> Result<(u64, u128)> {
        let mut elements = Elements::new(self.schema.dtype().width());
        self.open(entry, block)?.unpack(&mut elements)?;
        let nonzeros = elements.iter().filter(|(_, value)| !self.schema.dtype().is_zero(value)).count();
        Ok((nonzeros as u64, Self::fingerprint(&elements, 0..elements.len())))
    }

    fn is_background(&self, value: &[u8]) -> bool {
        self.dtype().is_zero(value)
    }

    /// The fingerprint of a sparse block does not depend on where it is cut.
    fn put_fingerprint_terms(&self, out: &mut Vec<u8>) {
        out.push(0);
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
}

/// Appends the elements that lie within `bounds`, decoding only the groups that may have some.
fn unpack_within(
    packed: &Packed<'_>,
    span: Range<Position>,
    bounds: &Bounds,
    out: &mut Elements,
) -> Result<()> {
    let gap = (span.end - 1 - span.start) / packed.len() as u128;
    let is_thin = bounds.row_len().is_some_and(|len| len / THIN_ROW < gap);
    let next_run = |from: Position| {
        let run = if is_thin { bounds.next_rows(from.0) } else { bounds.next_run(from.0) };
        run.map(|run| Position(run.start)..Position(run.end).min(span.end)).filter(|run| !run.is_empty())
    };
    // The group that has been decoded, how many of its elements have been passed, and where it ends.
    let mut group = Elements::with_capacity(out.width, GROUP);
    let mut used = 0;
    let mut group_end = Position(0);
    let mut next = span.start;
    while let Some(run) = next_run(next) {
        next = run.start;
        while next < run.end {
            if next >= group_end {
                let index = packed.group_of(next);
                group.clear();
                packed.unpack_group(index, &mut group)?;
                used = 0;
                group_end = packed.group_end(index);
            }
            let start = group.seek(used, next);
            used = group.seek(start, run.end);
            if is_thin {
                let wanted = (start..used).filter(|&index| bounds.row_holds(group.positions[index].0));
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
