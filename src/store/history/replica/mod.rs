//! Moves versions between stores, as stored blocks that are checked and never decoded.
//!
//! A replica has an id, segments and index pages of its own, and the same blocks under the same keys as its source.
//! [`sync`] brings one up to date, [`repair`] takes back from one what has been damaged, and [`salvage`] does without.

mod ancestry;
mod copier;
mod damaged;
mod donors;
mod journal;
mod kinship;
mod log;
mod offer;
mod output;
mod planner;
mod remains;
mod repair;
mod repairer;
mod salvage;
mod sync;
mod target;

pub(crate) use repair::Repaired;
pub(crate) use sync::{SyncTerms, Synced};

use crate::{error::Result, store::Store};

/// The most blocks or records that are fetched together, however small they are.
const BATCH_LEN: usize = 4096;

impl Store {
    /// How many stored bytes are worth fetching together, in order to write them elsewhere.
    fn copy_batch_bytes(&self) -> usize {
        if self.profile.reads_ahead { self.budget.batch_bytes() } else { self.profile.read_len as usize }
    }
}

/// `None` if what was to be read is damaged.
fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_damage() => Ok(None),
        outcome => outcome.map(Some),
    }
}
