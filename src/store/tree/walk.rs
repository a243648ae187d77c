//! Goes through a tree in key order, opening only the pages that the caller asks for.

use super::Tree;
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

/// The part of a tree that is still ahead, as a stack of whole subtrees with the lowest keys on top.
pub(super) struct Walk(Vec<Item>);

impl Walk {
    pub fn new(tree: Tree) -> Self {
        Self(tree.0.into_iter().collect())
    }

    pub fn peek(&self) -> Option<Item> {
        self.0.last().copied()
    }

    /// Whether only one subtree is ahead.
    pub fn is_last(&self) -> bool {
        self.0.len() == 1
    }

    /// Passes over the next subtree.
    pub fn skip(&mut self) {
        self.0.pop();
    }

    /// Replaces the next subtree with its children. A block has none.
    pub async fn open(&mut self, store: &Store) -> Result<()> {
        if let Some(Item { entry, height }) = self.0.pop()
            && let Some(height) = height.checked_sub(1)
        {
            let page = store.page(&entry, height).await?;
            self.0.extend(page.entries.iter().rev().map(|&entry| Item { entry, height }));
        }
        Ok(())
    }
}

impl Store {
    /// Checks an index page against storage and against its parent's totals, past the cache.
    pub async fn page_damage(&self, item: &Item) -> Option<Error> {
        let (entry, level) = (&item.entry, item.height.checked_sub(1)?);
        match self.fetch_page(entry, level).await {
            Ok(page) if page.entry(entry.pointer) == *entry => None,
            Ok(_) => Some(self.locate(
                err!(Corrupt, "its totals are wrong"),
                Part::Page(entry.first),
                &entry.pointer,
            )),
            Err(error) => Some(error),
        }
    }
}
