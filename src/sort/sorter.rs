//! Takes elements in any order, and gives them back sorted.

use std::{ops::Range, sync::Arc};

use super::{Merge, Repeats, Runs, chunk::Chunk, merger::Merger};
use crate::{
    codec::{Elements, Position},
    error::Result,
    exec,
    schema::DType,
    store::Store,
};

/// Appends a range of some input to a buffer.
type Fill<'a> = dyn Fn(Range<usize>, &mut Elements) -> Result<()> + Sync + 'a;

/// Fills one buffer for each core, then sorts and packs them all at once. Use it on a worker.
pub(crate) struct Sorter {
    runs: Runs,
    buffers: Vec<Elements>,
    /// The buffer being filled.
    current: usize,
    capacity: usize,
}

impl Sorter {
    /// A sorter that gives values of `dtype`.
    pub fn new(store: &Arc<Store>, dtype: DType, repeats: Repeats) -> Self {
        let input = repeats.summation().map_or(dtype, |summation| summation.source);
        let lanes = exec::cores();
        Self {
            runs: Runs::new(store, input, repeats),
            buffers: vec![Elements::new(input.width()); lanes],
            current: 0,
            capacity: Elements::fitting(store.budget().batch_bytes() / lanes, input.width()),
        }
    }

    /// The type of the values that it takes. A sum takes its source's.
    pub fn input_dtype(&self) -> DType {
        self.runs.dtype
    }

    /// Where to put the next elements. Call [`Self::flush`] once it [is full](Self::is_full).
    pub fn buffer(&mut self) -> &mut Elements {
        &mut self.buffers[self.current]
    }

    /// How many more elements the buffer takes.
    pub fn room(&self) -> usize {
        self.capacity.saturating_sub(self.buffers[self.current].len())
    }

    pub fn is_full(&self) -> bool {
        self.room() == 0
    }

    /// Makes room in the buffer.
    pub async fn flush(&mut self) -> Result<()> {
        self.current += 1;
        if self.current == self.buffers.len() { self.make_runs().await } else { Ok(()) }
    }

    /// Whether [`Self::push_shared`] is quicker for so many elements than filling the buffers one by one.
    pub fn can_share(&self, count: usize) -> bool {
        count > self.capacity && exec::lanes() > 1
    }

    /// Takes `count` elements, of which each core has `fill` append a range to its own buffer.
    pub async fn push_shared(&mut self, count: usize, fill: &Fill<'_>) -> Result<()> {
        self.make_runs().await?;
        let lanes = self.buffers.len();
        let share = count.div_ceil(count.div_ceil(self.capacity * lanes) * lanes);
        let shares: Vec<_> = (0..count).step_by(share).map(|start| start..count.min(start + share)).collect();
        for round in shares.chunks(lanes) {
            self.fill_and_make_runs(round, fill).await?;
        }
        Ok(())
    }

    async fn make_runs(&mut self) -> Result<()> {
        let filled = self.buffers.iter().rposition(|buffer| !buffer.is_empty()).map_or(0, |last| last + 1);
        self.fill_and_make_runs(&vec![0..0; filled], &|_, _| Ok(())).await
    }

    /// Makes a run of each of the first buffers, once a range has been added to it.
    async fn fill_and_make_runs(&mut self, ranges: &[Range<usize>], fill: &Fill<'_>) -> Result<()> {
        let runs = &self.runs;
        let sort = async |(buffer, range): (&mut Elements, Range<usize>)| {
            fill(range, buffer)?;
            runs.repeats.sort(buffer)?;
            let chunks = Chunk::pack(runs.dtype, buffer);
            buffer.clear();
            Ok(chunks)
        };
        let jobs = self.buffers.iter_mut().zip(ranges.iter().cloned()).map(sort).collect();
        for chunks in exec::parallel(jobs).await? {
            self.runs.push_chunks(chunks).await?;
        }
        self.current = 0;
        exec::yield_now().await;
        Ok(())
    }

    /// Ends the input.
    pub async fn finish(mut self) -> Result<Sorted> {
        let mut few = Elements::new(self.runs.dtype.width());
        if self.current == 0 && self.runs.is_empty() {
            few = self.buffer().take();
            self.runs.repeats.sort(&mut few)?;
            if let Some(summation) = self.runs.repeats.summation() {
                few = summation.sum_all(few)?;
            }
        }
        self.make_runs().await?;
        Ok(Sorted { runs: self.runs, few })
    }
}

/// All that a sorter was given: as runs, or, if it never filled a buffer, as one batch.
pub(crate) struct Sorted {
    runs: Runs,
    pub few: Elements,
}

impl Sorted {
    /// The elements in order, from a sorter that does not sum.
    pub fn into_merge(self) -> Merge {
        self.runs.merge(Position::ALL, self.few)
    }

    /// Merges the runs into one run of `target`.
    pub async fn merge_into(mut self, target: &mut Runs) -> Result<()> {
        let summation = self.runs.repeats.summation().cloned();
        let mut merger = Merger::new(self.runs.split_off(0), summation);
        while let Some(chunks) = merger.next().await? {
            target.push_chunks(chunks).await?;
        }
        Ok(())
    }
}
