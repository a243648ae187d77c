//! A tensor of format 1 that is resized into format 2, or overwritten, is wholly old or wholly new after any crash.

use blocktensor::{
    DType, Group, Member, Result, Schema, Tensor, block_on,
    ndarray::{ArrayD, array},
    testing::{Fault, SimDisk},
};

use crate::fixture::no_memory;

const FOLDER: &str = "store";

/// The values of the lone tensor, or those of the group's.
async fn values(disk: &SimDisk) -> Result<ArrayD<i32>> {
    let (view, report) = match Member::open_with(disk.tiny_location(FOLDER), no_memory()).await? {
        Member::Group(group) => (group.view("X").await?, group.verify().await?),
        _ => {
            let tensor = Tensor::open(disk.tiny_location(FOLDER)).await?;
            (tensor.view(), tensor.verify().await?)
        }
    };
    assert!(report.is_sound(), "{report:?}");
    view.read().await
}

/// `change` must add a column of sevens.
async fn stop_at_every_step(change: impl AsyncFn(&SimDisk) -> Result<()>) -> Result<()> {
    let old = array![[1, 2], [3, 4]].into_dyn();
    let new = array![[1, 2, 7], [3, 4, 7]].into_dyn();
    for schema in [Schema::dense(DType::I32, [2, 2])?, Schema::sparse(DType::I32, [2, 2])?] {
        let original = SimDisk::new(0);
        let tensor = Tensor::create(original.tiny_location(FOLDER), schema.with_block_size(2)?).await?;
        tensor.write(&old).await?;
        drop(tensor);
        for fault in [Fault::PowerCut, Fault::Kill, Fault::Io] {
            for step in 0.. {
                let disk = original.duplicate(step);
                disk.inject(step, fault);
                let is_done = change(&disk).await.is_ok();
                let has_struck = disk.clear_faults().is_empty();
                disk.cut_power();
                let found = values(&disk).await?;
                assert!(found == new || (found == old && !is_done), "{fault:?} at {step}: {found}");
                if !has_struck {
                    assert!(is_done && step > 2, "{fault:?} at {step}");
                    break;
                }
            }
        }
    }
    Ok(())
}

#[test]
fn an_append_along_a_later_axis_lands_whole_or_not_at_all() -> Result<()> {
    block_on(stop_at_every_step(async |disk| {
        let tensor = Tensor::open_with(disk.tiny_location(FOLDER), no_memory()).await?;
        tensor.append_along(1, &array![[7], [7]]).await.map(drop)
    }))
}

#[test]
fn a_tensor_is_overwritten_by_a_tensor_or_a_group_whole_or_not_at_all() -> Result<()> {
    let values = array![[1, 2, 7], [3, 4, 7]];
    let schema = Schema::dense(DType::I32, [2, 3])?;
    let options = no_memory().with_overwrite(true);
    block_on(stop_at_every_step(async |disk| {
        let mut new = Tensor::build(disk.tiny_location(FOLDER), schema.clone(), options.clone()).await?;
        new.write(.., &values).await?;
        new.finish().await.map(drop)
    }))?;
    block_on(stop_at_every_step(async |disk| {
        let mut new = Group::build(disk.tiny_location(FOLDER), options.clone()).await?;
        new.create_tensor("X", schema.clone()).await?.write(.., &values).await?;
        new.finish().await.map(drop)
    }))
}
