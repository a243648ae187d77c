//! Nonzeros as coordinate columns: all the first indices, then all the second ones, and so on.

use super::{Elements, Layout, Nonzeros, nonzeros::Way};
use crate::{
    error::{Result, err},
    exec,
    schema::{Dims, Shape},
    store::Entry,
};

/// Fewer elements than this are not worth another thread.
const SHARE: usize = 1 << 16;

/// Finished columns.
#[derive(Clone)]
pub(crate) struct Coordinates {
    pub count: usize,
    /// One run of `count` indices for each axis.
    pub indices: Vec<u64>,
    /// The values' bytes, in words so that they are aligned for any element type.
    pub values: Vec<u64>,
}

impl Coordinates {
    pub fn zeroed(rank: usize, count: usize, width: usize) -> Result<Self> {
        let words = |len: Option<usize>| len.and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok());
        let arrays =
            words(count.checked_mul(rank)).zip(words(count.checked_mul(width).map(|len| len.div_ceil(8))));
        let (indices, values) =
            arrays.ok_or_else(|| err!(LimitExceeded, "{count} nonzeros cannot fit in memory"))?;
        Ok(Self { count, indices, values })
    }

    /// The columns of ascending row-major offsets in `shape`.
    pub fn of(shape: &Shape, elements: &Elements) -> Result<Self> {
        let mut columns = Self::zeroed(shape.rank(), elements.len(), elements.width)?;
        columns.blanks(shape.rank(), elements.width).fill(shape, elements, 0);
        Ok(columns)
    }

    fn blanks(&mut self, rank: usize, width: usize) -> Blanks<'_> {
        let mut rest = self.indices.as_mut_slice();
        let columns = (0..rank).map(|_| rest.split_off_mut(..self.count).unwrap_or_default()).collect();
        Blanks { columns, values: &mut bytemuck::cast_slice_mut(&mut self.values)[..self.count * width] }
    }
}

/// The part of the columns that has yet to be filled.
struct Blanks<'a> {
    columns: Dims<&'a mut [u64]>,
    values: &'a mut [u8],
}

impl<'a> Blanks<'a> {
    fn split_off(&mut self, count: usize, width: usize) -> Self {
        let front = |column: &mut &'a mut [u64]| column.split_off_mut(..count).unwrap_or_default();
        let columns = self.columns.iter_mut().map(front).collect();
        Self { columns, values: self.values.split_off_mut(..count * width).unwrap_or_default() }
    }

    /// Fills the next rows from ascending positions that lie `shift` past their offsets in `shape`.
    fn fill(&mut self, shape: &Shape, elements: &Elements, shift: u128) {
        let Blanks { mut columns, values } = self.split_off(elements.len(), elements.width);
        values.copy_from_slice(&elements.values);
        let (Some((last, leading)), Some(&row_len)) = (columns.split_last_mut(), shape.last()) else {
            return;
        };
        let (mut coord, mut start): (Dims, _) = (Dims::from_elem(0, shape.rank()), 0);
        // Divisions are spent on the first element of each row alone.
        while let Some(&position) = elements.positions.get(start) {
            shape.unravel(position - shift, &mut coord);
            let row = position - u128::from(coord[leading.len()]);
            let (row_end, mut end) = (row + u128::from(row_len), start);
            for (slot, &position) in last[start..].iter_mut().zip(&elements.positions[start..]) {
                if position >= row_end {
                    break;
                }
                *slot = (position - row) as u64;
                end += 1;
            }
            leading.iter_mut().zip(&coord).for_each(|(column, &index)| column[start..end].fill(index));
            start = end;
        }
    }
}

enum Piece {
    /// Offsets in the view.
    Plain(Elements),
    /// A block that lies wholly in the view. It stays packed, ten times smaller, until its place is known.
    Packed(Entry, Vec<u8>),
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Self::Plain(elements) => elements.len(),
            Self::Packed(entry, _) => entry.summary.nonzeros as usize,
        }
    }
}

/// Collects all the nonzeros of a view, reading each block once.
pub(crate) struct Columns {
    nonzeros: Nonzeros,
    pieces: Vec<Piece>,
    shift: u128,
}

impl Columns {
    pub fn new(nonzeros: Nonzeros) -> Self {
        Self { nonzeros, pieces: Vec::new(), shift: 0 }
    }

    /// Does what is quick enough for any thread, and tells whether the rest is too.
    pub async fn start(&mut self) -> Result<bool> {
        if self.nonzeros.starts_light() {
            self.step().await?;
        }
        Ok(self.nonzeros.is_done())
    }

    async fn step(&mut self) -> Result<()> {
        let Way::Direct(scan) = &mut self.nonzeros.way else {
            self.pieces.push(Piece::Plain(self.nonzeros.next().await?));
            return Ok(());
        };
        let entries = scan.next_entries().await?;
        let (layout, region, first) = (&*scan.source.layout, &*scan.region, self.pieces.len());
        self.pieces.resize_with(first + entries.len(), || Piece::Plain(Elements::new(layout.width())));
        self.shift = region.shift.unwrap_or(0);
        let keep = |index: usize, block: &[u8]| {
            let (entry, piece) = (&entries[index], &mut self.pieces[first + index]);
            let is_sound = entry.summary.nonzeros <= layout.schema().block_size() as u64;
            if region.shift.is_some() && is_sound && layout.covers(region, entry) {
                *piece = Piece::Packed(*entry, block.to_vec());
            } else if let Piece::Plain(elements) = piece {
                layout.decode(entry, block, Some(&region.bounds), elements)?;
                region.place(layout, elements);
            }
            Ok(())
        };
        scan.source.store.visit(&entries, scan.reuse(), keep).await
    }

    pub async fn finish(mut self) -> Result<Coordinates> {
        while !self.nonzeros.is_done() {
            self.step().await?;
            exec::yield_now().await;
        }
        let (shape, source) = (self.nonzeros.view.shape(), &self.nonzeros.source);
        let (count, width) = (self.pieces.iter().map(Piece::len).sum(), source.layout.width());
        let mut coordinates = Coordinates::zeroed(shape.rank(), count, width)?;
        let mut blanks = coordinates.blanks(shape.rank(), width);
        let lanes = exec::lanes().min(count / SHARE + 1);
        let mut jobs = Vec::with_capacity(lanes);
        for pieces in self.pieces.chunks(self.pieces.len().div_ceil(lanes).max(1)) {
            let mut blanks = blanks.split_off(pieces.iter().map(Piece::len).sum(), width);
            jobs.push(async move {
                let (layout, mut unpacked): (&dyn Layout, _) = (&*source.layout, Elements::new(width));
                pieces.iter().try_for_each(|piece| {
                    match piece {
                        Piece::Plain(elements) => blanks.fill(shape, elements, 0),
                        Piece::Packed(entry, block) => {
                            unpacked.clear();
                            let decoded = layout.decode(entry, block, None, &mut unpacked);
                            decoded.map_err(|error| source.store.blame(error, entry))?;
                            blanks.fill(shape, &unpacked, self.shift);
                        }
                    }
                    Ok(())
                })
            });
        }
        exec::parallel(jobs).await?;
        drop(blanks);
        Ok(coordinates)
    }
}
