//! Turns changes into the next version.

use std::sync::Arc;

use super::Changes;
use crate::{
    catalogue::{History, Node, State, Update, Version, VersionRef},
    error::{Error, Result, ensure},
    storage::OwnerId,
    store::{HeadChange, Pins, SessionPin, Staged, Store, VersionNumber, WritersLock, check_unreserved},
};

/// Changes, and the terms on which they commit.
pub(crate) struct Commit {
    changes: Changes,
    /// Nothing that they change may have changed since these versions.
    pub bases: Vec<Base>,
    /// The version whose blocks they may have borrowed.
    pub lender: Option<VersionRef>,
    /// What they were made over, if they create the store. One that is there by then is being overwritten.
    pub unborn: Option<Arc<Version>>,
    /// Write sessions that must still be open, and that end with the commit.
    pub sessions: Vec<OwnerId>,
    /// Set if a host database has ordered this commit.
    pub host_id: Option<Vec<u8>>,
    /// The writers' lock, if the changes were made under it.
    pub lock: Option<WritersLock>,
    /// Whether a change of length gives way to an append that has pinned the end, unless that is [`Self::append_owner`].
    pub yields_to_append: bool,
    pub append_owner: Option<OwnerId>,
    /// Set if the last run has failed only because it gave way, and can be repeated.
    pub has_yielded: bool,
    /// Set if the last attempt has found that reclaiming may have taken borrowed blocks for garbage.
    must_copy_borrowed: bool,
    /// Whether the last attempt found a tensor shorter than the changes leave it.
    adds_rows: bool,
    /// What has been written ahead.
    staged: Vec<Staged>,
}

/// A version that writes were made over.
pub(crate) struct Base {
    pub version: VersionRef,
    /// Those writes, if they are not all.
    pub part: Option<Changes>,
}

impl Commit {
    /// A commit that never conflicts.
    pub fn unconditional(changes: Changes) -> Self {
        Self {
            changes,
            bases: Vec::new(),
            lender: None,
            unborn: None,
            must_copy_borrowed: false,
            sessions: Vec::new(),
            host_id: None,
            lock: None,
            yields_to_append: false,
            append_owner: None,
            has_yielded: false,
            adds_rows: false,
            staged: Vec::new(),
        }
    }

    /// Returns the number of the version that holds the writes. If they change nothing, that is the newest one.
    ///
    /// Call it on a worker.
    #[tracing::instrument(level = "debug", name = "commit", skip_all)]
    pub async fn run(&mut self, history: &History) -> Result<VersionNumber> {
        loop {
            // The slow part comes before the writers' lock is taken.
            self.staged = self.changes.sync().await?;
            match history.apply(self).await {
                Err(_) if self.must_copy_borrowed => Box::pin(self.copy_borrowed(history)).await?,
                outcome => return Ok(outcome?.version.number),
            }
        }
    }

    async fn copy_borrowed(&mut self, history: &History) -> Result<()> {
        self.must_copy_borrowed = false;
        let Some(lender) = self.lender.take() else { return Ok(()) };
        match self.changes.copy_borrowed().await {
            Err(error) => Err(lender.explain(history, error).await),
            copied => copied,
        }
    }

    /// Makes the commit a part of another change's update.
    pub async fn join(mut self, update: &mut Update<'_>) -> Result<()> {
        self.staged = self.changes.sync().await?;
        self.stage(update).await?;
        self.offer();
        Ok(())
    }

    /// Gives way to another writer's append, or else removes pins that are this commit's own or have lapsed.
    async fn end_append_pins(&mut self, update: &mut Update<'_>) -> Result<()> {
        let before = update.pins().await?;
        if !self.yields_to_append || !before.has_append_pins() {
            return Ok(());
        }
        let mut pins = Pins::clone(&before);
        let resized: Vec<_> = self.changes.resized().map(|path| path.key()).collect();
        for tensor in resized {
            let Some(pin) = pins.append_pin(tensor)? else { continue };
            self.has_yielded = pin.excludes(update.history.store(), self.append_owner).await?;
            ensure!(!self.has_yielded, Conflict, "another writer is appending");
            pins.set_append_pin(tensor, None)?;
        }
        if pins == *before { Ok(()) } else { update.set_pins(&pins).await }
    }

    /// Without a lease, borrowed blocks are sure to stay only until the next reclaiming step.
    fn check_borrowed(&mut self, update: &Update<'_>) -> Result<()> {
        let is_exposed = |lender: &VersionRef| !lender.is_leased() && lender.epoch != update.epoch();
        self.must_copy_borrowed =
            self.changes.staging.has_borrowed && self.lender.as_ref().is_some_and(is_exposed);
        ensure!(!self.must_copy_borrowed, Outdated, "space has been reclaimed since this write began");
        Ok(())
    }

    async fn end_sessions(&self, update: &mut Update<'_>, pins: &Pins) -> Result<()> {
        if self.sessions.is_empty() {
            return Ok(());
        }
        let mut pins = pins.clone();
        for session in &self.sessions {
            let pin = pins.sessions.remove(session);
            check_open(pin.as_ref())?;
        }
        update.set_pins(&pins).await
    }
}

impl HeadChange<Node> for Commit {
    const IS_OPTIMISTIC: bool = true;

    fn take_lock(&mut self) -> Option<WritersLock> {
        self.lock.take()
    }

    async fn stage(&mut self, update: &mut Update<'_>) -> Result<()> {
        self.has_yielded = false;
        self.adds_rows = false;
        let pins = update.pins().await?;
        if self.host_id.is_none() && !self.changes.is_empty() {
            check_unreserved(&pins)?;
        }
        let head = match &self.unborn {
            Some(unborn) => Arc::clone(unborn),
            None => update.newest().await?,
        };
        if self.unborn.is_some() && update.base.exists() {
            update.start_over(&head).await?;
        }
        self.check_borrowed(update)?;
        self.end_sessions(update, &pins).await?;
        self.end_append_pins(update).await?;
        for Base { version, part } in self.bases.iter_mut().filter(|base| base.version.id != head.id) {
            part.as_mut().unwrap_or(&mut self.changes).check_against(version, &head).await?;
        }
        update.adopt(&self.staged).await?;
        let root = self.changes.apply(&mut update.writer, &head, &mut self.adds_rows).await?;
        if root != head.content || head.is_unborn() || self.host_id.is_some() {
            update.commit(root, self.host_id.clone()).await?;
        }
        Ok(())
    }

    fn frees_space(&self) -> bool {
        self.changes.only_erase() && !self.adds_rows
    }

    fn offer(&mut self) {
        self.changes.staging.keep();
    }

    /// Without leases, a compaction can move the bases too.
    async fn recover(&mut self, history: &History, head: &State, error: Error) -> Result<()> {
        let Some((oldest, others)) = self.bases.split_first_mut() else {
            return head.renew(history, error).await.map(drop);
        };
        oldest.version = oldest.version.renew(history, error).await?;
        for base in others {
            base.version = history.acquire(Some(base.version.number)).await?;
        }
        Ok(())
    }

    /// The leases on the bases would only hold back the reclaiming that follows.
    async fn finish(&mut self, _: &Store) -> Result<()> {
        self.bases.clear();
        self.lender = None;
        Ok(())
    }
}

/// Fails unless a write session has a pin that has not expired.
pub(crate) fn check_open(pin: Option<&SessionPin>) -> Result<()> {
    let is_open = pin.is_some_and(|pin| !pin.has_expired());
    ensure!(is_open, Outdated, "the write session has expired, or has already been committed");
    Ok(())
}
