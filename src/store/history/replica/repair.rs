//! Repairs every retained version of a store from a replica, and the log and the pins too, in one update.
//!
//! The first pass takes no lock. The update then looks only at what has been committed since, unless space has been
//! reclaimed meanwhile: then it starts again, and other writers wait.

use std::sync::Arc;

use super::{
    SyncTerms,
    kinship::is_kin,
    offer::Offer,
    planner::{Plan, Planner},
};
use crate::{
    error::{Error, Result, ensure, err},
    storage::Location,
    store::{Content, Epoch, HeadChange, History, Options, Staging, State, Update, VersionNumber},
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

struct Repair<'a, C: Content> {
    history: &'a History<C>,
    planner: Planner<'a, C>,
    /// That of the store when the planner began.
    epoch: Epoch,
    /// The generation of the head that was last surveyed.
    generation: u64,
    /// `None` if no head that opens can follow that one.
    plan: Option<Plan<C>>,
}

impl<'a, C: Content> Repair<'a, C> {
    fn new(history: &'a History<C>, replica: Offer<'a, C>, state: &State<C>) -> Self {
        let planner = Planner::new(history, replica);
        Self { history, planner, epoch: state.head.epoch, generation: 0, plan: None }
    }

    fn has_found_damage(&self) -> bool {
        self.planner.repairer.failures > 0 || self.plan.as_ref().is_none_or(Plan::changes_anything)
    }

    fn outcome(&self) -> Repaired {
        let Some(plan) = &self.plan else { return Repaired::default() };
        let repairer = &self.planner.repairer;
        let records = [plan.old_log.is_empty(), plan.pins.is_some(), plan.has_damaged_head];
        let dropped = plan.dropped;
        let loss =
            err!(Corrupt, "the log has lost {dropped} of its untagged versions, which the replica lacks");
        Repaired {
            repaired: repairer.repaired + records.into_iter().map(u64::from).sum::<u64>(),
            bytes: repairer.copier.sent.bytes,
            is_whole: repairer.failures == 0,
            rolled_back_to: None,
            tags_replaced: plan.pins.is_some(),
            losses: Vec::from_iter((dropped > 0).then_some(loss)),
        }
    }

    async fn survey(&mut self, state: &State<C>) -> Result<()> {
        self.generation = state.generation();
        self.plan = self.planner.plan(state).await?;
        Ok(())
    }

    fn staging(&mut self) -> Option<&mut Staging> {
        self.planner.repairer.copier.output.0.as_mut()
    }
}

impl<C: Content> HeadChange<C> for Repair<'_, C> {
    async fn stage(&mut self, update: &mut Update<'_, C>) -> Result<()> {
        let state = Arc::clone(&update.base);
        if state.head.epoch != self.epoch {
            *self = Self::new(self.history, Offer::of(self.planner.repairer.replica.history).await?, &state);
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
        if let Some(staging) = self.staging() {
            staging.keep();
        }
    }
}
