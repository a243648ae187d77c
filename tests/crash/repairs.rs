//! Any damage to one file can be repaired from a current replica, and no repair makes anything worse.

use std::path::PathBuf;

use blocktensor::{
    ErrorKind, Group, Result, block_on,
    replica::{self, RepairReport},
    testing::{Fault, SimDisk},
};

use crate::{
    fixture::no_memory,
    group_world::{Content, FOLDER, Verdict},
    replicas::{
        REPLICA, TROUBLES, fingerprints, open, race, run_into, scene, state_of, steps, sync, write_rows,
    },
};

async fn repair(disk: &SimDisk, folder: &str, from: &str) -> Result<RepairReport> {
    replica::repair_with(
        disk.tiny_location(folder),
        disk.tiny_location(from),
        replica::RepairOptions::default().with_options(no_memory()),
    )
    .await
}

async fn synced_scene(seed: u64) -> Verdict<SimDisk> {
    let disk = scene(seed).await?;
    // So that the replica reclaims none of the versions that the source still has.
    open(&disk, FOLDER).await?.set_keep_versions(None).await?;
    sync(&disk).await?;
    Ok(disk)
}

/// A copy of the disk for each way to harm one file: deleted, cut, or with one bit flipped in every `spacing` bytes.
fn harmed(scene: &SimDisk, folder: &str, spacing: usize) -> Result<Vec<(String, SimDisk)>> {
    let mut harmed = Vec::new();
    for path in scene.list(folder)? {
        let bytes = scene.read(&path)?;
        let used = bytes.iter().rposition(|&byte| byte != 0).unwrap_or(0);
        let mut contents = vec![("deleted".to_owned(), None)];
        contents
            .extend([0, used / 2, used].map(|len| (format!("cut to {len}"), Some(bytes[..len].to_vec()))));
        for at in (0..bytes.len()).filter(|&at| bytes[at] != 0).step_by(spacing) {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            contents.push((format!("flipped at {at}"), Some(flipped)));
        }
        for (harm, contents) in contents {
            let disk = scene.duplicate(0);
            contents.map_or_else(|| disk.remove(&path), |bytes| disk.write(&path, bytes))?;
            harmed.push((format!("{} {harm}", path.display()), disk));
        }
    }
    Ok(harmed)
}

async fn is_sound(disk: &SimDisk, folder: &str) -> bool {
    async { open(disk, folder).await?.verify().await }.await.is_ok_and(|report| report.is_sound())
}

fn check_any_file(seed: u64, folder: &str, from: &str) -> Verdict {
    block_on(async {
        let scene = synced_scene(seed).await?;
        let expected = state_of(&scene, folder).await?;
        let versions = fingerprints(scene.tiny_location(folder)).await?;
        let mut repairs = 0;
        for (harm, disk) in harmed(&scene, folder, 67)? {
            println!("{harm}");
            let was_sound = is_sound(&disk, folder).await;
            let report = repair(&disk, folder, from).await?;
            assert!(report.is_sound() && (report.repaired == 0) == was_sound, "{harm}: {report:?}");
            repairs += usize::from(!was_sound);
            disk.cut_power();
            assert_eq!(state_of(&disk, folder).await?, expected, "{harm}");
            assert_eq!(fingerprints(disk.tiny_location(folder)).await?, versions, "{harm}");

            // The two are still source and replica.
            write_rows(&disk, FOLDER, 1, 7).await?;
            assert_eq!(sync(&disk).await?.blocks, 1, "{harm}");
        }
        assert!(repairs > 50, "{repairs}");
        Ok(())
    })
}

#[test]
fn a_store_with_any_one_file_deleted_cut_or_flipped_is_repaired_from_its_replica() -> Verdict {
    check_any_file(1, FOLDER, REPLICA)
}

#[test]
fn a_replica_with_any_one_file_deleted_cut_or_flipped_is_repaired_from_its_source() -> Verdict {
    check_any_file(4, REPLICA, FOLDER)
}

fn segments(disk: &SimDisk) -> Result<Vec<PathBuf>> {
    let mut files = disk.list(FOLDER)?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "seg"));
    Ok(files)
}

#[test]
fn a_store_that_has_only_its_head_left_is_repaired() -> Verdict {
    block_on(async {
        let disk = synced_scene(5).await?;
        let expected = state_of(&disk, FOLDER).await?;
        segments(&disk)?.iter().try_for_each(|path| disk.remove(path))?;
        let report = repair(&disk, FOLDER, REPLICA).await?;
        assert!(report.is_sound() && report.tags_replaced && report.rolled_back_to.is_none(), "{report:?}");
        assert_eq!(state_of(&disk, FOLDER).await?, expected);
        Ok(())
    })
}

/// The content of each version that can be read whole.
async fn readable(disk: &SimDisk, newest: u64) -> Vec<Option<Content>> {
    let mut contents = Vec::new();
    for number in newest.saturating_sub(5)..=newest {
        let read = async { Content::of(&open(disk, FOLDER).await?.snapshot_at(number).await?).await };
        contents.push(Box::pin(read).await.ok());
    }
    contents
}

#[test]
fn a_repair_from_an_old_replica_or_a_stranger_invents_nothing_and_leaves_the_rest_to_a_better_one() -> Verdict
{
    block_on(async {
        let scene = scene(1).await?;
        replica::sync(scene.tiny_location(FOLDER), scene.tiny_location("current")).await?;
        Group::create(scene.tiny_location("stranger")).await?;
        for round in 20..32 {
            write_rows(&scene, "stranger", 24, round).await?;
        }
        let expected = state_of(&scene, FOLDER).await?;
        let newest = open(&scene, FOLDER).await?.version();
        let versions = readable(&scene, newest).await;

        let mut outcomes = [0, 0];
        for (harm, disk) in harmed(&scene, FOLDER, 199)?.into_iter().filter(|(harm, _)| harm.contains(".seg"))
        {
            println!("{harm}");
            let before = readable(&disk, newest).await;
            for from in ["stranger", REPLICA] {
                let report = repair(&disk, FOLDER, from).await?;
                assert!(!report.is_sound() || is_sound(&disk, FOLDER).await, "{harm}: {report:?}");
                outcomes[usize::from(report.is_sound())] += usize::from(report.repaired > 0);
                for ((found, before), right) in
                    readable(&disk, newest).await.iter().zip(&before).zip(&versions)
                {
                    // A lost page of the log may bring back a version that had been dropped.
                    let is_as_before = found.is_none() && before.is_none();
                    assert!(found == right || is_as_before || right.is_none(), "{harm}, from {from}");
                }
            }
            assert!(repair(&disk, FOLDER, "current").await?.is_sound(), "{harm}");
            assert_eq!(state_of(&disk, FOLDER).await?, expected, "{harm}");
        }
        assert!(outcomes[1] > 0, "{outcomes:?}");
        Ok(())
    })
}

/// One with a segment of blocks missing, one without the segment of its newest commit, and one without its head.
async fn damaged_scenes() -> Verdict<(SimDisk, [SimDisk; 3])> {
    let scene = synced_scene(1).await?;
    let without = |path: &PathBuf| {
        let disk = scene.duplicate(0);
        disk.remove(path).map(|()| disk)
    };
    let mut found = [None, None];
    for path in segments(&scene)? {
        let disk = without(&path)?;
        if !is_sound(&disk, FOLDER).await {
            let opens = open(&disk, FOLDER).await.is_ok();
            found[usize::from(!opens)] = Some(disk);
        }
    }
    let [opens, does_not_open] = found.map(Option::unwrap);
    let headless = without(&PathBuf::from(FOLDER).join("head"))?;
    Ok((scene, [opens, does_not_open, headless]))
}

fn check_every_step(damage: usize) -> Verdict {
    block_on(async {
        let (scene, damaged) = damaged_scenes().await?;
        let expected = state_of(&scene, FOLDER).await?;
        for step in steps(if damage == 0 { 1 } else { 3 }) {
            // Most steps are reads, where each kind of trouble does the same.
            let trouble = TROUBLES[(step as usize / 2 + damage) % 3](step);
            let disk = damaged[damage].duplicate(step);
            let (struck, _) = run_into(&disk, trouble, repair(&disk, FOLDER, REPLICA)).await;
            if struck {
                let is_still_there =
                    open(&disk, FOLDER).await.err().is_none_or(|error| error.kind() == ErrorKind::Corrupt);
                assert!(is_still_there, "{trouble:?}");
                assert!(repair(&disk, FOLDER, REPLICA).await?.is_sound(), "{trouble:?}");
            }
            assert_eq!(state_of(&disk, FOLDER).await?, expected, "{trouble:?}");
            if !struck {
                assert!(step > 20);
                break;
            }
        }
        Ok(())
    })
}

#[test]
fn a_repair_of_blocks_that_is_stopped_at_any_step_can_be_run_again() -> Verdict {
    check_every_step(0)
}

#[test]
fn a_repair_of_the_newest_commit_that_is_stopped_at_any_step_can_be_run_again() -> Verdict {
    check_every_step(1)
}

#[test]
fn a_repair_of_the_head_that_is_stopped_at_any_step_can_be_run_again() -> Verdict {
    check_every_step(2)
}

#[test]
fn a_repair_succeeds_whenever_its_source_is_written_to_and_compacted() -> Verdict {
    let (scene, [damaged, ..]) = block_on(damaged_scenes())?;
    let expected = block_on(state_of(&scene, FOLDER))?;
    let intruder = async |disk: SimDisk| {
        write_rows(&disk, REPLICA, 24, 8).await?;
        open(&disk, REPLICA).await?.compact().await
    };
    race(
        &damaged,
        intruder,
        async |disk| repair(disk, FOLDER, REPLICA).await,
        async |disk, report, _| {
            assert!(report?.is_sound());
            assert_eq!(state_of(disk, FOLDER).await?, expected);
            Ok(())
        },
    )?;
    Ok(())
}

#[test]
fn a_repair_that_cannot_tell_whether_its_source_was_compacted_fails_instead_of_leaving_damage() -> Verdict {
    let (_, [_, damaged, _]) = block_on(damaged_scenes())?;
    // Reading a head takes two operations, so these reach every such read between two steps of the race.
    for skip in [0, 2, 4] {
        let intruder = async move |disk: SimDisk| {
            write_rows(&disk, REPLICA, 24, 8).await?;
            open(&disk, REPLICA).await?.compact().await?;
            disk.inject(skip, Fault::Io);
            Ok(())
        };
        let repair = async |disk: &SimDisk| repair(disk, FOLDER, REPLICA).await;
        race(&damaged, intruder, repair, async |_, outcome, _| {
            match outcome {
                Ok(report) => assert!(report.is_sound(), "{skip}: {report:?}"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Io, "{skip}: {error}"),
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_repair_of_a_lost_head_gives_way_to_another_that_finishes_first() -> Verdict {
    let (_, [.., headless]) = block_on(damaged_scenes())?;
    let intruder = async |disk: SimDisk| {
        repair(&disk, FOLDER, REPLICA).await?;
        open(&disk, FOLDER).await?.set_attribute("meanwhile", true).await
    };
    let repair = async |disk: &SimDisk| repair(disk, FOLDER, REPLICA).await;
    race(&headless, intruder, repair, async |disk, _, has_committed| {
        let state = state_of(disk, FOLDER).await?.unwrap();
        assert_eq!(state.content.0[""].attributes.contains_key("meanwhile"), has_committed);
        Ok(())
    })?;
    Ok(())
}

#[test]
fn a_repair_gives_up_no_version_that_must_be_kept_for_one_that_was_dropped() -> Verdict {
    block_on(async {
        let scene = SimDisk::new(0);
        let group = Group::create(scene.tiny_location(FOLDER)).await?;
        group.set_keep_versions(Some(3)).await?;
        group.tag("first", 1).await?;
        for round in 0..6 {
            group.set_attribute("round", round).await?;
            group.compact().await?;
            if round == 2 {
                sync(&scene).await?;
            }
        }
        replica::sync(scene.tiny_location(FOLDER), scene.tiny_location("current")).await?;
        for (harm, disk) in harmed(&scene, FOLDER, 23)?.into_iter().filter(|(harm, _)| harm.contains(".seg"))
        {
            repair(&disk, FOLDER, REPLICA).await?;
            assert!(repair(&disk, FOLDER, "current").await?.is_sound(), "{harm}");
            let versions = fingerprints(disk.tiny_location(FOLDER)).await?;
            assert!([1, 5, 6, 7].iter().all(|number| versions.contains_key(number)), "{harm}");
        }
        Ok(())
    })
}

#[test]
fn a_repair_keeps_what_another_writer_commits_meanwhile() -> Verdict {
    let scene = block_on(synced_scene(1))?;
    // Only a block of the tagged version holds this value.
    let value = (1000.0f32 + 5.0).to_le_bytes();
    for path in segments(&scene)? {
        let mut bytes = scene.read(&path)?;
        if let Some(at) = bytes.windows(4).position(|window| window == value) {
            bytes[at] ^= 1;
            scene.write(path, bytes)?;
        }
    }
    let intruder = async |disk: SimDisk| {
        let group = open(&disk, FOLDER).await?;
        group.set_attribute("meanwhile", true).await?;
        // It fails if it has to move the damaged block, or if the repair holds the lock.
        drop(group.compact().await);
        Ok(())
    };
    assert!(!block_on(is_sound(&scene, FOLDER)));
    race(
        &scene,
        intruder,
        async |disk| repair(disk, FOLDER, REPLICA).await,
        async |disk, report, has_committed| {
            assert!(report?.is_sound());
            let state = state_of(disk, FOLDER).await?.unwrap();
            assert_eq!(state.content.0[""].attributes.contains_key("meanwhile"), has_committed);
            Ok(())
        },
    )?;
    Ok(())
}

#[test]
fn a_salvage_copies_every_element_outside_the_regions_that_it_lists() -> Verdict {
    block_on(async {
        let scene = synced_scene(1).await?;
        let mut losses = 0;
        for (harm, disk) in harmed(&scene, FOLDER, 67)? {
            let report =
                match replica::salvage(disk.tiny_location(FOLDER), disk.tiny_location("rescued")).await {
                    Err(error) if error.kind() == ErrorKind::Corrupt => {
                        assert!(
                            open(&disk, FOLDER).await.is_err() && state_of(&disk, "rescued").await?.is_none()
                        );
                        continue;
                    }
                    report => report?,
                };
            let original = open(&scene, FOLDER).await?;
            let rescued = state_of(&disk, "rescued").await?.unwrap().content;
            if report.is_sound() {
                assert_eq!(rescued, Content::of(&original).await?, "{harm}");
            } else if rescued.0.contains_key("large") {
                let mut expected =
                    original.snapshot_at(report.version).await?.view::<f32>("large").await?.read().await?;
                let damage = report.damage.iter().filter(|error| error.member() == Some("large"));
                for region in damage.flat_map(|error| error.regions()) {
                    let range = |axis: usize| region[axis].start as usize..region[axis].end as usize;
                    expected.slice_each_axis_mut(|axis| range(axis.axis.0).into()).fill(0.0);
                    losses += 1;
                }
                assert_eq!(
                    open(&disk, "rescued").await?.view::<f32>("large").await?.read().await?,
                    expected,
                    "{harm}"
                );
            }
        }
        assert!(losses > 10, "{losses}");
        Ok(())
    })
}
