//! What a process can do to a tensor, and what the model says must come of it.

use std::rc::Rc;

use blocktensor::{ChangeSet, ErrorKind, Result, Snapshot, Tensor, Transaction};

use super::{Content, Dice, Edit, Model, model::Prepared};

/// A kind of action. Its details are drawn when it runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Set,
    Write,
    Append,
    Resize,
    Transaction,
    /// Replaces everything with what a stream holds.
    Receive,
    /// Writes in a transaction that stays open while other actions go on, or commits the one that is open.
    LongTransaction,
    /// Prepares a change set, or commits the one that is prepared.
    ChangeSet,
    AbortSession,
    /// Adds a tag, or removes it if it is there.
    Tag,
    KeepVersions,
    Restore,
    Compact,
    /// Takes a snapshot, or reads the one that is held.
    Snapshot,
}

/// One handle, and what it holds. A crash ends it.
pub struct Process {
    pub tensor: Tensor<i32>,
    pub snapshot: Option<(Snapshot<i32>, Rc<Content>)>,
    open: Option<(Transaction<i32>, Rc<Content>, Vec<Edit>)>,
    /// Whether the disk was full when it took the snapshot, and when it began the transaction.
    is_snapshot_unprotected: bool,
    is_open_unprotected: bool,
}

#[derive(Debug)]
pub enum Action {
    Alone(Edit),
    Transaction(Vec<Edit>),
    Begin(Vec<Edit>),
    CommitOpen,
    Prepare(Vec<Edit>),
    CommitPrepared(Rc<Prepared>),
    Abort(Rc<Prepared>),
    Tag(&'static str, u64),
    RemoveTag(&'static str),
    KeepVersions(u64),
    Restore(u64),
    Compact,
    TakeSnapshot,
    ReadSnapshot,
}

/// What an action returns, beyond success.
pub enum Reply {
    /// It wrote, so the state that it left is durable.
    Durable,
    Prepared(Rc<Prepared>),
    /// What a read found, and what it should have.
    Read(Vec<i32>, Vec<i32>),
    Nothing,
}

impl Process {
    pub fn new(tensor: Tensor<i32>) -> Self {
        Self {
            tensor,
            snapshot: None,
            open: None,
            is_snapshot_unprotected: false,
            is_open_unprotected: false,
        }
    }

    /// Notes whether `action` met a full disk, on which a version is held without protection from reclaiming.
    pub fn note_full_disk(&mut self, action: &Action, was_full: bool) {
        match action {
            Action::TakeSnapshot => self.is_snapshot_unprotected = was_full,
            Action::Begin(_) => self.is_open_unprotected = was_full,
            _ => {}
        }
    }

    /// Whether `action` uses a version that may have gone.
    pub fn may_be_outdated(&self, action: &Action) -> bool {
        match action {
            Action::ReadSnapshot => self.is_snapshot_unprotected,
            Action::CommitOpen => self.is_open_unprotected,
            _ => false,
        }
    }

    pub fn choose(&self, kind: Kind, dice: &mut Dice, model: &Model) -> Action {
        let content = model.content();
        let of_elements =
            |dice: &mut Dice| (0..=dice.below(3)).map(|_| Edit::of_elements(dice, content)).collect();
        match (kind, model.prepared.clone()) {
            (Kind::Resize, _) => Action::Alone(Edit::Resize(dice.below(super::edit::ROWS + 1))),
            (Kind::Write, _) => Action::Alone(Edit::any(dice, content)),
            (Kind::Transaction, _) => {
                let mut edits = Vec::new();
                for _ in 0..=dice.below(4) {
                    edits.push(Edit::any(dice, &content.after(&edits)));
                }
                Action::Transaction(edits)
            }
            (Kind::LongTransaction, _) if self.open.is_some() => Action::CommitOpen,
            (Kind::ChangeSet, Some(prepared)) => Action::CommitPrepared(prepared),
            (Kind::AbortSession, Some(prepared)) => Action::Abort(prepared),
            (Kind::Tag, _) => match dice.pick(&["best", "last"]) {
                name if model.tags.contains_key(name) => Action::RemoveTag(name),
                name => Action::Tag(name, dice.pick(&model.retained())),
            },
            (Kind::KeepVersions, _) => Action::KeepVersions(dice.pick(&[1, 2, 4])),
            (Kind::Restore, _) => Action::Restore(dice.pick(&model.retained())),
            (Kind::Compact, _) => Action::Compact,
            (Kind::Snapshot, _) if self.snapshot.is_some() => Action::ReadSnapshot,
            (Kind::Snapshot, _) => Action::TakeSnapshot,
            _ if kind == Kind::Append || content.rows() == 0 => Action::Alone(Edit::append(dice, content)),
            (Kind::Receive, _) => Action::Alone(Edit::receive(dice, [0..content.rows(), 0..content.columns])),
            (Kind::LongTransaction, _) => Action::Begin(of_elements(dice)),
            (Kind::ChangeSet, None) => Action::Prepare(of_elements(dice)),
            _ => Action::Alone(Edit::Set([0, dice.below(content.columns) as u64], 1 + dice.below(99) as i32)),
        }
    }

    /// The states that `action` may leave if it succeeds, or the error with which it must fail.
    pub fn predict(&self, action: &Action, model: &Model) -> Result<Vec<Model>, ErrorKind> {
        let content = model.content();
        let merged = |model: &Model, base, edits| {
            if content.conflicts(base, edits) {
                Err(ErrorKind::Conflict)
            } else {
                Ok(model.committed(content.after(edits)))
            }
        };
        let without_session = || model.with(|next| next.prepared = None);
        Ok(match action {
            Action::Alone(edit) => model.committed(content.after(std::slice::from_ref(edit))),
            Action::Transaction(edits) => model.committed(content.after(edits)),
            Action::CommitOpen => {
                self.open.as_ref().map(|(_, base, edits)| merged(model, base, edits)).unwrap()?
            }
            Action::CommitPrepared(prepared) => merged(&without_session(), &prepared.base, &prepared.edits)?,
            Action::Abort(_) => vec![without_session()],
            Action::Tag(name, version) => {
                vec![model.with(|next| _ = next.tags.insert((*name).into(), *version))]
            }
            Action::RemoveTag(name) => vec![model.with(|next| _ = next.tags.remove(*name))],
            Action::KeepVersions(count) => vec![model.with(|next| next.keep_versions = *count)],
            Action::Restore(version) => model.committed(Content::clone(model.at(*version))),
            _ => vec![model.clone()],
        })
    }

    pub async fn run(&mut self, action: &Action, model: &Model) -> Result<Reply> {
        let tensor = &self.tensor;
        let content = model.content();
        let begin = async |edits: &[Edit]| {
            let mut txn = tensor.begin().await?;
            for edit in edits {
                edit.write_in(&mut txn).await?;
            }
            Result::<_>::Ok(txn)
        };
        match action {
            Action::Alone(edit) => {
                // A handle that is behind may write, so long as it knows the shape.
                if tensor.shape()[0] != content.rows() as u64 {
                    tensor.refresh().await?;
                }
                edit.write_alone(tensor).await?;
            }
            Action::Transaction(edits) => _ = begin(edits).await?.commit().await?,
            Action::Begin(edits) => {
                let mut txn = begin(edits).await?;
                let seen = txn.read(..).await?.into_raw_vec_and_offset().0;
                self.open = Some((txn, content.clone(), edits.clone()));
                return Ok(Reply::Read(seen, content.after(edits).values));
            }
            Action::CommitOpen => _ = self.open.take().unwrap().0.commit().await?,
            Action::Prepare(edits) => {
                let changes = ChangeSet::from_bytes(&begin(edits).await?.prepare().await?.to_bytes())?;
                return Ok(Reply::Prepared(Rc::new(Prepared {
                    changes,
                    base: content.clone(),
                    edits: edits.clone(),
                })));
            }
            Action::CommitPrepared(prepared) => _ = tensor.commit_changes([prepared.changes.clone()]).await?,
            Action::Abort(prepared) => tensor.abort_session(prepared.changes.session()).await?,
            Action::Tag(name, version) => tensor.tag(name, *version).await?,
            Action::RemoveTag(name) => tensor.remove_tag(name).await?,
            Action::KeepVersions(count) => tensor.set_keep_versions(Some(*count)).await?,
            Action::Restore(version) => _ = tensor.restore(*version).await?,
            Action::Compact => tensor.compact().await?,
            Action::TakeSnapshot => {
                self.snapshot = Some((tensor.snapshot().await?, content.clone()));
                return Ok(Reply::Nothing);
            }
            Action::ReadSnapshot => {
                let (snapshot, expected) = self.snapshot.take().unwrap();
                return Ok(Reply::Read(Content::of(&snapshot).await?.values, expected.values.clone()));
            }
        }
        Ok(Reply::Durable)
    }
}

impl Action {
    /// One line, without the values.
    pub fn summary(&self) -> String {
        let names = |edits: &[Edit]| edits.iter().map(Edit::summary).collect::<Vec<_>>().join(", ");
        match self {
            Self::Alone(edit) => edit.summary(),
            Self::Transaction(edits) => format!("Transaction({})", names(edits)),
            Self::Begin(edits) => format!("Begin({})", names(edits)),
            Self::Prepare(edits) => format!("Prepare({})", names(edits)),
            Self::CommitPrepared(_) => "CommitPrepared".into(),
            Self::Abort(_) => "Abort".into(),
            short => format!("{short:?}"),
        }
    }
}
