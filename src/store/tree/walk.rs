//! Goes through a tree in key order, opening only the pages that the caller asks for.

use super::{Page, Tree};
use crate::{
    error::{Error, Result, err},
    store::{Entry, Part, Store},
};

/// A block, at height 0, or an index page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    pub entry: Entry,
    pub height: u8,
}

/// The part of a tree that is still ahead.
pub(super) struct Walk {
    /// Whole subtrees, with the lowest keys on top.
    stack: Vec<Item>,
    /// How many pages of blocks have been opened since a page was last passed over.
    streak: usize,
}

impl Walk {
    pub fn new(tree: Tree) -> Self {
        Self { stack: tree.0.into_iter().collect(), streak: 0 }
    }

    pub fn peek(&self) -> Option<Item> {
        self.stack.last().copied()
    }

    /// Whether only one subtree is ahead.
    pub fn is_last(&self) -> bool {
        self.stack.len() == 1
    }

    /// Passes over the next subtree.
    pub fn skip(&mut self) {
        if self.stack.pop().is_some_and(|item| item.height > 0) {
            self.streak = 0;
        }
    }

    /// Replaces the next subtree with its children. A block has none.
    pub async fn open(&mut self, store: &Store) -> Result<()> {
        if let Some(Item { entry, height }) = self.stack.pop()
            && let Some(height) = height.checked_sub(1)
        {
            // A walk that has opened every page so far is likely to go on like that.
            let page = match self.streak.saturating_mul(4).min(store.pages_ahead()) {
                count @ 1.. if height == 0 && store.cached_page(&entry, 0).is_none() => {
                    let next = self.stack.iter().rev().take(count).take_while(|item| item.height == 1);
                    let others = next.map(|item| item.entry).collect();
                    Box::pin(store.page_among(&entry, 0, others)).await?
                }
                _ => store.page(&entry, height).await?,
            };
            self.streak += usize::from(height == 0);
            self.stack.extend(page.entries(store)?.into_iter().rev().map(|entry| Item { entry, height }));
        }
        Ok(())
    }
}

impl Store {
    /// Checks an index page against storage and against its parent's totals, past the cache.
    pub async fn page_damage(&self, item: &Item) -> Option<Error> {
        let (entry, level) = (&item.entry, item.height.checked_sub(1)?);
        match self.fetch_page(entry, level).await.and_then(|page| page.entries(self)) {
            Ok(entries) if Page::parent(&entries, entry.pointer) == *entry => None,
            Ok(_) => Some(self.locate(
                err!(Corrupt, "its totals are wrong"),
                Part::Page(entry.first),
                &entry.pointer,
            )),
            Err(error) => Some(error),
        }
    }
}
