//! Repairs every retained version of a store from a replica, and the log and the pins too, in one update.
//!
//! The first pass takes no lock. The update then looks only at what has been committed since, unless space has been
//! reclaimed meanwhile: then it starts again, and other writers wait.

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use super::{
    SyncTerms,
    ancestry::{Ancestry, Receipt, Run},
    copier::Base,
    kinship::is_kin,
    log::{Log, commit_id, read_damaged_log},
    offer::Offer,
    repairer::{Repairer, Site},
    unless_damaged,
};
use crate::{
    error::{Error, ErrorKind, Result, ensure, err},
    storage::Location,
    store::{
        Content, Entry, Epoch, HeadChange, History, Options, Pins, Roots, Staging, State, Update,
        VersionNumber,
        history::{reach::Reach, version::CommitRecord},
    },
};

#[derive(Default)]
pub(crate) struct Repaired {
    /// How many blocks, pages and records were replaced.
    pub repaired: u64,
    /// The stored bytes that were taken from the replica.
    pub bytes: u64,
    /// Whether nothing is known to be damaged any more.
    pub is_whole: bool,
    /// Set if the head was lost, and the store is now at this version of the replica.
    pub rolled_back_to: Option<VersionNumber>,
    pub tags_replaced: bool,
    /// What has been given up.
    pub losses: Vec<Error>,
}

impl<C: Content> History<C> {
    /// Repairs the store at `location` from this one. Call it on a worker.
    pub async fn repair_other(&self, location: &Location, options: Options) -> Result<Repaired> {
        let offer = Offer::of(self).await?;
        let history = Self::open_damaged(location, options.clone(), offer.empty_content()).await?;
        history.store.check_writable()?;
        if history.lost_head.is_some() {
            return Box::pin(self.give_head(&history, offer, location, options)).await;
        }

        let state = history.state();
        let mut repair = Repair::new(&history, offer, &state);
        Box::pin(repair.survey(&state)).await?;
        if repair.has_found_damage() {
            Box::pin(history.swap_head(&mut repair)).await?;
        }
        Ok(repair.outcome())
    }

    /// Without a head nothing in the segments can be found, so the store starts again as a copy of this one.
    async fn give_head(
        &self,
        headless: &Self,
        offer: Offer<'_, C>,
        location: &Location,
        options: Options,
    ) -> Result<Repaired> {
        ensure!(
            is_kin(&headless.store, &offer).await?,
            InvalidInput,
            "{} has lost its head, and nothing in it shows that {} is its replica; a forced sync from there replaces it",
            headless.store.describe(),
            self.store.describe()
        );
        let terms =
            SyncTerms { is_forced: true, needs_lost_head: true, is_dry_run: false, on_progress: &|_| {} };
        let synced = self.sync_to(location, options, &terms).await?;
        Ok(Repaired {
            repaired: 1,
            bytes: synced.bytes,
            is_whole: true,
            rolled_back_to: Some(synced.newest),
            tags_replaced: true,
            losses: Vec::new(),
        })
    }
}

/// What follows one head.
struct Plan<C> {
    /// It is empty if a page of the log is lost.
    old_log: Log,
    log: Log,
    newest: CommitRecord<C>,
    /// Set if the store's own are lost.
    pins: Option<Pins>,
    has_damaged_head: bool,
    /// How many versions go, since they were on a lost page of the log and the replica lacks them.
    dropped: u64,
}

struct Repair<'a, C: Content> {
    history: &'a History<C>,
    repairer: Repairer<'a, C>,
    /// That of the store when the repairer began.
    epoch: Epoch,
    /// The versions that are wholly sound by now.
    sound: BTreeMap<VersionNumber, (Entry, Roots)>,
    /// The generation of the head that was last surveyed.
    generation: u64,
    /// `None` if no head that opens can follow that one.
    plan: Option<Plan<C>>,
}

impl<C> Plan<C> {
    fn changes_anything(&self) -> bool {
        self.log != self.old_log || self.pins.is_some() || self.has_damaged_head
    }
}

impl<'a, C: Content> Repair<'a, C> {
    fn new(history: &'a History<C>, replica: Offer<'a, C>, state: &State<C>) -> Self {
        let repairer = Repairer::new(history, replica);
        Self { history, repairer, epoch: state.head.epoch, sound: BTreeMap::new(), generation: 0, plan: None }
    }

    fn has_found_damage(&self) -> bool {
        self.repairer.failures > 0 || self.plan.as_ref().is_none_or(Plan::changes_anything)
    }

    fn outcome(&self) -> Repaired {
        let Some(plan) = &self.plan else { return Repaired::default() };
        let records = [plan.old_log.is_empty(), plan.pins.is_some(), plan.has_damaged_head];
        let dropped = plan.dropped;
        let loss =
            err!(Corrupt, "the log has lost {dropped} of its untagged versions, which the replica lacks");
        Repaired {
            repaired: self.repairer.repaired + records.into_iter().map(u64::from).sum::<u64>(),
            bytes: self.repairer.copier.sent.bytes,
            is_whole: self.repairer.failures == 0,
            rolled_back_to: None,
            tags_replaced: plan.pins.is_some(),
            losses: Vec::from_iter((dropped > 0).then_some(loss)),
        }
    }

    /// Makes a plan, and again if what could not be repaired may only have been moved in the replica.
    async fn survey(&mut self, state: &State<C>) -> Result<()> {
        self.generation = state.generation();
        loop {
            self.repairer.failures = 0;
            self.plan = match Box::pin(self.make_plan(state)).await {
                // What was sound a moment ago has been reclaimed.
                Err(error) if error.kind() == ErrorKind::Corrupt => None,
                plan => plan?,
            };
            if self.plan.is_some() && self.repairer.failures == 0 {
                return Ok(());
            }
            match self.repairer.replica.renew_if_reclaimed().await {
                Ok(true) => self.repairer.copier.interrupt().await?,
                Ok(false) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    async fn make_plan(&mut self, state: &State<C>) -> Result<Option<Plan<C>>> {
        let store = &self.history.store;
        let head = &state.head;
        let Some(root) = head.log.root() else { return Ok(None) };
        let number = VersionNumber::of_key(root.entry.last);
        let own_pins = self.history.sound_pins(state).await?;
        let (mut old_log, lost_pages) = read_damaged_log(store, head.log).await?;
        old_log.entry(number).or_insert(Entry::block(number.key()..number.key() + 1, head.commit, 0, 0));
        let shared = self.newest_shared(state, own_pins.as_deref(), &old_log, &lost_pages).await?;

        let mut records: BTreeMap<_, _> =
            old_log.iter().map(|(&number, &entry)| (number, Some(entry))).collect();
        let mut dropped = 0;
        for page in &lost_pages {
            let numbers = versions_under(page);
            for (&number, _) in
                self.repairer.replica.log.range(numbers.clone()).filter(|logged| *logged.0 <= shared)
            {
                records.entry(number).or_default();
            }
            dropped += page.summary.blocks.saturating_sub(records.range(numbers).count() as u64);
        }
        let Some(mut log) = self.repair_versions(records, shared).await? else { return Ok(None) };

        let Some(newest) = self.history.sound_commit(&log[&number]).await? else { return Ok(None) };
        if unless_damaged(newest.attributes(store, None).await)?.is_none() {
            return Ok(None);
        }
        if !lost_pages.is_empty() {
            old_log.clear();
            log.entry(number).and_modify(|entry| entry.summary.fingerprint = newest.id.into());
        }
        let pins = match own_pins {
            Some(_) => None,
            None => Some(self.pins_of_replica(&log, shared).await?),
        };
        let is_enough = |pins: &Pins| lost_pages.iter().all(|page| has_retained(&log, page, pins, number));
        let takes_on_trust = pins.is_some() || dropped > 0;
        if !own_pins.as_deref().or(pins.as_ref()).is_some_and(is_enough) || (takes_on_trust && shared.0 == 0)
        {
            return Ok(None);
        }
        let has_damaged_head = store.past_writers(|| store.storage.head_damage()).await?.is_some();
        Ok(Some(Plan { old_log, log, newest, pins, has_damaged_head, dropped }))
    }

    /// The newest version that is known to be the same commit in the replica, or 0.
    async fn newest_shared(
        &self,
        state: &State<C>,
        pins: Option<&Pins>,
        log: &Log,
        lost_pages: &[Entry],
    ) -> Result<VersionNumber> {
        let replica = &self.repairer.replica;
        let newest = log.last_key_value().map(|(number, _)| *number).unwrap_or_default();
        let number = newest.min(replica.newest.number);
        if let Some(entry) = log.get(&number)
            && let Some(ours) = unless_damaged(commit_id::<C>(&self.history.store, entry).await)?
            && let Some(theirs) = replica.commit_id(number).await?
        {
            return Ok(if ours == theirs { number } else { VersionNumber(0) });
        }
        let by_pages = lost_pages
            .iter()
            .rfind(|page| has_commits_of(&replica.log, page))
            .map(|page| VersionNumber::of_key(page.last));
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
    async fn repair_versions(
        &mut self,
        records: BTreeMap<VersionNumber, Option<Entry>>,
        shared: VersionNumber,
    ) -> Result<Option<Log>> {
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

    fn staging(&mut self) -> Option<&mut Staging> {
        self.repairer.copier.output.0.as_mut()
    }
}

/// The numbers that a page of a log spans.
fn versions_under(page: &Entry) -> RangeInclusive<VersionNumber> {
    VersionNumber::of_key(page.first)..=VersionNumber::of_key(page.last)
}

/// Whether `log` has just the commits that a page of a log had. The page's fingerprint is the sum of their ids.
fn has_commits_of(log: &Log, page: &Entry) -> bool {
    let logged = log.range(versions_under(page));
    let sum = logged.fold(0, |sum, (_, entry)| entry.summary.fingerprint.wrapping_add(sum));
    sum != 0 && sum == page.summary.fingerprint
}

/// Whether `log` has all of a lost page's versions that must be retained.
///
/// Another replica may have more, so a version is given up only if a compaction could drop it at any time.
fn has_retained(log: &Log, page: &Entry, pins: &Pins, newest: VersionNumber) -> bool {
    let (first, last) = versions_under(page).into_inner();
    let is_logged = |number: VersionNumber| log.contains_key(&number);
    // The page may have had gaps among the newest versions, if fewer used to be kept.
    let is_whole = has_commits_of(log, page);
    pins.pinned().range(first..=last).copied().all(is_logged)
        && (is_whole || (first.max(pins.floor(newest)).0..=last.0).map(VersionNumber).all(is_logged))
}

impl<C: Content> HeadChange<C> for Repair<'_, C> {
    async fn stage(&mut self, update: &mut Update<'_, C>) -> Result<()> {
        let state = Arc::clone(&update.base);
        if state.head.epoch != self.epoch {
            *self = Self::new(self.history, Offer::of(self.repairer.replica.history).await?, &state);
        }
        if state.generation() != self.generation {
            Box::pin(self.survey(&state)).await?;
        }
        let Some(plan) = self.plan.as_ref().filter(|plan| plan.changes_anything()) else { return Ok(()) };
        if let Some(pins) = &plan.pins {
            self.history.forget_pins(&state);
            update.set_pins(pins).await?;
        }
        update.replace_log(&plan.old_log, &plan.log, plan.newest.clone()).await?;
        if let Some(staging) = self.staging() {
            update.count(&staging.sync().await?);
        }
        // So open handles look again where a read fails, and append to no segment that may be damaged.
        update.head.epoch = self.epoch + 1;
        Ok(())
    }

    fn offer(&mut self) {
        self.staging().into_iter().for_each(Staging::keep);
    }
}
