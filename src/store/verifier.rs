//! Reads index pages and blocks from storage, past the cache, and lists all that is wrong with them.

use std::ops::Range;

use super::{Change, Diff, Entry, Item, Key, ReadAhead, Store, Tree};
use crate::{
    error::{Error, Result},
    exec::Pace,
};

/// Gives the [regions](Error::regions) that a range of keys holds.
pub(crate) type Regions<'a> = dyn Fn(Range<Key>) -> Vec<Vec<Range<u64>>> + Sync + 'a;

/// Checks each block against its checksum, and then with `check`.
pub(crate) struct Verifier<'a, F> {
    store: &'a Store,
    check: F,
    damage: &'a mut Vec<Error>,
    regions: &'a Regions<'a>,
    unread: ReadAhead<'a>,
    blocks: u64,
    pace: Pace,
}

impl<'a, F: Fn(&Entry, &[u8]) -> Result<()>> Verifier<'a, F> {
    pub fn new(store: &'a Store, damage: &'a mut Vec<Error>, check: F) -> Self {
        let regions = &|_| Vec::new();
        Self { store, check, damage, regions, unread: store.read_ahead(), blocks: 0, pace: Pace::default() }
    }

    /// Has each damage say which regions it takes away.
    pub fn naming(self, regions: &'a Regions<'a>) -> Self {
        Self { regions, ..self }
    }

    fn report(&mut self, error: Error, entry: &Entry) {
        self.damage.push(error.in_regions((self.regions)(entry.keys())));
    }

    pub async fn block(&mut self, entry: Entry) {
        self.blocks += 1;
        self.unread.push(Item::block(entry));
        if !self.unread.has_room() {
            self.read_blocks().await;
        }
        self.pace.tick().await;
    }

    /// Checks the pages that `tree` does not share with `checked`, and those of their blocks that are `wanted`.
    pub async fn tree(&mut self, checked: Tree, tree: Tree, wanted: fn(&Entry) -> bool) {
        let mut diff = Diff::new(checked, tree);
        // The page of `tree` that the walk opens next. What is wrong with one of `checked` is known already.
        let mut opening = None;
        while let Some(change) = diff.next(self.store).await.transpose() {
            match change {
                Ok(Change::Added(Item { entry, height: 0 })) if wanted(&entry) => self.block(entry).await,
                Ok(Change::Added(item)) => {
                    opening = Some(item.entry);
                    if let Some(error) = self.store.page_damage(&item).await {
                        self.report(error, &item.entry);
                        diff.skip_children();
                    }
                }
                Ok(Change::Removed(_)) => opening = None,
                // The walk has passed the page that it could not open.
                Err(error) => {
                    if let Some(page) = &opening {
                        self.report(error, page);
                    }
                }
            }
            self.pace.tick().await;
        }
    }

    /// Returns how many blocks were read.
    pub async fn finish(mut self) -> u64 {
        self.read_blocks().await;
        self.blocks
    }

    async fn read_blocks(&mut self) {
        for (item, stored) in self.unread.take_stored().await {
            let entry = &item.entry;
            let checked =
                stored.and_then(|stored| self.store.decode(item.part(), &entry.pointer, stored)).and_then(
                    |block| (self.check)(entry, &block).map_err(|error| self.store.blame(error, entry)),
                );
            if let Err(error) = checked {
                self.report(error, entry);
            }
        }
    }
}
