//! A host database's two-phase commit over two tensors, stopped at every step and recovered.

use std::collections::BTreeSet;

use blocktensor::{
    ErrorKind, Result, Tensor, block_on,
    host::HostedTensor,
    ndarray::{ArrayD, Axis},
    s,
    testing::{Fault, SimDisk},
};

use crate::fixture::{KINDS, build, no_memory, values};

const FOLDERS: [&str; 2] = ["dense", "sparse"];
const LAST_ID: u64 = 3;

type Hosted = HostedTensor<i32, u64>;

/// What the host has been told, and what it has durably decided.
#[derive(Default)]
struct Log {
    prepared: BTreeSet<(usize, u64)>,
    committed: BTreeSet<u64>,
    resolving: BTreeSet<u64>,
    finalized: u64,
}

async fn attach(disk: &SimDisk) -> Result<Vec<Hosted>> {
    let mut tensors = Vec::new();
    for folder in FOLDERS {
        tensors
            .push(Hosted::attach(&Tensor::open_with(disk.tiny_location(folder), no_memory()).await?).await?);
    }
    Ok(tensors)
}

/// Each id writes over two rows of its own.
fn rows(id: u64) -> std::ops::Range<usize> {
    id as usize * 2 - 2..id as usize * 2
}

fn expected(log: &Log, id: u64) -> ArrayD<i32> {
    let mut all = values(1);
    for &id in log.committed.range(..=id) {
        all.slice_axis_mut(Axis(0), rows(id).into()).mapv_inplace(|value| -value);
    }
    all
}

/// Three ids are prepared at once. The second commits before the first, and the third rolls back.
async fn work(disk: &SimDisk, log: &mut Log) -> Result<()> {
    let tensors = attach(disk).await?;
    for id in 1..=LAST_ID {
        let negated = -&values(1).slice_axis(Axis(0), rows(id).into());
        for (index, tensor) in tensors.iter().enumerate() {
            tensor.write(&id, async |txn| txn.write(s![rows(id)], &negated).await).await?;
            tensor.prepare(&id).await?;
            log.prepared.insert((index, id));
        }
    }
    for id in [2, 3, 1] {
        log.resolving.insert(id);
        if id != 3 {
            log.committed.insert(id);
        }
        for tensor in &tensors {
            if id == 3 { tensor.rollback(&id).await? } else { tensor.commit(&id).await? }
        }
        tensors[id as usize % 2].tensor().compact().await?;
    }
    log.finalized = 2;
    for tensor in &tensors {
        tensor.finalize(&2).await?;
    }
    Ok(())
}

/// Resolves what is prepared by the host's log, as `docs/reference/hosting.md` says to.
async fn recover(disk: &SimDisk, log: &mut Log) -> Result<Vec<Hosted>> {
    let tensors = attach(disk).await?;
    for (index, tensor) in tensors.iter().enumerate() {
        let waiting = tensor.prepared().await?;
        for (_, id) in log.prepared.iter().filter(|(at, id)| *at == index && !log.resolving.contains(id)) {
            assert!(waiting.contains(id), "{} has forgotten that it prepared {id}", FOLDERS[index]);
        }
        log.prepared.retain(|&(at, _)| at != index);
        tensor.tensor().compact().await?;
        for id in waiting {
            if log.committed.contains(&id) { tensor.commit(&id).await? } else { tensor.rollback(&id).await? }
        }
    }
    Ok(tensors)
}

async fn stop_at(original: &SimDisk, fault: Fault, step: u64) -> Result<bool> {
    let disk = original.duplicate(step);
    let mut log = Log::default();
    disk.inject(step, fault);
    let outcome = work(&disk, &mut log).await;
    let struck = disk.clear_faults().is_empty();
    assert!(
        outcome.as_ref().map_or_else(|error| struck && error.kind() == ErrorKind::Io, |()| true),
        "{outcome:?}"
    );

    disk.inject(step * 13 % 200, Fault::PowerCut);
    drop(recover(&disk, &mut log).await);
    disk.clear_faults();
    recover(&disk, &mut log).await?;
    disk.cut_power();

    for tensor in attach(&disk).await? {
        assert!(tensor.prepared().await?.is_empty());
        for id in log.finalized..LAST_ID {
            assert_eq!(tensor.snapshot_at(&id).await?.read().await?, expected(&log, id), "id {id}");
        }
        assert!(tensor.tensor().verify().await?.is_sound());
        tensor.write(&9, async |txn| txn.set([0, 0], 9).await).await?;
        tensor.prepare(&9).await?;
        tensor.commit(&9).await?;
    }
    Ok(struck)
}

#[test]
fn a_host_s_transactions_end_as_it_decided_in_both_tensors() -> Result<()> {
    block_on(async {
        let original = SimDisk::new(0);
        for (folder, kind) in FOLDERS.into_iter().zip(KINDS) {
            build(original.tiny_location(folder), kind).await?;
        }
        // A sync comes several operations after its write, so going round-robin leaves no gap untried.
        let faults = [Fault::PowerCut, Fault::Kill, Fault::PowerCut, Fault::Io, Fault::FailedSync];
        for step in 0.. {
            let fault = faults[step as usize % faults.len()];
            let struck = stop_at(&original, fault, step).await;
            if !struck.unwrap_or_else(|error| panic!("{fault:?} at step {step}: {error}"))
                && fault == faults[0]
            {
                println!("{step} steps");
                assert!(step > 100);
                break;
            }
        }
        Ok(())
    })
}

#[test]
fn what_recovery_finds_resolved_is_not_prepared_again_after_a_power_cut() -> Result<()> {
    let attach = async |disk: &SimDisk| Hosted::attach(&Tensor::open(disk.tiny_location("t")).await?).await;
    block_on(async {
        let original = SimDisk::new(0);
        let hosted = Hosted::attach(&build(original.tiny_location("t"), KINDS[0]).await?).await?;
        hosted.write(&7, async |txn| txn.set([0, 0], 7).await).await?;
        hosted.prepare(&7).await?;
        // Each step gets several power cuts, as only some lose both copies of the head.
        for seed in 0.. {
            let disk = original.duplicate(seed);
            let hosted = attach(&disk).await?;
            disk.inject(seed / 8, Fault::Kill);
            if hosted.commit(&7).await.is_ok() {
                break;
            }
            let waiting = attach(&disk).await?.prepared().await?;
            disk.cut_power();
            assert_eq!(attach(&disk).await?.prepared().await?, waiting, "seed {seed}");
        }
        Ok(())
    })
}
