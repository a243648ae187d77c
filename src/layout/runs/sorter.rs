//! Sorts more elements than fit in memory.

use std::sync::Arc;

use super::{Chunk, Merge, Runs};
use crate::{
    error::Result,
    exec,
    layout::{Duplicates, Elements, Layout, elements::Disorder},
    store::Store,
};

/// Fills one buffer for each core, then sorts and packs them all at once. Use it on a worker.
pub(crate) struct Sorter {
    runs: Runs,
    buffers: Vec<Elements>,
    /// The buffer being filled.
    current: usize,
    capacity: usize,
}

impl Sorter {
    pub fn new(store: &Arc<Store>, layout: &Arc<dyn Layout>, rule: Duplicates) -> Self {
        let (width, lanes) = (layout.width(), exec::cores());
        let capacity = Elements::fitting(store.budget().batch_bytes() / lanes, width);
        Self {
            runs: Runs::new(store, layout, rule),
            buffers: vec![Elements::new(width); lanes],
            current: 0,
            capacity,
        }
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

    async fn make_runs(&mut self) -> Result<()> {
        let (layout, rule) = (&*self.runs.layout, self.runs.rule);
        let sort = async |buffer: &mut Elements| {
            buffer.sort(Disorder::Random);
            buffer.combine(rule, layout)?;
            let chunks = Chunk::pack(layout.dtype(), buffer);
            buffer.clear();
            Ok(chunks)
        };
        let jobs = self.buffers.iter_mut().filter(|buffer| !buffer.is_empty()).map(sort).collect();
        for chunks in exec::parallel(jobs).await? {
            self.runs.push_chunks(chunks).await?;
        }
        self.current = 0;
        exec::yield_now().await;
        Ok(())
    }

    /// All the elements, in order and combined by the rule.
    pub async fn finish(mut self) -> Result<Merge> {
        let mut few = Elements::new(self.runs.layout.width());
        if self.current == 0 && self.runs.is_empty() {
            few = self.buffer().take();
            few.sort(Disorder::Random);
            few.combine(self.runs.rule, &*self.runs.layout)?;
        }
        self.make_runs().await?;
        Ok(self.runs.merge(0..u128::MAX, few))
    }
}
