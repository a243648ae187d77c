//! The parsers of npy, npz, Matrix Market, FROSTT and safetensors files.
//!
//! The first byte of an input picks the format, and the second the options. The rest is the file.

use std::{fs, sync::LazyLock};

use blocktensor::{
    DType, Duplicates, Kind, Location, Result, block_on,
    formats::{self, ExportOptions, ImportOptions},
    testing::SimDisk,
};
use tempfile::TempDir;

use crate::samples;

const EXTENSIONS: [&str; 7] = ["npy", "npz", "mtx", "tns", "safetensors", "mtx.gz", "tns.gz"];

/// What our exports never write.
const TEXTS: [(u8, &str); 5] = [
    (2, "%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 2\n3 1 0.5\n2 2 -1e3\n"),
    (2, "%%MatrixMarket matrix coordinate pattern general\r\n2 3 1\r\n2 3\r\n"),
    (2, "%%MatrixMarket matrix array complex hermitian\n2 2\n1 0\n2 -3\nnan 0\n"),
    (2, "%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n"),
    (3, "sptensor\n3\n2 3 4\n2\n1 1 1 1.5\n# note\n2 3 4 -inf\n"),
];

/// Statics are never dropped, so it lies where the build's own files do.
static FOLDER: LazyLock<TempDir> =
    LazyLock::new(|| tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap());

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = async {
        let mut seeds: Vec<_> = TEXTS.map(|(format, text)| [&[format, 0], text.as_bytes()].concat()).into();
        for (number, schema) in samples::schemas()?.into_iter().enumerate() {
            let tensor = samples::build(Location::memory(), schema, 5).await?;
            for (format, extension) in (0..).zip(EXTENSIONS) {
                let path = FOLDER.path().join(format!("{number}.{extension}"));
                // Some formats refuse some tensors, and the dense ones would make a large file of a sparse one.
                let is_small = tensor.shape().size() < 100 || ![0, 4].contains(&format);
                if is_small && formats::export(&tensor.view(), &path, ExportOptions::default()).await.is_ok()
                {
                    seeds.push([vec![format, 0], fs::read(&path)?].concat());
                    fs::remove_file(path)?;
                }
            }
        }
        Result::<_>::Ok(seeds)
    };
    block_on(seeds).unwrap()
}

pub fn run(input: &[u8]) {
    let [format, flags, bytes @ ..] = input else { return };
    let path = FOLDER.path().join(format!("input.{}", EXTENSIONS[usize::from(*format) % EXTENSIONS.len()]));
    fs::write(&path, bytes).unwrap();
    let mut options = ImportOptions::default().with_options(samples::options()).with_block_size(16);
    if let Some(kind) = [None, Some(Kind::Dense), Some(Kind::Sparse), None][usize::from(flags & 3)] {
        options = options.with_kind(kind);
    }
    options = options.with_duplicates(if flags & 4 == 0 { Duplicates::default() } else { Duplicates::Sum });
    if flags & 8 != 0 {
        options = options.with_index_base(0);
    }
    if let Some(&dtype) = usize::from(flags >> 4).checked_sub(1).and_then(|index| DType::ALL.get(index)) {
        options = options.with_dtype(dtype);
    }

    let disk = SimDisk::new(0);
    block_on(async {
        match formats::import(&path, disk.location("tensor"), options).await {
            Ok(tensor) => assert!(tensor.verify().await.unwrap().is_sound()),
            Err(_) => assert!(disk.list("/").unwrap().is_empty()),
        }
    });
    fs::remove_file(path).unwrap();
}
