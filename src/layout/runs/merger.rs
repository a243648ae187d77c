//! Merges runs into the chunks of one run, a range of positions to each core.

use std::{collections::VecDeque, ops::Range};

use super::{Chunk, Run, Runs, chunk};
use crate::{error::Result, exec, layout::Elements};

/// About how many chunks one thread merges at a time.
const SHARE_CHUNKS: usize = 128;

/// The budget that allows one more thread. Each holds a decoded chunk of every run, and its share packed.
const LANE_BYTES: usize = 64 << 20;

pub(super) struct Merger {
    /// What has yet to be merged.
    rest: Runs,
    ranges: VecDeque<Range<u128>>,
}

impl Merger {
    /// Prepares to merge `runs`, which have been taken out of `owner`, by its rule.
    pub fn new(owner: &Runs, runs: Vec<Run>) -> Self {
        let mut starts: Vec<_> = runs.iter().flat_map(|run| &run.chunks).map(|chunk| chunk.first).collect();
        starts.sort_unstable();
        // Each range decodes again one chunk of every run, so it is made long beside their number.
        let step = SHARE_CHUNKS.max(4 * runs.len());
        let mut edges: Vec<_> = starts.into_iter().step_by(step).chain([u128::MAX]).collect();
        edges.dedup();
        let ranges = edges.windows(2).map(|pair| pair[0]..pair[1]).collect();
        Self { rest: Runs { runs, ..Runs::new(&owner.store, &owner.layout, owner.rule) }, ranges }
    }

    /// The next chunks, of which there is at least one.
    pub async fn next(&mut self) -> Result<Option<Vec<Chunk>>> {
        exec::yield_now().await;
        let lanes = (self.rest.store.budget().memory() / LANE_BYTES).clamp(1, exec::lanes());
        let round: Vec<_> = self.ranges.drain(..lanes.min(self.ranges.len())).collect();
        let Some(end) = round.last().map(|range| range.end) else { return Ok(None) };
        let rest = &self.rest;
        let pack = async |range: Range<u128>| {
            let (mut merge, mut chunks) = (rest.merge(range, Elements::new(rest.layout.width())), Vec::new());
            while let Some(batch) = merge.next_at_least(4 * chunk::ELEMENTS).await? {
                chunks.extend(Chunk::pack(rest.layout.dtype(), &batch));
            }
            Ok(chunks)
        };
        let chunks = exec::parallel(round.into_iter().map(pack).collect()).await?;
        for run in &mut self.rest.runs {
            run.chunks.drain(..run.chunks.partition_point(|chunk| chunk.last < end));
        }
        Ok(Some(chunks.into_iter().flatten().collect()))
    }
}
