//! Copies from neighbouring tiles to a buffer in the buffer's order.
//!
//! A row of a cubic tile is about one cache line. Copied tile by tile, every line of the buffer is a miss that
//! the processor cannot foresee; copied row by row across a strip of tiles, the lines follow each other.

use smallvec::SmallVec;

use crate::{
    layout::dense::{Loop, Rows, TileSlice, walk},
    schema::Dims,
};

/// How many rows of a run are copied before the next run has its turn.
const ROWS_AT_ONCE: usize = 8;

/// Slices whose rows are contiguous, and repeat alike. Nothing is sure to be copied until [`Self::flush`].
pub(super) struct Strip<'a> {
    buffer: &'a mut [u8],
    width: usize,
    loops: Dims<Loop>,
    rows: SmallVec<[Row<'a>; 16]>,
}

/// The first row of a slice, in bytes.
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

    pub fn add(&mut self, mut slice: TileSlice, tile: &'a [u8]) {
        let row = slice.take_row(true);
        let width = self.width;
        if !slice.lists.is_empty() || (row.tile_step, row.buffer_step) != (1, 1) {
            return slice.scatter(row, tile, self.buffer, width);
        }
        if slice.loops != self.loops {
            self.flush();
            self.loops = slice.loops;
        }
        let tile = &tile[slice.tile_start * width..];
        let place = slice.buffer_start * width as isize;
        self.rows.push(Row { tile, place, len: row.count * width });
    }

    pub fn flush(&mut self) {
        let buffer = &mut *self.buffer;
        let rows = self.rows.as_slice();
        let unit = self.width as isize;
        if rows.is_empty() {
            return;
        }
        let (down, outer) = self.loops.split_last().unwrap_or((&Loop::ONCE, &[]));
        let from_step = down.tile_step as isize * unit;
        let to_step = down.buffer_step * unit;
        let continues =
            |row: &Row<'_>, next: &Row<'_>| next.len == row.len && next.place == row.place + row.len as isize;
        let runs: SmallVec<[_; 4]> = rows.chunk_by(continues).collect();
        walk(&[], outer, 0, 0, &mut |from, to| {
            for at in (0..down.count).step_by(ROWS_AT_ONCE) {
                let count = ROWS_AT_ONCE.min(down.count - at);
                let from = from as isize * unit + at as isize * from_step;
                let to = to * unit + at as isize * to_step;
                for run in &runs {
                    let first = &run[0];
                    copy_run(
                        run,
                        Rows { len: first.len, count, from, from_step, to: first.place + to, to_step },
                        buffer,
                    );
                }
            }
        });
        drop(runs);
        self.rows.clear();
    }
}

/// Copies the same rows of each slice in a *run*: slices of one width that lie side by side in the buffer.
///
/// `rows` places those of the first slice. The rows of default tiles are too short to be worth a call each.
fn copy_run(run: &[Row<'_>], rows: Rows, buffer: &mut [u8]) {
    match rows.len {
        8 => copy_side_by_side(run, Rows { len: 8, ..rows }, buffer),
        16 => copy_side_by_side(run, Rows { len: 16, ..rows }, buffer),
        32 => copy_side_by_side(run, Rows { len: 32, ..rows }, buffer),
        64 => copy_side_by_side(run, Rows { len: 64, ..rows }, buffer),
        128 => copy_side_by_side(run, Rows { len: 128, ..rows }, buffer),
        _ => copy_side_by_side(run, rows, buffer),
    }
}

#[inline(always)]
fn copy_side_by_side(run: &[Row<'_>], rows: Rows, buffer: &mut [u8]) {
    let len = rows.len;
    for at in 0..rows.count as isize {
        let from = (rows.from + at * rows.from_step) as usize;
        let mut line = &mut buffer[(rows.to + at * rows.to_step) as usize..];
        for slice in run {
            let (target, rest) = line.split_at_mut(len);
            target.copy_from_slice(&slice.tile[from..from + len]);
            line = rest;
        }
    }
}
