//! The public handles on groups, and on the text columns in them.

mod create;
mod edits;
mod member;
mod text;
mod transaction;

use std::{fmt, sync::Arc};

pub use create::NewGroup;
pub(crate) use member::Held;
pub use member::{Member, MemberInfo};
pub use text::TextColumn;
pub use transaction::{GroupTransaction, MemberTransaction, TextTransaction};

use crate::{
    catalogue::{self, Attributes, Catalogue, MemberPath, Node},
    error::{Result, ensure},
    repository::{
        Content, Handle, Report, Revision, Session, Version, VersionRef, read_methods, store_methods,
    },
    tensor::Fingerprint,
};

/// Tensors, text columns and other groups by name, with one history for them all.
///
/// A member is found by its name, or by a path of names with `/` between them. A name is any other text.
///
/// ```
/// use blocktensor::{DType, Group, Location, Schema, TextSchema, ndarray::array};
///
/// # blocktensor::block_on(async {
/// let group = Group::create(Location::memory()).await?;
/// let counts = group.create_tensor::<f32>("X", Schema::sparse(DType::F32, [0, 3])?).await?;
/// let names = group.create_text("obs/name", TextSchema::new([0])?).await?;
///
/// let mut txn = group.begin().await?;
/// txn.tensor::<f32>("X").await?.append(&array![[0.0, 2.0, 0.0]]).await?;
/// txn.text("obs/name").await?.append(&["AAAC-1"]).await?;
/// txn.commit().await?;
///
/// assert_eq!(counts.get([0, 1]).await?, 2.0);
/// assert_eq!(names.get([0]).await?, "AAAC-1");
/// # Ok::<(), blocktensor::Error>(()) })?;
/// # Ok::<(), blocktensor::Error>(())
/// ```
///
/// Reads see the newest version that any handle from the same opening has seen, as those of a [`Tensor`](crate::Tensor) do.
/// A [snapshot](Self::snapshot) is a group too, which always shows one version and cannot be written to.
#[derive(Clone)]
pub struct Group {
    handle: Arc<Handle<GroupContent>>,
    /// The version, if this is a snapshot.
    fixed: Option<VersionRef<GroupContent>>,
}

/// All there is to a group is its attributes, and its members in the catalogue.
pub(crate) struct GroupContent;

impl Content for GroupContent {
    const NOUN: &'static str = "a group";

    fn of(node: &Node, _: &MemberPath, _: Option<&Self>) -> Option<Self> {
        node.schema.is_group().then_some(Self)
    }

    fn has_type_of(&self, _: &Self) -> bool {
        true
    }
}

impl Group {
    pub(crate) fn handle(&self) -> &Handle<GroupContent> {
        &self.handle
    }

    read_methods!();
    store_methods!();

    /// The version that a read would see now.
    fn current(&self) -> Arc<Version<GroupContent>> {
        self.fixed.as_ref().map_or_else(|| self.handle.newest(), |fixed| Arc::clone(&fixed.version))
    }

    /// The number of the version that reads see. Creation makes version 1, and each commit adds one.
    pub fn version(&self) -> u64 {
        self.current().number.0
    }

    /// Whether it always shows one version.
    pub fn is_pinned(&self) -> bool {
        self.fixed.is_some()
    }

    /// The user's attributes.
    pub fn attributes(&self) -> Arc<Attributes> {
        Arc::clone(&self.current().attributes)
    }

    /// A cache key, in constant time. It changes with any path, schema, value or attribute anywhere in the store.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of_node(&self.current().commit.content, &self.handle.path)
    }

    /// Holds the newest version.
    pub async fn snapshot(&self) -> Result<Self> {
        Ok(Self { fixed: Some(self.handle.acquire(None).await?), ..self.clone() })
    }

    /// Holds an earlier version.
    ///
    /// # Errors
    /// `NotFound` if there never was one, or it lacks this group; `Outdated` if it is no longer retained.
    pub async fn snapshot_at(&self, revision: impl Into<Revision>) -> Result<Self> {
        Ok(Self { fixed: Some(self.handle.acquire(Some(revision.into())).await?), ..self.clone() })
    }

    /// The same group in a version that is held.
    pub(crate) async fn in_version(&self, commit: catalogue::VersionRef) -> Result<Self> {
        Ok(Self { fixed: Some(self.handle.load(commit).await?), ..self.clone() })
    }

    /// The same group, fixed at the version that it shows now, or at the newest if that has been reclaimed.
    pub async fn pinned(&self) -> Result<Self> {
        crate::exec::cooperate().await;
        if self.is_pinned() {
            return Ok(self.clone());
        }
        Ok(Self { fixed: Some(self.handle.pin(self.version()).await?), ..self.clone() })
    }

    /// Checks the whole store, as [`Tensor::verify`](crate::Tensor::verify) does. A snapshot checks only the index pages and
    /// blocks of its own members, in its own version.
    pub async fn verify(&self) -> Result<Report> {
        if !self.is_pinned() {
            return self.handle.repository.verify().await;
        }
        let group = self.clone();
        let check = async move {
            let Self { handle, .. } = &group;
            let version = group.current();
            let mut report = Report { versions: 1, ..Report::default() };
            for (path, node) in
                Catalogue::of(handle.store(), &version.commit).descendants(&handle.path).await?
            {
                handle.verify_blocks(&path, &node, None, &mut report).await;
            }
            Ok(report)
        };
        self.handle.readers().run(check).await
    }

    fn check_writable(&self) -> Result<()> {
        self.handle.store().check_writable()?;
        ensure!(!self.is_pinned(), InvalidInput, "a snapshot cannot be written to");
        Ok(())
    }

    /// Starts a transaction on the newest version.
    ///
    /// # Errors
    /// `InvalidInput` for a snapshot.
    pub async fn begin(&self) -> Result<GroupTransaction> {
        self.check_writable()?;
        let base = self.handle.acquire(None).await?.commit;
        Ok(GroupTransaction::new(&self.handle.repository, self.handle.path.clone(), base, None))
    }

    /// Starts a transaction on the session's version. It ends with [`GroupTransaction::prepare`].
    ///
    /// # Errors
    /// `Outdated` if the session has ended; `InvalidInput` if it is another store's.
    pub async fn begin_in(&self, session: &Session) -> Result<GroupTransaction> {
        self.check_writable()?;
        let (base, owner) = self.handle.repository.join_session(session).await?;
        let base = self.handle.load(base).await?.commit;
        Ok(GroupTransaction::new(&self.handle.repository, self.handle.path.clone(), base, Some(owner)))
    }

    /// Runs `attempt` with a new transaction and commits that, and again after a random pause if it conflicts.
    ///
    /// # Errors
    /// As for [`Tensor::retry`](crate::Tensor::retry), which has an example.
    pub async fn retry<R, F>(&self, mut attempt: impl FnMut(GroupTransaction) -> F) -> Result<R>
    where
        F: Future<Output = Result<(GroupTransaction, R)>>,
    {
        let mut backoff = self.backoff();
        loop {
            let outcome = match attempt(self.begin().await?).await {
                Ok((txn, outcome)) => txn.commit().await.map(|_| outcome),
                Err(error) => Err(error),
            };
            if let Some(outcome) = backoff.settle(outcome).await {
                return outcome;
            }
        }
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Group");
        fields.field("location", self.location()).field("path", &self.path());
        fields.field("version", &self.version()).finish_non_exhaustive()
    }
}
