//! A simulated disk, for testing that a program recovers from crashes and I/O errors.
//!
//! Tensors on a [`SimDisk`] run the same code as tensors in a folder, down to the order of writes, syncs and
//! renames. Needs the feature `testing`.

mod cancel;
mod disk;
mod fault;
mod file;
mod machine;
mod media;
mod network;
mod process;
mod rng;

pub use cancel::drop_at_yield;
pub use disk::SimDisk;
pub use fault::{Fault, SyncKind};
pub use network::NetworkFs;
