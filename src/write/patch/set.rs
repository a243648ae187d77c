//! The patches of one draft, which spill when memory is short.
//!
//! A tile that is written again after it has spilled gets a new patch, and the two are joined only when they may fill
//! the tile or are wanted. So a value spills about once, however often its tile is written.

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc};

use super::Patch;
use crate::{
    codec::Position,
    error::Result,
    exec::Pace,
    layout::Layout,
    store::{Extent, Key, Reservation, Scratch, Store},
};

/// A tile's spilled parts are joined once they are this many, which bounds the cost of reading it.
const MOST_PARTS: usize = 64;

/// About the memory that it takes to remember a spilled part.
const PART_BYTES: usize = 128;

/// So many spilled parts are remembered under any budget.
const LEAST_PARTS: usize = 256;

pub(crate) struct Patches {
    store: Arc<Store>,
    layout: Arc<dyn Layout>,
    /// Each is newer than what has spilled under its key.
    open: BTreeMap<Key, Patch>,
    open_memory: Reservation,
    spilled: BTreeMap<Key, Spilled>,
    spilled_memory: Reservation,
    scratch: Scratch,
}

#[derive(Default)]
struct Spilled {
    /// Oldest first.
    parts: Vec<Extent>,
    /// The elements in them, some of which may be the same.
    count: usize,
}

impl Patches {
    pub fn new(store: &Arc<Store>, layout: &Arc<dyn Layout>) -> Self {
        Self {
            store: Arc::clone(store),
            layout: Arc::clone(layout),
            open: BTreeMap::new(),
            open_memory: store.budget().reservation(),
            spilled: BTreeMap::new(),
            spilled_memory: store.budget().reservation(),
            scratch: Scratch::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.spilled.is_empty()
    }

    pub fn memory(&self) -> usize {
        self.open_memory.bytes() + self.spilled_memory.bytes()
    }

    pub fn contains(&self, key: Key) -> bool {
        self.open.contains_key(&key) || self.spilled.contains_key(&key)
    }

    /// The keys within `keys` that have a patch, in order.
    pub fn keys(&self, keys: Range<Key>) -> Vec<Key> {
        let open = self.open.range(keys.clone()).map(|(&key, _)| key);
        let mut found: Vec<_> = open.chain(self.spilled.range(keys).map(|(&key, _)| key)).collect();
        found.sort();
        found.dedup();
        found
    }

    /// The patch that takes the next writes to a tile.
    pub fn open(&mut self, key: Key) -> &mut Patch {
        self.open.entry(key).or_insert_with(|| {
            let patch = unwritten(&*self.layout, key);
            self.open_memory.grow(patch.memory());
            patch
        })
    }

    /// Whether the tile that holds a position has a patch.
    pub fn covers(&self, position: Position) -> bool {
        !self.is_empty() && self.contains(self.layout.key(position))
    }

    pub fn set(&mut self, position: Position, value: &[u8]) {
        let key = self.layout.key(position);
        let offset = position - self.layout.positions(key).start;
        self.open(key).set(offset as usize, value);
    }

    /// All that is written to a tile.
    pub async fn get(&self, key: Key) -> Result<Option<Cow<'_, Patch>>> {
        let open = self.open.get(&key);
        let Some(spilled) = self.spilled.get(&key) else { return Ok(open.map(Cow::Borrowed)) };
        let mut patch = unwritten(&*self.layout, key);
        for part in &spilled.parts {
            patch.unpack(&part.read().await?);
        }
        if let Some(open) = open {
            patch.absorb(open);
        }
        Ok(Some(Cow::Owned(patch)))
    }

    /// Joins the parts of a tile that has just been written to, if they may fill it or have become too many.
    pub async fn join_if_due(&mut self, key: Key) -> Result<()> {
        let Some(open) = self.open.get(&key) else { return Ok(()) };
        let Some(spilled) = self.spilled.get(&key) else { return Ok(()) };
        if spilled.count + open.written.count() < open.len() && spilled.parts.len() < MOST_PARTS {
            return Ok(());
        }
        if let Some(joined) = self.get(key).await?.map(Cow::into_owned) {
            self.forget_spilled(key);
            self.open.insert(key, joined);
        }
        Ok(())
    }

    /// Whether the part of a tile that is in memory fills it.
    pub fn is_full(&self, key: Key) -> bool {
        self.open.get(&key).is_some_and(Patch::is_full)
    }

    /// Forgets all that is written to a tile, and returns the part that was in memory.
    pub fn remove(&mut self, key: Key) -> Option<Patch> {
        self.forget_spilled(key);
        let patch = self.open.remove(&key)?;
        self.open_memory.shrink(patch.memory());
        Some(patch)
    }

    fn forget_spilled(&mut self, key: Key) {
        if let Some(spilled) = self.spilled.remove(&key) {
            self.spilled_memory.shrink(spilled.parts.len() * PART_BYTES);
        }
    }

    /// Patches are written again and again, so they may take all the memory for writes that others leave.
    pub fn is_over(&self) -> bool {
        self.open_memory.is_crowded()
    }

    /// Whether even the list of what has spilled takes too much memory.
    pub fn has_too_many_parts(&self) -> bool {
        self.spilled_memory.bytes() > LEAST_PARTS * PART_BYTES && self.spilled_memory.is_over()
    }

    /// Moves every patch out of memory. Call it on a worker.
    pub async fn spill(&mut self) -> Result<()> {
        let mut packed = Vec::new();
        let mut pace = Pace::default();
        while let Some((key, patch)) = self.open.pop_first() {
            packed.clear();
            patch.pack(&mut packed);
            let spilled = self.spilled.entry(key).or_default();
            spilled.parts.push(self.scratch.append(&self.store, &packed)?);
            spilled.count += patch.written.count();
            self.open_memory.shrink(patch.memory());
            self.spilled_memory.grow(PART_BYTES);
            pace.tick().await;
        }
        Ok(())
    }
}

fn unwritten(layout: &dyn Layout, key: Key) -> Patch {
    let positions = layout.positions(key);
    Patch::new((positions.end - positions.start) as usize, layout.width())
}
