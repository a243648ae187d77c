//! The stores `fast` and `small`, which hold the samples in [`compressible`].

use std::collections::BTreeMap;

use blocktensor::{Compression, Group, Location, Options, Result, Scalar};

use crate::{compressible, frozen::Frozen};

pub const NEW_CODECS: [Compression; 2] = [Compression::Fast, Compression::Small];

pub async fn build(location: impl Into<Location>, compression: Compression) -> Result<Group> {
    let mut new = Group::build(location, Options::default()).await?;
    for sample in compressible::all(compression)? {
        sample.insert(&mut new, sample.name).await?;
    }
    new.finish().await
}

async fn assert_whole(group: &Group, compression: Compression) -> Result<()> {
    for sample in compressible::all(compression)? {
        assert!(sample.is_at(group, sample.name).await?, "{compression}: {}", sample.name);
    }
    assert!(group.verify().await?.is_sound());
    Ok(())
}

async fn sizes(group: &Group) -> Result<BTreeMap<String, u64>> {
    Ok(group.walk().await?.into_iter().map(|member| (member.path, member.stored_bytes)).collect())
}

#[tokio::test]
async fn stored_blocks_of_every_method_decode_to_the_same_bits() -> Result<()> {
    for compression in NEW_CODECS {
        let copy = Frozen::open(compression.name()).await?;
        assert_whole(&copy.group().await?, compression).await?;
    }
    Ok(())
}

#[tokio::test]
async fn compression_shrinks_every_sample_the_same_way_each_time_and_keeps_its_hashes() -> Result<()> {
    let plain = build(Location::memory(), Compression::None).await?;
    let plain_sizes = sizes(&plain).await?;
    for compression in NEW_CODECS {
        let group = build(Location::memory(), compression).await?;
        assert_whole(&group, compression).await?;
        let found = sizes(&group).await?;
        assert_eq!(found, sizes(&build(Location::memory(), compression).await?).await?);
        for (path, bytes) in found {
            assert!(
                bytes * 10 < plain_sizes[&path] * 7,
                "{compression}: {path} takes {bytes} of {}",
                plain_sizes[&path]
            );
            if let (Ok(ours), Ok(theirs)) =
                (group.view::<Scalar>(&path).await, plain.view::<Scalar>(&path).await)
            {
                assert_eq!(ours.content_hash().await?, theirs.content_hash().await?);
                assert_eq!(ours.fingerprint(), theirs.fingerprint());
            }
        }
    }
    Ok(())
}
