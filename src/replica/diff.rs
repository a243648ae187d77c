//! Compares two versions, of one store or of two.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    catalogue::{Attributes, Catalogue, MemberPath, MemberSchema, Node},
    error::{Error, Result},
    exec::Pace,
    group::{Held, Member, MemberInfo},
    read::{Changes, ResizedChanges, Source, TextSource},
    schema::Schema,
    store::Store,
    write::layout_of,
};

/// How one member differs between two versions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberDiff {
    /// Its path from what was compared. It is empty for that itself.
    pub path: String,
    /// What it is on the first side, unless it has been added.
    pub old: Option<MemberInfo>,
    /// What it is on the second side, unless it has been removed.
    pub new: Option<MemberInfo>,
    /// The names of the attributes that have been added, removed or changed.
    pub attributes: Vec<String>,
    /// How many elements differ, bit for bit. One that lies outside a side's shape has the fill value there.
    ///
    /// It is `None` for a group, for a member that one side lacks, and where the type, the rank or the fill value differs.
    pub elements: Option<u64>,
}

/// Lists the members whose type, shape, names of axes, fill value, attributes or values differ, in the order of their paths.
///
/// The sides may be tensors, text columns or groups, or snapshots of them, from any stores. It reads only the blocks that differ,
/// unless a tensor has other tiles on the two sides, or a later axis of another length.
pub async fn diff(old: impl Into<Member>, new: impl Into<Member>) -> Result<Vec<MemberDiff>> {
    let old = old.into().hold().await?;
    let new = new.into().hold().await?;
    let readers = new.repository.readers();
    let job = async move {
        match compare(&old, &new).await {
            Err(error) => Err(explain(&new, explain(&old, error).await).await),
            differences => differences,
        }
    };
    readers.run(job).await
}

async fn explain(side: &Held, error: Error) -> Error {
    side.commit.explain(&side.repository.history, error).await
}

/// One member on one side.
struct Side<'a> {
    held: &'a Held,
    path: MemberPath,
    node: Node,
}

impl<'a> Side<'a> {
    /// All that `held` has, by relative path.
    async fn all(held: &'a Held) -> Result<BTreeMap<String, Self>> {
        let mut nodes = Catalogue::of(held.repository.store(), &held.commit).descendants(&held.path).await?;
        nodes.push((held.path.clone(), held.node.clone()));
        let keyed = |(path, node): (MemberPath, Node)| {
            (path.relative_to(&held.path).unwrap_or_default().to_owned(), Self { held, path, node })
        };
        Ok(nodes.into_iter().map(keyed).collect())
    }

    fn store(&self) -> &Arc<Store> {
        self.held.repository.store()
    }

    async fn attributes(&self) -> Result<Arc<Attributes>> {
        Catalogue::of(self.store(), &self.held.commit).attributes(&self.node).await
    }

    fn source(&self, schema: &Schema) -> Source {
        Source::new(self.store(), layout_of(schema, &self.path), self.node.roots.tree)
    }

    fn text(&self) -> TextSource {
        TextSource { store: Arc::clone(self.store()), tree: self.node.roots.tree }
    }

    fn has_fingerprint_of(&self, other: &Self) -> bool {
        self.node.roots.tree.summary().fingerprint == other.node.roots.tree.summary().fingerprint
    }
}

async fn compare(old: &Held, new: &Held) -> Result<Vec<MemberDiff>> {
    let old = Side::all(old).await?;
    let new = Side::all(new).await?;
    let mut differences = Vec::new();
    let mut pace = Pace::default();
    for path in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let info = |side: Option<&Side<'_>>| side.map(|side| MemberInfo::of(path.clone(), side.node.clone()));
        let old = old.get(path);
        let new = new.get(path);
        let mut attributes = Vec::new();
        let mut elements = None;
        if let Some((old, new)) = old.zip(new) {
            let blame = |error| new.path.blame(error);
            attributes = different_attributes(old, new).await.map_err(blame)?;
            elements = Box::pin(count_elements(old, new)).await.map_err(blame)?;
            let before = &old.node.schema;
            let after = &new.node.schema;
            let has_same_values = elements == Some(0) || (before.is_group() && after.is_group());
            if has_same_values
                && attributes.is_empty()
                && (before.shape(), before.dims()) == (after.shape(), after.dims())
            {
                continue;
            }
        }
        differences.push(MemberDiff {
            path: path.clone(),
            old: info(old),
            new: info(new),
            attributes,
            elements,
        });
        pace.tick().await;
    }
    Ok(differences)
}

async fn different_attributes(old: &Side<'_>, new: &Side<'_>) -> Result<Vec<String>> {
    let records = old.node.roots.attributes.zip(new.node.roots.attributes);
    if records.is_some_and(|(old, new)| old.has_bytes_of(&new)) {
        return Ok(Vec::new());
    }
    let old = old.attributes().await?;
    let new = new.attributes().await?;
    let names: BTreeSet<_> =
        old.keys().chain(new.keys()).filter(|&name| old.get(name) != new.get(name)).collect();
    Ok(names.into_iter().cloned().collect())
}

async fn count_elements(old: &Side<'_>, new: &Side<'_>) -> Result<Option<u64>> {
    match (&old.node.schema, &new.node.schema) {
        (MemberSchema::Tensor(before), MemberSchema::Tensor(after)) => {
            let sides = |schema: &Schema| (schema.dtype(), schema.shape().rank());
            if sides(before) != sides(after) || before.fill_bytes() != after.fill_bytes() {
                return Ok(None);
            }
            count_values((old, before), (new, after)).await.map(Some)
        }
        (MemberSchema::Text(before), MemberSchema::Text(after))
            if before.shape().has_rows_of(after.shape()) =>
        {
            let is_same = old.has_fingerprint_of(new);
            Ok(Some(if is_same { 0 } else { old.text().count_changes(&new.text()).await? }))
        }
        _ => Ok(None),
    }
}

async fn count_values(
    (old, before): (&Side<'_>, &Schema),
    (new, after): (&Side<'_>, &Schema),
) -> Result<u64> {
    let mut count = 0;
    let has_same_positions = before.tile() == after.tile() && before.shape().has_rows_of(after.shape());
    if !has_same_positions {
        let mut changes =
            ResizedChanges::new((&old.source(before), before.shape()), (&new.source(after), after.shape()))
                .await?;
        while let Some((values, _)) = changes.next().await? {
            count += values.len() as u64;
        }
    } else if !old.has_fingerprint_of(new) {
        let mut changes = Changes::between(old.source(before), new.source(after));
        let mut pace = Pace::default();
        while let Some((values, _)) = changes.next().await? {
            count += values.len() as u64;
            pace.tick().await;
        }
    }
    Ok(count)
}
