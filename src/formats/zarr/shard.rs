//! Finds the chunks inside a shard, so that each can be decoded whole.
//!
//! zarrs' own partial reads do not check a chunk against the length in the index, and its access to encoded
//! chunks does not allow for absent ones.

use std::{error::Error, num::NonZero};

use serde_json::Value;
use zarrs::{
    array::{Array, ArrayBytes, ArrayToBytesCodecTraits, CodecChain, CodecOptions, FillValue, data_type},
    metadata::v3::MetadataV3,
    storage::{ReadableStorageTraits, StoreKey, byte_range::ByteRange},
};

use super::store::Folder;

/// Why a chunk cannot be read.
pub(super) type Fault = Box<dyn Error + Send + Sync>;

/// The offset and the length that the index gives a chunk which is not there.
const ABSENT: [u64; 2] = [u64::MAX; 2];

pub(super) struct Sharding {
    /// The shape of a chunk.
    pub chunk: Vec<u64>,
    /// How many chunks a shard has along each axis.
    counts: Vec<u64>,
    codecs: CodecChain,
    index_codecs: CodecChain,
    index_range: ByteRange,
}

fn nonzero(sides: &[u64]) -> Vec<NonZero<u64>> {
    sides.iter().copied().filter_map(NonZero::new).collect()
}

impl Sharding {
    /// `None` unless the array's files, of shape `shard`, are shards of the usual kind. Others are decoded whole.
    pub fn of(array: &Array<Folder>, shard: &[u64]) -> Option<Self> {
        let metadata = serde_json::to_value(array.metadata()).ok()?;
        let [codec] = metadata["codecs"].as_array()?.as_slice() else { return None };
        let settings = &Some(codec).filter(|codec| codec["name"] == "sharding_indexed")?["configuration"];
        let chunk: Vec<u64> = serde_json::from_value(settings["chunk_shape"].clone()).ok()?;
        let count = |(&len, &side): (&u64, &u64)| len.checked_div(side).filter(|count| count * side == len);
        let counts: Vec<u64> = shard.iter().zip(&chunk).map(count).collect::<Option<_>>()?;
        (chunk.len() == shard.len()).then_some(())?;

        let names = settings["index_codecs"]
            .as_array()?
            .iter()
            .map(|codec| codec["name"].as_str().or(codec.as_str()));
        let checksum_len = match names.collect::<Option<Vec<&str>>>()?.as_slice() {
            ["bytes"] => 0,
            ["bytes", "crc32c"] => 4,
            _ => return None,
        };
        let len =
            counts.iter().try_fold(16u64, |len, &count| len.checked_mul(count))?.checked_add(checksum_len)?;
        let index_range = match settings["index_location"].as_str() {
            Some("start") => ByteRange::FromStart(0, Some(len)),
            _ => ByteRange::Suffix(len),
        };
        let chain = |list: &Value| {
            CodecChain::from_metadata(&serde_json::from_value::<Vec<MetadataV3>>(list.clone()).ok()?).ok()
        };
        let (codecs, index_codecs) = (chain(&settings["codecs"])?, chain(&settings["index_codecs"])?);
        Some(Self { chunk, counts, codecs, index_codecs, index_range })
    }

    /// The offset and the length of each chunk of a shard. It is empty if the shard is absent.
    pub fn index(&self, array: &Array<Folder>, key: &StoreKey) -> Result<Vec<[u64; 2]>, Fault> {
        let Some(encoded) = array.storage().get_partial(key, self.index_range)? else {
            return Ok(Vec::new());
        };
        let shape = nonzero(&[self.counts.as_slice(), &[2]].concat());
        let (dtype, fill, options) =
            (data_type::uint64(), FillValue::from(u64::MAX), CodecOptions::default());
        let decoded = self.index_codecs.decode(encoded.to_vec().into(), &shape, &dtype, &fill, &options)?;
        let bytes = decoded.into_fixed()?.into_owned();
        Ok(bytemuck::pod_collect_to_vec::<u8, [u64; 2]>(&bytes))
    }

    /// Decodes the chunk at `place` in the whole array, unless it is absent.
    pub fn decode(
        &self,
        array: &Array<Folder>,
        key: &StoreKey,
        index: &[[u64; 2]],
        place: &[u64],
    ) -> Result<Option<ArrayBytes<'static>>, Fault> {
        let number =
            place.iter().zip(&self.counts).fold(0u64, |number, (at, count)| number * count + at % count);
        let Some(&[start, len]) = index.get(number as usize).filter(|entry| **entry != ABSENT) else {
            return Ok(None);
        };
        let encoded = array.storage().get_partial(key, ByteRange::FromStart(start, Some(len)))?;
        let encoded: Vec<u8> = encoded.ok_or("its file has gone")?.to_vec();
        let (shape, options) = (nonzero(&self.chunk), CodecOptions::default());
        Ok(Some(self.codecs.decode(
            encoded.into(),
            &shape,
            array.data_type(),
            array.fill_value(),
            &options,
        )?))
    }
}
