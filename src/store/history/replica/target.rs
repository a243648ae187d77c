//! The store that a sync writes to: whether it may, and the update that ends it.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    SyncTerms,
    ancestry::{Receipt, Run},
    log::{Log, read_log},
    offer::Offer,
};
use crate::{
    codec::{Record, checksum},
    error::{Error, ErrorKind, Result, ensure},
    storage::{Location, OwnerId},
    store::{
        Content, HeadChange, History, Options, Pins, Staged, Staging, State, Store, Update, Version,
        VersionNumber, check_unreserved, history::version::CommitRecord,
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// There is no store yet.
    Create,
    /// The source continues its history.
    Advance,
    /// Nothing of it is trusted or kept.
    Replace,
}

pub(super) struct Target<C: Content> {
    pub history: History<C>,
    pub goal: Goal,
    /// Of the segments of every attempt at this sync.
    pub owner: OwnerId,
    state: Arc<State<C>>,
    /// These two are empty unless it is to advance.
    pub log: Log,
    pins: Arc<Pins>,
}

impl<C: Content> Target<C> {
    /// Finds what is at `location`, and reserves the place if that is nothing.
    pub async fn open(
        location: &Location,
        options: Options,
        offer: &Offer<'_, C>,
        terms: &SyncTerms<'_>,
    ) -> Result<Self> {
        let opened = if terms.is_forced {
            History::open_damaged(location, options.clone(), offer.empty_content()).await
        } else {
            History::open(location, options.clone()).await
        };
        let (history, goal) = match opened {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (History::unborn(Store::connect(location, options)?, offer.empty_content())?, Goal::Create)
            }
            history => (history?, if terms.is_forced { Goal::Replace } else { Goal::Advance }),
        };
        let state = history.state();
        let place = history.store.describe();
        let is_source = history.id() == offer.history.id() && place == offer.store().describe();
        ensure!(!is_source, InvalidInput, "{place} cannot be synced to itself");

        let may_go_ahead = !terms.needs_lost_head || history.lost_head.is_some();
        ensure!(may_go_ahead, Conflict, "another writer has given {place} a head meanwhile");

        let mut attempt = vec![goal as u8];
        offer.history.id().put(&mut attempt);
        state.exists().then_some(state.head.store_id).put(&mut attempt);
        state.head.generation.put(&mut attempt);
        let owner = OwnerId(checksum(&attempt));

        if !terms.is_dry_run {
            history.store.check_writable()?;
            if goal == Goal::Create {
                history.store.storage.claim(Some(owner)).await?;
            }
        }
        Ok(Self { history, goal, owner, state, log: Log::new(), pins: Arc::default() })
    }

    /// Reads what it holds, and fails if the sync would lose something that only it has.
    pub async fn examine(&mut self, offer: &Offer<'_, C>) -> Result<()> {
        if self.goal == Goal::Replace {
            match self.history.sound_pins(&self.state).await? {
                Some(pins) => check_unreserved(&pins)?,
                None => self.history.forget_pins(&self.state),
            }
        } else if self.goal == Goal::Advance {
            self.pins = self.history.pins_of(&self.state).await?;
            check_unreserved(&self.pins)?;
            self.check_history(offer).await?;
            self.check_tags(offer)?;
            self.log = read_log(&self.history.store, self.state.head.log).await?;
        }
        Ok(())
    }

    async fn check_history(&self, offer: &Offer<'_, C>) -> Result<()> {
        let newest = &self.state.version;
        let own = Run { store_id: self.history.id(), last: newest.number, commit_id: newest.id };
        let received = Receipt::of(&self.pins)?.ancestry;
        let has_received_newest =
            received.run_of(newest.number).is_some_and(|run| run.commit_id == newest.id);
        let shared = received.continued_by(own).shared_with(&offer.ancestry);
        let target = self.history.store.describe();
        let source = offer.store().describe();
        ensure!(shared.0 > 0, AlreadyExists, "{target} is not a replica of {source}; only force replaces it");

        let is_continued = match offer.commit_id(newest.number).await? {
            Some(id) => id == newest.id,
            // A copy of a store's files has its id, so two stores with one id may have parted at any time.
            None => {
                let maker = offer.ancestry.run_of(newest.number).map(|run| run.store_id);
                ensure!(
                    has_received_newest || maker != Some(own.store_id),
                    AlreadyExists,
                    "{target} began as a copy of the files of {source}, and may have commits of its own; only force replaces it"
                );
                shared == newest.number
            }
        };
        ensure!(
            is_continued,
            AlreadyExists,
            "{target} has commits that {source} lacks; only force replaces it"
        );
        Ok(())
    }

    /// A tag that neither store got from the other was made in the target, to keep a version.
    fn check_tags(&self, offer: &Offer<'_, C>) -> Result<()> {
        let received = [Receipt::of(&self.pins)?, Receipt::of(&offer.pins)?];
        for (tag, number) in &self.pins.tags {
            let known = [&offer.pins.tags, &received[0].tags, &received[1].tags];
            ensure!(
                known.iter().any(|tags| tags.get(tag) == Some(number)),
                AlreadyExists,
                "{} has a tag of its own, {tag:?}; remove it, or give the source the same",
                self.history.store.describe()
            );
        }
        Ok(())
    }

    /// The versions of the source that it is to have.
    ///
    /// One that it has dropped is not sent again unless it must be retained, or each sync would undo a compaction.
    pub fn wanted(&self, offer: &Offer<'_, C>) -> Vec<VersionNumber> {
        let newest = self.log.last_key_value().map(|(number, _)| *number).unwrap_or_default();
        let floor =
            Pins { keep_versions: offer.pins.keep_versions, ..Pins::default() }.floor(offer.newest.number);
        let tagged: BTreeSet<_> = offer.pins.tags.values().collect();
        let is_wanted = |number: &&VersionNumber| {
            **number > newest || **number >= floor || tagged.contains(number) || self.log.contains_key(number)
        };
        offer.log.keys().filter(is_wanted).copied().collect()
    }

    /// Its log and its pins after the sync, given the records that have been `copied`.
    pub fn outcome(&self, offer: &Offer<'_, C>, copied: &Log) -> (Log, Pins) {
        let in_session = self.pins.sessions.values().map(|session| session.base);
        let entry = |number| Some((number, *self.log.get(&number).or(copied.get(&number))?));
        let log: Log = self.wanted(offer).into_iter().chain(in_session).filter_map(entry).collect();

        let mut pins = Pins::clone(&self.pins);
        pins.keep_versions = offer.pins.keep_versions;
        pins.tags.clone_from(&offer.pins.tags);
        // The source may have removed a tag, and dropped its version, while the sync ran.
        pins.tags.retain(|_, number| log.contains_key(number));
        (log, pins)
    }

    pub fn is_at(&self, log: &Log, pins: &Pins) -> bool {
        self.log == *log && *self.pins == *pins
    }

    /// Whether a sync that has failed may have done so only because another process changed the target.
    pub async fn has_moved(&self, error: &Error) -> bool {
        let may_be_cause = error.is_retryable() || error.kind() == ErrorKind::Corrupt;
        let is_newer = |state: Arc<State<C>>| state.generation() != self.state.generation();
        may_be_cause && self.history.refresh().await.is_ok_and(is_newer)
    }
}

/// The one update by which the target goes from its old state to the new.
pub(super) struct Arrival<'a, C: Content> {
    pub target: &'a Target<C>,
    pub format: u32,
    pub log: Log,
    pub newest: CommitRecord<C>,
    pub pins: Pins,
    pub staged: [Staged; 2],
    /// It is dropped as soon as the head has moved, since its lease would hold back reclaiming.
    pub staging: Option<Staging>,
}

impl<C: Content> HeadChange<C> for Arrival<'_, C> {
    async fn stage(&mut self, update: &mut Update<'_, C>) -> Result<()> {
        let target = self.target;
        if target.goal == Goal::Replace && update.base.exists() {
            update.start_over(&Version::unborn(self.newest.content.clone())).await?;
            self.pins.retired.clone_from(&update.pins().await?.retired);
        } else {
            // The copies name blocks of the target, which any other update may have moved or dropped.
            let is_unchanged = update.base.generation() == target.state.generation();
            let place = update.history.store.describe();
            ensure!(is_unchanged, Conflict, "another writer changed {place} during the sync");
        }
        update.set_pins(&self.pins).await?;
        update.adopt(&self.staged).await?;
        update.head.format = update.head.format.max(self.format);
        update.replace_log(&target.log, &self.log, self.newest.clone()).await
    }

    fn offer(&mut self) {
        self.staging.iter_mut().for_each(Staging::keep);
    }

    async fn finish(&mut self, _: &Store) -> Result<()> {
        self.staging = None;
        Ok(())
    }
}
