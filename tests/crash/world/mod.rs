//! A tensor on a simulated disk, two processes that use it, and a model of what it may hold.
//!
//! The crash tests drive it from seeds and scripts, and the fuzz target `operations` from its input.

mod action;
mod dice;
mod driver;
mod edit;
mod model;
mod recovery;

use std::{error::Error, fmt::Write};

pub use action::Kind;
use action::{Process, Reply};
use blocktensor::{
    Budget, Compression, DType, ErrorKind, Location, Options, Schema, Tensor,
    testing::{Fault, SimDisk, drop_at_yield},
};
pub use dice::Dice;
pub use edit::{Content, Edit};
use futures::future::LocalBoxFuture;
pub use model::Model;

/// An error says which promise was broken.
pub type Verdict<T = ()> = Result<T, Box<dyn Error>>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+).into());
        }
    };
}
pub(crate) use require;

pub const FOLDER: &str = "tensor";

/// What goes wrong during an action.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    /// The fault strikes after this many operations of the disk.
    Fault(Fault, u64),
    /// The future is dropped after it has yielded this many times.
    Drop(u64),
}

pub struct World {
    pub disk: SimDisk,
    pub dice: Dice,
    is_tiny: bool,
    /// Each with the worst fault that it has met.
    processes: [Option<(Process, Option<Fault>)>; 2],
    /// What readers see.
    pub model: Model,
    /// What a power cut may bring back instead, since no write has been acknowledged after it.
    unsynced: Vec<Model>,
    /// Whether a short write may have torn one copy of the head.
    head_may_be_torn: bool,
    /// Whether a sync has failed since the last crash, and so may have taken back a head that a process has seen.
    head_may_go_back: bool,
    /// All that has happened, for the message of a failure.
    pub story: String,
}

/// A matrix of `i32` with small blocks.
pub fn schema(dice: &mut Dice, is_sparse: bool) -> Verdict<Schema> {
    let shape = [dice.below(edit::ROWS + 1), dice.pick(&[1, 7, 16])].map(|len| len as u64);
    let schema = if is_sparse { Schema::sparse(DType::I32, shape) } else { Schema::dense(DType::I32, shape) };
    let compresses = dice.one_in(3) && cfg!(feature = "compression");
    let compression = if compresses { dice.pick(&Compression::ALL[1..]) } else { Compression::None };
    Ok(schema?.with_block_size(dice.pick(&[4, 9, 16, 64]))?.with_compression(compression))
}

/// No memory makes every write staged or spilled; a little makes some; plenty makes none.
pub fn options(dice: &mut Dice) -> Options {
    Options::default()
        .with_budget(Budget::new(dice.pick(&[0, 4 << 10, 1 << 20])).with_open_files(dice.pick(&[1, 16])))
}

impl World {
    pub async fn new(disk: SimDisk, mut dice: Dice, is_sparse: bool) -> Verdict<Self> {
        let schema = schema(&mut dice, is_sparse)?;
        let model = Model::new(Content::zeros(schema.shape()[0] as usize, schema.shape()[1] as usize));
        let mut world = Self {
            is_tiny: !dice.one_in(8),
            disk,
            dice,
            processes: [None, None],
            model,
            unsynced: Vec::new(),
            head_may_be_torn: false,
            head_may_go_back: false,
            story: format!("{schema:?}\n"),
        };
        let tensor = Tensor::create_with(world.location(), schema, options(&mut world.dice)).await?;
        world.processes[0] = Some((Process::new(tensor), None));
        Ok(world)
    }

    /// The same tensor on a disk of its own, with no process yet. `seed` decides only what its crashes lose.
    pub fn fork(&self, seed: u64) -> Self {
        Self {
            disk: self.disk.duplicate(seed),
            dice: Dice::new(self.model.version(), &[]),
            processes: [None, None],
            model: self.model.clone(),
            unsynced: self.unsynced.clone(),
            story: self.story.clone(),
            ..*self
        }
    }

    pub fn location(&self) -> Location {
        if self.is_tiny { self.disk.tiny_location(FOLDER) } else { self.disk.location(FOLDER) }
    }

    pub async fn open(&mut self) -> blocktensor::Result<Tensor<i32>> {
        Tensor::open_with(self.location(), options(&mut self.dice)).await
    }

    /// Has process `who` do something, and checks what comes of it. Returns whether the trouble struck.
    pub fn act(
        &mut self,
        who: usize,
        kind: Kind,
        trouble: Option<Trouble>,
    ) -> LocalBoxFuture<'_, Verdict<bool>> {
        // A debug build keeps a copy of each awaited future on the stack, and these are large.
        Box::pin(self.act_and_check(who, kind, trouble))
    }

    async fn act_and_check(&mut self, who: usize, kind: Kind, trouble: Option<Trouble>) -> Verdict<bool> {
        let (mut process, earlier_fault) = match self.processes[who].take() {
            Some(running) => running,
            None => (Process::new(self.open().await?), None),
        };
        let action = process.choose(kind, &mut self.dice, &self.model);
        let predicted = process.predict(&action, &self.model);
        writeln!(self.story, "process {who}: {}, {trouble:?}", action.summary())?;

        let mut fault = None;
        let mut yields = u64::MAX;
        match trouble {
            Some(Trouble::Fault(kind, skip)) => self.disk.inject(skip, *fault.insert(kind)),
            Some(Trouble::Drop(after)) => yields = after,
            None => {}
        }
        let outcome = drop_at_yield(yields, Box::pin(process.run(&action, &self.model))).await;
        let fault = fault.filter(|_| self.disk.clear_faults().is_empty());
        let struck = fault.is_some() || outcome.is_none();
        self.head_may_be_torn |= fault == Some(Fault::ShortWrite);
        self.head_may_go_back |= fault == Some(Fault::FailedSync);
        process.note_full_disk(&action, matches!(fault, Some(Fault::DiskFull | Fault::ShortWrite)));

        let mut is_refused = false;
        match outcome {
            Some(Ok(reply)) => {
                let before = self.model.version();
                self.accept(reply, predicted, &process.tensor)?;
                let wrote = self.model.version() != before;
                require!(!wrote || earlier_fault != Some(Fault::FailedSync), "it wrote after a failed sync");
            }
            Some(Err(error)) if predicted.as_ref().err() == Some(&error.kind()) => {}
            Some(Err(error)) if error.kind() == ErrorKind::Outdated && process.may_be_outdated(&action) => {}
            Some(Err(error)) if fault.is_none() => {
                // If an acknowledged head went back, the recovery that follows finds it out.
                is_refused = earlier_fault.is_some() && error.message().contains("so reopen")
                    || self.head_may_go_back && error.message().contains("older than one seen before");
                require!(is_refused, "it failed for no reason: {error}");
            }
            Some(Err(error)) if error.kind() != ErrorKind::Io => {
                return Err(format!("an I/O error was reported as {:?}: {error}", error.kind()).into());
            }
            Some(Err(_)) | None => self.unsynced.extend(predicted.into_iter().flatten()),
        }
        if !is_refused {
            let worst = earlier_fault.filter(|&earlier| earlier == Fault::FailedSync).or(fault);
            self.processes[who] = Some((process, worst.or(earlier_fault)));
        }
        if struck || is_refused {
            self.recover(fault).await?;
        }
        Ok(struck)
    }

    fn accept(
        &mut self,
        reply: Reply,
        predicted: Result<Vec<Model>, ErrorKind>,
        tensor: &Tensor<i32>,
    ) -> Verdict {
        let states = predicted.map_err(|kind| format!("it should have failed with {kind:?}"))?;
        match reply {
            Reply::Durable => {
                let state = states.into_iter().find(|state| state.version() == tensor.version());
                self.model = state.ok_or_else(|| format!("it made version {}", tensor.version()))?;
                self.unsynced.clear();
            }
            Reply::Prepared(prepared) => {
                self.model.prepared = Some(prepared);
                self.unsynced.clear();
            }
            Reply::Read(found, expected) => {
                require!(found == expected, "it read {found:?}, not {expected:?}")
            }
            Reply::Nothing => {}
        }
        Ok(())
    }
}
