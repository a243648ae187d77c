//! Prepares a transaction: rules out everything that could keep it from committing, and then pins it.

use std::sync::Arc;

use super::{Hosting, Ledger, ledger::Pinned};
use crate::{
    catalogue::{Attributes, Catalogue, Update, VersionRef, encode_attributes},
    codec::Record,
    error::{Result, ensure},
    exec,
    host::{Id, id::encode, schedule::Mode},
    write::{Changes, Overlap, PinnedDraft, SavedChanges},
};

/// In the ordered mode, the values of a transaction that take no more than this are stored in its pin.
const MOST_LISTED: usize = 1 << 20;

/// A transaction whose data is durable or listed, and not yet pinned.
pub(in crate::host) struct Saved<I> {
    pub id: I,
    changes: SavedChanges,
    /// What an optimistic transaction was made over, and the queued ids that this showed.
    base: Option<(VersionRef, Vec<I>)>,
    /// What wrote the data. Its lease covers the segments until the pin does.
    original: Changes,
    /// Whether a head that names the data may have been written.
    is_offered: bool,
}

impl<I> Drop for Saved<I> {
    fn drop(&mut self) {
        if !self.is_offered {
            self.original.staging.discard();
        }
    }
}

impl<I: Id> Hosting<I> {
    /// The slow half of preparing, which needs no lock.
    pub async fn save(
        &self,
        id: &I,
        mut original: Changes,
        base: VersionRef,
        queued: Vec<I>,
    ) -> Result<Saved<I>> {
        let id = id.clone();
        if self.mode == Mode::Ordered
            && let Some(changes) = original.list(MOST_LISTED).await?
            && self.schedule.lock().reserve_listed(&id, changes.to_bytes().len())
        {
            return Ok(Saved { id, changes, base: None, original, is_offered: false });
        }
        let is_optimistic = self.mode == Mode::Optimistic;
        exec::offload(async move {
            let changes = original.save().await?;
            Ok(Saved {
                id,
                changes,
                base: is_optimistic.then_some((base, queued)),
                original,
                is_offered: false,
            })
        })
        .await
    }
}

impl<I: Id> Saved<I> {
    /// The quick half: adds it to the ledger of an update, unless it is refused.
    pub(super) async fn pin(&mut self, update: &mut Update<'_>, ledger: &mut Ledger<'_, I>) -> Result<()> {
        let session = self.original.staging.owner()?;
        let draft = PinnedDraft { id: encode(&self.id)?, is_committed: false, changes: self.changes.clone() };
        if let Some(pinned) = ledger.prepared.get(&self.id) {
            ensure!(pinned.session == session, Conflict, "another handle has prepared id {}", draft.id);
            return Ok(());
        }
        ledger.check_in_time(&self.id)?;
        update.secure(std::slice::from_ref(self.changes.staged())).await?;
        if self.base.is_some() {
            self.check_conflicts(&draft, ledger).await?;
        }
        self.check_attributes_fit(ledger).await?;
        self.is_offered = true;
        ledger.prepared.insert(self.id.clone(), Pinned { session, base: ledger.state.version.number, draft });
        Ok(())
    }

    /// Fails if anything that it writes has changed since its base, or is written by a prepared id that it did not see.
    async fn check_conflicts(&mut self, draft: &PinnedDraft, ledger: &Ledger<'_, I>) -> Result<()> {
        let Some((base, seen)) = &mut self.base else { return Ok(()) };
        let history = ledger.history;
        let head = &ledger.state.version;
        let mut changes = draft.adopt(history, head).await?;
        // A compaction may have moved the base.
        if !base.is_leased() {
            *base = VersionRef::unleased(history.version(&ledger.state, base.number).await?);
        }
        let now = if seen.is_empty() {
            VersionRef::unleased(Arc::clone(head))
        } else {
            ledger.preview(seen).await?
        };
        if base.id != now.id {
            changes.check_against(base, &now).await?;
        }
        for (_, other) in ledger.prepared.iter().filter(|(id, _)| !seen.contains(id)) {
            let mut theirs = other.draft.adopt(history, head).await?;
            let apart = changes.check_apart(&mut theirs, Overlap::Refused).await;
            let apart =
                apart.and(changes.check_sources_apart(&theirs)).and(theirs.check_sources_apart(&changes));
            apart.map_err(|error| error.context(format_args!("id {} is prepared", other.draft.id)))?;
        }
        Ok(())
    }

    /// Checks the longest that the attributes can become, whichever transactions commit.
    async fn check_attributes_fit(&self, ledger: &Ledger<'_, I>) -> Result<()> {
        let catalogue = Catalogue::of(ledger.history.store(), &ledger.state.version);
        let all: Vec<_> =
            ledger.prepared.values().map(|pinned| &pinned.draft.changes).chain([&self.changes]).collect();
        for path in self.changes.paths().filter(|path| self.changes.edits_attributes(path)) {
            let mut attributes = Attributes::new();
            for source in SavedChanges::sources_of(&all, path) {
                if let Some(node) = catalogue.get(&source).await? {
                    let stored = Attributes::clone(&*catalogue.attributes(&node).await?);
                    crate::write::AttributeEdits::setting(stored).keep_longer(&mut attributes);
                }
                for changes in &all {
                    changes.keep_longer_attributes(&source, &mut attributes);
                }
            }
            encode_attributes(&attributes)?;
        }
        Ok(())
    }
}
