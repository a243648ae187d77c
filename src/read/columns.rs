//! Collects the nonzeros of a view into coordinate columns, on all cores when they are many.

use parking_lot::Mutex;

use super::{Coordinates, IndexWidth, Nonzeros, Source, coordinates::Unfilled, nonzeros::Strategy};
use crate::{
    codec::{CloseElements, Elements, Position},
    error::Result,
    exec,
    schema::Shape,
    store::{Entry, Reuse},
};

/// Fewer elements than this are not worth another thread.
const LEAST_SHARE: usize = 1 << 16;

/// A thread gets at most this many elements, and blocks, in one round, which cannot be cancelled.
const MOST_SHARE: usize = 1 << 23;
const MOST_BLOCKS: usize = 4096;

/// Each thread has about this many parts of a round to take, so that one which starts late holds up no other.
const PARTS_PER_LANE: usize = 8;

enum Piece {
    /// Offsets in the view.
    Decoded(Elements),
    /// A block that lies wholly in the view. The index tells its length, so it is read once its place is known.
    Unread(Entry),
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Self::Decoded(elements) => elements.len(),
            Self::Unread(entry) => entry.summary.nonzeros as usize,
        }
    }
}

/// Collects all the nonzeros of a view, reading each block once.
pub(crate) struct Columns {
    nonzeros: Nonzeros,
    pieces: Vec<Piece>,
    /// The position of the view's first element, if there are unread pieces.
    origin: Position,
}

impl Columns {
    pub fn new(nonzeros: Nonzeros) -> Self {
        Self { nonzeros, pieces: Vec::new(), origin: Position(0) }
    }

    /// Does what is quick enough for any thread.
    pub async fn start(&mut self) -> Result<()> {
        if self.nonzeros.starts_light() { self.step().await } else { Ok(()) }
    }

    /// Whether all the nonzeros have been found, so that what is left is quick too.
    pub fn is_found(&self) -> bool {
        self.nonzeros.is_done()
    }

    async fn step(&mut self) -> Result<()> {
        let Strategy::Direct(scan) = &mut self.nonzeros.strategy else {
            self.pieces.push(Piece::Decoded(Box::pin(self.nonzeros.next()).await?));
            return Ok(());
        };
        let source = &self.nonzeros.source;
        let layout = &*source.layout;
        let found = scan.next_entries(layout).await?;
        let region = &*scan.region;
        self.origin = region.run_start.unwrap_or_default();
        // The first batch is read at once, so that a small read is one pass over its blocks.
        let may_defer = region.run_start.is_some() && !self.pieces.is_empty();
        // The blocks to read now, and the index of each one's piece.
        let mut entries = Vec::new();
        let mut places = Vec::new();
        for entry in found {
            let is_sound = entry.summary.nonzeros <= layout.schema().block_size() as u64;
            if may_defer && is_sound && layout.covers(region, &entry) {
                self.pieces.push(Piece::Unread(entry));
            } else {
                entries.push(entry);
                places.push(self.pieces.len());
                self.pieces.push(Piece::Decoded(Elements::new(layout.width())));
            }
        }
        let decode = |index: usize, block: &[u8]| {
            if let Piece::Decoded(elements) = &mut self.pieces[places[index]] {
                layout.decode(&entries[index], block, Some(&region.bounds), elements)?;
                region.place(layout, elements);
            }
            Ok(())
        };
        source.blocks.store.visit(&entries, scan.reuse(), decode).await
    }

    pub async fn finish(&mut self, index_width: IndexWidth) -> Result<Coordinates> {
        while !self.nonzeros.is_done() {
            self.step().await?;
            exec::yield_now().await;
        }
        let Nonzeros { source, view, .. } = &self.nonzeros;
        let shape = view.shape();
        let width = source.layout.width();
        let count = self.pieces.iter().map(Piece::len).sum();
        let mut coordinates = Coordinates::zeroed(shape.rank(), count, index_width, width)?;
        let mut unfilled = coordinates.unfilled(shape.rank());
        let lanes =
            exec::lanes().min(source.blocks.store.profile().read_threads).min(count / LEAST_SHARE + 1);
        let most = MOST_BLOCKS.min(MOST_SHARE / source.layout.schema().block_size());
        let share = self.pieces.len().div_ceil(lanes).clamp(1, most);
        for (number, round) in self.pieces.chunks(share * lanes).enumerate() {
            if number > 0 {
                exec::yield_now().await;
            }
            let part_len = if lanes > 1 { share.div_ceil(PARTS_PER_LANE) } else { share };
            let parts = round
                .chunks(part_len)
                .map(|pieces| (pieces, unfilled.split_off(pieces.iter().map(Piece::len).sum(), width)));
            let parts = Mutex::new(parts.collect::<Vec<_>>().into_iter());
            let next_part = || parts.lock().next();
            let lane = |_| async {
                while let Some((pieces, rows)) = next_part() {
                    fill(source, shape, self.origin, pieces, rows).await?;
                }
                Ok(())
            };
            exec::parallel((0..lanes.min(round.len())).map(lane).collect()).await?;
        }
        drop(unfilled);
        Ok(coordinates)
    }
}

async fn fill(
    source: &Source,
    shape: &Shape,
    origin: Position,
    pieces: &[Piece],
    mut rows: Unfilled<'_>,
) -> Result<()> {
    let width = source.layout.width();
    let mut entries = Vec::new();
    let mut places = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Decoded(elements) => rows.fill(shape, elements, Position(0)),
            Piece::Unread(entry) => {
                entries.push(*entry);
                places.push(rows.split_off(piece.len(), width));
            }
        }
    }
    if entries.is_empty() {
        return Ok(());
    }
    let mut elements = Elements::new(width);
    let mut close = CloseElements::default();
    let decode = |index: usize, block: &[u8]| {
        let is_close = source.layout.decode_close(&entries[index], block, &mut close)?;
        if is_close {
            places[index].fill_close(shape, &close, origin);
        } else {
            elements.clear();
            source.layout.decode(&entries[index], block, None, &mut elements)?;
            places[index].fill(shape, &elements, origin);
        }
        Ok(())
    };
    Box::pin(source.blocks.store.visit(&entries, Reuse::Unlikely, decode)).await
}
