//! The ordered mode's rules for each read and write: which must wait, and which is refused.

use std::ops::Bound;

use super::{Phase, Schedule};
use crate::{
    catalogue::MemberPath,
    error::{Result, ensure, err},
    host::{Id, id::show},
    repository::{Facet, Need, Part},
};

/// What a read may do now.
pub(in crate::host) enum Verdict {
    Wait,
    ReadNewest,
    /// Read the newest version with the earlier queued ids on top.
    ReadQueue,
}

impl<I: Id> Schedule<I> {
    /// Records a read, unless it must wait.
    pub fn read(&mut self, id: &I, path: &MemberPath, need: &Need) -> Result<Verdict> {
        let mut reads_queue = self.open_entry(id)?.reads_queue;
        let mut has_queue = false;
        let mut stale = Vec::new();
        for (_, earlier) in self.live.range(..id) {
            let writes_facets = earlier.writes.observable(path).next().is_some();
            let writes_needed = match need {
                Need::Node => writes_facets,
                // An open id may yet append, and its rows come first.
                Need::Resize => earlier.phase == Phase::Open || writes_facets,
                Need::Part(part) => earlier.writes.meets(path, part),
            };
            if earlier.phase == Phase::Queued {
                has_queue = true;
                reads_queue |= writes_needed || writes_facets;
            } else if writes_needed {
                return Ok(Verdict::Wait);
            } else {
                stale.extend(earlier.writes.observable(path).cloned());
            }
        }
        let entry = self.open_entry(id)?;
        entry.reads_queue = reads_queue;
        entry.stale.remove(path);
        for facet in stale {
            entry.stale.insert(path, Part::Facet(facet));
        }
        entry.reads.insert(
            path,
            match need {
                Need::Node => Part::Facet(Facet::Node),
                Need::Resize => Part::Facet(Facet::Length),
                Need::Part(part) => part.clone(),
            },
        );
        Ok(if reads_queue && has_queue { Verdict::ReadQueue } else { Verdict::ReadNewest })
    }

    /// Records a read that cannot wait, and fails if it should have.
    pub fn observe(&mut self, id: &I, path: &MemberPath, facet: Facet) -> Result<()> {
        let entry = self.open_entry(id)?;
        let part = Part::Facet(facet);
        let is_stale = entry.stale.meets(path, &part);
        ensure!(
            !is_stale,
            Conflict,
            "id {} has read a shape or an attribute that an earlier id changes",
            show(id)
        );
        entry.reads.insert(path, part);
        Ok(())
    }

    /// Records a write, and fails if a later id has read what it replaces.
    pub fn write(&mut self, id: &I, path: &MemberPath, part: Part) -> Result<()> {
        self.check_open(id)?;
        let later = (Bound::Excluded(id), Bound::Unbounded);
        if let Some((reader, _)) =
            self.live.range::<I, _>(later).find(|(_, entry)| entry.reads.meets(path, &part))
        {
            return Err(path.blame(err!(Conflict, "id {} writes what {} has read", show(id), show(reader))));
        }
        if let Part::Facet(facet) = &part {
            for (_, entry) in self.live.range_mut::<I, _>(later) {
                entry.stale.insert(path, Part::Facet(facet.clone()));
            }
        }
        self.open_entry(id)?.writes.insert(path, part);
        Ok(())
    }
}
