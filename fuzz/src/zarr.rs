//! The importer of Zarr folders: metadata, chunks, the index of a shard, and AnnData's sparse matrices.
//!
//! The first byte of an input picks the options. The rest is a [`bundle`] of the folder's files.

use std::fs;

use blocktensor::{
    Location, Result, block_on,
    formats::{self, ExportOptions},
};
use serde_json::{Value, json};

use crate::{bundle, files, panics, samples};

const NAMES: [&str; 17] = [
    "zarr.json",
    ".zarray",
    ".zattrs",
    ".zgroup",
    "c",
    "c/0",
    "c/1",
    "c/0/0",
    "c/0/0/0",
    "0.0",
    "1.0",
    "data/zarr.json",
    "data/c/0",
    "indices/zarr.json",
    "indices/c/0",
    "indptr/zarr.json",
    "indptr/c/0",
];

/// A few bytes can rightly ask for a chunk of 2 GiB, or for any number of fill values. Such inputs are skipped.
const MAX_ELEMENTS: u64 = 1 << 14;

type Store = Vec<(&'static str, Vec<u8>)>;

fn array(shape: &[u64], chunk: &[u64], codecs: Value) -> Vec<u8> {
    let metadata = json!({
        "zarr_format": 3, "node_type": "array", "data_type": "uint8", "fill_value": 0, "shape": shape,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default"}, "codecs": codecs,
    });
    metadata.to_string().into()
}

/// What our exports never write. Nothing is compressed, so a changed byte is a changed value or offset.
fn by_hand() -> Vec<Store> {
    let plain = json!([{"name": "bytes", "configuration": {"endian": "little"}}]);
    let sharded = |shape: &[u64], shard: &[u64], chunk: &[u64], location: &str| {
        let settings =
            json!({"chunk_shape": chunk, "codecs": plain, "index_codecs": plain, "index_location": location});
        ("zarr.json", array(shape, shard, json!([{"name": "sharding_indexed", "configuration": settings}])))
    };
    let index = |numbers: &[u64]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>();
    let version_2 = json!({
        "zarr_format": 2, "shape": [3, 2], "chunks": [2, 2], "dtype": ">i2", "order": "F",
        "fill_value": 9, "compressor": null, "filters": null,
    });
    let group = json!({
        "zarr_format": 3, "node_type": "group", "attributes": {"encoding-type": "csc_matrix", "shape": [4, 2]},
    });
    let mut matrix = vec![("zarr.json", group.to_string().into())];
    for (names, values) in NAMES[11..].chunks(2).zip([[5, 6, 7], [3, 0, 2], [0, 1, 3]]) {
        matrix.extend([(names[0], array(&[3], &[3], plain.clone())), (names[1], values.into())]);
    }
    vec![
        vec![
            sharded(&[8], &[6], &[2], "end"),
            ("c/0", [vec![5, 6, 1, 2], index(&[2, 2, u64::MAX, u64::MAX, 0, 2])].concat()),
        ],
        vec![
            sharded(&[3, 2], &[4, 2], &[2, 2], "start"),
            ("c/0/0", [index(&[36, 4, 32, 4]), vec![1, 2, 3, 4, 5, 6, 7, 8]].concat()),
        ],
        vec![(".zarray", version_2.to_string().into()), (".zattrs", b"{}".into()), ("0.0", vec![1; 8])],
        matrix,
    ]
}

async fn exported() -> Result<Vec<Store>> {
    let mut stores = Vec::new();
    for schema in
        samples::schemas()?.into_iter().filter(|schema| schema.shape().size() <= MAX_ELEMENTS.into())
    {
        let (tensor, folder) = (samples::build(Location::memory(), schema, 5).await?, tempfile::tempdir()?);
        let path = folder.path().join("seed.zarr");
        if formats::export(&tensor.view(), &path, ExportOptions::default()).await.is_ok() {
            let read = |name: &'static str| Some((name, fs::read(path.join(name)).ok()?));
            stores.push(NAMES.into_iter().filter_map(read).collect());
        }
    }
    Ok(stores)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |store: &Store| [vec![0], bundle::join(&NAMES, store)].concat();
    let mut seeds: Vec<_> = by_hand().iter().map(seed).collect();
    seeds.iter().for_each(|seed| import(seed).unwrap().unwrap());
    seeds.extend(block_on(exported()).unwrap().iter().map(seed));
    seeds
}

fn is_large(value: &Value) -> bool {
    let size = |sides: &[Value]| {
        sides.iter().filter_map(Value::as_u64).fold(1u64, |size, side| size.saturating_mul(side.max(1)))
    };
    match value {
        Value::Array(items) => size(items) > MAX_ELEMENTS || items.iter().any(is_large),
        Value::Object(fields) => fields.values().any(is_large),
        _ => false,
    }
}

/// Gives `None` if the input is skipped.
fn import(input: &[u8]) -> Option<Result<()>> {
    let (flags, rest) = input.split_first()?;
    let store = bundle::split(&NAMES, rest);
    if store.iter().any(|(_, contents)| serde_json::from_slice(contents).is_ok_and(|json| is_large(&json))) {
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in store {
        let path = folder.path().join(name);
        // One name can be a file where another needs a folder.
        _ = fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, contents));
    }
    // The importer must catch a panic inside zarrs.
    Some(panics::excused("/zarrs", || files::import_checked(folder.path(), *flags, 0)).unwrap())
}

pub fn run(input: &[u8]) {
    import(input);
}
