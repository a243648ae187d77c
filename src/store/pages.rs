//! Reads index pages, through the cache or past it.

use std::sync::Arc;

use super::{Entry, Item, Part, Pointer, Store, cache::Cached, tree::Page};
use crate::error::{Error, Result, ensure, err};

impl Store {
    /// The index page that `entry` names, which should be at `level`, if it is in the cache.
    pub(super) fn cached_page(&self, entry: &Entry, level: u8) -> Option<Arc<Page>> {
        match self.budget.cache().get(self.cache_id, &entry.pointer) {
            Some(Cached::Page(page)) if page.matches(entry, level) => Some(page),
            _ => None,
        }
    }

    /// The index page that `entry` names, which should be at `level`.
    pub(super) async fn page(&self, entry: &Entry, level: u8) -> Result<Arc<Page>> {
        if let Some(page) = self.cached_page(entry, level) {
            return Ok(page);
        }
        let page = self.fetch_page(entry, level).await?;
        self.cache_page(Arc::clone(&page));
        Ok(page)
    }

    /// Reads an index page, past the cache.
    pub(super) async fn fetch_page(&self, entry: &Entry, level: u8) -> Result<Arc<Page>> {
        self.fetch_with(Part::Page(entry.first), &entry.pointer, |bytes| self.parse_page(entry, level, bytes))
            .await
    }

    pub(super) fn parse_page(&self, entry: &Entry, level: u8, bytes: &[u8]) -> Result<Arc<Page>> {
        self.counters.pages_read.add(1);
        let parse = || {
            let page = Page::open(entry.pointer, bytes)?;
            ensure!(page.matches(entry, level), Corrupt, "it is not what its parent describes");
            Ok(Arc::new(page))
        };
        parse().map_err(|error| self.locate(error, Part::Page(entry.first), &entry.pointer))
    }

    pub(super) fn cache_page(&self, page: Arc<Page>) {
        let pointer = page.pointer;
        self.budget.cache().insert(self.cache_id, &pointer, Cached::Page(page));
    }

    /// Frees the cache of a page that only older versions still use.
    pub(super) fn forget_page(&self, pointer: &Pointer) {
        self.budget.cache().remove(self.cache_id, pointer);
    }

    /// Checks an index page against storage and against its parent's totals, past the cache. A block passes.
    pub async fn page_damage(&self, item: &Item) -> Option<Error> {
        let entry = &item.entry;
        match self.fetch_page(entry, item.level()?).await.and_then(|page| page.entries(self)) {
            Ok(entries) if Page::parent(&entries, entry.pointer) == *entry => None,
            Ok(_) => Some(self.locate(err!(Corrupt, "its totals are wrong"), item.part(), &entry.pointer)),
            Err(error) => Some(error),
        }
    }
}
