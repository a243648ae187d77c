//! Syncing and repairing between a folder and S3, and what that costs in requests.

use std::fs;

use blocktensor::{
    ErrorKind, Group, Location, Result, Tensor,
    replica::{self, SyncOptions},
};

use crate::{
    proxy::{Fault, Traffic},
    support::{Site, dense, kind, ramp},
};

/// 32 MiB, in 1,024 blocks.
const SHAPE: [u64; 2] = [2048, 2048];

async fn filled(location: impl Into<Location>) -> Result<Tensor<i64>> {
    let tensor = Tensor::create(location, dense(SHAPE)).await?;
    tensor.write(&ramp(SHAPE, 1)).await?;
    Ok(tensor)
}

#[track_caller]
fn assert_costs(traffic: &Traffic, requests: usize, uploaded: usize) {
    let sent: usize = traffic.requests.iter().map(|request| request.len).sum();
    println!("{}: {} requests, {sent} bytes", std::panic::Location::caller(), traffic.requests.len());
    assert!(traffic.requests.len() <= requests && sent <= uploaded, "{traffic:#?}");
}

#[tokio::test]
#[ignore = "needs scripts/with-s3.sh"]
async fn a_sync_to_a_replica_on_s3_and_back_costs_few_requests_and_only_what_changed() -> Result<()> {
    let site = Site::new().await;
    let [source, restored] = [Location::memory(), Location::memory()];
    let tensor = filled(&source).await?;
    let (sent, traffic) = site.proxy.watch(replica::sync(&source, site.proxied())).await;
    assert_eq!(sent?.blocks, 1024);
    assert_costs(&traffic, 45, 33 << 20);
    let (sent, traffic) = site.proxy.watch(replica::sync(site.proxied(), &restored)).await;
    assert_eq!(sent?.blocks, 1024);
    assert_costs(&traffic, 25, 32 << 10);

    tensor.set([5, 5], -1).await?;
    tensor.compact().await?;
    let (sent, traffic) = site.proxy.watch(replica::sync(&source, site.proxied())).await;
    assert_eq!(sent?.blocks, 1);
    assert_costs(&traffic, 16, 128 << 10);
    let (sent, traffic) = site.proxy.watch(replica::sync(site.proxied(), &restored)).await;
    assert_eq!(sent?.blocks, 1);
    assert_costs(&traffic, 10, 16 << 10);
    let (sent, traffic) = site.proxy.watch(replica::sync(&source, site.proxied())).await;
    assert_eq!(sent?.versions, 0);
    assert_costs(&traffic, 4, 4 << 10);

    site.assert_sound().await?;
    assert_eq!(Tensor::<i64>::open(&restored).await?.fingerprint(), tensor.fingerprint());
    Ok(())
}

#[tokio::test]
#[ignore = "needs scripts/with-s3.sh"]
async fn many_small_members_on_s3_are_synced_in_a_few_requests() -> Result<()> {
    let site = Site::new().await;
    let mut new = Group::build(site.direct(), Default::default()).await?;
    for member in 0..500 {
        new.create_tensor(&member.to_string(), dense([2, 2])).await?.write(.., &ramp([2, 2], member)).await?;
        new.set_attribute(&member.to_string(), "number", member).await?;
    }
    let group = new.finish().await?;
    let target = Location::memory();
    let (sent, traffic) = site.proxy.watch(replica::sync(site.proxied(), &target)).await;
    assert_eq!(sent?.blocks, 500);
    assert_costs(&traffic, 12, 16 << 10);
    assert_eq!(Group::open(&target).await?.fingerprint(), group.fingerprint());
    Ok(())
}

#[tokio::test]
#[ignore = "needs scripts/with-s3.sh"]
async fn on_s3_a_first_sync_that_the_service_refuses_at_the_end_is_taken_up() -> Result<()> {
    let site = Site::new().await;
    let source = Location::memory();
    let tensor = filled(&source).await?;
    let mut uploaded = 0;
    site.proxy.set_rule(move |request| {
        uploaded += request.len;
        if uploaded > 28 << 20 { Fault::Refuse(403) } else { Fault::None }
    });
    assert!(replica::sync(&source, site.proxied()).await.is_err());
    assert_eq!(kind(site.open().await), ErrorKind::NotFound);

    let planned =
        replica::sync_with(&source, site.direct(), SyncOptions::default().with_dry_run(true)).await?;
    assert!((1..512).contains(&planned.blocks), "{planned:?}");
    assert_eq!(replica::sync(&source, site.direct()).await?, planned);
    site.assert_sound().await?;
    assert_eq!(site.open().await?.fingerprint(), tensor.fingerprint());
    Ok(())
}

#[tokio::test]
#[ignore = "needs scripts/with-s3.sh"]
async fn a_folder_is_repaired_from_a_replica_on_s3_with_only_the_damaged_block() -> Result<()> {
    let site = Site::new().await;
    let folder = tempfile::tempdir()?;
    let tensor = filled(folder.path()).await?;
    replica::sync(folder.path(), site.direct()).await?;
    let files = fs::read_dir(folder.path())?.map(|file| file.unwrap().path());
    let largest = files.max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let mut bytes = fs::read(&largest)?;
    bytes[100] ^= 1;
    fs::write(largest, bytes)?;

    let (report, traffic) = site.proxy.watch(replica::repair(folder.path(), site.proxied())).await;
    assert_eq!(report.map(|report| (report.repaired, report.bytes, report.is_sound()))?, (1, 32 << 10, true));
    assert_costs(&traffic, 9, 16 << 10);
    assert!(tensor.verify().await?.is_sound());
    Ok(())
}

#[tokio::test]
#[ignore = "needs scripts/with-s3.sh"]
async fn a_store_on_s3_is_repaired_from_a_folder_after_an_object_or_the_head_is_lost() -> Result<()> {
    let site = Site::new().await;
    let source = Location::memory();
    let tensor = filled(&source).await?;
    let (sent, traffic) = site.proxy.watch(replica::sync(&source, site.proxied())).await;
    sent?;
    let name = |path: &str| path.rsplit('/').next().unwrap().to_owned();
    let largest = name(&traffic.requests.iter().max_by_key(|request| request.len).unwrap().path);

    site.remove(&largest).await;
    assert!(!site.open().await?.verify().await?.is_sound());
    let (report, traffic) = site.proxy.watch(replica::repair(site.proxied(), &source)).await;
    assert!(report?.is_sound());
    assert_costs(&traffic, 30, 10 << 20);
    site.assert_sound().await?;

    site.remove("head").await;
    assert_eq!(kind(site.open().await), ErrorKind::Corrupt);
    assert_eq!(replica::repair(site.direct(), &source).await?.rolled_back_to, Some(2));
    site.assert_sound().await?;
    assert_eq!(site.open().await?.fingerprint(), tensor.fingerprint());
    Ok(())
}
