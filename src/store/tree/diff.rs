//! The difference of two trees, at the cost of what is not shared.

use super::{Item, Tree, walk::Walk};
use crate::{error::Result, store::Store};

/// A block or page that only one of two trees has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Removed(Item),
    Added(Item),
}

/// Lists changes by ascending first key, a page before what it holds. Against an empty tree it lists everything.
pub(crate) struct Diff {
    old: Walk,
    new: Walk,
    /// The last change, if it has yet to be opened or passed.
    reported: Option<Change>,
}

impl Diff {
    pub fn new(old: Tree, new: Tree) -> Self {
        Self { old: Walk::new(old), new: Walk::new(new), reported: None }
    }

    /// Leaves out all that is under the page last reported.
    pub fn skip_children(&mut self) {
        match self.reported.take() {
            Some(Change::Removed(_)) => self.old.skip(),
            Some(Change::Added(_)) => self.new.skip(),
            None => {}
        }
    }

    pub async fn next(&mut self, store: &Store) -> Result<Option<Change>> {
        match self.reported.take() {
            Some(Change::Removed(_)) => self.old.open(store).await?,
            Some(Change::Added(_)) => self.new.open(store).await?,
            None => {}
        }
        while self.old.peek().is_some() && self.old.peek() == self.new.peek() {
            self.old.skip();
            self.new.skip();
        }
        // Of two subtrees that start together the taller is opened, since it may hold the other.
        let order = |item: Item| (item.entry.first, u8::MAX - item.height);
        self.reported = match (self.old.peek(), self.new.peek()) {
            (Some(old), Some(new)) if order(new) < order(old) => Some(Change::Added(new)),
            (Some(old), _) => Some(Change::Removed(old)),
            (None, new) => new.map(Change::Added),
        };
        Ok(self.reported)
    }
}
