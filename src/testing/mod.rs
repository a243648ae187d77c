//! A simulated disk, for testing that a program recovers from crashes and I/O errors.
//!
//! Tensors on a [`SimDisk`] run the same code as tensors in a folder, down to the order of writes, syncs and
//! renames. Needs the feature `testing`.

mod disk;
mod fault;
mod machine;
mod media;
mod process;
mod rng;

pub use disk::SimDisk;
pub use fault::{Fault, SyncKind};
