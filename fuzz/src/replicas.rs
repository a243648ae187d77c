//! Any record of a replica, its receipt among them, forged under valid checksums, and then every use of that replica.
//!
//! The first byte of an input picks a record. The rest takes that record's place.

use std::{sync::LazyLock, time::UNIX_EPOCH};

use blocktensor::{AnyTensor, DType, Result, Schema, block_on, replica, testing::SimDisk};
use futures::TryStreamExt;

use crate::{
    forger::{FOLDER, Forger, varint},
    probe, samples,
};

const SOURCE: &str = "source";

/// A replica whose source has moved on by a version and a tag.
static REPLICA: LazyLock<Forger> = LazyLock::new(|| block_on(outdated_replica()).unwrap());

async fn outdated_replica() -> Result<Forger> {
    let disk = SimDisk::new(0);
    let schema = Schema::dense(DType::U16, [7, 5])?.with_block_size(4)?;
    let source = samples::build(disk.tiny_location(SOURCE), schema, 30).await?;
    source.tag("first", 1).await?;
    source.remove_attribute("unit").await?;
    replica::sync(disk.tiny_location(SOURCE), disk.tiny_location(FOLDER)).await?;
    source.resize(5).await?;
    source.tag("second", 2).await?;
    let mut forger = Forger::new(disk)?;
    // With a fixed time the replica is the same in every process, and so an input replays.
    for commit in source.log().try_collect::<Vec<_>>().await? {
        let time = commit.time.duration_since(UNIX_EPOCH).unwrap().as_micros() as u64;
        forger.substitute(&varint(time), &varint(1 << 50));
    }
    let has_receipt = |record: &[u8]| record.windows(5).filter(|word| word == b"first").count() == 2;
    assert!(forger.records().any(has_receipt), "the forger has missed the pins");
    Ok(forger)
}

pub fn seeds() -> Vec<Vec<u8>> {
    (0..).zip(REPLICA.records()).map(|(record, bytes)| [&[record], bytes].concat()).collect()
}

pub fn run(input: &[u8]) {
    let [record, bytes @ ..] = input else { return };
    let mut forger = REPLICA.clone();
    forger.replace(usize::from(*record) % REPLICA.records().len(), bytes);
    let Ok(disk) = forger.finish() else { return };
    let at = |folder: &str| disk.tiny_location(folder);
    block_on(async {
        _ = replica::sync(at(FOLDER), at("second")).await;
        _ = replica::salvage(at(FOLDER), at("salvaged")).await;
        _ = replica::repair(at(FOLDER), at(SOURCE)).await;
        _ = replica::sync(at(SOURCE), at(FOLDER)).await;
        for folder in [FOLDER, "second", "salvaged"] {
            if let Ok(tensor) = AnyTensor::open_with(at(folder), samples::options()).await {
                probe::use_fully(&tensor).await;
            }
        }
    });
}
