//! What one attachment knows of its ids beyond what the head says, and who waits for whom. It does no I/O.
//!
//! The ordered mode is multiversion timestamp ordering. An id reads what the committed ids before it wrote, and waits for an
//! unresolved one that has written the same part. An id that writes what a later one has read is refused. No id becomes a
//! version while an earlier one may still commit. Every wait is for an earlier id, so none can deadlock.

mod access;
mod recorded;

use std::collections::BTreeMap;

pub(super) use access::Verdict;
pub(super) use recorded::Recorded;

use super::{HostStats, Id, footprint::Footprint, id::show};
use crate::error::{Error, ErrorKind, Result, ensure, err};

/// Beyond so many ids that have failed, the earliest are remembered only as a bound.
const MOST_FAILURES: usize = 1 << 16;
/// The most bytes of values that all prepared ids together keep in the head's pins, which every update writes again.
const MOST_LISTED_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Each id reads the version on which it began, and `prepare` looks for conflicts.
    Optimistic,
    Ordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// It takes writes.
    Open,
    /// It is on its way into the head.
    Preparing,
    Prepared,
    /// It has committed, and has yet to become a version.
    Queued,
}

/// An id that may still become a version. The optimistic mode leaves those that are prepared to the head.
struct Entry {
    phase: Phase,
    reads: Footprint,
    writes: Footprint,
    /// The facets that earlier ids write, and that the version which this id last read may lack.
    stale: Footprint,
    /// Whether it has read something of an id that was queued.
    reads_queue: bool,
    listed_bytes: usize,
}

impl Entry {
    fn new(phase: Phase) -> Self {
        Self {
            phase,
            reads: Footprint::default(),
            writes: Footprint::default(),
            stale: Footprint::default(),
            reads_queue: false,
            listed_bytes: 0,
        }
    }
}

pub(super) struct Schedule<I> {
    mode: Mode,
    live: BTreeMap<I, Entry>,
    /// The ids that must not prepare, and why.
    failed: BTreeMap<I, Error>,
    /// The latest id that has been dropped from `failed` for lack of room.
    failed_up_to: Option<I>,
    /// The latest id as of which a snapshot has been taken.
    read_up_to: Option<I>,
    /// No id up to this one can arrive: it has become a version, or was prepared before a restart.
    closed_up_to: Option<I>,
    finalized: Option<I>,
    pub stats: HostStats,
}

fn raise<I: Id>(bound: &mut Option<I>, id: &I) {
    if bound.as_ref() < Some(id) {
        *bound = Some(id.clone());
    }
}

impl<I: Id> Schedule<I> {
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            live: BTreeMap::new(),
            failed: BTreeMap::new(),
            failed_up_to: None,
            read_up_to: None,
            closed_up_to: None,
            finalized: None,
            stats: HostStats::default(),
        }
    }

    pub fn phase(&self, id: &I) -> Option<Phase> {
        self.live.get(id).map(|entry| entry.phase)
    }

    pub fn open_ids(&self) -> Vec<I> {
        self.live.iter().filter(|(_, entry)| entry.phase == Phase::Open).map(|(id, _)| id.clone()).collect()
    }

    /// Whether the first id in line has committed, and so can become a version.
    pub fn can_advance(&self) -> bool {
        self.live.values().next().is_some_and(|entry| entry.phase == Phase::Queued)
    }

    pub fn check_not_failed(&self, id: &I) -> Result<()> {
        if let Some(error) = self.failed.get(id) {
            return Err(error.clone().context(format_args!("id {} has failed", show(id))));
        }
        let may_have_failed = !self.live.contains_key(id) && Some(id) <= self.failed_up_to.as_ref();
        ensure!(!may_have_failed, Outdated, "the outcome of id {} has been forgotten", show(id));
        Ok(())
    }

    /// Opens an id for writes, unless it is open already.
    pub fn arrive(&mut self, id: &I) -> Result<()> {
        self.check_not_failed(id)?;
        if let Some(phase) = self.phase(id) {
            ensure!(
                phase == Phase::Open,
                InvalidInput,
                "id {} is prepared, and takes no more writes",
                show(id)
            );
            return Ok(());
        }
        if self.mode == Mode::Ordered
            && let Err(error) = self.check_in_time(id)
        {
            self.fail(id, error.clone());
            return Err(error);
        }
        self.live.insert(id.clone(), Entry::new(Phase::Open));
        Ok(())
    }

    fn check_in_time(&self, id: &I) -> Result<()> {
        if let Some(finalized) = self.finalized.as_ref().filter(|&finalized| finalized > id) {
            return Err(forgotten(id, finalized));
        }
        if let Some(later) = self.closed_up_to.as_ref().filter(|&closed| closed >= id) {
            return Err(err!(Conflict, "id {} comes too late: {} has committed", show(id), show(later)));
        }
        self.check_unread(id)
    }

    fn check_unread(&self, id: &I) -> Result<()> {
        match self.read_up_to.as_ref().filter(|&read| read > id) {
            Some(later) => {
                Err(err!(Conflict, "id {} comes too late: {} has been read", show(id), show(later)))
            }
            None => Ok(()),
        }
    }

    /// Ends an id that is not in the head, so that it never prepares.
    pub fn fail(&mut self, id: &I, error: Error) {
        self.live.remove(id);
        if !self.failed.contains_key(id) {
            self.stats.conflicts += u64::from(error.kind() == ErrorKind::Conflict);
            self.failed.insert(id.clone(), error);
        }
        self.forget_failures();
    }

    fn forget_failures(&mut self) {
        // In the ordered mode an id that is too late to arrive is refused without a record.
        while self.mode == Mode::Ordered
            && let Some(first) = self.failed.first_entry()
            && (Some(first.key()) <= self.closed_up_to.as_ref()
                || Some(first.key()) < self.finalized.as_ref())
        {
            first.remove();
        }
        if self.failed.len() > MOST_FAILURES
            && let Some((id, _)) = self.failed.pop_first()
        {
            raise(&mut self.failed_up_to, &id);
        }
    }

    /// Forgets an id whose outcome only the head knows.
    pub fn release(&mut self, id: &I) {
        self.live.remove(id);
    }

    /// Notes a rollback. The optimistic mode lets the id be used again, unless it is too late for that.
    pub fn roll_back(&mut self, id: &I) {
        if self.mode == Mode::Ordered {
            if matches!(self.phase(id), None | Some(Phase::Open)) {
                self.fail(id, rolled_back());
            }
            return;
        }
        self.live.remove(id);
        if Some(id) >= self.finalized.as_ref() {
            self.failed.remove(id);
        }
    }

    /// Ends the open ids before `id`.
    pub fn finalize(&mut self, id: &I) {
        raise(&mut self.finalized, id);
        for abandoned in self.open_ids().iter().take_while(|&open| open < id) {
            self.fail(abandoned, forgotten(abandoned, id));
        }
        self.forget_failures();
    }

    /// Sets aside room for an id's values in the pins, if there is any.
    pub fn reserve_listed(&mut self, id: &I, bytes: usize) -> bool {
        let fits =
            self.live.values().map(|entry| entry.listed_bytes).sum::<usize>() + bytes <= MOST_LISTED_BYTES;
        if fits && let Some(entry) = self.live.get_mut(id) {
            entry.listed_bytes = bytes;
        }
        fits
    }

    /// From here on a later snapshot waits for the id, in either mode.
    pub fn start_preparing(&mut self, id: &I) -> Result<()> {
        if self.mode == Mode::Optimistic {
            self.check_unread(id)?;
        }
        self.open_entry(id)?.phase = Phase::Preparing;
        Ok(())
    }

    /// Notes the outcome of a `prepare`, after [`Self::follow`] if it has succeeded.
    pub fn end_preparing(&mut self, id: &I, outcome: Result<()>) {
        self.stats.prepares += u64::from(outcome.is_ok());
        match outcome {
            Err(error) => self.fail(id, error),
            Ok(()) if self.mode == Mode::Optimistic => self.release(id),
            Ok(()) => {}
        }
    }

    pub fn check_open(&mut self, id: &I) -> Result<()> {
        self.open_entry(id).map(drop)
    }

    fn open_entry(&mut self, id: &I) -> Result<&mut Entry> {
        self.check_not_failed(id)?;
        if self.phase(id).is_none() {
            self.check_in_time(id)?;
        }
        let entry = self.live.get_mut(id).filter(|entry| entry.phase == Phase::Open);
        entry.ok_or_else(|| err!(InvalidInput, "id {} takes no more writes", show(id)))
    }

    /// Shuts out the earlier ids that have not arrived, and returns whether a snapshot must wait for one that has.
    pub fn holds_back_snapshot(&mut self, id: &I) -> bool {
        raise(&mut self.read_up_to, id);
        let is_awaited =
            |phase| phase == Phase::Preparing || (phase == Phase::Open && self.mode == Mode::Ordered);
        self.live.range(..id).any(|(_, entry)| is_awaited(entry.phase))
    }

    /// Whether a committed id may become a version, given which others the head holds. If so, no earlier id can arrive.
    pub fn close_up_to(&mut self, id: &I) -> bool {
        let is_blocked = self.mode == Mode::Ordered
            && self.live.range(..id).any(|(_, entry)| matches!(entry.phase, Phase::Open | Phase::Preparing));
        if !is_blocked {
            raise(&mut self.closed_up_to, id);
        }
        !is_blocked
    }
}

fn rolled_back() -> Error {
    err!(InvalidInput, "it has been rolled back")
}

pub(super) fn forgotten<I: Id>(id: &I, finalized: &I) -> Error {
    err!(Outdated, "id {} lies before {}, which has been finalized", show(id), show(finalized))
}
