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
    expected: Option<Arc<Expected>>,
}

/// Tells whether a later search will go through a page.
type Expected = dyn Fn(&Entry) -> bool + Send + Sync;

impl Cursor {
    pub fn new(tree: Tree) -> Self {
        Self { tree, path: SmallVec::new(), expected: None }
    }

    /// Says which pages the coming searches need, so that those near each other can share a round trip.
    pub fn expect_pages(
        &mut self,
        store: &Store,
        is_needed: impl Fn(&Entry) -> bool + Send + Sync + 'static,
    ) {
        if store.is_remote() {
            self.expected = Some(Arc::new(is_needed));
        }
    }

    /// Like [`Self::expect_pages`], given the keys of the searches.
    pub fn expect_keys(&mut self, store: &Store, keys: impl Iterator<Item = u128>) {
        if store.is_remote() {
            let mut keys: Vec<_> = keys.collect();
            keys.dedup();
            keys.sort_unstable();
            self.expect_pages(store, move |page| {
                keys.get(keys.partition_point(|&key| key < page.first)).is_some_and(|&key| key <= page.last)
            });
        }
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
                None => Box::pin(self.fetch(store, entries, entry, level)).await?,
            };
            self.path.push(page);
        }
    }

    /// Fetches a page, and with it the nearest of its `siblings` that are expected.
    async fn fetch(&self, store: &Store, siblings: &[Entry], entry: &Entry, level: u8) -> Result<Arc<Page>> {
        let Some(expected) = &self.expected else {
            // A handle that has come here for a second page of a few is likely to want the rest.
            let is_few = siblings.len() <= store.pages_ahead();
            if is_few && siblings.iter().any(|other| store.cached_page(other, level).is_some()) {
                let others = siblings.iter().filter(|other| other.first != entry.first).copied().collect();
                return store.page_among(entry, level, others).await;
            }
            return store.page(entry, level).await;
        };
        let (at, count) = (siblings.partition_point(|other| other.first < entry.first), store.pages_ahead());
        let before = siblings[..at].iter().rev().filter(|page| expected(page)).take(count);
        let after = siblings[at + 1..].iter().filter(|page| expected(page)).take(count);
        let others = before.chain(after).copied().collect();
        store.page_among(entry, level, others).await
    }
}
