//! The local backend under a fault at every step of a script.

use bytes::Bytes;

use super::{assert_fails, connect, create, id, put_segment, set_head};
use crate::{
    block_on,
    error::{ErrorKind::*, Result, ensure},
    testing::{Fault, SimDisk, SyncKind},
};

const PLACE: &str = "deep/tensor";
const FAULTS: [Fault; 6] =
    [Fault::PowerCut, Fault::Kill, Fault::Io, Fault::DiskFull, Fault::ShortWrite, Fault::FailedSync];

/// Where each version puts its page: two start a segment, and two resume one.
const PAGES: [(u64, u64); 4] = [(0, 0), (0, 4096), (0, 8192), (1, 0)];

fn page(version: usize) -> Bytes {
    vec![version as u8 + 1; 4096].into()
}

/// Abandons one creation, finishes another, and commits. The head holds the version.
async fn script(disk: &SimDisk, acknowledged: &mut Option<usize>) -> Result<()> {
    let [abandoned, storage] = [(); 2].map(|()| connect(&disk.location(PLACE)));
    abandoned.claim(None).await?;
    put_segment(&abandoned, 9, "abandoned").await?;
    drop(abandoned);

    storage.claim(None).await?;
    put_segment(&storage, 0, page(0)).await?;
    storage.create_head(vec![0].into()).await?;
    *acknowledged = Some(0);
    for (version, (serial, offset)) in PAGES.into_iter().enumerate().skip(1) {
        let _lease = storage.lease("reader".into()).await?;
        let mut writer = match offset {
            0 => storage.create_segment(id(serial)).await?,
            _ => storage.resume_segment(id(serial), offset).await?,
        };
        writer.write(page(version)).await?;
        writer.sync().await?;
        set_head(&storage, vec![version as u8]).await?;
        *acknowledged = Some(version);
    }
    Ok(())
}

/// All that was acknowledged is there, the rest is whole or absent, and writing goes on.
async fn check(disk: &SimDisk, acknowledged: Option<usize>) -> Result<()> {
    let storage = connect(&disk.location(PLACE));
    match storage.read_head().await {
        Err(error) if error.kind() == NotFound && acknowledged.is_none() => {
            create(&storage, "again").await?;
            ensure!(storage.list_segments().await?.is_empty(), Corrupt, "leftovers stayed");
        }
        head => {
            let found = usize::from(head?.bytes[0]);
            ensure!(Some(found) >= acknowledged, Corrupt, "version {found} is older than {acknowledged:?}");
            for (version, &(serial, offset)) in PAGES[..=found].iter().enumerate() {
                ensure!(
                    storage.read(id(serial), offset, 4096).await? == page(version),
                    Corrupt,
                    "lost {version}"
                );
            }
        }
    }
    ensure!(storage.leases().await?.is_empty(), Corrupt, "a lease outlived its holder");
    set_head(&storage, "recovered").await?;
    disk.cut_power();
    let head = connect(&disk.location(PLACE)).read_head().await?;
    ensure!(head.bytes == "recovered", Corrupt, "lost the commit after recovery");
    Ok(())
}

fn fail_every_step(fault: Fault, ignored: Option<SyncKind>) -> Result<()> {
    for step in 0.. {
        for seed in 0..6 {
            let disk = SimDisk::new(step * 100 + seed);
            disk.ignore_syncs(ignored);
            disk.inject(step, fault);
            let mut acknowledged = None;
            let outcome = block_on(script(&disk, &mut acknowledged));
            if !disk.clear_faults().is_empty() {
                assert!(step > 50, "the script took only {step} steps");
                return outcome;
            }
            if seed % 2 == 0 {
                disk.cut_power();
            }
            block_on(check(&disk, acknowledged))
                .map_err(|error| error.context(format_args!("{fault:?} at step {step}, seed {seed}")))?;
        }
    }
    Ok(())
}

#[test]
fn no_fault_at_any_step_loses_what_was_acknowledged() -> Result<()> {
    FAULTS.into_iter().try_for_each(|fault| fail_every_step(fault, None))
}

#[test]
fn every_kind_of_sync_is_needed() {
    for kind in [SyncKind::Segment, SyncKind::Head, SyncKind::Folder] {
        assert!(
            fail_every_step(Fault::PowerCut, Some(kind)).is_err(),
            "nothing was lost without {kind:?} syncs"
        );
    }
}

#[tokio::test]
async fn a_failed_sync_refuses_writes_until_reopened() -> Result<()> {
    for of_the_head in [false, true] {
        let disk = SimDisk::new(3);
        let storage = connect(&disk.location(PLACE));
        create(&storage, "first").await?;
        let mut open_writer = storage.create_segment(id(5)).await?;
        disk.inject(0, Fault::FailedSync);
        let failed =
            if of_the_head { set_head(&storage, "x").await } else { put_segment(&storage, 0, "x").await };
        assert_fails(failed, Io, "cannot sync");

        assert_fails(open_writer.write("x".into()).await, Io, "reopen");
        assert_fails(open_writer.sync().await, Io, "reopen");
        assert_fails(put_segment(&storage, 1, "x").await, Io, "reopen");
        assert_fails(set_head(&storage, "y").await, Io, "reopen");
        assert_fails(storage.delete_segments(vec![id(0)]).await, Io, "reopen");
        storage.read_head().await?;
        set_head(&connect(&disk.location(PLACE)), "reopened").await?;
    }
    Ok(())
}

#[tokio::test]
async fn sync_head_saves_a_head_whose_own_sync_failed() -> Result<()> {
    for seed in 0..40 {
        let disk = SimDisk::new(seed);
        let storage = connect(&disk.location(PLACE));
        create(&storage, "first").await?;
        disk.inject(0, Fault::FailedSync);
        assert_fails(set_head(&storage, "second").await, Io, "unknown");

        let storage = connect(&disk.location(PLACE));
        let seen = storage.read_head().await?;
        storage.sync_head().await?;
        disk.cut_power();
        assert_eq!(connect(&disk.location(PLACE)).read_head().await?, seen, "seed {seed}");
    }
    Ok(())
}

#[tokio::test]
async fn damage_to_the_head_never_brings_back_an_older_one() -> Result<()> {
    let disk = SimDisk::new(0);
    let storage = connect(&disk.location("t"));
    create(&storage, "old").await?;
    set_head(&storage, "new").await?;
    let intact = disk.read("t/head")?;
    for at in 0..intact.len() {
        let mut flipped = intact.clone();
        flipped[at] ^= 1 << (at % 8);
        disk.write("t/head", &flipped)?;
        assert_eq!(storage.read_head().await?.bytes, "new");
        assert_eq!(storage.head_damage().await?.is_some(), at % 4096 < 512, "byte {at}");

        disk.write("t/head", &intact[..at])?;
        match at {
            ..512 => assert_fails(storage.read_head().await, Corrupt, "t/head"),
            _ => assert_eq!(storage.read_head().await?.bytes, "new"),
        }
    }
    assert!(storage.head_damage().await?.is_some());
    set_head(&storage, "repaired").await?;
    assert!(storage.head_damage().await?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_short_write_never_tears_the_only_copy_of_the_newest_head() -> Result<()> {
    for seed in 0..100 {
        let disk = SimDisk::new(seed);
        let storage = connect(&disk.location("t"));
        create(&storage, "old").await?;
        let old = disk.read("t/head")?;
        set_head(&storage, "new").await?;
        // As a write that stopped between the two copies leaves them.
        disk.write("t/head", [&disk.read("t/head")?[..4096], &old[4096..]].concat())?;
        disk.inject(0, Fault::ShortWrite);
        assert!(set_head(&storage, "newer").await.is_err());
        assert_ne!(connect(&disk.location("t")).read_head().await?.bytes, "old", "seed {seed}");
    }
    Ok(())
}

#[tokio::test]
async fn a_small_commit_takes_two_syncs() -> Result<()> {
    let disk = SimDisk::new(0);
    let storage = connect(&disk.location(PLACE));
    create(&storage, "").await?;
    put_segment(&storage, 0, page(0)).await?;
    let before = storage.syncs();
    let mut writer = storage.resume_segment(id(0), 4096).await?;
    writer.write(page(1)).await?;
    writer.sync().await?;
    set_head(&storage, "next").await?;
    assert_eq!(storage.syncs() - before, 2);
    Ok(())
}
