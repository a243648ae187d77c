//! A disk that fills and stays full, and what keeps it from filling.

use std::io;

use blocktensor::{
    Budget, DType, Duplicates, ErrorKind, Location, Options, Result, Schema, Tensor, block_on, s,
    testing::{Fault, SimDisk},
};
use futures::TryStreamExt;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::fixture::{self, FOLDER, KINDS, values};

const MIB: u64 = 1 << 20;

/// A tensor of ones with a row for each MiB, in tiles of 16 KiB.
async fn create(disk: &SimDisk, rows: u64) -> Result<Tensor<u64>> {
    let schema = Schema::dense(DType::U64, [rows, MIB / 8])?.with_tile([1, 2048])?;
    let mut new = Tensor::build(disk.location(FOLDER), schema, Options::default()).await?;
    new.fill(.., 1).await?;
    new.finish().await
}

/// Leaves no byte free, under the disk's size or under a quota.
fn fill(disk: &SimDisk, is_quota: bool) {
    let limit = Some(disk.used());
    if is_quota { disk.set_quota(limit) } else { disk.set_capacity(limit) }
}

#[track_caller]
fn assert_no_space<T>(outcome: Result<T>) {
    let error = outcome.err().unwrap();
    let kinds = [io::ErrorKind::StorageFull, io::ErrorKind::QuotaExceeded];
    assert!(error.io_error().is_some_and(|cause| kinds.contains(&cause.kind())), "{error}");
}

#[test]
fn data_can_leave_a_full_disk() -> Result<()> {
    block_on(async {
        for is_quota in [false, true] {
            let disk = SimDisk::new(1);
            let tensor =
                Tensor::<u64>::create(disk.location(FOLDER), Schema::sparse(DType::U64, [100, 100])?).await?;
            tensor.fill(3).await?;
            fill(&disk, is_quota);
            // So small that the sort for a transpose spills.
            let options = Options::default().with_budget(Budget::new(16 << 10));
            let snapshot = Tensor::<u64>::open_with(disk.location(FOLDER), options).await?.snapshot().await?;
            assert_eq!(
                snapshot
                    .transpose([1, 0])?
                    .coo_batches()
                    .try_fold(0, async |count, batch| Ok(count + batch.len()))
                    .await?,
                10_000
            );
            assert_eq!(snapshot.copy_to(Location::memory(), tensor.schema()).await?.nonzeros(), 10_000);
            assert!(tensor.verify().await?.is_sound());
        }
        Ok(())
    })
}

#[test]
fn a_write_that_finds_no_room_changes_nothing_and_dropping_a_version_makes_some() -> Result<()> {
    block_on(async {
        for (is_quota, has_holes) in [(false, true), (false, false), (true, true), (true, false)] {
            let disk = SimDisk::new(2);
            disk.set_holes(has_holes);
            let tensor = create(&disk, 3).await?;
            tensor.tag("large", 1).await?;
            tensor.fill(2).await?;
            tensor.tag("kept", 2).await?;
            // This puts both versions in one segment, from which only holes can free one without room for the other.
            if has_holes {
                tensor.compact().await?;
            }
            fill(&disk, is_quota);
            assert_no_space(tensor.fill(3).await);
            fill(&disk, is_quota);
            let full = disk.used();
            for _ in 0..3 {
                assert_no_space(tensor.fill(3).await);
                assert_no_space(tensor.slice(s![0, ..9000])?.fill(3).await);
                assert_eq!((tensor.version(), tensor.get([0, 0]).await?), (2, 2));
            }
            assert_eq!(disk.used(), full);

            tensor.remove_tag("large").await?;
            tensor.compact().await?;
            assert!(disk.used() < 3 * MIB + MIB / 8, "{}", disk.used());
            tensor.remove_tag("kept").await?;
            fill(&disk, is_quota);
            tensor.resize(0).await?;
            // It needs the room of a version that nobody has asked to drop.
            tensor.append(&blocktensor::ndarray::Array2::from_elem((2, MIB as usize / 8), 4)).await?;
            assert!(tensor.get([1, 9]).await? == 4 && tensor.verify().await?.is_sound());
        }
        Ok(())
    })
}

#[test]
fn endless_small_writes_never_fill_a_disk_of_two_and_a_half_times_the_tensor() -> Result<()> {
    block_on(async {
        for (is_quota, has_holes) in [(false, true), (false, false), (true, true)] {
            let disk = SimDisk::new(3);
            disk.set_holes(has_holes);
            let limit = 2 * MIB * 5 / 2;
            if is_quota {
                disk.set_quota(Some(limit))
            } else {
                disk.set_capacity(Some(limit))
            }
            let tensor = create(&disk, 2).await?;
            let mut expected = tensor.read().await?;
            let mut rng = StdRng::seed_from_u64(1);
            for value in 2..1200 {
                let coord = [rng.random_range(0..2), rng.random_range(0..MIB / 8)];
                tensor.set(coord, value).await?;
                expected[coord.map(|index| index as usize)] = value;
                // A quota shows only when it is reached.
                assert!(is_quota || disk.used() < limit * 9 / 10, "{} after {value}", disk.used());
            }
            assert!(tensor.stats().bytes_written > 4 * limit && tensor.verify().await?.is_sound());
            assert_eq!(tensor.read().await?, expected);
        }
        Ok(())
    })
}

#[test]
fn making_room_can_be_stopped_at_any_step_and_spares_a_snapshot() -> Result<()> {
    block_on(async {
        for kind in KINDS {
            let original = fixture::disk(kind).await?;
            let tensor = Tensor::<i32>::open(original.location(FOLDER)).await?;
            tensor.tag("first", 1).await?;
            for _ in 0..6 {
                tensor.write(&values(9)).await?;
                tensor.write(&values(2)).await?;
            }
            fill(&original, false);
            for skip in 0.. {
                let disk = original.duplicate(skip);
                let tensor = fixture::open(&disk).await?;
                disk.set_capacity(None);
                let snapshot = tensor.snapshot_at(4).await?;
                fill(&disk, false);
                disk.inject(skip, [Fault::PowerCut, Fault::Kill][skip as usize % 2]);
                let outcome = tensor.write(&values(3)).await;
                if !disk.clear_faults().is_empty() {
                    outcome?;
                    assert_eq!(snapshot.read().await?, values(9));
                    break;
                }
                let reopened = fixture::open(&disk).await?;
                let found = reopened.read().await?;
                assert!(found == values(3) || (outcome.is_err() && found == values(2)), "step {skip}");
                assert_eq!(reopened.snapshot_at("first").await?.read().await?, values(1));
                assert!(reopened.verify().await?.is_sound(), "step {skip}");
            }
        }
        Ok(())
    })
}

#[test]
fn compaction_never_leaves_a_store_larger_even_if_all_versions_are_kept() -> Result<()> {
    block_on(async {
        for commits in [0, 1, 30, 300] {
            let disk = SimDisk::new(commits);
            let schema = Schema::dense(DType::U8, [4096])?.with_tile([8])?;
            let tensor = Tensor::<u8>::create(disk.tiny_location(FOLDER), schema).await?;
            tensor.set_keep_versions(None).await?;
            tensor.fill(1).await?;
            for commit in 0..commits {
                let places = [commit * 997 % 4096, commit * 13 % 4096];
                tensor.write_coo(&[places], &[2, 3], Duplicates::Last).await?;
            }
            for _ in 0..3 {
                let before = disk.used();
                tensor.compact().await?;
                assert!(disk.used() <= before, "{commits} commits: from {before} to {}", disk.used());
            }
            assert_eq!(tensor.snapshot_at(2).await?.get([0]).await?, 1);
        }
        Ok(())
    })
}

#[test]
fn an_ordinary_commit_removes_what_a_killed_writer_left_and_not_what_a_living_one_has_staged() -> Result<()> {
    block_on(async {
        let disk = SimDisk::new(4);
        let open = || Tensor::<u64>::open(disk.location(FOLDER));
        let tensor =
            Tensor::<u64>::create(disk.location(FOLDER), Schema::dense(DType::U64, [2 * MIB])?).await?;
        let mut txn = tensor.begin().await?;
        txn.fill(.., 1).await?;
        open().await?.set_attribute("unit", "K").await?;
        assert!(disk.used() > 12 * MIB);
        disk.kill();
        open().await?.set([0], 2).await?;
        assert!(disk.used() < MIB, "{}", disk.used());
        Ok(())
    })
}

#[test]
fn a_version_that_has_gone_is_not_called_damaged_when_the_head_cannot_be_read() -> Result<()> {
    block_on(async {
        for skip in 0.. {
            let disk = SimDisk::new(6);
            let schema = Schema::dense(DType::U64, [8])?;
            let writer = Tensor::<u64>::create(disk.tiny_location(FOLDER), schema).await?;
            writer.fill(1).await?;
            fill(&disk, false);
            let snapshot = Tensor::<u64>::open(disk.tiny_location(FOLDER)).await?.snapshot().await?;
            disk.set_capacity(None);
            writer.fill(2).await?;
            writer.compact().await?;

            disk.inject(skip, Fault::Kill);
            let error = snapshot.get([0]).await.unwrap_err();
            let struck = disk.clear_faults().is_empty();
            if !struck {
                assert_eq!(error.kind(), ErrorKind::Outdated, "{error}");
                break;
            }
            assert_eq!(error.kind(), ErrorKind::Io, "{error}");
        }
        Ok(())
    })
}

#[test]
fn many_tags_take_little_space() -> Result<()> {
    block_on(async {
        let disk = SimDisk::new(5);
        let tensor = Tensor::<u64>::create(disk.location(FOLDER), Schema::dense(DType::U64, [8])?).await?;
        for tag in 0..400 {
            tensor.tag(&format!("{tag:x<200}"), 1).await?;
            assert!(disk.used() < 5 * MIB);
        }
        assert!(tensor.stats().bytes_written > 15 * MIB && tensor.tags().await?.len() == 400);
        Ok(())
    })
}
