//! How the frozen files were made.

use std::{fs, path::Path, time::Duration};

use blocktensor::{
    AnyTensor, Duplicates, Group, GroupTransaction, Options, Result, Scalar, Tensor, Transaction,
    host::{HostedGroup, HostedTensor},
    replica, s, wire,
};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Map, Value};

use crate::{
    codecs::{self, NEW_CODECS},
    contents::{
        groups, pending,
        tensors::{self, PLAIN, STREAMED},
    },
    frozen::{FORMAT_1_DEEP, FORMAT_1_TAGGED, Frozen, copy_files, data, frozen_hashes},
    model::{Contents, Node},
    streams,
};

const OTHERS: [&str; 12] = [
    "upgraded",
    "resized",
    "group",
    "types",
    "codecs",
    "replica",
    "replica-tensor",
    "append-pin",
    "session",
    "session-tensor",
    "hosted",
    "hosted-tensor",
];

async fn create_tensor(folder: &Path, tensor: &Node) -> Result<AnyTensor> {
    let mut new = AnyTensor::build(folder, tensor.tensor_schema().clone(), Options::default()).await?;
    tensor.write(&mut new).await?;
    new.finish().await
}

async fn create_group(folder: &Path, contents: Contents) -> Result<Group> {
    let mut new = Group::build(folder, Options::default()).await?;
    for (path, node) in contents {
        node.insert(&mut new, &path).await?;
    }
    new.finish().await
}

/// Not compacted, so that its head names a segment that the first release wrote.
async fn upgraded(folder: &Path) -> Result<()> {
    copy_files(&data(FORMAT_1_DEEP), folder)?;
    let tensor = AnyTensor::open(folder).await?;
    tensor.tag("before", 1).await?;
    let mut txn = tensor.begin().await?;
    txn.set_dims(["y", "x"])?;
    txn.commit().await?;
    Ok(())
}

async fn resized(folder: &Path) -> Result<()> {
    let tensor = create_tensor(folder, &pending::base_tensor()?).await?;
    tensor.tag("before", 1).await?;
    let mut txn = tensor.begin().await?;
    txn.resize_to([6, 11]).await?;
    txn.commit().await?;
    tensor.compact().await
}

async fn group(folder: &Path) -> Result<()> {
    let group = create_group(folder, groups::first()?).await?;
    group.tag("première", 1).await?;
    let mut txn = group.begin().await?;
    txn.copy("dense", "copy").await?;
    txn.copy("dense", "edited copy").await?;
    txn.tensor::<i32>("edited copy").await?.set([0, 0], -1).await?;
    txn.remove("sparse").await?;
    txn.commit().await?;
    group.tag("last", 2).await?;
    group.compact().await
}

/// Makes `source` too, which is itself a replica that has been written to, and is then one version ahead.
async fn replica(folder: &Path) -> Result<()> {
    let origin = tempfile::tempdir()?;
    create_group(origin.path(), pending::base()?).await?.tag("first", 1).await?;
    replica::sync(origin.path(), &data("source")).await?;

    let source = Group::open(&data("source")).await?;
    let dense = source.tensor::<i32>("dense").await?;
    dense.set([0, 2], -2).await?;
    source.tag("second", 2).await?;
    replica::sync(&data("source"), folder).await?;
    dense.set([0, 3], -3).await?;
    source.tag("third", 3).await?;
    source.compact().await
}

/// A store of format 1 with both a receipt and an append pin.
async fn replica_tensor(folder: &Path) -> Result<()> {
    replica::sync(Frozen::copy(FORMAT_1_TAGGED)?.path(), folder).await?;
    leave_append_pin(&Tensor::open(folder).await?).await;
    Ok(())
}

async fn append_pin(folder: &Path) -> Result<()> {
    let group = create_group(folder, pending::base()?).await?;
    leave_append_pin(&group.tensor("sparse").await?).await;
    Ok(())
}

/// A large append that fails leaves its pin, as one that is killed does.
async fn leave_append_pin(matrix: &Tensor<i32>) {
    let out_of_bounds = vec![100; 1 << 19];
    let values = vec![1; 1 << 19];
    matrix.append_coo(1, &[&out_of_bounds, &out_of_bounds], &values, Duplicates::Error).await.unwrap_err();
}

/// Uses every field of tensor writes.
async fn draft_tensor_writes(txn: &mut Transaction<i32>) -> Result<()> {
    // Only a large region is stored as a clear.
    txn.resize(1 << 20).await?;
    txn.fill(s![4..;2, 1..7], pending::FILL).await?;
    txn.resize(7).await?;
    txn.fill(s![0..2, 0..4], 7).await?;
    txn.fill(s![2..4, 0..4], pending::FILL).await?;
    txn.set_points(&[[5, 7], [6, 0]], &[0, 9]).await
}

async fn edit_text(txn: &mut GroupTransaction) -> Result<()> {
    let mut text = txn.text("text").await?;
    text.write(s![0..2], &["é", ""]).await?;
    text.append(&["d"]).await?;
    Ok(())
}

/// Its change set has every origin.
async fn session(folder: &Path) -> Result<()> {
    let group = create_group(folder, pending::base()?).await?;
    let session = group.open_session(Duration::MAX).await?;
    group.compact().await?;
    let mut txn = group.begin_in(&session).await?;
    txn.copy("filled", "copy").await?;
    txn.tensor::<i32>("copy").await?.set([0, 1], -2).await?;
    draft_tensor_writes(&mut *txn.tensor("filled").await?).await?;
    txn.tensor::<i32>("filled").await?.set_dims(["y", "x"])?;
    edit_text(&mut txn).await?;
    txn.text("text").await?.set_dims(["row"])?;
    txn.rename("old", "renamed").await?;
    txn.remove("sparse").await?;
    txn.tensor::<i32>("narrow").await?.resize_to([6, 11]).await?;
    pending::created()?.insert(&mut txn, "new/tensor").await?;
    txn.set_attribute("", "note", [1, 2]).await?;
    txn.remove_attribute("", "unit").await?;
    fs::write(data("session.bin"), session.to_bytes())?;
    Ok(fs::write(data("session.changes"), txn.prepare().await?.to_bytes())?)
}

async fn session_tensor(folder: &Path) -> Result<()> {
    let tensor = create_tensor(folder, &pending::base_tensor()?).await?;
    let session = tensor.open_session(Duration::MAX).await?;
    tensor.compact().await?;
    let mut txn = tensor.begin_in(&session).await?;
    txn.resize_to([6, 11]).await?;
    txn.set_dims(["y", "x"])?;
    Ok(fs::write(data("session-tensor.changes"), txn.prepare().await?.to_bytes())?)
}

/// What id 7 writes to a matrix: a run that crosses two tiles, and a zero.
async fn write_few(txn: &mut Transaction<Scalar>) -> Result<()> {
    txn.fill(s![1..2, 2..5], Scalar::I32(7)).await?;
    txn.set([5, 7], Scalar::I32(0)).await
}

/// Ids 3 and 4 commit together. Then 7 is prepared, and 9 is queued behind it.
async fn hosted(folder: &Path) -> Result<()> {
    let hosted = HostedGroup::<u64>::attach_ordered(&create_group(folder, pending::base()?).await?).await?;
    for id in [3, 4] {
        let value = -(id as i32);
        hosted.write(&id, async |txn| txn.tensor("narrow").await?.set([0, id], value).await).await?;
        hosted.prepare(&id).await?;
    }
    hosted.commit(&4).await?;
    hosted.commit(&3).await?;
    hosted.finalize(&3).await?;

    let mut txn = hosted.write_guard(&7).await?;
    write_few(&mut *txn.tensor("dense").await?).await?;
    write_few(&mut *txn.tensor("sparse").await?).await?;
    edit_text(&mut txn).await?;
    pending::created()?.insert(&mut txn, "new/tensor").await?;
    txn.keep()?;
    hosted.prepare(&7).await?;

    hosted.write(&9, async |txn| txn.tensor::<i32>("dense").await?.set([3, 7], -9).await).await?;
    hosted.prepare(&9).await?;
    hosted.commit(&9).await?;
    hosted.group().compact().await
}

async fn hosted_tensor(folder: &Path) -> Result<()> {
    let tensor = create_tensor(folder, &pending::base_tensor()?).await?;
    let hosted = HostedTensor::<_, u64>::attach_ordered(&tensor).await?;
    hosted.write(&7, write_few).await?;
    hosted.prepare(&7).await?;
    hosted.write(&9, async |txn| txn.set([3, 7], Scalar::I32(-9)).await).await?;
    hosted.prepare(&9).await?;
    hosted.commit(&9).await?;
    tensor.compact().await
}

async fn make_store(name: &str, folder: &Path) -> Result<()> {
    match name {
        "upgraded" => upgraded(folder).await,
        "resized" => resized(folder).await,
        "group" => group(folder).await,
        "types" => create_group(folder, groups::types()?).await?.compact().await,
        "codecs" => create_group(folder, groups::codecs()?).await?.compact().await,
        "replica" => replica(folder).await,
        "replica-tensor" => replica_tensor(folder).await,
        "append-pin" => append_pin(folder).await,
        "session" => session(folder).await,
        "session-tensor" => session_tensor(folder).await,
        "hosted" => hosted(folder).await,
        "hosted-tensor" => hosted_tensor(folder).await,
        "fast" | "small" => codecs::build(folder, name.parse()?).await?.compact().await,
        _ => create_tensor(folder, &tensors::named(name)?).await?.compact().await,
    }
}

async fn make_missing_streams() -> Result<()> {
    for name in STREAMED {
        let file = data(&format!("{name}.tbon"));
        if !file.exists() {
            let copy = Frozen::copy(name)?;
            let chunks: Vec<_> = wire::send(&copy.tensor().await?.view()).collect().await;
            fs::write(file, chunks.concat())?;
        }
    }
    let file = data("schemas.tbon");
    if !file.exists() {
        let chunks: Vec<_> = tbon::en::encode(streams::schemas()?).unwrap().try_collect().await.unwrap();
        fs::write(file, chunks.concat())?;
    }
    Ok(())
}

async fn add_missing_hashes(names: impl Iterator<Item = &str>) -> Result<()> {
    let file = data("hashes.json");
    let mut all = if file.exists() { frozen_hashes()? } else { Map::new() };
    for name in names {
        if !all.contains_key(name) {
            all.insert(name.into(), Frozen::copy(name)?.hashes().await?);
        }
    }
    Ok(fs::write(file, format!("{:#}\n", Value::from(all)))?)
}

#[tokio::test]
#[ignore = "makes the files that are missing; one that a release has written is never made again"]
async fn generate() -> Result<()> {
    let names = PLAIN.into_iter().chain(OTHERS).chain(NEW_CODECS.map(|compression| compression.name()));
    for name in names.clone().filter(|name| !data(name).exists()) {
        make_store(name, &data(name)).await?;
    }
    make_missing_streams().await?;
    add_missing_hashes(names.chain(["source"])).await
}
