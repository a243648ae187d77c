//! Gives back the space of versions that are no longer retained.
//!
//! One step, under the writers' lock: choose the versions that stay, count the live bytes of each segment,
//! copy what lives in the emptiest ones, move the head, and only then delete. It can stop anywhere; all that
//! is left is garbage for the next step.

mod census;
mod relocate;
mod retention;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use census::Census;
use futures::{StreamExt, TryStreamExt, future::try_join, stream};

use super::{
    Backoff, Pins, State, Store, Update,
    pins::{Retirement, now},
};
use crate::{
    error::{Result, ensure},
    storage::{Profile, SegmentId},
};

/// How many steps in a row a compaction may lose to other writers. Each leaves its copies behind as garbage.
const LOST_STEPS: u32 = 12;

/// How many segments wait out their grace period at once. At 25 bytes each, they must fit the record of pins.
const MAX_RETIRED: usize = 1_000_000;

/// What keeps a handle from taking, after every commit, a routine step that will fail again.
#[derive(Default)]
pub(super) struct Setbacks {
    /// The head's epoch and its count of stored bytes when a step last failed.
    failure: Option<(u64, u64)>,
    /// Segments with a block that could not be copied.
    damaged: HashSet<SegmentId>,
}

/// How thorough a step is.
#[derive(Clone, Copy)]
enum Effort<'a> {
    /// Unasked: it empties segments that are more dead than alive, and spares some history.
    Routine,
    /// Part of a compaction, which rewrites none but these segments, so that it ends.
    Full(&'a HashSet<SegmentId>),
}

impl Store {
    /// Takes one step if dead bytes have passed live ones. The commit before it stands whatever happens.
    pub async fn reclaim_if_due(self: &Arc<Self>, parent: &State, state: &State) {
        // The version before the newest is always spared, so its bytes are not yet dead.
        let live = live_bytes(parent).max(live_bytes(state));
        let allowed =
            live.saturating_mul(2).saturating_add(self.profile.slack + state.head.held + state.head.held / 2);
        if !self.has_leases() || state.head.stored <= allowed {
            return;
        }
        let (epoch, stored, failure) = (state.head.epoch, state.head.stored, self.setbacks.lock().failure);
        if failure.is_some_and(|(then, at)| then == epoch && stored <= at + self.profile.slack) {
            return;
        }
        loop {
            let damaged = self.setbacks.lock().damaged.len();
            let Err(error) = self.routine_step(epoch).await else { return };
            tracing::warn!(tensor = self.describe(), %error, "space could not be reclaimed");
            let mut setbacks = self.setbacks.lock();
            // A step that has found new damage is worth taking again, around it.
            if setbacks.damaged.len() == damaged {
                setbacks.failure = Some((epoch, stored));
                return;
            }
        }
    }

    /// Takes a step, unless another writer has ended `epoch` already.
    async fn routine_step(self: &Arc<Self>, epoch: u64) -> Result<()> {
        let update = self.update().await?;
        if update.base.head.epoch == epoch { step(update, Effort::Routine).await.map(drop) } else { Ok(()) }
    }

    /// Takes steps until nothing is left to gain.
    pub async fn compact(self: &Arc<Self>) -> Result<()> {
        let (segments, ()) = try_join(self.storage.list_segments(), self.storage.clear_markers()).await?;
        let segments = segments.into_iter().map(|(segment, _)| segment).collect();
        let (mut backoff, mut lost) = (Backoff::default(), 0);
        // Only a later step finds that an object is unused, and a yet later one that its time is up.
        let mut closing_steps = if self.has_leases() { 0 } else { 2 };
        loop {
            let progress = step(self.update().await?, Effort::Full(&segments)).await?;
            lost = if progress.is_some() { 0 } else { lost + 1 };
            ensure!(
                lost < LOST_STEPS,
                Conflict,
                "other writers kept committing to {} while it was being compacted; try again when they pause",
                self.describe()
            );
            match progress {
                None => backoff.wait(self).await?,
                Some(Progress::More) => crate::exec::yield_now().await,
                Some(Progress::Done) if closing_steps == 0 => return Ok(()),
                Some(Progress::Done) => closing_steps -= 1,
            }
        }
    }
}

fn live_bytes(state: &State) -> u64 {
    state.version.content.tree.summary().bytes
}

#[derive(PartialEq)]
enum Progress {
    More,
    Done,
}

/// Returns `None` if another writer moved the head first.
#[tracing::instrument(level = "debug", name = "reclaim", skip_all)]
async fn step(mut update: Update<'_>, effort: Effort<'_>) -> Result<Option<Progress>> {
    let (store, base) = (Arc::clone(update.store()), Arc::clone(&update.base));
    // The segment that commits share may be about to go, so this step starts another.
    update.writer.seal().await?;
    let mut pins = Arc::unwrap_or_clone(update.pins().await?);
    pins.sessions.retain(|_, session| !session.has_expired());
    // Segments before leases: a writer takes its lease before it makes a segment.
    let segments: BTreeMap<_, _> = store.storage.list_segments().await?.into_iter().collect();
    let retained = retention::retained(&store, &base, &pins, matches!(effort, Effort::Routine)).await?;
    let mut census = Census::take(&store, &retained, &pins).await?;

    let damaged = store.setbacks.lock().damaged.clone();
    let (victims, progress) = choose(&segments, &census, &damaged, effort, &store.profile);
    relocate::rewrite(&mut update, &retained, &victims).await?;
    // Another compaction may be about to delete what it has doomed, so nothing can bring that back.
    let is_doomed = |segment: &SegmentId| pins.retired.get(segment).is_some_and(|retired| retired.doomed);
    let is_unused =
        |segment: &SegmentId| census.live(segment) == 0 && (census.is_free(segment) || is_doomed(segment));
    let mut unused: Vec<_> = segments.keys().copied().filter(is_unused).collect();
    match store.profile.grace {
        None => unused.extend(victims.into_iter().filter(|segment| census.is_free(segment))),
        Some(grace) => unused = retire(&mut pins, &unused, grace, MAX_RETIRED),
    }
    // In an order that does not depend on a hasher, so that a simulated crash among the deletions replays.
    unused.sort_unstable();
    update.set_pins(&pins).await?;

    let stored =
        segments.values().sum::<u64>() - unused.iter().filter_map(|gone| segments.get(gone)).sum::<u64>();
    let spared = match effort {
        Effort::Routine => store.version(&base, base.version.number - 1).await.ok(),
        Effort::Full(_) => None,
    };
    let live = live_bytes(&base).max(spared.map_or(0, |parent| parent.content.tree.summary().bytes));
    update.head.epoch += 1;
    update.head.stored = stored;
    update.head.held =
        if progress == Progress::Done { stored.saturating_sub(live.saturating_mul(2)) } else { 0 };
    if update.publish().await?.is_none() {
        return Ok(None);
    }
    census.add_leases(&store).await?;
    let free = unused.into_iter().filter(|segment| census.is_free(segment));
    let deletions: Vec<_> = free.map(|segment| store.storage.delete_segment(segment)).collect();
    stream::iter(deletions).buffer_unordered(store.profile.reads_in_flight).try_collect::<()>().await?;
    Ok(Some(progress))
}

/// The segments to empty in this step, emptiest first.
fn choose(
    segments: &BTreeMap<SegmentId, u64>,
    census: &Census,
    damaged: &HashSet<SegmentId>,
    effort: Effort<'_>,
    profile: &Profile,
) -> (HashSet<SegmentId>, Progress) {
    // A routine step empties even what readers hold, or a steady flow of them would keep it from ever going.
    let movable = |segment: &SegmentId| match effort {
        Effort::Routine => {
            census.live(segment) > 0 && !census.is_being_written(segment) && !damaged.contains(segment)
        }
        Effort::Full(_) => census.live(segment) > 0 && census.is_free(segment),
    };
    let is_small = |len: u64| len < profile.segment_len / 16;
    let small = segments.iter().filter(|&(segment, &len)| movable(segment) && is_small(len)).count();
    let worthwhile = |segment: &SegmentId, len: u64| {
        let dead = len.saturating_sub(census.live(segment));
        match effort {
            Effort::Routine => dead > len / 2 || (is_small(len) && small > 256),
            Effort::Full(old) => old.contains(segment) && (dead > len / 16 || (is_small(len) && small > 1)),
        }
    };
    let mut candidates: Vec<_> =
        segments.iter().filter(|&(segment, &len)| movable(segment) && worthwhile(segment, len)).collect();
    candidates
        .sort_by_key(|&(segment, &len)| u128::from(census.live(segment)) * 1024 / u128::from(len.max(1)));

    let (mut victims, mut bytes) = (HashSet::new(), 0);
    for (segment, _) in candidates {
        if bytes >= profile.step_bytes {
            return (victims, Progress::More);
        }
        bytes += census.live(segment);
        victims.insert(*segment);
    }
    (victims, Progress::Done)
}

/// Starts the grace period of segments that are newly unused, and returns those whose period is over.
///
/// No more are added once the list has `most`. The rest stay on storage, for a later step.
fn retire(pins: &mut Pins, unused: &[SegmentId], grace: Duration, most: usize) -> Vec<SegmentId> {
    let now = now();
    let retirement = |segment: &SegmentId| match pins.retired.get(segment) {
        Some(&Retirement { since, doomed }) => {
            Retirement { since, doomed: doomed || u128::from(now.saturating_sub(since)) >= grace.as_micros() }
        }
        None => Retirement { since: now, doomed: false },
    };
    let (listed, new): (Vec<SegmentId>, Vec<SegmentId>) =
        unused.iter().partition(|&segment| pins.retired.contains_key(segment));
    let kept = listed.iter().chain(&new).take(most.max(listed.len()));
    pins.retired = kept.map(|segment| (*segment, retirement(segment))).collect();
    pins.retired.iter().filter(|(_, retirement)| retirement.doomed).map(|(segment, _)| *segment).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DenseTensor, block_on, testing::SimDisk};

    #[test]
    fn a_step_that_keeps_failing_is_tried_again_only_once_more_has_been_written() -> Result<()> {
        block_on(async {
            let disk = SimDisk::new(1);
            DenseTensor::<u8>::create(disk.location("t"), [4]).await?;
            let oldest = disk.list("t")?.into_iter().filter(|path| path.extension().is_some());
            let oldest: Vec<_> = oldest.collect();
            let tensor = DenseTensor::<u8>::open(disk.location("t")).await?;
            tensor.set([0], 1).await?;
            tensor.tag("lost", 1).await?;
            oldest.iter().try_for_each(|segment| disk.write(segment, Vec::new()))?;

            let store = Store::open(&disk.tiny_location("t"), crate::Budget::default()).await?;
            let mut failures = HashSet::new();
            for value in 2..42 {
                tensor.set([0], value).await?;
                let state = store.refresh().await?;
                store.reclaim_if_due(&state, &state).await;
                failures.extend(store.setbacks.lock().failure);
            }
            // Each commit added more than the slack, and so earned another try. Without one, nothing is read.
            let read = store.stats().bytes_read;
            store.reclaim_if_due(&store.state(), &store.state()).await;
            assert_eq!(store.stats().bytes_read, read);
            assert_eq!((failures.len(), store.state().head.epoch, tensor.get([0]).await?), (40, 0, 41));
            Ok(())
        })
    }

    #[test]
    fn a_full_list_of_retired_segments_keeps_its_own_and_takes_more_as_they_go() {
        let segments: Vec<_> = (0..5).map(|serial| SegmentId { owner: 1, serial }).collect();
        let mut pins = Pins::default();
        let mut doomed = |unused: &[SegmentId]| retire(&mut pins, unused, Duration::ZERO, 2);
        assert_eq!(doomed(&segments[2..]), []);
        assert_eq!(doomed(&segments), segments[2..4]);
        assert_eq!(doomed(&segments[..2]), []);
        assert_eq!(doomed(&segments[..2]), segments[..2]);
    }
}
