//! Copies of the frozen stores, and the checks that all of them must pass.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use blocktensor::{AnyTensor, Group, Member, MemberSchema, Result, Scalar, Transaction, s};
use futures::TryStreamExt;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::model::{Contents, Node, coord_of};

/// Evaluates `$body` with the store's root, be it a lone tensor or a group.
macro_rules! with_root {
    ($frozen:expr, $root:ident => $body:expr) => {
        match Member::open($frozen.path()).await? {
            Member::Tensor($root) => $body,
            Member::Group($root) => $body,
            other => panic!("{other:?} is not the root of a store"),
        }
    };
}

/// Format 1's stores are only ever copied.
pub const FORMAT_1_DEEP: &str = "../../format1/data/deep";
pub const FORMAT_1_TAGGED: &str = "../../format1/data/tagged";

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format2/data").join(name)
}

pub fn copy_files(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for file in fs::read_dir(from)? {
        let file = file?;
        fs::write(to.join(file.file_name()), fs::read(file.path())?)?;
    }
    Ok(())
}

/// By store, version and path.
pub fn frozen_hashes() -> Result<Map<String, Value>> {
    Ok(serde_json::from_slice(&fs::read(data("hashes.json"))?).unwrap())
}

/// A copy of a frozen store. Each call opens it afresh, so nothing comes from a cache.
pub struct Frozen {
    name: String,
    folder: TempDir,
}

impl Frozen {
    pub fn copy(name: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        copy_files(&data(name), folder.path())?;
        Ok(Self { name: name.into(), folder })
    }

    /// Copies a store, and checks that it is sound, and that its log has the same versions with the same hashes.
    pub async fn open(name: &str) -> Result<Self> {
        let copy = Self::copy(name)?;
        assert_eq!(copy.hashes().await?, frozen_hashes()?[name], "{name}");
        copy.assert_sound().await?;
        Ok(copy)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub async fn tensor(&self) -> Result<AnyTensor> {
        AnyTensor::open(self.path()).await
    }

    pub async fn group(&self) -> Result<Group> {
        Group::open(self.path()).await
    }

    /// The retained versions, from the newest.
    pub async fn versions(&self) -> Result<Vec<u64>> {
        with_root!(self, root => root.log().map_ok(|commit| commit.version).try_collect().await)
    }

    pub async fn tags(&self) -> Result<Value> {
        with_root!(self, root => Ok(json!(root.tags().await?)))
    }

    async fn members(&self, version: u64) -> Result<BTreeMap<String, Member>> {
        let root = match Member::open(self.path()).await? {
            Member::Tensor(tensor) => Member::Snapshot(tensor.snapshot_at(version).await?),
            _ => Member::Group(self.group().await?.snapshot_at(version).await?),
        };
        let mut members = BTreeMap::new();
        if let Member::Group(group) = &root {
            for info in group.walk().await? {
                let member = group.get(&info.path).await?.unwrap();
                members.insert(info.path, member);
            }
        }
        members.insert(String::new(), root);
        Ok(members)
    }

    /// By version and path. The members of `many` are left to the fingerprint of the root.
    pub async fn hashes(&self) -> Result<Value> {
        let mut hashes = json!({});
        for version in self.versions().await? {
            for (path, member) in self.members(version).await? {
                if !path.starts_with("many/") {
                    hashes[version.to_string()][path] = hashes_of(&member).await?;
                }
            }
        }
        Ok(hashes)
    }

    async fn assert_sound(&self) -> Result<()> {
        let report = with_root!(self, root => root.verify().await?);
        assert!(report.is_sound(), "{}: {report:?}", self.name);
        Ok(())
    }

    pub async fn assert_holds(&self, version: u64, expected: &Contents) -> Result<()> {
        let name = &self.name;
        let members = self.members(version).await?;
        assert_eq!(Vec::from_iter(members.keys()), Vec::from_iter(expected.keys()), "{name}");
        for (path, member) in members {
            assert_eq!(Node::read(&member).await?, expected[&path], "{name}, version {version}, {path:?}");
        }
        Ok(())
    }

    /// Checks the newest version, and that the store takes a commit to every member and a compaction.
    pub async fn assert_usable(&self, mut expected: Contents) -> Result<()> {
        let version = self.versions().await?[0];
        self.assert_holds(version, &expected).await?;

        assert_eq!(self.change_every_member(&mut expected).await?, version + 1);
        with_root!(self, root => root.compact().await?);
        self.assert_holds(version + 1, &expected).await?;
        self.assert_sound().await
    }

    async fn change_every_member(&self, contents: &mut Contents) -> Result<u64> {
        let root = contents.get_mut("").unwrap();
        root.attributes["later"] = true.into();
        if root.schema != MemberSchema::Group {
            let mut txn = self.tensor().await?.begin().await?;
            txn.set_attribute("later", true)?;
            change_first_element(&mut txn, root).await?;
            return txn.commit().await;
        }
        let mut txn = self.group().await?.begin().await?;
        txn.set_attribute("", "later", true).await?;
        for (path, node) in contents {
            match &node.schema {
                MemberSchema::Tensor(_) => change_first_element(&mut *txn.tensor(path).await?, node).await?,
                MemberSchema::Text(schema) => {
                    let row = vec!["later"; schema.shape()[1..].iter().product::<u64>() as usize];
                    txn.text(path).await?.write(s![0..1], &row).await?;
                    node.values.extend((0..).zip(row.iter().map(|text| text.as_bytes().to_vec())));
                }
                _ => {}
            }
        }
        txn.commit().await
    }
}

async fn hashes_of(member: &Member) -> Result<Value> {
    Ok(match member {
        Member::Snapshot(tensor) => json!({
            "fingerprint": tensor.fingerprint().to_string(),
            "content_hash": tensor.content_hash().await?.to_string(),
            "nonzeros": tensor.nonzeros(),
        }),
        Member::Text(column) => json!({"fingerprint": column.fingerprint().to_string()}),
        Member::Group(group) => json!({"fingerprint": group.fingerprint().to_string()}),
        other => panic!("{other:?} is not in a snapshot"),
    })
}

/// Gives it the value of the last one.
async fn change_first_element(txn: &mut Transaction<Scalar>, node: &mut Node) -> Result<()> {
    let Some(last) = node.values.values().next_back().cloned() else { return Ok(()) };
    let value = Scalar::from_bytes(txn.dtype(), &last)?;
    node.values.insert(0, last);
    txn.set(coord_of(0, txn.shape()), value).await
}
