//! A group on a simulated disk, a process that uses it, and a model of what it may hold.
//!
//! The model test drives it with no trouble, the crash tests with every kind, and a fuzz target from its input.

mod action;
mod content;
mod draw;
mod edit;
mod write;

use std::{error::Error, fmt::Write};

pub use action::{Action, State};
use blocktensor::{
    Budget, ErrorKind, Group, Location, Options,
    testing::{Fault, SimDisk, drop_at_yield},
};
pub use content::Content;
use futures::future::LocalBoxFuture;

use super::Dice;

/// An error says which promise was broken.
pub type Verdict<T = ()> = Result<T, Box<dyn Error>>;

pub const FOLDER: &str = "group";

/// What goes wrong during an action.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    /// The fault strikes after this many operations of the disk.
    Fault(Fault, u64),
    /// The future is dropped after it has yielded this many times.
    Drop(u64),
}

pub struct GroupWorld {
    pub disk: SimDisk,
    pub dice: Dice,
    pub state: State,
    /// `None` until it is opened, and after trouble.
    group: Option<Group>,
    snapshot: Option<(Group, Content)>,
    /// All that has happened, for the message of a failure.
    pub story: String,
}

impl Trouble {
    pub fn any(dice: &mut Dice) -> Self {
        use Fault::*;
        let reach = dice.pick(&[16, 32, 64, 256]);
        if dice.one_in(8) {
            return Self::Drop(dice.below(reach / 4) as u64);
        }
        let fault =
            dice.pick(&[PowerCut, PowerCut, PowerCut, Kill, Kill, Io, DiskFull, ShortWrite, FailedSync]);
        Self::Fault(fault, dice.below(reach) as u64)
    }
}

impl GroupWorld {
    pub async fn new(seed: u64, script: &[u8]) -> Verdict<Self> {
        let disk = SimDisk::new(seed);
        Group::create(disk.tiny_location(FOLDER)).await?;
        let state = State { content: Content::empty(), tags: [].into() };
        Ok(Self {
            disk,
            dice: Dice::new(seed, script),
            state,
            group: None,
            snapshot: None,
            story: String::new(),
        })
    }

    /// The same group on a disk of its own, with no process yet. `seed` decides only what its crashes lose.
    pub fn fork(&self, seed: u64) -> Self {
        Self {
            disk: self.disk.duplicate(seed),
            dice: Dice::new(self.story.len() as u64, &[]),
            state: self.state.clone(),
            group: None,
            snapshot: None,
            story: self.story.clone(),
        }
    }

    pub fn location(&self) -> Location {
        self.disk.tiny_location(FOLDER)
    }

    /// No memory makes every write staged or spilled; a little makes some; plenty makes none.
    fn options(&mut self) -> Options {
        let budget = Budget::new(self.dice.pick(&[0, 4 << 10, 1 << 20]));
        Options::default().with_budget(budget.with_open_files(self.dice.pick(&[1, 16])))
    }

    pub async fn open(&mut self) -> blocktensor::Result<Group> {
        Group::open_with(self.location(), self.options()).await
    }

    /// One random action. Now and then the group is reopened, or a snapshot of it is taken or read.
    pub async fn step(&mut self, trouble: Option<Trouble>) -> Verdict {
        let action = Action::any(&mut self.dice, &self.state);
        self.act(&action, trouble).await?;
        match (self.dice.below(6), &self.group, &self.snapshot) {
            (0, ..) => self.group = None,
            (1, Some(group), None) => {
                self.snapshot = Some((group.snapshot().await?, self.state.content.clone()))
            }
            (2, _, Some((snapshot, expected))) => {
                if let Some(difference) = Box::pin(Content::of(snapshot)).await?.difference(expected) {
                    return Err(format!("in a snapshot, {difference}").into());
                }
                self.snapshot = None;
            }
            _ => {}
        }
        Ok(())
    }

    /// Does something, and checks what comes of it. Returns whether the trouble struck.
    pub fn act<'a>(
        &'a mut self,
        action: &'a Action,
        trouble: Option<Trouble>,
    ) -> LocalBoxFuture<'a, Verdict<bool>> {
        Box::pin(self.act_and_check(action, trouble))
    }

    async fn act_and_check(&mut self, action: &Action, trouble: Option<Trouble>) -> Verdict<bool> {
        let mut group = match self.group.take() {
            Some(group) => group,
            None => self.open().await?,
        };
        writeln!(self.story, "{}, {trouble:?}", action.summary())?;
        let mut yields = u64::MAX;
        match trouble {
            Some(Trouble::Fault(fault, skip)) => self.disk.inject(skip, fault),
            Some(Trouble::Drop(after)) => yields = after,
            None => {}
        }
        let options = self.options();
        let outcome = drop_at_yield(yields, Box::pin(action.run(&mut group, &self.state, options))).await;
        let unused = self.disk.clear_faults();
        let has_faulted = matches!(trouble, Some(Trouble::Fault(..))) && unused.is_empty();
        let struck = has_faulted || outcome.is_none();
        // A transaction that begins on a full disk is not protected from reclaiming.
        let was_full =
            has_faulted && matches!(trouble, Some(Trouble::Fault(Fault::DiskFull | Fault::ShortWrite, _)));
        let may_be_outdated = was_full && action.compacts_under_a_transaction();

        let halfway = action.halfway(&self.state);
        let mut allowed = action.outcomes(&self.state);
        match outcome {
            Some(Ok(())) => {}
            Some(Err(error)) if action.may_fail_with(error.kind()) => allowed = vec![halfway],
            Some(Err(error)) if may_be_outdated && error.kind() == ErrorKind::Outdated => {
                allowed = vec![halfway, self.state.clone()];
            }
            Some(Err(error)) if !has_faulted || error.kind() != ErrorKind::Io => {
                return Err(format!("it failed with {:?}: {error}", error.kind()).into());
            }
            Some(Err(_)) | None => allowed.extend([halfway, self.state.clone()]),
        }
        if struck {
            drop(group);
            self.recover(&allowed).await?;
        } else {
            self.expect_one_of(&group, &allowed).await?;
            self.group = Some(group);
        }
        Ok(struck)
    }

    async fn expect_one_of(&mut self, group: &Group, allowed: &[State]) -> Verdict {
        self.state = Box::pin(State::of(group)).await?;
        if allowed.contains(&self.state) {
            return Ok(());
        }
        let differences: Vec<_> =
            allowed.iter().map(|state| self.state.content.difference(&state.content)).collect();
        Err(format!("the state is not allowed: tags {:?}, {differences:#?}", self.state.tags.keys()).into())
    }

    /// Opens the group afresh, perhaps after a power cut. It must be in a state that is allowed, writable and sound.
    async fn recover(&mut self, allowed: &[State]) -> Verdict {
        self.snapshot = None;
        if self.dice.one_in(2) {
            self.disk.cut_power();
        }
        let group = self.open().await?;
        self.expect_one_of(&group, allowed).await?;
        // What was found need not be durable until a later write has been acknowledged.
        let mark = self.story.len();
        group.set_attribute("recovered", mark).await?;
        self.state.content.0.entry(String::new()).and_modify(|root| {
            root.attributes.insert("recovered".into(), mark.into());
        });
        let damage = group.verify().await?.damage;
        if damage.is_empty() { Ok(()) } else { Err(format!("verify found {damage:?}").into()) }
    }

    /// Cuts the power between two actions.
    pub async fn cut_power(&mut self) -> Verdict {
        self.story += "power cut\n";
        self.disk.cut_power();
        self.group = None;
        Box::pin(self.recover(std::slice::from_ref(&self.state.clone()))).await
    }
}
