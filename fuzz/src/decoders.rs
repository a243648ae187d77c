//! Blocks, index pages, commit records, pins, heads and change sets of any content, under valid checksums.
//!
//! The first byte of an input picks a store and the second a record. The rest takes that record's place.

use std::{sync::LazyLock, time::UNIX_EPOCH};

use blocktensor::{
    AnyTensor, ChangeSet, Compression, DType, Result, Schema, block_on, host::HostedTensor, s,
    testing::SimDisk,
};
use futures::TryStreamExt;

use crate::{
    forger::{FOLDER, Forger, checksum, varint},
    probe, samples,
};

/// In place of a record, this picks the store's change set.
const CHANGE_SET: u8 = 255;

/// The store in which a host database has a prepared transaction.
const HOSTED: usize = 9;

struct Store {
    forger: Forger,
    /// A disk with a change set that waits for its commit, and that change set without its checksum.
    prepared: (SimDisk, Vec<u8>),
}

static STORES: LazyLock<Vec<Store>> = LazyLock::new(|| block_on(stores()).unwrap());

async fn stores() -> Result<Vec<Store>> {
    let schemas = [
        // One block is the whole index, so it can be replaced by bytes of any length.
        (Schema::sparse(DType::F32, [40, 50])?, 300),
        (Schema::sparse(DType::U8, [1 << 60, 1 << 60])?, 140),
        (Schema::sparse(DType::Bool, [200])?, 900),
        (Schema::sparse(DType::Complex128, [5, 5])?, 4),
        (Schema::dense(DType::Bool, [3, 3])?, 4),
        // Under one page, and under several levels of them.
        (Schema::sparse(DType::I64, [9, 9])?.with_block_size(4)?, 9),
        (Schema::sparse(DType::F16, [9, 4, 9])?.with_block_size(2)?, 24),
        (Schema::dense(DType::U16, [7, 5])?.with_block_size(4)?, 30),
        (Schema::dense(DType::F64, [9, 30])?.with_block_size(128)?.with_compression(Compression::Zstd), 9),
        (Schema::sparse(DType::U8, [4, 4])?, 3),
    ];
    let mut stores = Vec::new();
    for (number, (schema, count)) in schemas.into_iter().enumerate() {
        let disk = SimDisk::new(0);
        let tensor = samples::build(disk.tiny_location(FOLDER), schema, count).await?;
        tensor.tag("first", 1).await?;
        if number >= 6 {
            tensor.remove_attribute("unit").await?;
        }
        let copy = disk.duplicate(0);
        if number == HOSTED {
            let hosted =
                HostedTensor::<_, u64>::attach(&AnyTensor::open(copy.tiny_location(FOLDER)).await?).await?;
            hosted.write(&3, async |txn| txn.write_bytes(s![0], &[1, 2, 3, 4]).await).await?;
            hosted.prepare(&3).await?;
        }
        let mut forger = Forger::new(copy)?;
        // With a fixed time the store is the same in every process, and so an input replays.
        for commit in tensor.log().try_collect::<Vec<_>>().await? {
            let time = commit.time.duration_since(UNIX_EPOCH).unwrap().as_micros() as u64;
            forger.substitute(&varint(time), &varint(1 << 50));
        }
        let forged = AnyTensor::open(forger.clone().finish()?.location(FOLDER)).await?;
        let report = forged.verify().await?;
        let is_forged =
            forged.snapshot().await?.commit_info().time != tensor.snapshot().await?.commit_info().time;
        assert!(is_forged && report.is_sound(), "the forger no longer fits the format: {report:?}");
        assert!(forger.records().len() as u64 > report.blocks + 3, "the forger has missed records");

        let mut txn = tensor.begin().await?;
        txn.resize(tensor.shape()[0] - 1).await?;
        let corner = probe::corner(&tensor.slice(s![..2])?, false)?;
        txn.write_bytes(corner.transform(), &vec![1; probe::bytes(&corner).await?.len()]).await?;
        txn.set_attribute("note", 1)?;
        let mut changes = txn.prepare().await?.to_bytes();
        changes.truncate(changes.len() - 8);
        stores.push(Store { forger, prepared: (disk, changes) });
    }
    Ok(stores)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let of_store = |(number, store): (u8, &Store)| {
        let records = (0..).zip(store.forger.records()).chain([(CHANGE_SET, &store.prepared.1[..])]);
        records.map(|(record, bytes)| [&[number, record], bytes].concat()).collect::<Vec<_>>()
    };
    (0..).zip(&*STORES).flat_map(of_store).collect()
}

async fn resolve(tensor: &AnyTensor) -> Result<()> {
    let hosted = HostedTensor::<_, u64>::attach(tensor).await?;
    for id in hosted.prepared().await? {
        hosted.commit(&id).await?;
    }
    hosted.detach().await
}

pub fn run(input: &[u8]) {
    let [store, record, bytes @ ..] = input else { return };
    let number = usize::from(*store) % STORES.len();
    let store = &STORES[number];
    let open =
        async |disk: SimDisk| AnyTensor::open_with(disk.tiny_location(FOLDER), samples::options()).await;
    let forged = async {
        if *record == CHANGE_SET {
            let changes = ChangeSet::from_bytes(&[bytes, &checksum(bytes)].concat())?;
            let tensor = open(store.prepared.0.duplicate(0)).await?;
            let original =
                ChangeSet::from_bytes(&[&store.prepared.1[..], &checksum(&store.prepared.1)].concat())?;
            if tensor.commit_changes([changes.clone(), original]).await.is_err() {
                tensor.commit_changes([changes]).await?;
            }
            return Ok(tensor);
        }
        let mut forger = store.forger.clone();
        forger.replace(usize::from(*record) % store.forger.records().len(), bytes);
        open(forger.finish()?).await
    };
    block_on(async {
        if let Ok(tensor) = forged.await {
            if number == HOSTED {
                _ = tensor.verify().await;
                _ = resolve(&tensor).await;
            }
            probe::use_fully(&tensor).await;
        }
    });
}
