//! Copies what is left of a damaged store.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    catalogue::{Catalogue, History, MemberPath, MemberSchema, Node, Update, Version},
    error::{Error, Result, err},
    repository::{Revision, regions_of},
    storage::Location,
    store::{
        HeadChange, NestedChange, NestedDiff, Options, Roots, Staged, Staging, Store, Tree, VersionNumber,
        Writer,
    },
};

/// How to [`salvage_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SalvageOptions {
    options: Options,
    revision: Option<Revision>,
}

impl SalvageOptions {
    /// Sets the budget, which the two stores share, and whether the target may be overwritten.
    pub fn with_options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Copies this version, or with `None` the newest.
    pub fn with_revision(self, revision: Option<Revision>) -> Self {
        Self { revision, ..self }
    }
}

/// What a [`salvage`] could not copy.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SalvageReport {
    /// The number that the copied version has in the source.
    pub version: u64,
    /// One error for each thing that is missing from the copy. See [`Error::member`] and [`Error::regions`].
    pub damage: Vec<Error>,
}

impl SalvageReport {
    /// Whether the copy is whole.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty()
    }
}

/// Copies all that can still be read of the newest version to a new store, which is sound, and lists what was lost.
///
/// **In the copy, a lost region holds the fill value,** as if it had never been written, so keep the report. If the newest
/// commit itself is lost, it copies the newest that is not, and lists that too. The source is not changed.
///
/// # Errors
/// `Corrupt` if the head is lost, or every commit; `AlreadyExists` if the target holds anything.
pub async fn salvage(source: impl Into<Location>, target: impl Into<Location>) -> Result<SalvageReport> {
    salvage_with(source, target, SalvageOptions::default()).await
}

/// Like [`salvage`], for any version and with options.
pub async fn salvage_with(
    source: impl Into<Location>,
    target: impl Into<Location>,
    options: SalvageOptions,
) -> Result<SalvageReport> {
    let SalvageOptions { mut options, revision } = options;
    let source = source.into();
    let target = target.into();
    let writers = options.budget().writers();
    writers.run(async move { copy(&source, &target, revision, options).await }).await
}

async fn copy(
    source: &Location,
    target: &Location,
    revision: Option<Revision>,
    options: Options,
) -> Result<SalvageReport> {
    let source = History::open_damaged(source, options.clone(), Node::empty(MemberSchema::Group)).await?;
    let number = match revision {
        None => None,
        Some(Revision::Version(number)) => Some(VersionNumber(number)),
        Some(Revision::Tag(tag)) => {
            let missing = || err!(NotFound, "{} has no tag {tag:?}", source.store().describe());
            Some(*source.pins().await?.tags.get(&tag).ok_or_else(missing)?)
        }
    };
    let readable = source.readable(number).await?;
    let root = &readable.content;

    let (history, unborn) = History::create(target, options, Node::empty(root.schema.clone())).await?;
    let overwrites = history.state().exists();
    let mut staging = history.staging(None);
    let writer = staging.writer().await?;
    let mut rescue = Rescue { source: source.store(), writer, damage: readable.skipped.clone() };
    let nodes = Box::pin(rescue.copy_all(root)).await?;
    let Rescue { writer, damage, .. } = rescue;
    if let Some(last) = damage.last() {
        readable.confirm(&source, last).await?;
    }
    let root = Catalogue::of(history.store(), &unborn).edited(writer, nodes).await?;

    let staged = staging.sync().await?;
    history.apply(&mut FirstCommit { unborn, root, staged, staging }).await?;
    if overwrites && let Err(error) = Box::pin(history.compact()).await {
        tracing::warn!("what was overwritten in {target} still takes space: {error}");
    }
    Ok(SalvageReport { version: readable.number.0, damage })
}

struct Rescue<'a> {
    source: &'a Store,
    writer: &'a mut Writer,
    damage: Vec<Error>,
}

impl Rescue<'_> {
    /// The copies of the root and of every member that can be found.
    async fn copy_all(&mut self, root: &Node) -> Result<Vec<(MemberPath, Option<Node>)>> {
        let mut nodes = BTreeMap::from([(MemberPath::ROOT, self.copy_node(&MemberPath::ROOT, root).await?)]);
        let catalogue = if root.schema.is_group() { root.roots.tree } else { Tree::default() };
        let mut walk = NestedDiff::new(Tree::default(), catalogue);
        while let Some(change) = walk.next(self.source).await.transpose() {
            let member = match change {
                Ok(NestedChange::Record { new, .. }) => Node::of_nested(&new),
                Ok(_) => continue,
                Err(error) => Err(error),
            };
            match member {
                Ok((path, node)) => {
                    // The record of a group that it lies in may be lost.
                    for group in path.ancestors() {
                        nodes.entry(group).or_insert(Node::empty(MemberSchema::Group));
                    }
                    nodes.insert(path.clone(), self.copy_node(&path, &node).await?);
                }
                Err(error) if error.is_damage() => {
                    self.damage.push(error.context("members whose names are lost"))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(nodes.into_iter().map(|(path, node)| (path, Some(node))).collect())
    }

    async fn copy_node(&mut self, path: &MemberPath, node: &Node) -> Result<Node> {
        let Self { source, writer, damage } = self;
        let mut lost = Vec::new();
        let attributes = source.salvage_attributes(node.roots.attributes, writer, &mut lost).await?;
        let blocks = if node.schema.is_group() { Tree::default() } else { node.roots.tree };
        let tree = source.salvage_blocks(blocks, &regions_of(&node.schema), writer, &mut lost).await?;
        damage.extend(lost.into_iter().map(|error| path.blame(error)));
        Ok(Node { schema: node.schema.clone(), roots: Roots { tree, attributes } })
    }
}

struct FirstCommit {
    unborn: Arc<Version>,
    root: Node,
    staged: Staged,
    staging: Staging,
}

impl HeadChange<Node> for FirstCommit {
    async fn stage(&mut self, update: &mut Update<'_>) -> Result<()> {
        if update.base.exists() {
            update.start_over(&self.unborn).await?;
        }
        update.adopt(std::slice::from_ref(&self.staged)).await?;
        update.commit(self.root.clone(), None).await
    }

    fn offer(&mut self) {
        self.staging.keep();
    }
}
