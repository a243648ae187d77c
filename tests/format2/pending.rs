//! Work that one release began, a later one finishes: syncs, appends, change sets and a host's transactions.

use std::{fs, time::Duration};

use blocktensor::{
    ChangeSet, ErrorKind, Group, Options, Result, Scalar, Session,
    host::{HostedGroup, HostedTensor},
    ndarray::array,
    replica,
};
use serde_json::json;

use crate::{
    contents::{lone, pending},
    frozen::{FORMAT_1_TAGGED, Frozen, data},
};

fn change_set(name: &str) -> Result<ChangeSet> {
    let bytes = fs::read(data(&format!("{name}.changes")))?;
    let changes = ChangeSet::from_bytes(&bytes)?;
    assert_eq!(changes.to_bytes(), bytes);
    Ok(changes)
}

#[tokio::test]
async fn a_replica_takes_only_what_its_source_has_gained() -> Result<()> {
    let source = Frozen::open("source").await?;
    let copy = Frozen::open("replica").await?;
    assert_eq!(copy.tags().await?, json!({"first": 1, "second": 2}));

    let report = replica::sync(source.path(), copy.path()).await?;
    assert_eq!((report.version, report.versions, report.blocks), (3, 1, 1));
    for store in [source, copy] {
        assert_eq!(store.tags().await?, json!({"first": 1, "second": 2, "third": 3}));
        store.assert_usable(pending::replicated(3)?).await?;
        store.assert_holds(2, &pending::replicated(2)?).await?;
        store.assert_holds(1, &pending::replicated(1)?).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_replica_of_a_store_of_format_1_follows_it() -> Result<()> {
    let source = Frozen::copy(FORMAT_1_TAGGED)?;
    let copy = Frozen::open("replica-tensor").await?;
    assert_eq!(copy.hashes().await?, source.hashes().await?);

    source.tensor().await?.set([0, 0], Scalar::I32(5)).await?;
    let report = replica::sync(source.path(), copy.path()).await?;
    assert_eq!((report.version, report.versions, report.blocks), (5, 1, 1));
    assert_eq!(copy.hashes().await?["5"], source.hashes().await?["5"]);
    Ok(())
}

#[tokio::test]
async fn a_replica_that_has_been_written_to_refuses_a_sync() -> Result<()> {
    let source = Frozen::copy("source")?;
    let copy = Frozen::copy("replica")?;
    copy.assert_usable(pending::replicated(2)?).await?;
    let error = replica::sync(source.path(), copy.path()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    Ok(())
}

#[tokio::test]
async fn the_pin_of_a_writer_that_is_gone_holds_up_no_append() -> Result<()> {
    let copy = Frozen::open("append-pin").await?;
    let options = Options::default().with_lock_timeout(Duration::from_secs(10));
    let sparse = Group::open_with(copy.path(), options).await?.tensor::<i32>("sparse").await?;
    assert_eq!(sparse.append(&array![[49, 50, 51, 52, 53, 54, 55, 56]]).await?, 6..7);
    copy.assert_usable(pending::appended()?).await
}

#[tokio::test]
async fn a_change_set_with_every_origin_commits_in_its_session() -> Result<()> {
    let copy = Frozen::open("session").await?;
    copy.assert_holds(1, &pending::base()?).await?;
    let changes = change_set("session")?;
    assert_eq!(*changes.session(), Session::from_bytes(&fs::read(data("session.bin"))?)?);

    let group = copy.group().await?;
    group.compact().await?;
    assert_eq!(group.commit_changes([changes]).await?, 2);
    copy.assert_usable(pending::drafted()?).await
}

#[tokio::test]
async fn a_change_set_that_upgrades_a_lone_tensor_commits() -> Result<()> {
    let copy = Frozen::open("session-tensor").await?;
    copy.assert_holds(1, &lone(pending::base_tensor()?)).await?;
    assert_eq!(copy.tensor().await?.commit_changes([change_set("session-tensor")?]).await?, 2);
    copy.assert_usable(pending::drafted_tensor()?).await
}

async fn recover(copy: &Frozen) -> Result<HostedGroup<u64>> {
    copy.assert_holds(3, &pending::hosted()?).await?;
    let hosted = HostedGroup::attach_ordered(&copy.group().await?).await?;
    assert_eq!(hosted.prepared().await?, [7]);
    assert_eq!(hosted.last_finalized().await?, Some(3));
    Ok(hosted)
}

#[tokio::test]
async fn a_prepared_id_commits_and_so_does_the_one_that_is_queued_behind_it() -> Result<()> {
    let copy = Frozen::open("hosted").await?;
    let hosted = recover(&copy).await?;
    hosted.commit(&7).await?;
    hosted.detach().await?;
    assert_eq!(copy.versions().await?[0], 5);
    copy.assert_usable(pending::hosted_with_7()?).await
}

#[tokio::test]
async fn a_queued_id_commits_when_the_prepared_one_rolls_back() -> Result<()> {
    let copy = Frozen::open("hosted").await?;
    let hosted = recover(&copy).await?;
    hosted.rollback(&7).await?;
    hosted.detach().await?;
    assert_eq!(copy.versions().await?[0], 4);
    copy.assert_usable(pending::hosted_without_7()?).await
}

#[tokio::test]
async fn the_listed_values_of_a_lone_tensor_commit() -> Result<()> {
    let copy = Frozen::open("hosted-tensor").await?;
    let hosted = HostedTensor::<_, u64>::attach_ordered(&copy.tensor().await?).await?;
    assert_eq!(hosted.prepared().await?, [7]);
    hosted.commit(&7).await?;
    hosted.detach().await?;
    copy.assert_usable(pending::hosted_tensor()?).await
}
