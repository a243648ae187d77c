//! Format 1 is frozen: the files in `data` open, with the same values and hashes, in every later release.
//!
//! When a test here fails, fix the code. Never make the files again.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod contents;
mod generate;

use std::{
    fs,
    path::{Path, PathBuf},
};

use blocktensor::{
    AnyTensor, ChangeSet, Location, Result, Scalar, Session, View,
    host::HostedTensor,
    wire::{self, Destination},
};
use contents::{COMPRESSED, Contents, PLAIN, drafted};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tempfile::TempDir;

fn data() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format1/data")
}

async fn hashes(tensor: &AnyTensor) -> Result<Value> {
    let fingerprint = tensor.fingerprint();
    let content_hash = tensor.content_hash().await?;
    Ok(json!({"fingerprint": fingerprint.to_string(), "content_hash": content_hash.to_string()}))
}

fn frozen_hashes(name: &str) -> Value {
    serde_json::from_slice::<Value>(&fs::read(data().join("hashes.json")).unwrap()).unwrap()[name].take()
}

/// Opens a copy of a store, and checks its hashes and that it is sound.
async fn open(name: &str) -> Result<(TempDir, AnyTensor)> {
    let copy = tempfile::tempdir()?;
    for file in fs::read_dir(data().join(name))? {
        let file = file?;
        fs::write(copy.path().join(file.file_name()), fs::read(file.path())?)?;
    }
    let tensor = AnyTensor::open(copy.path()).await?;
    assert_eq!(hashes(&tensor).await?, frozen_hashes(name), "{name}");
    assert_sound(&tensor).await?;
    Ok((copy, tensor))
}

async fn assert_sound(tensor: &AnyTensor) -> Result<()> {
    tensor.verify().await.map(|report| assert!(report.is_sound(), "{report:?}"))
}

/// Compares bits, so that `-0.0` and the payload of a NaN count.
async fn assert_holds(view: &View<Scalar>, expected: &Contents) -> Result<()> {
    let found: Vec<_> = view.elements().try_collect().await?;
    assert_eq!((view.shape(), found.len()), (expected.schema.shape(), expected.elements.len()));
    for ((coord, value), (at, wanted)) in found.iter().zip(&expected.elements) {
        assert_eq!((&coord[..], value.as_bytes()), (&at[..], wanted.as_bytes()));
    }
    Ok(())
}

fn attributes(tensor: &AnyTensor) -> Value {
    (*tensor.attributes()).clone().into()
}

/// Checks the schema and the values, and that the store takes a commit and a compaction.
async fn assert_usable(tensor: &AnyTensor, mut expected: Contents) -> Result<()> {
    assert_eq!(tensor.schema(), expected.schema);
    assert_holds(&tensor.view(), &expected).await?;

    let version = tensor.version();
    expected.elements[0].1 = expected.elements[expected.elements.len() / 8].1;
    let mut txn = tensor.begin().await?;
    txn.set(&expected.elements[0].0, expected.elements[0].1).await?;
    txn.set_attribute("later", true)?;
    assert_eq!(txn.commit().await?, version + 1);
    tensor.compact().await?;
    let reopened = AnyTensor::open(tensor.location().clone()).await?;
    assert_holds(&reopened.view(), &expected).await?;
    assert_sound(&reopened).await
}

#[tokio::test]
async fn dense_sparse_and_compressed_stores_hold_their_values() -> Result<()> {
    for name in PLAIN.into_iter().chain(COMPRESSED.into_iter().filter(|_| cfg!(feature = "zstd"))) {
        let (_copy, tensor) = open(name).await?;
        assert_eq!((tensor.version(), attributes(&tensor)), (1, json!({"unit": "K"})));
        assert_usable(&tensor, Contents::named(name)?).await?;
    }
    Ok(())
}

#[tokio::test]
async fn tags_history_and_attributes_are_as_they_were_left() -> Result<()> {
    let (_copy, tensor) = open("tagged").await?;
    let changes = [(0, -1), (9, -2)];
    assert_eq!(json!(tensor.tags().await?), json!({"première": 1, "last": 4}));
    assert_eq!(json!(tensor.keep_versions().await?), 2);
    assert_eq!(attributes(&tensor), json!({"unit": "K", "note": {"scale": 0.5}}));
    assert_eq!(tensor.log().map_ok(|commit| commit.version).try_collect::<Vec<_>>().await?, [4, 3, 1]);
    assert_holds(&tensor.snapshot_at(3).await?.view(), &Contents::matrix(false, 6, &changes)?).await?;
    assert_usable(&tensor, Contents::matrix(false, 7, &changes)?).await?;
    assert_holds(&tensor.snapshot_at("première").await?.view(), &Contents::matrix(false, 6, &[])?).await
}

#[tokio::test]
async fn a_prepared_transaction_commits_and_so_does_the_one_that_waits_behind_it() -> Result<()> {
    let (_copy, tensor) = open("hosted").await?;
    assert_holds(&tensor.view(), &Contents::matrix(false, 6, &[(7, -3)])?).await?;
    let hosted = HostedTensor::<_, u64>::attach(&tensor).await?;
    assert_eq!(hosted.prepared().await?, [7]);
    hosted.commit(&7).await?;
    hosted.detach().await?;
    assert_eq!((tensor.version(), attributes(&tensor)), (4, json!({"note": [1, 2]})));
    let changes = [drafted(), vec![(7, -3), (31, -9)]].concat();
    assert_usable(&tensor, Contents::matrix(false, 7, &changes)?).await
}

#[tokio::test]
async fn a_change_set_commits_in_its_session() -> Result<()> {
    let (_copy, tensor) = open("session").await?;
    let session = fs::read(data().join("session.bin"))?;
    let changes = fs::read(data().join("changes.bin"))?;
    let change = ChangeSet::from_bytes(&changes)?;
    assert_eq!(*change.session(), Session::from_bytes(&session)?);
    assert_eq!((change.session().to_bytes(), change.to_bytes()), (session, changes));
    assert_eq!(tensor.commit_changes([change]).await?, 2);
    assert_eq!(attributes(&tensor), json!({"note": [1, 2]}));
    assert_usable(&tensor, Contents::matrix(true, 7, &drafted())?).await
}

#[tokio::test]
async fn streams_are_received() -> Result<()> {
    for name in ["dense", "sparse"] {
        let bytes = fs::read(data().join(format!("{name}.tbon")))?;
        let tensor: AnyTensor =
            wire::receive(wire::chunks(&bytes[..]), Destination::new(Location::memory())).await?;
        assert_holds(&tensor.view(), &Contents::named(name)?).await?;
        assert_eq!(hashes(&tensor).await?["content_hash"], frozen_hashes(name)["content_hash"]);
    }
    Ok(())
}
