//! What a sync sends and refuses, what a diff lists and reads, and what a repair says.

use std::{fs, path::Path};

use blocktensor::{
    DType, Error, ErrorKind, Group, Location, Options, Result, Schema, Tensor, TextSchema, block_on,
    ndarray::{Array2, array},
    replica::{self, SyncOptions},
    s,
};
use futures::TryStreamExt;
use tempfile::tempdir;

const SIDE: usize = 512;
const TILE_BYTES: u64 = 16 * 16 * 4;

fn schema() -> Result<Schema> {
    Schema::dense(DType::I32, [SIDE as u64; 2])?.with_tile([16, 16])
}

fn ramp() -> Array2<i32> {
    Array2::from_shape_fn([SIDE; 2], |(row, column)| (row * SIDE + column + 1) as i32)
}

/// It has 1,024 blocks, and is at version 2.
async fn filled(location: impl Into<Location>) -> Result<Tensor<i32>> {
    let tensor = Tensor::create(location, schema()?).await?;
    tensor.write(&ramp()).await?;
    Ok(tensor)
}

async fn versions(location: &Location) -> Result<Vec<u64>> {
    Tensor::<i32>::open(location).await?.log().map_ok(|commit| commit.version).try_collect().await
}

async fn refusal(source: &Location, target: &Location) -> String {
    let error = replica::sync(source, target).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists, "{error}");
    error.to_string()
}

fn places<const N: usize>() -> [Location; N] {
    std::array::from_fn(|_| Location::memory())
}

#[test]
fn after_one_element_is_set_and_the_source_compacted_a_sync_writes_kilobytes() -> Result<()> {
    block_on(async {
        let [source, target] = places();
        let tensor = filled(&source).await?;
        assert_eq!(replica::sync(&source, &target).await?.bytes, 1024 * TILE_BYTES);
        let copy = Tensor::<i32>::open(&target).await?;
        let before = copy.bytes_on_disk().await?;

        tensor.set([300, 7], -1).await?;
        tensor.compact().await?;
        let sent = replica::sync(&source, &target).await?;
        assert_eq!((sent.version, sent.versions, sent.blocks, sent.bytes), (3, 1, 1, TILE_BYTES));
        assert!(copy.bytes_on_disk().await? - before <= 16 << 10);
        assert_eq!(copy.refresh().await?, 3);
        assert_eq!((copy.fingerprint(), copy.get([300, 7]).await?), (tensor.fingerprint(), -1));
        Ok(())
    })
}

#[test]
fn a_replica_has_the_versions_times_tags_and_retention_of_its_source() -> Result<()> {
    block_on(async {
        let [source, target] = places();
        let tensor = filled(&source).await?;
        tensor.tag("full", 2).await?;
        tensor.set_keep_versions(Some(2)).await?;
        for value in 1..=4 {
            tensor.set([0, 0], -value).await?;
        }
        assert_eq!(replica::sync(&source, &target).await?.blocks, 1024 + 4);
        let copy = Tensor::<i32>::open(&target).await?;
        assert_eq!(copy.log().try_collect::<Vec<_>>().await?, tensor.log().try_collect::<Vec<_>>().await?);
        assert_eq!((copy.tags().await?, copy.keep_versions().await?), (tensor.tags().await?, Some(2)));

        // What the replica has dropped comes back only if it must be retained.
        copy.compact().await?;
        assert_eq!(replica::sync(&source, &target).await?.versions, 0);
        tensor.tag("old", 3).await?;
        tensor.remove_tag("full").await?;
        assert_eq!(replica::sync(&source, &target).await?.blocks, 1);
        assert_eq!(copy.snapshot_at("old").await?.get([0, 0]).await?, -1);
        tensor.compact().await?;
        replica::sync(&source, &target).await?;
        assert_eq!(versions(&target).await?, [6, 5, 3]);
        Ok(())
    })
}

#[test]
fn a_member_that_is_renamed_or_copied_is_not_sent_again() -> Result<()> {
    block_on(async {
        let [source, target, fresh] = places();
        let group = Group::create(&source).await?;
        group.create_tensor::<i32>("X", schema()?).await?.write(&ramp()).await?;
        replica::sync(&source, &target).await?;
        group.rename("X", "layers/raw").await?;
        let mut txn = group.begin().await?;
        txn.copy("layers/raw", "layers/again").await?;
        txn.commit().await?;
        group.compact().await?;
        assert_eq!(replica::sync(&source, &target).await?.blocks, 0);
        assert_eq!(replica::sync(&source, &fresh).await?.blocks, 1024);
        assert_eq!(
            Group::open(&target).await?.view::<i32>("layers/again").await?.read().await?,
            ramp().into_dyn()
        );
        Ok(())
    })
}

#[test]
fn a_sync_refuses_to_lose_anything_of_the_target_until_it_is_forced() -> Result<()> {
    block_on(async {
        let [source, target, other] = places();
        let tensor = filled(&source).await?;
        filled(&other).await?;
        assert!(refusal(&source, &other).await.contains("is not a replica"));
        assert_eq!(replica::sync(&source, &source).await.unwrap_err().kind(), ErrorKind::InvalidInput);

        replica::sync(&source, &target).await?;
        let copy = Tensor::<i32>::open(&target).await?;
        copy.tag("mine", 1).await?;
        assert!(refusal(&source, &target).await.contains("a tag of its own, \"mine\""));
        copy.remove_tag("mine").await?;

        copy.set([0, 0], -1).await?;
        // Whether the source is behind, at the same number, or has long dropped that.
        for value in 0..4 {
            assert!(refusal(&source, &target).await.contains("has commits that"));
            tensor.set([1, 1], value).await?;
            tensor.compact().await?;
        }
        assert_eq!((copy.refresh().await?, copy.get([0, 0]).await?), (3, -1));

        replica::sync_with(&source, &target, SyncOptions::default().with_force(true)).await?;
        assert_eq!(copy.refresh().await.unwrap_err().kind(), ErrorKind::Outdated);
        assert_eq!(Tensor::<i32>::open(&target).await?.fingerprint(), tensor.fingerprint());
        Ok(())
    })
}

#[test]
fn the_two_can_change_roles_and_a_source_that_went_back_is_noticed() -> Result<()> {
    block_on(async {
        let [first, second, old, restored] = places();
        let advance = async |location: &Location, commits| {
            let tensor = Tensor::<i32>::open(location).await?;
            for _ in 0..commits {
                tensor.set([0, 0], -(tensor.version() as i32)).await?;
            }
            tensor.compact().await
        };
        filled(&first).await?;
        replica::sync(&first, &old).await?;
        advance(&first, 2).await?;
        replica::sync(&first, &second).await?;
        advance(&second, 3).await?;
        assert_eq!(replica::sync(&second, &first).await?.blocks, 1);
        advance(&first, 3).await?;
        assert_eq!(replica::sync(&first, &second).await?.version, 10);

        // It has higher numbers, and no record of the versions that it never had.
        replica::sync(&old, &restored).await?;
        advance(&restored, 20).await?;
        assert!(refusal(&restored, &second).await.contains("has commits that"));
        Ok(())
    })
}

/// Flips a bit of the first element of the ramp that has this value.
fn damage(folder: &Path, value: i32) -> Result<()> {
    let pattern = [value.to_le_bytes(), (value + 1).to_le_bytes()].concat();
    for file in fs::read_dir(folder)? {
        let path = file?.path();
        let mut bytes = fs::read(&path)?;
        if let Some(at) = bytes.windows(pattern.len()).position(|window| window == pattern) {
            bytes[at] ^= 1;
            return Ok(fs::write(path, bytes)?);
        }
    }
    Err(Error::new(ErrorKind::NotFound, format_args!("no file holds {value}")))
}

#[test]
fn damage_is_named_by_region_never_synced_and_repaired_under_an_open_handle() -> Result<()> {
    block_on(async {
        let folder = tempdir()?;
        let source = folder.path().join("source");
        let [target, late] = places();
        let tensor = filled(&source).await?;
        replica::sync(&source, &target).await?;
        damage(&source, ramp()[[20, 40]])?;

        let found = tensor.verify().await?.damage;
        assert_eq!((found.len(), found[0].regions()), (1, &[vec![16..32, 32..48]][..]));
        assert!(found[0].message().starts_with("region [16:32, 32:48]: block"), "{found:?}");
        assert_eq!(replica::sync(&source, &late).await.unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(Tensor::<i32>::open(&late).await.unwrap_err().kind(), ErrorKind::NotFound);

        let report = replica::repair(&source, &target).await?;
        assert_eq!((report.repaired, report.bytes, report.is_sound()), (1, TILE_BYTES, true));
        assert_eq!(tensor.read().await?, ramp().into_dyn());
        assert_eq!(tensor.version(), 2);
        Ok(())
    })
}

#[test]
fn a_lost_head_goes_back_to_the_version_of_a_replica_but_not_of_a_stranger() -> Result<()> {
    block_on(async {
        let folder = tempdir()?;
        let [target, stranger] = places();
        let tensor = filled(folder.path()).await?;
        replica::sync(folder.path(), &target).await?;
        for value in 0..3 {
            tensor.set([0, 0], -value).await?;
        }
        tensor.compact().await?;
        Tensor::<i32>::create(&stranger, schema()?).await?.fill(7).await?;
        fs::remove_file(folder.path().join("head"))?;

        assert_eq!(
            replica::repair(folder.path(), &stranger).await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        assert_eq!(replica::repair(folder.path(), &target).await?.rolled_back_to, Some(2));
        assert_eq!(Tensor::<i32>::open(folder.path()).await?.read().await?, ramp().into_dyn());
        Ok(())
    })
}

#[test]
fn a_copy_of_the_files_can_start_a_replica() -> Result<()> {
    block_on(async {
        let [source, target] = [tempdir()?, tempdir()?];
        let tensor = filled(source.path()).await?;
        for file in fs::read_dir(source.path())? {
            let file = file?;
            fs::copy(file.path(), target.path().join(file.file_name()))?;
        }
        for commits in [1, 3] {
            for _ in 0..commits {
                tensor.set([0, 0], -(tensor.version() as i32)).await?;
            }
            tensor.compact().await?;
            assert_eq!(replica::sync(source.path(), target.path()).await?.blocks, 1);
        }
        Ok(())
    })
}

#[test]
fn force_leaves_a_folder_of_other_files_alone() -> Result<()> {
    block_on(async {
        let source = Location::memory();
        filled(&source).await?;
        for name in ["head", "notes.txt"] {
            let folder = tempdir()?;
            fs::write(folder.path().join(name), "mine")?;
            assert!(
                replica::sync_with(&source, folder.path(), SyncOptions::default().with_force(true))
                    .await
                    .is_err()
            );
            assert_eq!(fs::read_dir(folder.path())?.count(), 1);
            assert_eq!(fs::read(folder.path().join(name))?, b"mine");
        }
        Ok(())
    })
}

#[test]
fn a_diff_of_two_stores_reads_only_the_blocks_that_differ() -> Result<()> {
    block_on(async {
        let [source, target] = places();
        let tensor = filled(&source).await?;
        replica::sync(&source, &target).await?;
        tensor.slice(s![15..17, ..3])?.fill(0).await?;

        let [old, new] =
            [Tensor::<i32>::open(&target).await?, Tensor::open_with(&source, Options::default()).await?];
        let differences = replica::diff(&old, &new).await?;
        assert_eq!((differences.len(), &*differences[0].path, differences[0].elements), (1, "", Some(6)));
        assert_eq!((old.stats().blocks_read, new.stats().blocks_read), (2, 2));
        assert_eq!(replica::diff(&old, &new.snapshot_at(2).await?).await?, []);
        Ok(())
    })
}

#[test]
fn a_diff_counts_elements_across_shapes_kinds_and_text() -> Result<()> {
    block_on(async {
        let group = Group::create(Location::memory()).await?;
        let dense = group.create_tensor::<i32>("dense", Schema::dense(DType::I32, [2, 2])?).await?;
        let sparse = group.create_tensor::<i32>("sparse", Schema::sparse(DType::I32, [2, 2])?).await?;
        let names = group.create_text("names", TextSchema::new([0])?).await?;
        group.create_tensor::<f32>("gone", Schema::dense(DType::F32, [2, 2])?).await?;
        dense.write(&array![[1, 0], [3, 4]]).await?;
        sparse.write(&array![[1, 0], [3, 4]]).await?;
        names.append(&["a", "b", ""]).await?;
        assert_eq!(replica::diff(&dense, &sparse).await?, []);
        assert_eq!(replica::diff(&dense, &group.tensor::<f32>("gone").await?).await?[0].elements, None);

        let before = group.snapshot().await?;
        dense.append_along(1, &array![[5], [0]]).await?;
        dense.set_attribute("unit", "K").await?;
        names.write(s![1..], &["B", "c"]).await?;
        names.append(&["d"]).await?;
        group.rename("gone", "moved").await?;
        let listed = replica::diff(&before, &group).await?;
        let summary =
            listed.iter().map(|one| (&*one.path, one.old.is_some(), one.new.is_some(), one.elements));
        let expected = [
            ("dense", true, true, Some(1)),
            ("gone", true, false, None),
            ("moved", false, true, None),
            ("names", true, true, Some(3)),
        ];
        assert_eq!(summary.collect::<Vec<_>>(), expected);
        assert_eq!(listed[0].attributes, ["unit"]);
        Ok(())
    })
}
