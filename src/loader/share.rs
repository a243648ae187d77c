//! Divides a run of rows among ranks, workers and other consumers.

use std::ops::Range;

use crate::error::{Result, ensure};

/// What to do when rows do not divide evenly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remainder {
    /// Leave out the rows that are over, fewer than there are shares, so that all shares are equal.
    Drop,
    /// Repeat rows, fewer than there are shares, so that all shares are equal and no row is left out.
    Pad,
    /// Give each row to one share, so that their sizes differ by at most one.
    Spread,
}

/// One of several parts into which rows are divided: that of a rank, say, or of a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub(super) index: u64,
    pub(super) count: u64,
}

impl Share {
    /// The only part of one.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Part `index` of `count`, such as a rank and the world size.
    ///
    /// # Errors
    /// `InvalidInput` unless `index` is less than `count`.
    pub fn new(index: u64, count: u64) -> Result<Self> {
        ensure!(index < count, InvalidInput, "there is no rank or worker {index} among {count}");
        Ok(Self { index, count })
    }

    /// Which part it is, from 0.
    pub fn index(self) -> u64 {
        self.index
    }

    /// How many parts there are.
    pub fn count(self) -> u64 {
        self.count
    }

    /// This part of a run.
    pub(super) fn of(self, run: Range<u64>, remainder: Remainder) -> Range<u64> {
        let len = run.end - run.start;
        let edge = |index: u64| (u128::from(len) * u128::from(index) / u128::from(self.count)) as u64;
        let (start, len) = match remainder {
            Remainder::Drop => (len / self.count * self.index, len / self.count),
            // A part that would be short runs one row into the next, so it is still a run.
            Remainder::Pad => (edge(self.index), len.div_ceil(self.count)),
            Remainder::Spread => (edge(self.index), edge(self.index + 1) - edge(self.index)),
        };
        run.start + start..run.start + start + len
    }
}
