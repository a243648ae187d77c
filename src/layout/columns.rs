//! Nonzeros as coordinate columns: all the first indices, then all the second ones, and so on.

use super::{Elements, Nonzeros, Source, nonzeros::Way};
use crate::{
    buffer::Buffer,
    error::{Result, err},
    exec,
    schema::{Dims, Shape},
    store::{Entry, Reuse},
};

/// Fewer elements than this are not worth another thread.
const LEAST_SHARE: usize = 1 << 16;

/// A thread gets about this many elements at most in one round, which cannot be cancelled.
const MOST_SHARE: usize = 1 << 23;

/// Finished columns.
#[derive(Clone)]
pub(crate) struct Coordinates {
    pub count: usize,
    /// One run of `count` indices for each axis, as `u64`.
    pub indices: Buffer,
    pub values: Buffer,
}

impl Coordinates {
    pub fn zeroed(rank: usize, count: usize, width: usize) -> Result<Self> {
        let column = |width: usize| {
            let buffer = count.checked_mul(width).and_then(Buffer::zeroed);
            buffer.ok_or_else(|| err!(LimitExceeded, "{count} nonzeros cannot fit in memory"))
        };
        Ok(Self { count, indices: column(rank * size_of::<u64>())?, values: column(width)? })
    }

    /// The columns of ascending row-major offsets in `shape`.
    pub fn of(shape: &Shape, elements: &Elements) -> Result<Self> {
        let mut columns = Self::zeroed(shape.rank(), elements.len(), elements.width)?;
        columns.blanks(shape.rank()).fill(shape, elements, 0);
        Ok(columns)
    }

    fn blanks(&mut self, rank: usize) -> Blanks<'_> {
        let mut rest: &mut [u64] = bytemuck::cast_slice_mut(&mut self.indices);
        let columns = (0..rank).map(|_| rest.split_off_mut(..self.count).unwrap_or_default()).collect();
        Blanks { columns, values: &mut self.values }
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
    /// A block that lies wholly in the view. The index tells its length, so it is read once its place is known.
    Unread(Entry),
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Self::Plain(elements) => elements.len(),
            Self::Unread(entry) => entry.summary.nonzeros as usize,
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
            self.pieces.push(Piece::Plain(Box::pin(self.nonzeros.next()).await?));
            return Ok(());
        };
        let (mut entries, reuse) = (scan.next_entries().await?, scan.reuse());
        let (layout, region) = (&*scan.source.layout, &*scan.region);
        self.shift = region.shift.unwrap_or(0);
        // The first batch is read at once, so that a small read is one pass over its blocks.
        let may_wait = region.shift.is_some() && reuse == Reuse::Unlikely;
        let mut places = Vec::with_capacity(entries.len());
        entries.retain(|entry| {
            let is_sound = entry.summary.nonzeros <= layout.schema().block_size() as u64;
            let waits = may_wait && is_sound && layout.covers(region, entry);
            places.extend((!waits).then_some(self.pieces.len()));
            self.pieces.push(if waits {
                Piece::Unread(*entry)
            } else {
                Piece::Plain(Elements::new(layout.width()))
            });
            !waits
        });
        let decode = |index: usize, block: &[u8]| {
            if let Piece::Plain(elements) = &mut self.pieces[places[index]] {
                layout.decode(&entries[index], block, Some(&region.bounds), elements)?;
                region.place(layout, elements);
            }
            Ok(())
        };
        scan.source.store.visit(&entries, reuse, decode).await
    }

    pub async fn finish(&mut self) -> Result<Coordinates> {
        while !self.nonzeros.is_done() {
            self.step().await?;
            exec::yield_now().await;
        }
        let (shape, source) = (self.nonzeros.view.shape(), &self.nonzeros.source);
        let (count, width) = (self.pieces.iter().map(Piece::len).sum(), source.layout.width());
        let mut coordinates = Coordinates::zeroed(shape.rank(), count, width)?;
        let mut blanks = coordinates.blanks(shape.rank());
        let lanes = if source.store.is_remote() { 1 } else { exec::lanes().min(count / LEAST_SHARE + 1) };
        let share = self.pieces.len().div_ceil(lanes * (count / (lanes * MOST_SHARE) + 1)).max(1);
        for (number, round) in self.pieces.chunks(share * lanes).enumerate() {
            if number > 0 {
                exec::yield_now().await;
            }
            let job = |pieces| {
                let blanks = blanks.split_off(<[Piece]>::iter(pieces).map(Piece::len).sum(), width);
                fill(source, shape, self.shift, pieces, blanks)
            };
            exec::parallel(round.chunks(share).map(job).collect()).await?;
        }
        drop(blanks);
        Ok(coordinates)
    }
}

async fn fill(
    source: &Source,
    shape: &Shape,
    shift: u128,
    pieces: &[Piece],
    mut blanks: Blanks<'_>,
) -> Result<()> {
    let (mut entries, mut places, width) = (Vec::new(), Vec::new(), source.layout.width());
    for piece in pieces {
        match piece {
            Piece::Plain(elements) => blanks.fill(shape, elements, 0),
            Piece::Unread(entry) => {
                entries.push(*entry);
                places.push(blanks.split_off(piece.len(), width));
            }
        }
    }
    if entries.is_empty() {
        return Ok(());
    }
    let mut elements = Elements::new(width);
    let decode = |index: usize, block: &[u8]| {
        elements.clear();
        source.layout.decode(&entries[index], block, None, &mut elements)?;
        places[index].fill(shape, &elements, shift);
        Ok(())
    };
    Box::pin(source.store.visit(&entries, Reuse::Unlikely, decode)).await
}
