//! Finds out what a crash, a fault or a dropped future has left, and holds it against the promises.

use std::{fmt::Write, mem};

use blocktensor::testing::Fault;
use futures::future::LocalBoxFuture;

use super::{Content, Verdict, World, require};

impl World {
    /// Opens the tensor afresh. It must be sound, and in a state that the model allows.
    pub fn recover(&mut self, fault: Option<Fault>) -> LocalBoxFuture<'_, Verdict> {
        Box::pin(self.reopen_and_check(fault))
    }

    async fn reopen_and_check(&mut self, fault: Option<Fault>) -> Verdict {
        let mut lost_power = fault == Some(Fault::PowerCut);
        if lost_power || fault == Some(Fault::Kill) {
            self.processes = [None, None];
            self.head_may_go_back = false;
            if self.dice.one_in(4) {
                lost_power |= self.crash_while_recovering().await;
            }
        }
        let tensor = self.open().await?;
        let mut allowed = mem::take(&mut self.unsynced);
        allowed.insert(0, self.model.clone());
        let mut found = None;
        for (index, state) in allowed.iter().enumerate() {
            if state.describes(&tensor, &allowed).await? {
                found = Some(index);
                break;
            }
        }
        let Some(found) = found else {
            let version = tensor.version();
            let content = Content::of(&tensor.snapshot().await?).await?;
            let tags = tensor.tags().await?;
            let expected = self.model.version();
            return Err(
                format!("found version {version} after {expected}, with {tags:?} and {content:?}").into()
            );
        };
        let recovered = allowed.remove(found);
        let seen = mem::replace(&mut self.model, recovered);
        writeln!(self.story, "  found version {}", self.model.version())?;
        if !lost_power {
            self.unsynced = allowed;
        }
        // A failed sync can take back a commit that was never acknowledged, from handles that have seen it.
        if fault == Some(Fault::FailedSync) && self.model.version() < seen.version() {
            self.processes = [None, None];
        }

        let earlier = 1 + self.dice.below(self.model.version().min(256) as usize) as u64;
        for version in [earlier, self.dice.pick(&self.model.retained())] {
            self.model.check_version(&tensor, version).await?;
        }
        let mut damage = tensor.verify().await?.damage;
        damage.retain(|error| {
            !(self.head_may_be_torn && error.message().contains("the next commit repairs it"))
        });
        require!(damage.is_empty(), "verify found {damage:?}");
        Ok(())
    }

    /// Cuts the power somewhere in an open, a snapshot and a compaction. Returns whether it did.
    async fn crash_while_recovering(&mut self) -> bool {
        self.disk.inject(self.dice.below(48) as u64, Fault::PowerCut);
        if let Ok(tensor) = self.open().await {
            let _snapshot = tensor.snapshot().await;
            drop(tensor.compact().await);
        }
        self.story += "  crashed again\n";
        self.disk.clear_faults().is_empty()
    }

    /// Cuts the power between two actions.
    pub async fn cut_power(&mut self) -> Verdict {
        self.story += "power cut\n";
        self.disk.cut_power();
        self.recover(Some(Fault::PowerCut)).await
    }
}
