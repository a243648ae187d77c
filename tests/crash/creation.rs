//! Promises 4 and 5: what `create` and `open` cost, and what they leave alone.

use blocktensor::{
    DType, Error, ErrorKind, Kind, Location, Result, Schema, Tensor, block_on,
    ndarray::Array2,
    testing::{Fault, SimDisk, drop_at_yield},
    wire::{self, Destination},
};
use futures::StreamExt;

use crate::fixture::{self, FOLDER, KINDS, build, files, no_memory, open, schema, values};

const HEAD: &str = "tensor/head";

/// How many operations `work` asks of the disk.
async fn cost<T>(disk: &SimDisk, work: impl Future<Output = Result<T>>) -> Result<u64> {
    let before = disk.operations();
    work.await.map(|_| disk.operations() - before)
}

#[test]
fn creating_and_opening_cost_the_same_at_any_size() -> Result<()> {
    let costs = async |schema: Schema, filled: usize| {
        let disk = SimDisk::new(0);
        let create = cost(&disk, Tensor::<i32>::create(disk.tiny_location(FOLDER), schema)).await?;
        let created: usize = files(&disk)?.values().map(Vec::len).sum();
        open(&disk)
            .await?
            .slice(blocktensor::s![..filled, ..8])?
            .write(&Array2::from_elem((filled, 8), 7))
            .await?;
        Result::<_>::Ok((create, created, cost(&disk, open(&disk)).await?))
    };
    block_on(async {
        for schema in [Schema::dense, Schema::sparse] {
            let small = costs(schema(DType::I32, [1, 8])?.with_block_size(8)?, 1).await?;
            let large = costs(schema(DType::I32, [1 << 40, 1 << 20])?.with_block_size(8)?, 1000).await?;
            assert_eq!(small, large);
        }
        Ok(())
    })
}

/// After a creation that may not have ended, the tensor is whole, or it is absent and can be made again.
async fn check_whole_or_absent(disk: &SimDisk, kind: Kind, was_acknowledged: bool) -> Result<()> {
    if let Err(error) = open(disk).await {
        assert!(error.kind() == ErrorKind::NotFound && !was_acknowledged, "{error}");
        build(disk.tiny_location(FOLDER), kind).await?;
        disk.cut_power();
    }
    let tensor = open(disk).await?;
    assert_eq!((tensor.version(), tensor.read().await?), (1, values(1)));
    assert!(tensor.verify().await?.is_sound());
    Ok(())
}

/// Makes the tensor of [`build`] out of a stream.
async fn receive(location: Location, kind: Kind) -> Result<Tensor<i32>> {
    let sent = wire::send(&build(Location::memory(), kind).await?.view()).map(Ok::<_, Error>);
    wire::receive(sent, Destination::new(location).with_options(no_memory()).with_block_size(4)).await
}

#[test]
fn an_import_that_is_stopped_at_any_step_leaves_all_or_nothing_and_can_be_run_again() -> Result<()> {
    stop_at_every_step(build)
}

#[test]
fn a_receive_that_is_stopped_at_any_step_leaves_all_or_nothing_and_can_be_run_again() -> Result<()> {
    stop_at_every_step(receive)
}

fn stop_at_every_step(make: impl AsyncFn(Location, Kind) -> Result<Tensor<i32>>) -> Result<()> {
    use Fault::*;
    let stop = async |kind, fault, step| {
        let disk = SimDisk::new(step);
        disk.inject(step, fault);
        let is_done = make(disk.tiny_location(FOLDER), kind).await.is_ok();
        let struck = disk.clear_faults().is_empty();
        if !is_done && ![PowerCut, Kill].contains(&fault) {
            assert_eq!(open(&disk).await.unwrap_err().kind(), ErrorKind::NotFound, "{fault:?} at {step}");
        }
        check_whole_or_absent(&disk.duplicate(0), kind, is_done).await?;
        // The second attempt crashes too, while it clears away the first.
        disk.inject(step * 7 % 40, PowerCut);
        let second = make(disk.tiny_location(FOLDER), kind).await;
        let is_done = is_done || second.is_ok();
        disk.clear_faults();
        disk.cut_power();
        check_whole_or_absent(&disk, kind, is_done).await.map(|()| struck)
    };
    block_on(async {
        for (kind, fault) in KINDS
            .into_iter()
            .flat_map(|kind| [PowerCut, Kill, Io, ShortWrite, FailedSync].map(|fault| (kind, fault)))
        {
            let mut step = 0;
            while stop(kind, fault, step).await? {
                step += 1;
            }
            assert!(step > 10);
        }
        Ok(())
    })
}

#[test]
fn an_import_that_is_dropped_leaves_no_file() -> Result<()> {
    block_on(async {
        for kind in KINDS {
            let disk = SimDisk::new(0);
            let mut yields = 0;
            while drop_at_yield(yields, build(disk.tiny_location(FOLDER), kind)).await.transpose()?.is_none()
            {
                assert_eq!(disk.list("/")?, [] as [&std::path::Path; 0]);
                yields += 1;
            }
            assert!(yields > 0);
            check_whole_or_absent(&disk, kind, true).await?;
        }
        Ok(())
    })
}

/// `open` must fail as `expected`, `create` must refuse too, and neither may change a byte.
async fn check_refused(disk: &SimDisk, expected: ErrorKind, words: &str) -> Result<()> {
    let before = files(disk)?;
    let refusal = open(disk).await.unwrap_err();
    assert!(refusal.kind() == expected && refusal.message().contains(words), "{refusal:?}");
    check_not_overwritten(disk).await?;
    assert_eq!(files(disk)?, before);
    Ok(())
}

async fn check_not_overwritten(disk: &SimDisk) -> Result<()> {
    let before = files(disk)?;
    let refusal = Tensor::<i32>::create(disk.location(FOLDER), schema(Kind::Dense)?).await.unwrap_err();
    assert_eq!((refusal.kind(), files(disk)?), (ErrorKind::AlreadyExists, before));
    Ok(())
}

#[test]
fn create_never_overwrites_a_tensor_or_the_remains_of_one() -> Result<()> {
    block_on(async {
        let disk = fixture::disk(Kind::Sparse).await?;
        check_not_overwritten(&disk).await?;
        disk.remove(HEAD)?;
        check_refused(&disk, ErrorKind::Corrupt, "head is missing").await
    })
}

#[test]
fn empty_and_foreign_files_are_refused_and_left_alone() -> Result<()> {
    let cases: [(_, &[u8], _, _); 5] = [
        ("head", b"", ErrorKind::Corrupt, "is empty"),
        ("head", b"ref: refs/heads/main\n", ErrorKind::Corrupt, "is not the head of a tensor"),
        ("head", &[0; 4608], ErrorKind::Corrupt, "is not the head of a tensor"),
        ("head.new", b"a draft", ErrorKind::NotFound, "no tensor"),
        ("zarr.json", b"{}", ErrorKind::NotFound, "no tensor"),
    ];
    block_on(async {
        for (name, contents, kind, words) in cases {
            let disk = fixture::disk(Kind::Dense).await?;
            disk.list(FOLDER)?.iter().try_for_each(|path| disk.remove(path))?;
            disk.write(format!("{FOLDER}/{name}"), contents)?;
            check_refused(&disk, kind, words).await?;
        }
        Ok(())
    })
}

/// Sets a word of the head's payload, in both copies, and corrects their checksums.
fn forge_head(disk: &SimDisk, at: usize, word: u32) -> Result<()> {
    let mut head = disk.read(HEAD)?;
    for copy in head.chunks_mut(4096) {
        copy[20 + at..][..4].copy_from_slice(&word.to_le_bytes());
        let mut digest = crc64fast::Digest::new();
        digest.write(&copy[..504]);
        copy[504..512].copy_from_slice(&digest.sum64().to_le_bytes());
    }
    disk.write(HEAD, head)
}

#[test]
fn a_newer_format_is_refused_by_name() -> Result<()> {
    let forged = async |at, word| {
        let disk = fixture::disk(Kind::Dense).await?;
        forge_head(&disk, at, word).map(|()| disk)
    };
    block_on(async {
        check_refused(&forged(8, 99).await?, ErrorKind::Unsupported, "format version 99").await?;
        check_refused(&forged(12, 0x40).await?, ErrorKind::Unsupported, "flags 0x40").await?;

        // A feature that only writers must understand leaves the tensor readable.
        let disk = forged(16, 0x40).await?;
        let before = files(&disk)?;
        let tensor = open(&disk).await?;
        assert_eq!(tensor.read().await?, values(1));
        for refusal in [tensor.write(&values(2)).await, tensor.compact().await] {
            assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Unsupported);
        }
        assert_eq!(files(&disk)?, before);
        Ok(())
    })
}
