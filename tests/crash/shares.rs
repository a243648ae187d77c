//! File systems that several hosts share, and whose locks and caches are not a local disk's.

use std::{io, sync::mpsc, time::Duration};

use blocktensor::{
    ErrorKind, Kind, Result, Tensor, block_on,
    testing::{NetworkFs, SimDisk},
};

use crate::fixture::{self, FOLDER, no_memory, values};

const SHARES: [NetworkFs; 3] = [NetworkFs::Nfs, NetworkFs::LocalLocks, NetworkFs::Smb];

async fn open(disk: &SimDisk, share: NetworkFs, host: u32) -> Result<Tensor<i32>> {
    let options = no_memory().with_lock_timeout(Duration::from_millis(1));
    Tensor::open_with(disk.shared_location(FOLDER, share, host), options).await
}

async fn create(share: NetworkFs) -> Result<SimDisk> {
    let disk = SimDisk::new(1);
    fixture::build(disk.shared_location(FOLDER, share, 1), Kind::Dense).await.map(|_| disk)
}

/// Has `reclaimer` replace and compact all, while another handle holds a snapshot and has staged a write.
async fn reclaim_under(holder: &Tensor<i32>, reclaimer: &Tensor<i32>) -> Result<[Result<()>; 2]> {
    let snapshot = holder.snapshot().await?;
    let mut txn = holder.begin().await?;
    txn.write(.., &values(3)).await?;
    reclaimer.write(&values(2)).await?;
    reclaimer.write(&values(1)).await?;
    reclaimer.compact().await?;
    let read = snapshot.read().await.map(|found| assert_eq!(found, values(1)));
    Ok([read, txn.commit().await.map(drop)])
}

#[test]
fn leases_hold_on_one_host_of_any_share_and_between_hosts_where_locks_do() -> Result<()> {
    block_on(async {
        let one_host = SHARES.map(|share| (share, 1));
        for (share, host) in one_host.into_iter().chain([(NetworkFs::Nfs, 2), (NetworkFs::Smb, 2)]) {
            let disk = create(share).await?;
            let reclaimer = open(&disk, share, host).await?;
            for outcome in reclaim_under(&open(&disk, share, 1).await?, &reclaimer).await? {
                outcome.unwrap_or_else(|error| panic!("{share:?}, host {host}: {error}"));
            }
            let _killed = reclaimer.snapshot().await?;
            disk.kill();
            let reopened = open(&disk, share, host).await?;
            reopened.compact().await?;
            assert!(reopened.read().await? == values(3) && reopened.verify().await?.is_sound());
            assert!(disk.list(FOLDER)?.iter().all(|path| !path.to_string_lossy().contains("lease")));
        }
        Ok(())
    })
}

#[test]
fn a_commit_never_publishes_a_segment_that_another_host_has_reclaimed() -> Result<()> {
    block_on(async {
        let disk = create(NetworkFs::LocalLocks).await?;
        let writer = open(&disk, NetworkFs::LocalLocks, 1).await?;
        let reclaimer = open(&disk, NetworkFs::LocalLocks, 2).await?;
        // This write reads nothing, so it has no base whose loss would stop it first.
        let (sender, outcome) = mpsc::channel();
        for step in 0.. {
            let reclaimer = reclaimer.clone();
            let sender = sender.clone();
            let before = writer.snapshot().await?.read().await?;
            disk.interrupt(step, move || {
                let reclaim = async {
                    reclaimer.set_attribute("step", step).await?;
                    reclaimer.compact().await
                };
                sender.send(block_on(reclaim).is_ok()).unwrap();
            });
            let written = writer.write(&values(step as i32 + 2)).await;
            disk.clear_faults();
            let fresh = open(&disk, NetworkFs::LocalLocks, 2).await?;
            assert!(fresh.verify().await?.is_sound(), "step {step}");
            assert_eq!(fresh.read().await?, if written.is_ok() { values(step as i32 + 2) } else { before });
            assert!(outcome.try_recv().is_ok(), "no step lost its segments");
            if written.is_err_and(|error| error.kind() == ErrorKind::Outdated) {
                break;
            }
        }
        writer.write(&values(1)).await?;
        let [read, _] = reclaim_under(&writer, &reclaimer).await?;
        assert_eq!(read.unwrap_err().kind(), ErrorKind::Outdated);
        Ok(())
    })
}

#[test]
fn two_hosts_never_lose_a_commit_and_one_is_refused_where_locks_do_not_stop_it() -> Result<()> {
    for share in SHARES {
        let original = block_on(create(share))?;
        let mut refusals = Vec::new();
        for step in 0.. {
            let disk = original.duplicate(step);
            let first = block_on(open(&disk, share, 1))?;
            let second = block_on(open(&disk, share, 2))?;
            let (sender, outcome) = mpsc::channel();
            disk.interrupt(step, move || drop(sender.send(block_on(second.set([5, 7], -2)))));
            let first_outcome = block_on(first.set([0, 0], -1));
            disk.clear_faults();
            let Ok(second_outcome) = outcome.try_recv() else { break };
            let found = block_on(async { open(&disk, share, 1).await?.get_points(&[[0, 0], [5, 7]]).await })?;
            assert_eq!(
                [found[0] < 0, found[1] < 0],
                [first_outcome.is_ok(), second_outcome.is_ok()],
                "step {step}"
            );
            refusals.extend(second_outcome.err());
        }
        let is_by_host = |error: &blocktensor::Error| {
            error.io_error().map(io::Error::kind) == Some(io::ErrorKind::ResourceBusy)
                && error.message().contains("host-1")
        };
        assert!(!refusals.is_empty() && refusals.iter().any(is_by_host) == (share == NetworkFs::LocalLocks));
    }
    Ok(())
}
