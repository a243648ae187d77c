//! One Zarr array that is open for reading: its type, its chunks, and boxes of its elements.

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use rayon::{
    ThreadPool, ThreadPoolBuilder,
    iter::{IntoParallelIterator, ParallelBridge, ParallelIterator},
};
use zarrs::{
    array::{Array, ArrayBytes, ArrayCreateError, ChunkShape},
    plugin::ExtensionName,
};

use super::{
    TYPES, guarded, overlap,
    shard::{Fault, Sharding},
    store::Folder,
    system_error,
};
use crate::{
    Attributes, Shape,
    error::{Error, Result, ensure, err},
    exec,
    formats::{boxes, raw::Raw},
};

/// A chunk is decoded whole, so there is a limit on its size. This one is Blosc's.
const MAX_CHUNK_BYTES: u128 = 1 << 31;
/// A shard's index is read whole, and has 16 bytes for each chunk.
const MAX_SHARD_CHUNKS: u128 = 1 << 24;

pub(super) struct Source {
    pub array: Array<Folder>,
    pub layout: Raw,
    /// What one file holds: a shard, or else a chunk.
    pub outer: Vec<u64>,
    /// What is decoded at once.
    pub inner: Vec<u64>,
    /// Set if the chunks of a shard can be read one by one.
    sharding: Option<Sharding>,
    /// zarrs would otherwise use rayon's global pool, which does not survive a `fork`.
    pool: ThreadPool,
}

fn open_error(cause: ArrayCreateError) -> Error {
    use ArrayCreateError as Cause;
    if let Some(cause) = system_error(&cause) {
        return Error::io("cannot read the array's metadata", cause);
    }
    match cause {
        Cause::DataTypeCreateError(_)
        | Cause::CodecsCreateError(_)
        | Cause::ChunkGridCreateError(_)
        | Cause::StorageTransformersCreateError(_)
        | Cause::UnsupportedZarrV2Array(_) => err!(Unsupported, "{cause}"),
        _ => err!(InvalidInput, "the array's metadata is invalid: {cause}"),
    }
}

pub(super) fn size(sides: &[u64]) -> u128 {
    sides.iter().fold(1, |size, &side| size.saturating_mul(side.into()))
}

impl Source {
    pub fn open(folder: &Path, batch_bytes: usize) -> Result<Self> {
        guarded(|| {
            let store = Arc::new(Folder { path: folder.to_owned(), frame_limit: OnceLock::new() });
            let array = Array::open(Arc::clone(&store), "/").map_err(open_error)?;
            let name = array.data_type().name_v3().unwrap_or_default();
            let &(_, dtype) = (TYPES.iter().find(|(known, _)| *known == name))
                .ok_or_else(|| err!(Unsupported, "data type {name} is not supported"))?;
            let grid = array.chunk_grid().name_v3().unwrap_or_default();
            ensure!(grid == "regular", Unsupported, "chunk grid {grid} is not supported");
            let shape = Shape::new(array.shape())?;

            let sides = |shape: ChunkShape| shape.iter().map(|side| side.get()).collect::<Vec<_>>();
            // An empty array has no chunk to ask about.
            let outer = match shape.size() {
                0 => vec![1; shape.rank()],
                _ => sides(
                    array
                        .chunk_shape(&vec![0; shape.rank()])
                        .map_err(|cause| err!(InvalidInput, "{cause}"))?,
                ),
            };
            let sharding = Sharding::of(&array, &outer);
            let inner = sharding.as_ref().map_or(&outer, |sharding| &sharding.chunk).clone();
            let bytes = size(&inner).saturating_mul(dtype.width() as u128);
            ensure!(
                bytes <= MAX_CHUNK_BYTES,
                LimitExceeded,
                "its chunks of {inner:?} take more than 2 GiB each"
            );
            let is_indexable = size(&outer) / size(&inner) <= MAX_SHARD_CHUNKS;
            ensure!(
                is_indexable,
                LimitExceeded,
                "its shards of {outer:?} cannot be read in chunks of {inner:?}"
            );
            if serde_json::to_string(array.metadata()).is_ok_and(|text| text.contains("zstd\"")) {
                // Codecs that come before it can add a little, and a shard's index 16 bytes to an element.
                store.frame_limit.get_or_init(|| bytes as u64 + 16 * size(&inner) as u64 + (1 << 20));
            }
            let threads = (2 * batch_bytes / bytes as usize).clamp(1, exec::cores());
            let pool =
                ThreadPoolBuilder::new().num_threads(threads).build().map_err(|cause| err!(Io, "{cause}"))?;
            let layout = Raw { dtype, shape, is_column_major: false, is_big_endian: false };
            Ok(Self { array, layout, outer, inner, sharding, pool })
        })
    }

    pub fn attributes(&self) -> &Attributes {
        self.array.attributes()
    }

    /// Whether absent chunks are all zero bytes.
    pub fn fills_with_zero(&self) -> bool {
        self.array.fill_value().as_ne_bytes().iter().all(|&byte| byte == 0)
    }

    /// Reads a box, in row-major order, decoding its chunks on all cores.
    pub fn read(&self, region: &[Range<u64>], out: &mut [u8]) -> Result<()> {
        let out = Mutex::new(out);
        let copy = |file: Vec<u64>| {
            self.copy_file(&file, region, &out).map_err(|cause| {
                let error = system_error(&*cause).map_or_else(|| err!(InvalidInput, "{cause}"), Error::from);
                error.context(format_args!("chunk {} cannot be read", self.array.chunk_key(&file)))
            })
        };
        guarded(|| {
            self.pool.install(|| overlap::touched(region, &self.outer).par_bridge().try_for_each(copy))
        })
    }

    /// Copies what one file holds of a box. Each chunk is decoded whole, which checks its length and checksum.
    fn copy_file(&self, file: &[u64], region: &[Range<u64>], out: &Mutex<&mut [u8]>) -> Result<(), Fault> {
        let (array, key, width) = (&self.array, self.array.chunk_key(file), self.layout.dtype.width());
        let unbounded = vec![u64::MAX; file.len()];
        let index = match &self.sharding {
            Some(sharding) => sharding.index(array, &key)?,
            None => Vec::new(),
        };
        let copy = |place: Vec<u64>| -> Result<(), Fault> {
            let whole = boxes::region_at(&unbounded, &self.inner, &place);
            let part = overlap::intersection(&whole, region);
            let decoded = match &self.sharding {
                Some(sharding) => sharding.decode(array, &key, &index, &place)?,
                None => array.retrieve_chunk_if_exists::<ArrayBytes<'static>>(&place)?,
            };
            let (held, bytes) = match decoded {
                Some(decoded) => (&whole, decoded.into_fixed()?.into_owned()),
                None => (&part, array.fill_value().as_ne_bytes().repeat(boxes::volume(&part))),
            };
            if bytes.len() != boxes::volume(held) * width {
                return Err("it has the wrong length".into());
            }
            overlap::copy(&part, (held, &bytes), (region, &mut out.lock()), width);
            Ok(())
        };
        let wanted = overlap::intersection(&boxes::region_at(&unbounded, &self.outer, file), region);
        overlap::touched(&wanted, &self.inner).collect::<Vec<_>>().into_par_iter().try_for_each(copy)
    }
}
