//! Checks the records that lead to the blocks: the head, the pins, the log and the commits.

use std::sync::Arc;

use super::{Change, Diff, Item, State, Store, Tree, Version};
use crate::error::Error;

/// Goes through the retained versions, oldest first, reading everything afresh.
pub(crate) struct Audit {
    log: Diff,
    epoch: u64,
}

impl Audit {
    /// Starts with the records that belong to no version. What is wrong is added to `damage`.
    pub async fn start(store: &Store, state: &State, damage: &mut Vec<Error>) -> Self {
        damage.extend(store.storage.head_damage().await.unwrap_or_else(Some));
        damage.extend(store.fetch_pins(state).await.err());
        Self { log: Diff::new(Tree::default(), state.log()), epoch: state.head.epoch }
    }

    /// The next version whose record is sound.
    pub async fn next(&mut self, store: &Store, damage: &mut Vec<Error>) -> Option<Arc<Version>> {
        loop {
            match self.log.next(store).await.transpose()? {
                Ok(Change::Added(Item { entry, height: 0 })) => {
                    match Version::load(store, &entry.pointer, self.epoch, None).await {
                        Ok(version) => return Some(version),
                        Err(error) => damage.push(error),
                    }
                }
                Ok(Change::Added(page) | Change::Removed(page)) => {
                    if let Some(error) = store.page_damage(&page).await {
                        damage.push(error);
                        self.log.skip_children();
                    }
                }
                Err(error) => damage.push(error),
            }
        }
    }
}
