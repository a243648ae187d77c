//! Keeps a schedule in step with the head, which also knows the ids of other attachments and of earlier processes.

use std::collections::BTreeMap;

use super::{Entry, Mode, Phase, Schedule, raise, rolled_back};
use crate::{
    catalogue::MemberPath,
    error::err,
    host::Id,
    repository::{Facet, Part},
};

/// What the head says of the ids.
pub(in crate::host) struct Recorded<I> {
    /// Each with whether it has committed, and the paths that it changes.
    pub prepared: BTreeMap<I, (bool, Vec<MemberPath>)>,
    /// That of the newest version.
    pub newest: Option<I>,
    pub finalized: Option<I>,
}

impl<I: Id> Schedule<I> {
    /// Refuses the open ids if another attachment has been writing, since they may have missed its writes.
    pub fn check_alone(&mut self, recorded: &Recorded<I>) {
        let is_foreign = |id: &I| !self.live.contains_key(id) && Some(id) > self.closed_up_to.as_ref();
        if self.mode == Mode::Ordered && recorded.prepared.keys().chain(&recorded.newest).any(is_foreign) {
            let is_unprepared = |entry: &Entry| matches!(entry.phase, Phase::Open | Phase::Preparing);
            let unprepared: Vec<_> = self.live.extract_if(.., |_, entry| is_unprepared(entry)).collect();
            for (id, _) in unprepared {
                self.fail(&id, err!(Conflict, "another attachment has written meanwhile"));
            }
        }
    }

    /// Catches up with what is durable.
    pub fn follow(&mut self, recorded: Recorded<I>) {
        if let Some(id) = &recorded.finalized {
            raise(&mut self.finalized, id);
        }
        if self.mode == Mode::Optimistic {
            return;
        }
        if let Some(id) = &recorded.newest {
            raise(&mut self.closed_up_to, id);
        }
        let has_left = |id: &I, entry: &mut Entry| {
            matches!(entry.phase, Phase::Prepared | Phase::Queued) && !recorded.prepared.contains_key(id)
        };
        for (id, _) in self.live.extract_if(.., has_left).collect::<Vec<_>>() {
            self.fail(&id, rolled_back());
        }
        for (id, (is_committed, paths)) in recorded.prepared {
            self.failed.remove(&id);
            if !self.live.contains_key(&id) {
                // What it has read is not known, so no earlier id may write any more.
                raise(&mut self.closed_up_to, &id);
            }
            let entry = self.live.entry(id).or_insert_with(|| recovered(&paths));
            entry.phase = if is_committed { Phase::Queued } else { Phase::Prepared };
        }
        self.forget_failures();
    }
}

/// An id of which only the head knows. Whoever touches one of its members waits for it.
fn recovered(paths: &[MemberPath]) -> Entry {
    let mut entry = Entry::new(Phase::Prepared);
    for path in paths {
        entry.writes.insert(path, Part::Facet(Facet::Node));
        if let Some(parent) = path.parent() {
            entry.writes.insert(&parent, Part::Facet(Facet::Children));
        }
    }
    entry
}
