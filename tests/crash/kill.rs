//! On the real disk: a writing process is killed at random moments, and every commit that it reported is there.

use std::{thread, time::Duration};

use blocktensor::{DType, Schema, Tensor, block_on, ndarray::Array2, s};

use crate::{
    child::{Child, Job, this_test},
    world::{Dice, Verdict},
};

const COLUMNS: usize = 300;

/// Commit `n` appends row `n`, full of `n`, and writes `n` over all of row 0.
async fn write_until_killed(job: Job) -> Verdict {
    let tensor = Tensor::<u64>::open(&job.folder).await?;
    loop {
        let mut txn = tensor.begin().await?;
        let number = txn.shape()[0];
        txn.append(&Array2::from_elem((1, COLUMNS), number)).await?;
        txn.fill(s![0], number).await?;
        txn.commit().await?;
        // This fails, and so ends the process, if the parent has gone.
        job.say(number);
        if number % 5 == 0 {
            tensor.compact().await?;
        }
    }
}

#[test]
fn a_killed_process_loses_no_commit_that_it_reported() -> Verdict {
    if let Some(job) = Job::take() {
        return tokio::runtime::Builder::new_current_thread().build()?.block_on(write_until_killed(job));
    }
    let mut dice = Dice::new(0, &[]);
    for schema in [Schema::dense, Schema::sparse] {
        let parent = tempfile::tempdir()?;
        let folder = parent.path().join("tensor");
        block_on(Tensor::<u64>::create(
            &folder,
            schema(DType::U64, [1, COLUMNS as u64])?.with_block_size(128)?,
        ))?;
        for _ in 0..12 {
            let mut child = Child::spawn(&this_test!(), &folder, "writer");
            let first = child.hear();
            thread::sleep(Duration::from_micros(dice.below(256) as u64 * 150));
            let reported: u64 = child.kill().pop().unwrap_or(first).parse()?;

            let tensor = block_on(Tensor::<u64>::open(&folder))?;
            let newest = tensor.shape()[0] - 1;
            assert!([reported, reported + 1].contains(&newest), "found {newest} after {reported}");
            for (row, values) in block_on(tensor.read())?.outer_iter().enumerate() {
                assert!(
                    values.iter().all(|&value| value == if row == 0 { newest } else { row as u64 }),
                    "row {row}"
                );
            }
            assert!(block_on(tensor.verify())?.is_sound());
        }
    }
    Ok(())
}
