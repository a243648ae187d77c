//! How the frozen files were made.

use std::{fs, time::Duration};

use blocktensor::{AnyTensor, Options, Result, Scalar, Transaction, host::HostedTensor, s, wire};
use futures::StreamExt;

use crate::{
    contents::{COMPRESSED, Contents, PLAIN},
    data, hashes,
};

async fn create(name: &str, contents: Contents) -> Result<AnyTensor> {
    let mut new = AnyTensor::build(&data().join(name), contents.schema, Options::default()).await?;
    let (coords, values): (Vec<_>, Vec<_>) = contents.elements.into_iter().unzip();
    new.set_points(&coords, &values).await?;
    new.set_attribute("unit", "K")?;
    new.finish().await
}

/// Uses every field of a draft. See [`crate::contents::drafted`].
async fn draft(txn: &mut Transaction<Scalar>, rows: u64) -> Result<()> {
    // Only a large region is stored as a clear.
    txn.resize(rows).await?;
    txn.fill(s![4..;2, 1..7], Scalar::I32(0)).await?;
    txn.resize(7).await?;
    txn.fill(s![0..2, 0..4], Scalar::I32(7)).await?;
    txn.fill(s![2..4, 0..4], Scalar::I32(0)).await?;
    txn.set_points(&[[5, 7], [6, 0]], &[-5, 9].map(Scalar::I32)).await?;
    txn.set_attribute("note", [1, 2])?;
    txn.remove_attribute("unit")
}

async fn tagged() -> Result<()> {
    let tensor = create("tagged", Contents::matrix(false, 6, &[])?).await?;
    tensor.tag("première", 1).await?;
    tensor.set_keep_versions(Some(2)).await?;
    tensor.set([0, 0], Scalar::I32(-1)).await?;
    tensor.set([1, 1], Scalar::I32(-2)).await?;
    let mut txn = tensor.begin().await?;
    txn.resize(7).await?;
    txn.set_attribute("note", serde_json::json!({"scale": 0.5}))?;
    txn.commit().await?;
    tensor.tag("last", 4).await?;
    tensor.compact().await
}

async fn hosted() -> Result<()> {
    let hosted =
        HostedTensor::<_, u64>::attach(&create("hosted", Contents::matrix(false, 6, &[])?).await?).await?;
    hosted.write(&3, async |txn| txn.set([0, 7], Scalar::I32(-3)).await).await?;
    hosted.prepare(&3).await?;
    hosted.commit(&3).await?;
    hosted.finalize(&3).await?;
    hosted.write(&7, async |txn| draft(txn, 7).await).await?;
    hosted.prepare(&7).await?;
    hosted.write(&9, async |txn| txn.set([3, 7], Scalar::I32(-9)).await).await?;
    hosted.prepare(&9).await?;
    hosted.commit(&9).await?;
    hosted.tensor().compact().await
}

async fn session() -> Result<()> {
    let tensor = create("session", Contents::matrix(true, 6, &[])?).await?;
    let session = tensor.open_session(Duration::MAX).await?;
    let mut txn = tensor.begin_in(&session).await?;
    draft(&mut txn, 100).await?;
    fs::write(data().join("session.bin"), session.to_bytes())?;
    Ok(fs::write(data().join("changes.bin"), txn.prepare().await?.to_bytes())?)
}

#[tokio::test]
#[ignore = "format 1 is frozen, and so are its files"]
async fn generate() -> Result<()> {
    fs::create_dir(data()).expect("the files of format 1 must never be made again");
    for name in PLAIN.into_iter().chain(COMPRESSED) {
        let tensor = create(name, Contents::named(name)?).await?;
        if ["dense", "sparse"].contains(&name) {
            let chunks: Vec<_> = wire::send(&tensor.view()).collect().await;
            fs::write(data().join(format!("{name}.tbon")), chunks.concat())?;
        }
    }
    tagged().await?;
    hosted().await?;
    session().await?;

    let mut all = serde_json::Map::new();
    for name in PLAIN.into_iter().chain(COMPRESSED).chain(["tagged", "hosted", "session"]) {
        all.insert(name.into(), hashes(&AnyTensor::open(&data().join(name)).await?).await?);
    }
    Ok(fs::write(data().join("hashes.json"), format!("{:#}\n", serde_json::Value::from(all)))?)
}
