//! One whole state of a store that others may be writing to and compacting, to be copied from.

use std::sync::Arc;

use super::{
    ancestry::{Ancestry, Receipt, Run},
    log::{Log, commit_id, read_log},
};
use crate::{
    error::{Error, Result},
    store::{
        Content, Epoch, History, Pins, Roots, State, Store, VersionNumber, VersionRef,
        history::{retry_after_reclaim, version::CommitRecord},
    },
};

pub(super) struct Offer<'a, C: Content> {
    pub history: &'a History<C>,
    pub format: u32,
    pub pins: Arc<Pins>,
    pub ancestry: Ancestry,
    /// Only this version has a lease. With it, a copy comes to an end however often the others move.
    pub newest: VersionRef<C>,
    pub log: Log,
    /// That in which the log was read.
    epoch: Epoch,
}

impl<'a, C: Content> Offer<'a, C> {
    pub async fn of(history: &'a History<C>) -> Result<Self> {
        let mut state = history.refresh().await?;
        loop {
            match retry_after_reclaim!(history, state, Box::pin(Self::try_of(history, &state)).await)? {
                Some(offer) => return Ok(offer),
                None => state = history.state(),
            }
        }
    }

    /// Returns `None` if the lease came too late.
    async fn try_of(history: &'a History<C>, state: &State<C>) -> Result<Option<Self>> {
        let Some(newest) = history.try_acquire(state, None).await? else { return Ok(None) };
        let head = &state.head;
        let pins = history.pins_of(state).await?;
        let log = read_log(&history.store, head.log).await?;
        let own = Run { store_id: head.store_id, last: newest.number, commit_id: newest.id };
        let ancestry = Receipt::of(&pins)?.ancestry.continued_by(own);
        Ok(Some(Self { history, format: head.format, pins, ancestry, newest, log, epoch: head.epoch }))
    }

    pub fn store(&self) -> &'a Store {
        &self.history.store
    }

    /// What the newest version holds, without its blocks and attributes.
    pub fn empty_content(&self) -> C {
        let mut content = self.newest.content.clone();
        content.set_roots(Roots::default());
        content
    }

    /// After a read has failed: finds the versions again if reclaiming may be the cause, and otherwise fails.
    pub async fn renew(&mut self, error: Error) -> Result<()> {
        let state = self.history.state_after_reclaim(self.epoch, &error).await?;
        self.renew_from(state).await
    }

    /// Finds the versions again if reclaiming may have moved them, and returns whether it did.
    pub async fn renew_if_reclaimed(&mut self) -> Result<bool> {
        let Some(state) = self.history.state_if_reclaimed(self.epoch).await? else { return Ok(false) };
        self.renew_from(state).await?;
        Ok(true)
    }

    async fn renew_from(&mut self, mut state: Arc<State<C>>) -> Result<()> {
        let history = self.history;
        if !self.newest.is_leased() {
            *self = Self::of(history).await?;
            return Ok(());
        }
        let mut log = retry_after_reclaim!(history, state, read_log(self.store(), state.head.log).await)?;
        log.retain(|&number, _| number < self.newest.number);
        log.extend(self.log.pop_last());
        self.log = log;
        self.epoch = state.head.epoch;
        Ok(())
    }

    /// The commit of a version, if that is retained.
    pub async fn commit(&self, number: VersionNumber) -> Result<Option<CommitRecord<C>>> {
        match self.log.get(&number) {
            Some(_) if number == self.newest.number => Ok(Some(self.newest.commit.clone())),
            Some(entry) => CommitRecord::read(self.store(), &entry.pointer).await.map(Some),
            None => Ok(None),
        }
    }

    /// The id of the commit that made a version, if anything still records it.
    pub async fn commit_id(&self, number: VersionNumber) -> Result<Option<u64>> {
        if let Some(entry) = self.log.get(&number) {
            return commit_id::<C>(self.store(), entry).await.map(Some);
        }
        match self.ancestry.run_of(number) {
            Some(run) if run.last == number && run.commit_id != 0 => Ok(Some(run.commit_id)),
            _ => Ok(self.commit(number + 1).await?.map(|child| child.parent)),
        }
    }
}
