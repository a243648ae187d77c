//! Finds blocks by key.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Page, Tree};
use crate::{
    error::Result,
    store::{Entry, Store},
};

/// Searches one tree. It remembers the pages of its last search, so nearby keys cost no lookup in the cache.
#[derive(Clone)]
pub(crate) struct Cursor {
    tree: Tree,
    path: SmallVec<[Arc<Page>; 4]>,
}

impl Cursor {
    pub fn new(tree: Tree) -> Self {
        Self { tree, path: SmallVec::new() }
    }

    /// The block that spans `key`.
    pub async fn find(&mut self, store: &Store, key: u128) -> Result<Option<Entry>> {
        let pick = |entries: &[Entry]| {
            let at = entries.partition_point(|entry| entry.last < key);
            entries.get(at).filter(|entry| entry.first <= key).map(|_| at)
        };
        self.search(store, key, pick).await
    }

    /// The first block that ends at `key` or later.
    pub async fn seek(&mut self, store: &Store, key: u128) -> Result<Option<Entry>> {
        let pick = |entries: &[Entry]| Some(entries.partition_point(|entry| entry.last < key));
        self.search(store, key, pick).await
    }

    /// The last block that starts at `key` or earlier.
    pub async fn seek_back(&mut self, store: &Store, key: u128) -> Result<Option<Entry>> {
        let pick = |entries: &[Entry]| entries.partition_point(|entry| entry.first <= key).checked_sub(1);
        self.search(store, key, pick).await
    }

    async fn search(
        &mut self,
        store: &Store,
        key: u128,
        pick: impl Fn(&[Entry]) -> Option<usize>,
    ) -> Result<Option<Entry>> {
        let Some(root) = &self.tree.0 else { return Ok(None) };
        while self.path.last().is_some_and(|page| key < page.first() || page.last() < key) {
            self.path.pop();
        }
        loop {
            let (entries, height) = match self.path.last() {
                Some(page) => (page.entries.as_slice(), page.level),
                None => (std::slice::from_ref(&root.entry), root.height),
            };
            let Some(entry) = pick(entries).and_then(|at| entries.get(at)) else { return Ok(None) };
            let Some(level) = height.checked_sub(1) else { return Ok(Some(*entry)) };
            let page = match store.cached_page(entry, level) {
                Some(page) => page,
                // Boxed, so that the futures of all the searches that never get here stay small.
                None => Box::pin(store.page(entry, level)).await?,
            };
            self.path.push(page);
        }
    }
}
