//! What operations cost, in requests and in round trips that follow each other.

use std::time::Duration;

use blocktensor::{Budget, DType, Options, Result, Schema, Tensor, ndarray, s};

use crate::{
    proxy::{Fault, Traffic},
    support::{Site, dense, increment, ramp, sparse},
};

/// Long enough for requests that are sent together to arrive before any is answered, even on a busy machine.
const DELAY: Duration = Duration::from_millis(150);

#[track_caller]
fn assert_requests(traffic: &Traffic, most: usize) {
    let count = traffic.requests.len();
    println!("{}: {count} requests", std::panic::Location::caller());
    assert!((1..=most).contains(&count), "{traffic:#?}");
}

#[track_caller]
fn assert_rounds(traffic: &Traffic, most: usize) {
    let rounds = traffic.rounds;
    let count = traffic.requests.len();
    println!("{}: {rounds} rounds of {count} requests", std::panic::Location::caller());
    assert!((1..=most).contains(&rounds), "{traffic:#?}");
}

#[tokio::test]
#[ignore = "needs scripts/with-s3.sh"]
async fn on_s3_opening_takes_3_requests_a_point_1_and_a_small_commit_4() -> Result<()> {
    for schema in [dense([512, 512]), sparse([512, 512])] {
        let site = Site::new().await;
        let values = ramp([512, 512], 1);
        let tensor = site.create(schema).await?;
        tensor.write(&values).await?;
        tensor.set_attribute("unit", "K").await?;
        tensor.tag("full", 2).await?;
        let proxy = &site.proxy;

        let (opened, traffic) = proxy.watch(Tensor::<i64>::open(site.proxied())).await;
        assert_requests(&traffic, 3);
        let opened = opened?;
        opened.get([0, 0]).await?;
        let (value, traffic) = proxy.watch(opened.get([400, 400])).await;
        assert_eq!(value?, values[[400, 400]]);
        assert_requests(&traffic, 1);

        // The first commit of a handle also fetches the log and the tags.
        opened.set([0, 0], 5).await?;
        for row in [100, 200, 200] {
            let (outcome, traffic) = proxy.watch(opened.set([row, 7], -opened.version().cast_signed())).await;
            outcome?;
            assert_requests(&traffic, 4);
        }
        let (outcome, traffic) = proxy.watch(increment(&opened)).await;
        outcome?;
        assert_requests(&traffic, 4);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-s3.sh"]
async fn on_s3_reading_512_mib_takes_under_100_requests() -> Result<()> {
    let site = Site::new().await;
    let tensor = Tensor::<f32>::create(site.direct(), Schema::dense(DType::F32, [512; 3])?).await?;
    // A pattern whose length is a prime makes every tile different.
    let pattern: Vec<u8> = (1..=10_007).flat_map(|value| (value as f32).to_le_bytes()).collect();
    let mut bytes = pattern.repeat((512 << 20) / pattern.len() + 1);
    bytes.truncate(512 << 20);
    let mut read = vec![0; bytes.len()];
    let write = bytes.clone();
    let location = site.proxied();
    let write = async move {
        let mut txn = tensor.begin().await?;
        txn.write_bytes(s![.., .., ..], &write).await?;
        txn.commit().await
    };
    tokio::task::spawn_blocking(|| blocktensor::block_on(write)).await.unwrap()?;

    let cold = async { Tensor::<f32>::open(location).await?.view().read_bytes(&mut read).await };
    let (outcome, traffic) = site.proxy.watch(cold).await;
    outcome?;
    assert!(read == bytes);
    assert_requests(&traffic, 99);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-s3.sh"]
async fn on_s3_index_pages_and_blocks_are_fetched_together() -> Result<()> {
    // 49,152 blocks, under 24 index pages.
    let shape = [768, 256];
    for schema in [dense(shape).with_tile([1, 4])?, sparse(shape).with_block_size(4)?] {
        let site = Site::new().await;
        let values = ramp(shape, 1);
        site.create(schema).await?.write(&values).await?;
        let proxy = &site.proxy;
        let cold = || Tensor::<i64>::open(site.proxied());
        proxy.set_rule(|_| Fault::Delay(DELAY));

        let points: Vec<_> = (0..768).step_by(16).map(|row| [row, 9]).collect();
        let (found, traffic) = proxy.watch(cold().await?.get_points(&points)).await;
        assert!(found?.iter().eq(values.slice(ndarray::s![..;16, 9])));
        assert_rounds(&traffic, 5);

        // The second page that a handle misses brings the rest of so small an index.
        let tensor = cold().await?;
        for row in [0, 400] {
            tensor.get([row, 9]).await?;
        }
        let (found, traffic) = proxy.watch(tensor.get([767, 9])).await;
        assert_eq!(found?, values[[767, 9]]);
        assert_requests(&traffic, 1);

        let (found, traffic) = proxy.watch(cold().await?.slice(s![..;-1, 9])?.read()).await;
        assert_eq!(found?, values.slice(ndarray::s![..;-1, 9]).into_dyn());
        assert_rounds(&traffic, 7);

        let (report, traffic) = proxy.watch(cold().await?.verify()).await;
        assert!(report?.is_sound());
        // Each page is read again, past the cache.
        assert_rounds(&traffic, 24 + 20);

        let (outcome, traffic) = proxy.watch(cold().await?.set_points(&points, &[-1; 48])).await;
        outcome?;
        assert_rounds(&traffic, 12);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-s3.sh"]
async fn on_s3_many_change_sets_commit_and_compact_in_few_round_trips() -> Result<()> {
    let site = Site::new().await;
    let shape = [40 * 20, 64];
    let tensor = site.create(dense(shape).with_tile([8, 8])?).await?;
    let values = ramp(shape, 1);
    let session = tensor.open_session(Duration::from_secs(600)).await?;
    let worker = site.open().await?;
    let mut changes = Vec::new();
    // Each has whole tiles, and edits of tiles that it shares with a neighbour.
    for start in (0..40 * 20).step_by(20) {
        let mut txn = worker.begin_in(&session).await?;
        txn.write(s![start..start + 20, ..], values.slice(ndarray::s![start..start + 20, ..])).await?;
        changes.push(txn.prepare().await?);
    }
    site.proxy.set_rule(|_| Fault::Delay(DELAY));
    let (outcome, traffic) = site.proxy.watch(tensor.commit_changes(changes)).await;
    outcome?;
    assert_rounds(&traffic, 15);

    let (outcome, traffic) = site.proxy.watch(tensor.compact()).await;
    outcome?;
    assert_rounds(&traffic, 30);
    assert_eq!(site.open().await?.read().await?, values.into_dyn());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-s3.sh"]
async fn on_s3_a_write_waits_for_its_uploads_rather_than_pass_the_budget() -> Result<()> {
    const MEMORY: u64 = 4 << 20;
    let site = Site::new().await;
    let options = Options::default().with_budget(Budget::new(MEMORY as usize));
    let tensor = Tensor::<i64>::create_with(site.proxied(), dense([2048, 1024]), options).await?;
    site.proxy.break_all(|request| request.is_on_segment("PUT"), Fault::Delay(Duration::from_millis(20)));
    let watched = async {
        let mut most_unsent = 0;
        let mut fill = std::pin::pin!(tensor.fill(3));
        while tokio::time::timeout(Duration::from_millis(5), &mut fill).await.is_err() {
            let written = tensor.stats().bytes_written;
            most_unsent = most_unsent.max(written.saturating_sub(site.proxy.bytes_forwarded()));
        }
        most_unsent
    };
    let most_unsent = watched.await;
    assert!(most_unsent < MEMORY, "{most_unsent} bytes were waiting to be uploaded");
    assert_eq!(site.open().await?.nonzeros(), 2048 * 1024);
    Ok(())
}

#[tokio::test]
#[ignore = "needs scripts/with-s3.sh"]
async fn on_s3_one_request_serves_four_neighbouring_rows_of_tiles() -> Result<()> {
    let site = Site::new().await;
    // A row of tiles takes 512 KiB, which is too far to read across. The last group has two rows.
    let schema = Schema::dense(DType::I64, [4, 40, 4096])?.with_tile([4, 4, 64])?;
    let values = ndarray::Array::from_shape_fn([4, 40, 4096], |(z, y, x)| (1 + z + 4 * y + 160 * x) as i64);
    site.create(schema).await?.write(&values).await?;
    let tensor = Tensor::<i64>::open(site.proxied()).await?;
    tensor.get([0, 0, 0]).await?;
    let (found, traffic) = site.proxy.watch(tensor.slice(s![.., .., 1000..1100])?.read()).await;
    assert_eq!(found?, values.slice(ndarray::s![.., .., 1000..1100]).into_dyn());
    assert_requests(&traffic, 3);
    assert_eq!(tensor.view().read().await?, values.into_dyn());
    Ok(())
}
