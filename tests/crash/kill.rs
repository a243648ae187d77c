//! On the real disk: a writing process is killed at random moments, and every commit that it reported is there.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use blocktensor::{DType, Schema, Tensor, block_on, ndarray::Array2, s};

use crate::world::{Dice, Verdict};

const FOLDER: &str = "CRASH_TEST_TENSOR";
const COLUMNS: usize = 300;

/// The other half of the test below. Commit `n` appends row `n`, full of `n`, and writes `n` over all of row 0.
#[tokio::test]
#[ignore = "runs as a child process"]
async fn write_until_killed() -> Verdict {
    let Some(folder) = env::var_os(FOLDER) else { return Ok(()) };
    let tensor = Tensor::<u64>::open(std::path::Path::new(&folder)).await?;
    loop {
        let mut txn = tensor.begin().await?;
        let number = txn.shape()[0];
        txn.append(&Array2::from_elem((1, COLUMNS), number)).await?;
        txn.fill(s![0], number).await?;
        txn.commit().await?;
        // This fails, and so ends the process, if the parent has gone.
        println!("\ncommitted {number}");
        if number % 5 == 0 {
            tensor.compact().await?;
        }
    }
}

#[test]
fn a_killed_process_loses_no_commit_that_it_reported() -> Verdict {
    let mut dice = Dice::new(0, &[]);
    for schema in [Schema::dense, Schema::sparse] {
        let parent = tempfile::tempdir()?;
        let folder = parent.path().join("tensor");
        block_on(Tensor::<u64>::create(
            &folder,
            schema(DType::U64, [1, COLUMNS as u64])?.with_block_size(128)?,
        ))?;
        for _ in 0..12 {
            let mut child = Command::new(env::current_exe()?)
                .args(["kill::write_until_killed", "--exact", "--ignored", "--nocapture"])
                .env(FOLDER, &folder)
                .stdout(Stdio::piped())
                .spawn()?;
            let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
            let mut reports = lines.filter_map(|line| line.strip_prefix("committed ")?.parse::<u64>().ok());
            let first = reports.next();
            thread::sleep(Duration::from_micros(dice.below(256) as u64 * 150));
            child.kill()?;
            assert_eq!(child.wait()?.code(), None, "the writer ended by itself");
            let reported = reports.last().or(first).unwrap();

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
