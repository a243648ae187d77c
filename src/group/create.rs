//! Creating and opening.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use super::{Group, GroupTransaction, Member};
use crate::{
    catalogue::{MemberPath, MemberSchema},
    error::Result,
    repository::{Handle, Repository},
    storage::Location,
    store::Options,
};

impl Group {
    /// Creates a group with no members.
    ///
    /// # Errors
    /// `AlreadyExists` if the location holds anything.
    pub async fn create(location: impl Into<Location>) -> Result<Self> {
        Self::create_with(location, Options::default()).await
    }

    /// Like [`Self::create`], with options.
    pub async fn create_with(location: impl Into<Location>, options: Options) -> Result<Self> {
        let create = async |location, options| Self::build(location, options).await?.finish().await;
        Repository::create_at_once(location.into(), options, create).await
    }

    /// Starts a group that appears only when it has been filled and [finished](NewGroup::finish).
    ///
    /// # Errors
    /// As for [`Self::create`].
    pub async fn build(location: impl Into<Location>, options: Options) -> Result<NewGroup> {
        let (repository, unborn) = Repository::create(location.into(), options, MemberSchema::Group).await?;
        Ok(NewGroup(GroupTransaction::new(&repository, MemberPath::ROOT, unborn, None)))
    }

    /// Opens a group, at a cost that does not depend on its members.
    ///
    /// # Errors
    /// `NotFound` if there is none; `InvalidInput` if it is a lone tensor; `Unsupported` for a newer format.
    pub async fn open(location: impl Into<Location>) -> Result<Self> {
        Self::open_with(location, Options::default()).await
    }

    /// Like [`Self::open`], with options.
    pub async fn open_with(location: impl Into<Location>, options: Options) -> Result<Self> {
        Self::at(&Repository::open(location.into(), options).await?, MemberPath::ROOT).await
    }

    /// A handle on the group at `path`.
    pub(crate) async fn at(repository: &Arc<Repository>, path: MemberPath) -> Result<Self> {
        Ok(Self { handle: Handle::open(repository, path).await?, fixed: None })
    }
}

impl Member {
    /// Opens whatever is at a location: a lone tensor, or a group.
    ///
    /// # Errors
    /// `NotFound` if there is neither; `Unsupported` for a newer format.
    pub async fn open(location: impl Into<Location>) -> Result<Self> {
        Self::open_with(location, Options::default()).await
    }

    /// Like [`Self::open`], with options.
    pub async fn open_with(location: impl Into<Location>, options: Options) -> Result<Self> {
        let repository = Repository::open(location.into(), options).await?;
        let schema = repository.history.newest().content.schema.clone();
        Self::at(&repository, MemberPath::ROOT, &schema).await
    }
}

/// A group that is being filled, through the methods of [`GroupTransaction`].
///
/// Nobody sees it until it is finished. If it is dropped, or its process is killed, there is no group, and the location can
/// be used again.
#[derive(Debug)]
pub struct NewGroup(pub(crate) GroupTransaction);

impl NewGroup {
    /// Makes the group appear, whole and durable.
    ///
    /// # Errors
    /// `AlreadyExists` if another one got there first.
    pub async fn finish(self) -> Result<Group> {
        let repository = Arc::clone(&self.0.repository);
        self.0.commit().await?;
        Group::at(&repository, MemberPath::ROOT).await
    }
}

impl Deref for NewGroup {
    type Target = GroupTransaction;

    fn deref(&self) -> &GroupTransaction {
        &self.0
    }
}

impl DerefMut for NewGroup {
    fn deref_mut(&mut self) -> &mut GroupTransaction {
        &mut self.0
    }
}
