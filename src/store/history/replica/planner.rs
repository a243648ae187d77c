//! Repairs each retained version in turn, and works out the log and the pins that a repaired head would name.
//!
//! All that it writes is staged. For the update that puts a plan into effect, see [`super::repair`].

use std::collections::BTreeMap;

use super::{
    ancestry::{Ancestry, Receipt, Run},
    copier::Base,
    log::{Log, commit_id},
    offer::Offer,
    remains::{Records, Remains},
    repairer::{Repairer, Site},
    unless_damaged,
};
use crate::{
    error::{ErrorKind, Result},
    store::{
        Content, Entry, History, Pins, Roots, State, VersionNumber,
        history::{reach::Reach, version::CommitRecord},
    },
};

/// What follows one head.
pub(super) struct Plan<C> {
    /// It is empty if a page of the log is lost.
    pub old_log: Log,
    pub log: Log,
    pub newest: CommitRecord<C>,
    /// Set if the store's own are lost.
    pub pins: Option<Pins>,
    pub has_damaged_head: bool,
    /// How many versions go, since they were on a lost page of the log and the replica lacks them.
    pub dropped: u64,
}

impl<C> Plan<C> {
    pub fn changes_anything(&self) -> bool {
        self.log != self.old_log || self.pins.is_some() || self.has_damaged_head
    }
}

/// Like its repairer, it is good for one epoch of the store.
pub(super) struct Planner<'a, C: Content> {
    history: &'a History<C>,
    pub repairer: Repairer<'a, C>,
    /// The versions that are wholly sound by now.
    sound: BTreeMap<VersionNumber, (Entry, Roots)>,
}

impl<'a, C: Content> Planner<'a, C> {
    pub fn new(history: &'a History<C>, replica: Offer<'a, C>) -> Self {
        Self { history, repairer: Repairer::new(history, replica), sound: BTreeMap::new() }
    }

    /// Makes a plan, and again if what could not be repaired may only have been moved in the replica.
    ///
    /// `None` if no head that opens can follow that of `state`.
    pub async fn plan(&mut self, state: &State<C>) -> Result<Option<Plan<C>>> {
        loop {
            self.repairer.failures = 0;
            let plan = match Box::pin(self.try_plan(state)).await {
                // What was sound a moment ago has been reclaimed.
                Err(error) if error.kind() == ErrorKind::Corrupt => None,
                plan => plan?,
            };
            if plan.is_some() && self.repairer.failures == 0 {
                return Ok(plan);
            }
            match self.repairer.replica.renew_if_reclaimed().await {
                Ok(true) => self.repairer.copier.interrupt().await?,
                Ok(false) => return Ok(plan),
                Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(plan),
                Err(error) => return Err(error),
            }
        }
    }

    async fn try_plan(&mut self, state: &State<C>) -> Result<Option<Plan<C>>> {
        let Some(remains) = Remains::read(self.history, state).await? else { return Ok(None) };
        let shared = self.newest_shared(state, &remains).await?;
        let (records, dropped) = remains.records(&self.repairer.replica.log, shared);
        let Some(mut log) = self.repair_versions(records, shared).await? else { return Ok(None) };
        let Some(newest) = self.commit_that_opens(&log[&remains.newest]).await? else { return Ok(None) };
        let is_log_whole = remains.lost_pages.is_empty();
        if !is_log_whole {
            log.entry(remains.newest).and_modify(|entry| entry.summary.fingerprint = newest.id.into());
        }

        let pins = match remains.pins {
            Some(_) => None,
            None => Some(self.pins_of_replica(&log, shared).await?),
        };
        let pins_in_force = remains.pins.as_deref().or(pins.as_ref());
        let retains_enough = pins_in_force.is_some_and(|pins| remains.is_retained_by(&log, pins));
        let takes_on_trust = pins.is_some() || dropped > 0;
        if !retains_enough || (takes_on_trust && shared.0 == 0) {
            return Ok(None);
        }

        let store = &self.history.store;
        let has_damaged_head = store.past_writers(|| store.storage.head_damage()).await?.is_some();
        let old_log = if is_log_whole { remains.log } else { Log::new() };
        Ok(Some(Plan { old_log, log, newest, pins, has_damaged_head, dropped }))
    }

    /// A commit record, unless it or its attributes are damaged.
    async fn commit_that_opens(&self, entry: &Entry) -> Result<Option<CommitRecord<C>>> {
        let Some(commit) = self.history.sound_commit(entry).await? else { return Ok(None) };
        let attributes = unless_damaged(commit.attributes(&self.history.store, None).await)?;
        Ok(attributes.is_some().then_some(commit))
    }

    /// The newest version that is known to be the same commit in the replica, or 0.
    async fn newest_shared(&self, state: &State<C>, remains: &Remains) -> Result<VersionNumber> {
        let replica = &self.repairer.replica;
        let log = &remains.log;
        let newest = log.last_key_value().map(|(number, _)| *number).unwrap_or_default();
        let number = newest.min(replica.newest.number);
        if let Some(entry) = log.get(&number)
            && let Some(ours) = unless_damaged(commit_id::<C>(&self.history.store, entry).await)?
            && let Some(theirs) = replica.commit_id(number).await?
        {
            return Ok(if ours == theirs { number } else { VersionNumber(0) });
        }
        let by_pages = remains.newest_lost_in(&replica.log);
        let pins = remains.pins.as_deref();
        let received =
            pins.map(Receipt::of).transpose()?.map_or(Ancestry::default(), |receipt| receipt.ancestry);
        let own = Run { store_id: state.head.store_id, last: newest, commit_id: 0 };
        Ok(received.continued_by(own).shared_with(&replica.ancestry).max(by_pages.unwrap_or_default()))
    }

    /// What stands in for lost pins.
    async fn pins_of_replica(&self, log: &Log, shared: VersionNumber) -> Result<Pins> {
        let replica = &self.repairer.replica;
        let mut tags = replica.pins.tags.clone();
        tags.retain(|_, number| *number <= shared && log.contains_key(number));
        let mut pins = Pins { keep_versions: replica.pins.keep_versions, tags, ..Pins::default() };
        let id = replica.commit_id(shared).await?.unwrap_or(0);
        Receipt::put_in(&mut pins, replica.ancestry.until(shared, id));
        Ok(pins)
    }

    /// The new log, unless a version is left without any entry.
    async fn repair_versions(&mut self, records: Records, shared: VersionNumber) -> Result<Option<Log>> {
        let mut log = Log::new();
        let mut previous = Roots::default();
        for (number, entry) in records {
            let failures = self.repairer.failures;
            let repaired = match self.sound.get(&number) {
                Some(sound) => Some(*sound),
                None => Box::pin(self.repair_version(number, entry, number <= shared, previous)).await?,
            };
            self.repairer.copier.output.flush().await?;
            match repaired {
                Some(sound) if self.repairer.failures == failures => {
                    self.sound.insert(number, sound);
                    previous = sound.1;
                }
                Some(_) => {}
                None => self.repairer.failures += 1,
            }
            let Some(entry) = repaired.map(|(entry, _)| entry).or(entry) else { return Ok(None) };
            log.insert(number, entry);
        }
        Ok(Some(log))
    }

    /// `None` if its commit record is lost, and the replica has no copy.
    async fn repair_version(
        &mut self,
        number: VersionNumber,
        entry: Option<Entry>,
        is_shared: bool,
        previous: Roots,
    ) -> Result<Option<(Entry, Roots)>> {
        let repairer = &mut self.repairer;
        let (mut commit, roots) = if let Some(entry) = entry
            && let Some(commit) = self.history.sound_commit(&entry).await?
        {
            let site = Site { number, member: None, is_nested: commit.content.is_nested(), previous };
            let roots = repairer.repair_roots(&site, commit.content.roots()).await?;
            if roots == commit.content.roots() {
                return Ok(Some((entry, roots)));
            }
            (commit, roots)
        } else {
            let is_same = |commit: &CommitRecord<C>| match entry.map_or(0, |entry| entry.summary.fingerprint)
            {
                0 => is_shared,
                id => id == commit.id.into(),
            };
            let offered = unless_damaged(repairer.replica.commit(number).await)?.flatten();
            let Some(commit) = offered.filter(is_same) else { return Ok(None) };
            let copied =
                repairer.copier.copy_version(Reach::of(&commit.content), Base::without_twin(previous)).await;
            let Some(roots) = repairer.unless_interrupted(copied).await? else { return Ok(None) };
            repairer.repaired += 1;
            (commit, roots)
        };
        commit.content.set_roots(roots);
        Ok(Some((commit.write(repairer.writer().await?).await?, roots)))
    }
}
