//! Copies from neighbouring tiles to a buffer in the buffer's order.
//!
//! A row of a cubic tile is about one cache line. Copied tile by tile, every line of the buffer is a miss that
//! the processor cannot foresee; copied row by row across a strip of tiles, the lines follow each other.

use smallvec::SmallVec;

use super::patch::{Loop, Patch, copy, walk};
use crate::schema::Dims;

/// Patches whose rows are contiguous, and repeat alike. Nothing is sure to be copied until [`Self::flush`].
pub(super) struct Strip<'a> {
    buffer: &'a mut [u8],
    width: usize,
    loops: Dims<Loop>,
    rows: SmallVec<[Row<'a>; 16]>,
}

/// The first row of a patch, in bytes.
struct Row<'a> {
    /// The tile, from the row on.
    tile: &'a [u8],
    place: isize,
    len: usize,
}

impl<'a> Strip<'a> {
    pub fn new(buffer: &'a mut [u8], width: usize) -> Self {
        Self { buffer, width, loops: Dims::new(), rows: SmallVec::new() }
    }

    pub fn add(&mut self, mut patch: Patch, tile: &'a [u8]) {
        let (row, width) = (patch.take_row(true), self.width);
        if !patch.lists.is_empty() || (row.tile_step, row.buffer_step) != (1, 1) {
            return patch.scatter(row, tile, self.buffer, width);
        }
        if patch.loops != self.loops {
            self.flush();
            self.loops = patch.loops;
        }
        let (tile, place) = (&tile[patch.tile_start * width..], patch.buffer_start * width as isize);
        self.rows.push(Row { tile, place, len: row.count * width });
    }

    pub fn flush(&mut self) {
        let (buffer, rows, width) = (&mut *self.buffer, self.rows.as_slice(), self.width);
        if !rows.is_empty() {
            walk(&[], &self.loops, 0, 0, &mut |from, to| {
                let (from, to) = (from * width, to * width as isize);
                for row in rows {
                    copy(&mut buffer[(row.place + to) as usize..][..row.len], &row.tile[from..][..row.len]);
                }
            });
        }
        self.rows.clear();
    }
}
