//! Transactions: many writes that commit at once.

mod lend;
mod load;
mod masked;
mod metadata;
mod order;
mod read;
mod resize;
mod view;
mod write;

use std::{fmt, marker::PhantomData, sync::Arc};

pub(crate) use lend::Loan;
pub(crate) use write::spare_axes;

use super::{Core, VersionRef};
use crate::{
    catalogue::{self, MemberPath},
    error::{Result, ensure},
    read::Source,
    repository::{Arbiter, ChangeSet, Facet, Repository, broken, check_no_session},
    schema::{DType, Schema, Shape, Value, check_element},
    storage::OwnerId,
    store::{Budget, WritersLock},
    write::{Change, Changes, Commit, Draft, Metadata, Origin},
};

/// A write of more bytes than this is worth a lease, under which it can keep the blocks that it does not change.
const LEAST_LEASED_WRITE: u128 = 1 << 20;

/// Writes that commit together or not at all. Dropping it rolls them back.
///
/// It reads the version on which it began, with its own writes on top. Its commit fails with `Conflict` if an
/// element or attribute that it wrote has been changed since, or is now out of bounds, or if both it and another
/// writer resized. Writers of different elements both commit, even inside one block.
///
/// Writes of any size take bounded memory. A call that refuses its arguments leaves the transaction as it was.
/// One that fails part-way, or whose future is dropped, leaves it refusing all further use.
#[must_use = "a transaction that is dropped is rolled back"]
pub struct Transaction<T> {
    pub(crate) repository: Arc<Repository>,
    path: MemberPath,
    /// The node that its writes are made over, and where that comes from.
    pub(crate) base: VersionRef,
    origin: Origin,
    schema: Schema,
    metadata: Metadata,
    /// Away while a worker has it, and gone for good if that did not end well.
    draft: Option<Box<Draft>>,
    terms: Box<Terms>,
    element: PhantomData<T>,
}

/// How a transaction commits.
#[derive(Default)]
struct Terms {
    /// Whether the commit checks for conflicts with the base.
    is_isolated: bool,
    /// The write session that it has joined.
    session: Option<OwnerId>,
    /// The version whose blocks it may name in place of its own.
    lender: Option<catalogue::VersionRef>,
    /// The writers' lock, if it was taken at the start.
    lock: Option<WritersLock>,
    /// The owner of the append pin, if it runs under one.
    append_owner: Option<OwnerId>,
    /// The id of the group's transaction of which it is a part, if it is one.
    whole: Option<u64>,
    arbiter: Option<Arc<dyn Arbiter>>,
}

impl<T: Value> Transaction<T> {
    fn new(
        repository: Arc<Repository>,
        path: MemberPath,
        base: VersionRef,
        draft: Box<Draft>,
        terms: Terms,
    ) -> Self {
        Self {
            repository,
            path,
            schema: base.content.schema.clone(),
            base,
            origin: Origin::Same,
            metadata: Metadata::default(),
            draft: Some(draft),
            terms: Box::new(terms),
            element: PhantomData,
        }
    }

    pub(crate) fn isolated(
        repository: Arc<Repository>,
        path: MemberPath,
        base: VersionRef,
        session: Option<OwnerId>,
    ) -> Self {
        let mut draft = Box::new(Draft::new(&base.content.layout, repository.staging(session)));
        // A change set would have to copy what it had borrowed.
        let lender = (session.is_none() && repository.can_lend(&base.commit)).then(|| base.commit.clone());
        if lender.is_some() {
            draft.borrow_from(base.content.tree);
        }
        Self::new(
            repository,
            path,
            base,
            draft,
            Terms { is_isolated: true, session, lender, ..Terms::default() },
        )
    }

    /// This transaction, which has written nothing yet, under the writers' lock.
    pub(super) fn holding(mut self, lock: WritersLock) -> Self {
        self.terms.lock = Some(lock);
        if let Some(draft) = &mut self.draft {
            draft.buffer.staging.make_room = None;
        }
        self
    }

    /// This transaction, under the append pin of `owner` if there is one.
    pub(super) fn appending_as(mut self, owner: Option<OwnerId>) -> Self {
        self.terms.append_owner = owner;
        self
    }

    /// A transaction that checks for no conflicts, for a write that reads nothing.
    pub(crate) async fn unconditional(core: &Core) -> Result<Self> {
        core.store().check_writable()?;
        let base = core.latest().await?;
        let draft = Box::new(Draft::new(&base.content.layout, core.repository.staging(None)));
        Ok(Self::new(Arc::clone(&core.repository), core.path.clone(), base, draft, Terms::default()))
    }

    /// Lets an unconditional write of so many elements keep the blocks that it does not change, if that is worth a lease.
    pub(crate) async fn borrow_for(&mut self, elements: u128) -> Result<()> {
        let is_large = elements.saturating_mul(self.dtype().width() as u128) > LEAST_LEASED_WRITE;
        if self.terms.is_isolated || !is_large || self.base.content.tree.is_empty() {
            return Ok(());
        }
        let repository = &self.repository;
        let mut lender = self.base.clone();
        if !repository.can_lend(&lender.commit) {
            let commit = Box::pin(repository.acquire(None)).await?;
            lender = Box::pin(VersionRef::load(repository, commit, &self.path, Some(&self.base))).await?;
        }
        if repository.can_lend(&lender.commit) && lender.content.schema.has_layout_of(&self.schema) {
            self.draft()?.borrow_from(lender.content.tree);
            self.terms.lender = Some(lender.commit);
        }
        Ok(())
    }

    /// The blocks of the base.
    fn source(&self) -> Source {
        self.base.content.source(self.repository.store())
    }

    fn draft(&mut self) -> Result<&mut Draft> {
        self.repository.store().check_process()?;
        self.draft.as_deref_mut().ok_or_else(broken)
    }

    fn take_draft(&mut self) -> Result<Box<Draft>> {
        self.repository.store().check_process()?;
        self.draft.take().ok_or_else(broken)
    }

    /// Its change to the tensor, apart from the writes, and the draft that has those.
    fn take_change(&mut self) -> Result<(Change, Box<Draft>)> {
        let draft = self.take_draft()?;
        let change = Change::new(self.origin.clone(), self.base.node.schema.clone());
        Ok((Change { metadata: std::mem::take(&mut self.metadata), ..change }, draft))
    }

    /// All that it has done, unless it is a part of a group's transaction.
    pub(crate) fn take_changes(&mut self) -> Result<Changes> {
        ensure!(
            self.terms.whole.is_none(),
            InvalidInput,
            "a member's writes commit with the group's transaction"
        );
        let (change, draft) = self.take_change()?;
        Ok(Changes::of_tensor(self.path.clone(), change, draft))
    }

    pub(crate) fn has_session(&self) -> bool {
        self.terms.session.is_some()
    }

    /// Drops the writes and refuses all further use, after an operation of several steps has failed part-way.
    pub(crate) fn poison(&mut self) {
        self.draft = None;
    }

    pub(crate) fn budget(&self) -> &Budget {
        self.repository.store().budget()
    }

    /// Lends the draft to a job on a worker.
    pub(crate) async fn on_worker<R, F>(&mut self, job: impl FnOnce(Box<Draft>) -> F) -> Result<R>
    where
        R: Send + 'static,
        F: Future<Output = Result<(Box<Draft>, R)>> + Send + 'static,
    {
        let (draft, outcome) = self.repository.writers().run(job(self.take_draft()?)).await?;
        self.draft = Some(draft);
        Ok(outcome)
    }

    /// The length of each axis, as this transaction sees it.
    pub fn shape(&self) -> &Shape {
        self.observe(|| Facet::Length);
        self.schema.shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.schema.dtype()
    }

    /// The kind, type, shape and blocking, as this transaction sees them.
    pub fn schema(&self) -> &Schema {
        self.observe(|| Facet::Length);
        self.observe(|| Facet::Dims);
        &self.schema
    }

    /// The number of the version on which it began.
    pub fn version(&self) -> u64 {
        self.base.number.0
    }

    /// The same transaction with another [`Value`] type: the type of its elements, or [`Scalar`](crate::Scalar).
    ///
    /// # Errors
    /// `InvalidInput` if the elements have another type. The transaction is then rolled back.
    pub fn typed<U: Value>(self) -> Result<Transaction<U>> {
        check_element::<U>(self.dtype())
            .map_err(|error| error.context(self.repository.describe(&self.path)))?;
        Ok(self.retyped())
    }

    fn retyped<U>(self) -> Transaction<U> {
        let Self { repository, path, base, origin, schema, metadata, draft, terms, .. } = self;
        Transaction { repository, path, base, origin, schema, metadata, draft, terms, element: PhantomData }
    }

    /// Makes the writes durable, and returns the number of the version that holds them.
    ///
    /// Writes that change nothing may make no new version. If this future is dropped, they land whole or not at all.
    ///
    /// # Errors
    /// `Conflict` as described above; `InvalidInput` if it belongs to a write session, which takes change sets.
    pub async fn commit(mut self) -> Result<u64> {
        let changes = self.take_changes()?;
        let Self { repository, base, terms, .. } = self;
        let base = base.commit;
        check_no_session(terms.session)?;
        if terms.is_isolated && changes.is_empty() && !base.is_unborn() {
            return Ok(base.number.0);
        }
        let mut commit = Commit::unconditional(changes);
        commit.lock = terms.lock;
        commit.append_owner = terms.append_owner;
        commit.lender = terms.lender;
        Box::pin(repository.commit(commit, terms.is_isolated.then_some(base))).await
    }

    /// Makes the writes durable without committing them, for [`Tensor::commit_changes`](super::Tensor::commit_changes) here
    /// or elsewhere.
    ///
    /// Unless it began in a session, it opens one of its own that lasts for 24 hours.
    ///
    /// # Errors
    /// `Outdated` if a compaction has dropped the version on which it began.
    pub async fn prepare(mut self) -> Result<ChangeSet> {
        let changes = self.take_changes()?;
        self.repository.prepare(changes, self.base.commit.clone(), self.terms.session).await
    }

    /// Gives up the writes, as dropping it does.
    pub fn rollback(self) {}
}

impl<T> fmt::Debug for Transaction<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Transaction");
        fields
            .field("location", &self.repository.location)
            .field("version", &self.base.number.0)
            .finish_non_exhaustive()
    }
}
