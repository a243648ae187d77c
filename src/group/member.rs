//! Finding and listing the members of a group.

use std::sync::Arc;

use super::{Group, TextColumn};
use crate::{
    catalogue::{self, Catalogue, MemberPath, MemberSchema, Node},
    error::{Result, ensure},
    repository::{Content, Handle, Repository, VersionRef, nonzeros_of},
    schema::{Scalar, Value},
    store::retry_after_reclaim,
    tensor::{AnyTensor, Core, Snapshot, Tensor, View},
};

/// A handle on a member whose kind is known only at run time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Member {
    /// A dense or sparse tensor.
    Tensor(AnyTensor),
    /// A tensor in a snapshot of a group.
    Snapshot(Snapshot<Scalar>),
    /// A text column.
    Text(TextColumn),
    /// A group.
    Group(Group),
}

/// What a listing says of one member.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberInfo {
    /// Its path from the group that was listed.
    pub path: String,
    /// What it is.
    pub schema: MemberSchema,
    /// How many of its elements are not zero, or of its strings not empty.
    pub nonzeros: u64,
    /// The stored bytes of its blocks, index and attributes. It may share some with other members.
    pub stored_bytes: u64,
}

/// A member of any kind, in a version that is held.
pub(crate) struct Held {
    pub repository: Arc<Repository>,
    pub commit: catalogue::VersionRef,
    pub path: MemberPath,
    pub node: Node,
}

impl MemberInfo {
    pub(crate) fn of(path: String, node: Node) -> Self {
        Self { path, nonzeros: nonzeros_of(&node), stored_bytes: node.roots.bytes(), schema: node.schema }
    }
}

impl Held {
    async fn of<C: Content>(handle: &Handle<C>, fixed: Option<&VersionRef<C>>) -> Result<Self> {
        handle.store().check_process()?;
        let VersionRef { commit, version } = match fixed {
            Some(fixed) => fixed.clone(),
            None => handle.pin(handle.newest().number.0).await?,
        };
        let repository = Arc::clone(&handle.repository);
        Ok(Self { repository, commit, path: handle.path.clone(), node: version.node.clone() })
    }
}

impl<T: Value> From<&Tensor<T>> for Member {
    fn from(tensor: &Tensor<T>) -> Self {
        Self::Tensor(Tensor::new(Arc::clone(tensor.core())))
    }
}

impl<T: Value> From<&Snapshot<T>> for Member {
    fn from(snapshot: &Snapshot<T>) -> Self {
        let core = Arc::clone(&snapshot.core);
        match snapshot.fixed.clone() {
            Some(version) => Self::Snapshot(Snapshot::new(core, version)),
            None => Self::Tensor(Tensor::new(core)),
        }
    }
}

impl From<&TextColumn> for Member {
    fn from(column: &TextColumn) -> Self {
        Self::Text(column.clone())
    }
}

impl From<&Group> for Member {
    fn from(group: &Group) -> Self {
        Self::Group(group.clone())
    }
}

impl Member {
    /// Holds the version that it shows now, or the newest if that has been reclaimed.
    pub(crate) async fn hold(&self) -> Result<Held> {
        match self {
            Self::Tensor(tensor) => Held::of(&tensor.core().handle, None).await,
            Self::Snapshot(snapshot) => Held::of(&snapshot.core.handle, snapshot.fixed.as_ref()).await,
            Self::Text(column) => Held::of(&column.handle, column.fixed.as_ref()).await,
            Self::Group(group) => Held::of(&group.handle, group.fixed.as_ref()).await,
        }
    }

    pub(super) async fn at(
        repository: &Arc<Repository>,
        path: MemberPath,
        schema: &MemberSchema,
    ) -> Result<Self> {
        Ok(match schema {
            MemberSchema::Tensor(_) => Self::Tensor(Tensor::at(repository, path).await?),
            MemberSchema::Text(_) => Self::Text(TextColumn::at(repository, path).await?),
            MemberSchema::Group => Self::Group(Group::at(repository, path).await?),
        })
    }
}

impl Group {
    async fn commit(&self) -> Result<catalogue::VersionRef> {
        Ok(self.handle.fixed_or_latest(self.fixed.as_ref()).await?.commit)
    }

    /// The members directly in this group, sorted by name.
    pub async fn list(&self) -> Result<Vec<MemberInfo>> {
        self.listing(false).await
    }

    /// The members at any depth, in the order of a printed tree: by name, and each group before what is in it.
    pub async fn walk(&self) -> Result<Vec<MemberInfo>> {
        let mut members = self.listing(true).await?;
        members.sort_unstable_by(|one, other| one.path.split('/').cmp(other.path.split('/')));
        Ok(members)
    }

    async fn listing(&self, is_deep: bool) -> Result<Vec<MemberInfo>> {
        let mut commit = self.commit().await?;
        let handle = Arc::clone(&self.handle);
        let list = async move {
            let nodes = retry_after_reclaim!(&handle.history, commit, {
                let catalogue = Catalogue::of(handle.store(), &commit);
                if is_deep {
                    catalogue.descendants(&handle.path).await
                } else {
                    catalogue.children(&handle.path).await
                }
            })?;
            let describe = |(path, node): (MemberPath, Node)| {
                MemberInfo::of(path.relative_to(&handle.path).unwrap_or_default().to_owned(), node)
            };
            Ok(nodes.into_iter().map(describe).collect())
        };
        self.handle.readers().run(list).await
    }

    /// What is at a path, if anything.
    ///
    /// # Errors
    /// `InvalidInput` if the path has an empty name; `LimitExceeded` above 4,096 bytes.
    pub async fn schema_of(&self, path: &str) -> Result<Option<MemberSchema>> {
        let path = self.handle.path.join(path)?;
        let mut commit = self.commit().await?;
        let store = self.handle.store();
        let node = retry_after_reclaim!(
            &self.handle.history,
            commit,
            Catalogue::of(store, &commit).get(&path).await
        )?;
        Ok(node.map(|node| node.schema))
    }

    /// A handle on whatever is at a path. That of a snapshot's member always shows the same version.
    pub async fn get(&self, path: &str) -> Result<Option<Member>> {
        let member = match self.schema_of(path).await? {
            None => return Ok(None),
            Some(MemberSchema::Tensor(_)) => match self.view(path).await? {
                view if view.is_pinned() => view.as_snapshot().map(Member::Snapshot),
                view => Some(Member::Tensor(view.tensor())),
            },
            Some(MemberSchema::Text(_)) => Some(Member::Text(self.text(path).await?)),
            Some(MemberSchema::Group) => Some(Member::Group(self.group(path).await?)),
        };
        Ok(member)
    }

    /// A handle on a member, and its version if this is a snapshot.
    async fn find<C: Content>(&self, path: &str) -> Result<(Arc<Handle<C>>, Option<VersionRef<C>>)> {
        let repository = &self.handle.repository;
        let path = self.handle.path.join(path)?;
        let Some(fixed) = &self.fixed else { return Ok((Handle::open(repository, path).await?, None)) };
        repository.store().check_process()?;
        let version = VersionRef::load(repository, fixed.commit.clone(), &path, None).await?;
        Ok((Handle::following(repository, path, &version.version).await, Some(version)))
    }

    /// A tensor in this group, to read and write.
    ///
    /// # Errors
    /// `NotFound` if there is no such member; `InvalidInput` if it is not a tensor of `T`, or this is a snapshot.
    pub async fn tensor<T: Value>(&self, path: &str) -> Result<Tensor<T>> {
        ensure!(
            !self.is_pinned(),
            InvalidInput,
            "the members of a snapshot cannot be written to; take a view"
        );
        Tensor::at(&self.handle.repository, self.handle.path.join(path)?).await
    }

    /// A view of all of a tensor in this group, which is pinned if the group is.
    ///
    /// # Errors
    /// `NotFound` if there is no such member; `InvalidInput` if it is not a tensor of `T`.
    pub async fn view<T: Value>(&self, path: &str) -> Result<View<T>> {
        let (handle, fixed) = self.find(path).await?;
        let core = Core::new(handle);
        core.check_type::<T>()?;
        Ok(match fixed {
            Some(version) => Snapshot::new(core, version).view(),
            None => Tensor::new(core).view(),
        })
    }

    /// A text column in this group, which is pinned if the group is.
    ///
    /// # Errors
    /// `NotFound` if there is no such member; `InvalidInput` if it is of another kind.
    pub async fn text(&self, path: &str) -> Result<TextColumn> {
        let (handle, fixed) = self.find(path).await?;
        Ok(TextColumn { handle, fixed })
    }

    /// A group in this one, which is pinned if this is.
    ///
    /// # Errors
    /// `NotFound` if there is no such member; `InvalidInput` if it is of another kind.
    pub async fn group(&self, path: &str) -> Result<Self> {
        let (handle, fixed) = self.find(path).await?;
        Ok(Self { handle, fixed })
    }
}
