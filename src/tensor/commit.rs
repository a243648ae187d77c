//! Turns a draft into the next version, on a worker, trying again whenever another writer comes first.

use std::sync::Arc;

use super::Core;
use crate::{
    error::{Result, ensure},
    layout::Draft,
    store::{Backoff, Held, Pins, Staged, Update},
};

/// A draft, and the terms on which it commits.
pub(super) struct Commit {
    pub draft: Box<Draft>,
    /// Nothing that the draft writes may have changed since these versions. Where one comes with a draft of
    /// its own, that is the part to which it applies.
    pub bases: Vec<(Held, Option<Draft>)>,
    /// Write sessions that must still be open, and that end with the commit.
    pub sessions: Vec<u64>,
    /// Set if a host database has ordered this commit.
    pub host_id: Option<Vec<u8>>,
}

impl Commit {
    /// A commit that never conflicts.
    pub fn unconditional(draft: Box<Draft>) -> Self {
        Self { draft, bases: Vec::new(), sessions: Vec::new(), host_id: None }
    }

    /// Returns the number of the version that holds the writes. If they change nothing, that is the newest one.
    #[tracing::instrument(level = "debug", name = "commit", skip_all)]
    pub async fn run(mut self, core: &Core) -> Result<u64> {
        let staged = self.draft.sync().await?;
        let mut backoff = Backoff::default();
        loop {
            let mut update = core.store.hopeful_update().await?;
            match self.stage(&mut update, &staged).await {
                Ok(()) => {
                    self.draft.keep();
                    // With a lock no race is lost, and the leases would only hold back the reclaiming that follows.
                    let has_let_go = core.store.has_leases() && !std::mem::take(&mut self.bases).is_empty();
                    if let Some(number) = publish(update).await? {
                        return Ok(number);
                    }
                    // The file system's locks do not work, and another attempt would check nothing.
                    ensure!(
                        !has_let_go,
                        Conflict,
                        "another writer has committed despite the lock on the head"
                    );
                }
                Err(_) if update.is_guess => continue,
                // Without leases, a compaction can move what is being read.
                Err(error) if !core.store.has_leases() => {
                    let oldest = self.bases.first().map_or(&update.base.version, |(base, _)| &base.version);
                    core.store.recover(oldest, error).await?;
                    drop(update);
                    for (base, _) in &mut self.bases {
                        *base = core.store.hold(Some(base.number)).await?;
                    }
                }
                Err(error) => return Err(error),
            }
            backoff.wait(&core.store).await?;
        }
    }

    pub async fn stage(&mut self, update: &mut Update<'_>, staged: &[Staged]) -> Result<()> {
        let (head, pins) = (Arc::clone(&update.base.version), update.pins().await?);
        if self.host_id.is_none() && !self.draft.is_empty() {
            check_unreserved(&pins)?;
        }
        if !self.sessions.is_empty() {
            let mut pins = Pins::clone(&pins);
            for session in &self.sessions {
                let is_open = pins.sessions.remove(session).is_some_and(|pin| !pin.has_expired());
                ensure!(is_open, Outdated, "the write session has expired, or has already been committed");
            }
            update.set_pins(&pins).await?;
        }
        for (base, part) in self.bases.iter_mut().filter(|(base, _)| base.id != head.id) {
            part.as_mut().unwrap_or(&mut self.draft).check_against(base, &head).await?;
        }
        self.draft.check_rows(&head.content.schema)?;
        update.adopt(staged).await?;
        let content = self.draft.apply(&mut update.writer, &head).await?;
        if content != head.content || !update.base.exists() || self.host_id.is_some() {
            update.commit(content, self.host_id.clone()).await?;
        }
        Ok(())
    }
}

/// A host database is promised that what it prepared cannot fail, and finds every version by an id of its own.
pub(super) fn check_unreserved(pins: &Pins) -> Result<()> {
    let is_free = pins.keep_from.is_none();
    ensure!(is_free, InvalidInput, "a host database is this tensor's only writer until it detaches");
    Ok(())
}

/// Publishes an update, and reclaims space if that is due. Returns `None` if another writer came first.
pub(super) async fn publish(mut update: Update<'_>) -> Result<Option<u64>> {
    let Some(state) = update.publish().await? else { return Ok(None) };
    let (store, parent) = (Arc::clone(update.store()), Arc::clone(&update.base));
    drop(update);
    if !Arc::ptr_eq(&parent, &state) {
        store.reclaim_if_due(&parent, &state).await;
    }
    Ok(Some(state.version.number))
}
