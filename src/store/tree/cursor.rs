//! Finds blocks by key.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Item, Page, Tree};
use crate::{
    error::Result,
    store::{Entry, Key, Store},
};

/// Searches one tree. It remembers the pages of its last search, so nearby keys cost no lookup in the cache.
#[derive(Clone)]
pub(crate) struct Cursor {
    tree: Tree,
    path: SmallVec<[Arc<Page>; 4]>,
    /// How many searches have ended in the page at the end of the path.
    served: usize,
    expected: Option<Arc<Expected>>,
}

/// Which block a search is for.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Spanning,
    Next,
    Previous,
}

/// Tells whether a later search will go through a page.
type Expected = dyn Fn(&Entry) -> bool + Send + Sync;

impl Cursor {
    pub fn new(tree: Tree) -> Self {
        Self { tree, path: SmallVec::new(), served: 0, expected: None }
    }

    /// Says which pages the coming searches need, so that those near each other can share a round trip.
    pub fn expect_pages(
        &mut self,
        store: &Store,
        is_needed: impl Fn(&Entry) -> bool + Send + Sync + 'static,
    ) {
        if store.read_ahead().has_room() {
            self.expected = Some(Arc::new(is_needed));
        }
    }

    /// Like [`Self::expect_pages`], given the keys of the searches.
    pub fn expect_keys(&mut self, store: &Store, keys: impl Iterator<Item = Key>) {
        if store.read_ahead().has_room() {
            let mut keys: Vec<_> = keys.collect();
            keys.dedup();
            keys.sort_unstable();
            self.expect_pages(store, move |page| {
                keys.get(keys.partition_point(|&key| key < page.first)).is_some_and(|&key| key <= page.last)
            });
        }
    }

    /// The block that spans `key`.
    pub fn find(&mut self, store: &Store, key: Key) -> impl Future<Output = Result<Option<Entry>>> + Send {
        self.search(store, key, Goal::Spanning)
    }

    /// The first block that ends at `key` or later.
    pub fn seek(&mut self, store: &Store, key: Key) -> impl Future<Output = Result<Option<Entry>>> + Send {
        self.search(store, key, Goal::Next)
    }

    /// The last block that starts at `key` or earlier.
    pub fn seek_back(
        &mut self,
        store: &Store,
        key: Key,
    ) -> impl Future<Output = Result<Option<Entry>>> + Send {
        self.search(store, key, Goal::Previous)
    }

    async fn search(&mut self, store: &Store, key: Key, goal: Goal) -> Result<Option<Entry>> {
        let Some(root) = &self.tree.0 else { return Ok(None) };
        // A cursor that has used all of a page is scanning, and a scan must not flush the cache.
        let is_scan = self.path.last().is_some_and(|page| page.level == 0 && self.served >= page.len());
        while self.path.last().is_some_and(|page| !page.spans(key)) {
            self.path.pop();
            self.served = 0;
        }
        self.served += 1;
        loop {
            let (entry, height) = match self.path.last() {
                Some(page) => (goal.pick(store, page, key)?, page.level),
                None => (Some(root.entry).filter(|entry| goal.allows(entry, key)), root.height),
            };
            let Some(level) = height.checked_sub(1) else { return Ok(entry) };
            let Some(entry) = &entry else { return Ok(None) };
            let page = match store.cached_page(entry, level) {
                Some(page) => page,
                // Boxed, so that the futures of all the searches that never get here stay small.
                None => Box::pin(self.fetch(store, entry, level, is_scan)).await?,
            };
            self.path.push(page);
        }
    }

    async fn fetch(&self, store: &Store, entry: &Entry, level: u8, is_scan: bool) -> Result<Arc<Page>> {
        if let Some(parent) = self.path.last() {
            self.read_ahead(store, parent, parent.rank(entry.first)).await?;
        }
        if is_scan && level == 0 && !store.profile.caches_scanned_pages {
            store.fetch_page(entry, level).await
        } else {
            store.page(entry, level).await
        }
    }

    /// Fetches child `at` of `parent` together with the nearest of its siblings that are likely to be needed.
    async fn read_ahead(&self, store: &Store, parent: &Page, at: usize) -> Result<()> {
        let mut ahead = store.read_ahead();
        let are_few = parent.len() <= ahead.page_room();
        if self.expected.is_none() && !are_few {
            return Ok(());
        }
        let children = parent.entries(store)?.into_iter().map(|entry| Item { entry, height: parent.level });
        let mut missing: Vec<_> = children.enumerate().filter(|(_, child)| !store.is_cached(child)).collect();
        // A handle that has come here for a second page of a few is likely to want the rest.
        let wants_rest = are_few && missing.len() < parent.len();
        match &self.expected {
            _ if wants_rest => {}
            Some(expected) => missing.retain(|(index, child)| *index == at || expected(&child.entry)),
            None => return Ok(()),
        }
        missing.sort_by_key(|(index, _)| index.abs_diff(at));
        ahead.fill(missing.into_iter().map(|(_, child)| child));
        ahead.into_cache().await
    }
}

impl Goal {
    fn allows(self, entry: &Entry, key: Key) -> bool {
        (self == Self::Next || entry.first <= key) && (self == Self::Previous || key <= entry.last)
    }

    /// The entry of `page` that is the block, or leads to it.
    fn pick(self, store: &Store, page: &Page, key: Key) -> Result<Option<Entry>> {
        let at = page.rank(key);
        if at < page.len() {
            let entry = page.get(store, at)?;
            if self.allows(&entry, key) {
                return Ok(Some(entry));
            }
        }
        at.checked_sub(1).filter(|_| self == Self::Previous).map(|before| page.get(store, before)).transpose()
    }
}
