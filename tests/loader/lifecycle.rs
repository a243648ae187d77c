//! The background work: where it runs, how far ahead, which version it reads, and how it ends.

use std::{fs, thread::sleep, time::Duration};

use blocktensor::{
    Budget, ErrorKind, Location, Options, Result, Tensor, block_on,
    loader::{Loader, Shuffle},
};
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Builder;

use crate::{ids_of, sorted, table};

#[test]
fn an_epoch_runs_on_either_runtime_with_one_blocking_thread_or_on_none() -> Result<()> {
    let epoch = async || {
        let folder = tempfile::tempdir()?;
        let tensor = table(folder.path().join("table"), [500, 4], Options::default()).await?;
        let loader = Loader::new(&tensor.view(), 16)?.with_shuffle(Shuffle::rows(1))?;
        let batches = loader.with_read_ahead(20_000).epoch(0).await?;
        // A write needs the blocking thread while the epoch is under way.
        tensor.set([0, 0], 5).await?;
        assert!(sorted(ids_of(batches).await?.concat()).into_iter().eq(0..500));
        Result::<()>::Ok(())
    };
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        builder.max_blocking_threads(1).build()?.block_on(epoch())?;
    }
    futures::executor::block_on(epoch())?;
    block_on(epoch())
}

#[tokio::test]
async fn an_epoch_reads_one_version_and_the_next_a_newer_one() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tensor = table(folder.path().join("table"), [200, 1], Options::default()).await?;
    let loader = Loader::new(&tensor.view(), 10)?.with_read_ahead(0);
    let mut batches = loader.epoch(0).await?;
    tensor.fill(-1).await?;
    tensor.compact().await?;
    let mut ids = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        assert!(batch.data[0].array::<i64>()?.iter().copied().eq(batch.ids.iter().map(|&id| id as i64 + 1)));
        ids.extend(batch.ids);
    }
    assert!(ids.into_iter().eq(0..200));
    assert_eq!(loader.materialize(1).await?.data[0].array::<i64>()?.sum(), -200);
    Ok(())
}

#[tokio::test]
async fn two_views_of_one_tensor_show_one_version() -> Result<()> {
    let location = Location::memory();
    let tensor = table(location.clone(), [8, 1], Options::default()).await?;
    tensor.set_keep_versions(Some(5)).await?;
    let loader = Loader::new(&tensor.view(), 8)?.with_source(&tensor.view())?;
    Tensor::<i64>::open(location).await?.fill(-1).await?;
    let batch = loader.materialize(0).await?;
    assert_eq!(batch.data[0].array::<i64>()?, batch.data[1].array::<i64>()?);
    Ok(())
}

#[tokio::test]
async fn reading_ahead_stays_within_the_budget_and_ends_with_the_stream() -> Result<()> {
    const BUDGET: usize = 256 << 10;
    let options = Options::default().with_budget(Budget::new(BUDGET).with_open_files(4));
    let tensor = table(Location::memory(), [2000, 128], options).await?;
    let loader = Loader::new(&tensor.view(), 8)?;
    let bytes_read = || (tensor.stats().blocks_read + tensor.stats().cache_hits) as usize * 4096;
    let before = bytes_read();

    let mut batches = loader.epoch(0).await?;
    while bytes_read() - before < BUDGET / 8 {
        sleep(Duration::from_millis(1));
    }
    sleep(Duration::from_millis(100));
    assert!(bytes_read() - before <= BUDGET / 2);

    assert_eq!(batches.by_ref().take(30).count().await, 30);
    batches.close().await;
    let after = bytes_read();
    let stats = batches.stats();
    assert!(batches.next().await.is_none());
    sleep(Duration::from_millis(20));
    assert_eq!((bytes_read(), batches.stats()), (after, stats));
    assert_eq!((stats.batches, stats.rows), (30, 240));
    assert!(stats.wait_time + Duration::from_millis(100) <= stats.total_time);
    Ok(())
}

#[tokio::test]
async fn dropping_the_stream_releases_its_version() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("table");
    table(&path, [400, 4], Options::default()).await?;
    let tensor = Tensor::<i64>::open(&path).await?;
    let files = || fs::read_dir(&path).map(Iterator::count);
    let before = files()?;
    let batches = Loader::new(&tensor.view(), 1)?.with_read_ahead(0).epoch(0).await?;
    assert!(files()? > before, "a lease is a file");
    drop(batches);
    for _ in 0..5000 {
        if files()? > before {
            sleep(Duration::from_millis(2));
        }
    }
    assert_eq!(files()?, before);
    Ok(())
}

#[tokio::test]
async fn a_read_error_reaches_the_loop_at_its_batch_and_ends_the_stream() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("table");
    table(&path, [400, 1], Options::default()).await?;
    let block: Vec<u8> = (301..305i64).flat_map(i64::to_le_bytes).collect();
    for entry in fs::read_dir(&path)? {
        let (file, mut bytes) = entry.and_then(|entry| Ok((entry.path(), fs::read(entry.path())?)))?;
        if let Some(at) = bytes.windows(block.len()).position(|window| window == block) {
            bytes[at] ^= 1;
            fs::write(file, bytes)?;
        }
    }

    let mut batches = Loader::new(&Tensor::<i64>::open(&path).await?.view(), 4)?.epoch(0).await?;
    let mut results: Vec<_> = batches.by_ref().collect().await;
    assert_eq!(results.pop().unwrap().unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!((results.len(), batches.state().batches_done()), (75, 75));
    Ok(())
}

/// This stops compiling if a task that holds a reference to either can no longer move between threads.
const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<Loader>();
    is_shareable::<blocktensor::loader::Batches>();
};
