//! Merges sorted runs, a batch at a time, with at most one chunk of each in memory.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use super::{Chunk, Run, Runs};
use crate::{
    error::Result,
    layout::{Duplicates, Elements, Layout, packed::Packed},
    store::Store,
};

/// About the most that a chunk takes.
const CHUNK_BYTES: usize = 64 << 10;

/// Gives strictly ascending elements.
pub(crate) struct Merge {
    store: Arc<Store>,
    layout: Arc<dyn Layout>,
    rule: Duplicates,
    positions: Range<u128>,
    lanes: Vec<Lane>,
}

/// What is left of one run.
struct Lane {
    loaded: Elements,
    used: usize,
    chunks: VecDeque<Chunk>,
    /// How many of the chunks have been fetched ahead.
    fetched: usize,
}

impl Merge {
    pub(super) fn new(owner: &Runs, runs: &[Run], positions: Range<u128>, newest: Elements) -> Self {
        let lane = |run: &Run| {
            let start = run.chunks.partition_point(|chunk| chunk.last < positions.start);
            let chunks =
                run.chunks[start..].iter().take_while(|chunk| chunk.first < positions.end).cloned().collect();
            Lane { loaded: Elements::new(newest.width), used: 0, chunks, fetched: 0 }
        };
        let mut lanes: Vec<_> = runs.iter().map(lane).collect();
        lanes.push(Lane { loaded: newest, used: 0, chunks: VecDeque::new(), fetched: 0 });
        lanes.retain(Lane::has_more);
        let (store, layout) = (Arc::clone(&owner.store), Arc::clone(&owner.layout));
        Self { store, layout, rule: owner.rule, positions, lanes }
    }

    /// The next batch, which is not empty.
    pub async fn next(&mut self) -> Result<Option<Elements>> {
        while !self.lanes.is_empty() {
            if self.store.is_remote() {
                Box::pin(self.read_ahead()).await?;
            }
            // No run has anything before this but what is loaded or in its next chunk.
            let chunk_ends =
                self.lanes.iter().filter_map(|lane| lane.chunks.front()).map(|chunk| chunk.last + 1);
            let end = chunk_ends.fold(self.positions.end, u128::min);
            let (mut batch, mut sources) = (Elements::new(self.layout.width()), 0);
            for lane in &mut self.lanes {
                let before = batch.len();
                lane.take(self.positions.start..end, &mut batch);
                if lane.chunks.front().is_some_and(|chunk| chunk.first < end) {
                    lane.load(&self.store, &*self.layout).await?;
                    lane.take(self.positions.start..end, &mut batch);
                }
                sources += usize::from(batch.len() > before);
            }
            self.lanes.retain(|lane| end < self.positions.end && lane.has_more());
            if sources > 1 {
                batch.sort();
                batch.combine(self.rule, &*self.layout)?;
            }
            if sources > 0 {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    /// Once a run has used up what was fetched for it, fetches the next stored chunks of all of them together.
    async fn read_ahead(&mut self) -> Result<()> {
        if self.lanes.iter().all(|lane| lane.fetched > 0 || lane.chunks.is_empty()) {
            return Ok(());
        }
        let share = (self.store.bytes_ahead() / CHUNK_BYTES / self.lanes.len()).max(1);
        let mut entries = Vec::new();
        for lane in &mut self.lanes {
            entries.extend(lane.chunks.iter().take(share).skip(lane.fetched).filter_map(Chunk::entry));
            lane.fetched = share;
        }
        self.store.prefetch(&entries).await
    }

    /// The next batch, with at least `count` elements unless it is the last.
    pub async fn next_at_least(&mut self, count: usize) -> Result<Option<Elements>> {
        let Some(mut batch) = self.next().await? else { return Ok(None) };
        while batch.len() < count
            && let Some(more) = self.next().await?
        {
            batch.append(more);
        }
        Ok(Some(batch))
    }
}

impl Lane {
    fn has_more(&self) -> bool {
        self.used < self.loaded.len() || !self.chunks.is_empty()
    }

    fn take(&mut self, positions: Range<u128>, batch: &mut Elements) {
        let start = self.loaded.seek(self.used, positions.start);
        let end = self.loaded.seek(start, positions.end);
        if start == 0 && end == self.loaded.len() && batch.is_empty() {
            *batch = self.loaded.take();
        } else {
            batch.extend(&self.loaded, start..end);
            self.used = end;
        }
    }

    async fn load(&mut self, store: &Store, layout: &(dyn Layout + 'static)) -> Result<()> {
        self.fetched = self.fetched.saturating_sub(1);
        let Some(chunk) = self.chunks.pop_front() else { return Ok(()) };
        self.loaded.clear();
        self.used = 0;
        Packed::open(layout.dtype(), chunk.first, chunk.last, &chunk.bytes(store).await?)?
            .unpack(&mut self.loaded)
    }
}
