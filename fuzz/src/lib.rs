//! The fuzz targets. Each module has `run`, which panics if an input breaks a promise, and `seeds`.

mod allocator;
mod bundle;
pub mod checkpoints;
pub mod codecs;
#[path = "../../tests/common/compressible.rs"]
#[allow(dead_code, reason = "the tests use more of it")]
mod compressible;
pub mod damaged_group;
pub mod damaged_store;
pub mod decoders;
mod error;
pub mod files;
mod forger;
pub mod group_decoders;
pub mod group_files;
pub mod group_operations;
#[path = "../../tests/common/group_world/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
mod group_world;
pub mod messages;
mod npz;
pub mod operations;
mod panics;
mod probe;
pub mod replicas;
mod samples;
pub mod selections;
pub mod settings;
pub mod stream;
pub mod times;
#[path = "../../tests/crash/world/mod.rs"]
#[allow(dead_code, reason = "the crash tests use more of it")]
mod world;
pub mod zarr;

use std::{fs, path::Path};

use world::Dice;

/// Makes a fuzz target of a module.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::plant(stringify!($name), $crate::$name::seeds()),
            |input: &[u8]| $crate::$name::run(input)
        );
    };
}

/// Adds `seeds` to a target's corpus, before libFuzzer reads it.
pub fn plant(target: &str, seeds: Vec<Vec<u8>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}
