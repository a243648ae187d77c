//! Lets a database that embeds this crate drive transactions with its own ids and commit protocol.
//!
//! A [`HostedTensor`] or a [`HostedGroup`] is one participant in the host's two-phase commit. `docs/reference/hosting.md` explains the
//! protocol and recovery.
//!
//! ```
//! use blocktensor::{DenseTensor, Location, host::HostedTensor};
//!
//! # blocktensor::block_on(async {
//! let tensor = DenseTensor::<i64>::create(Location::memory(), [4]).await?;
//! let hosted = HostedTensor::<i64, u64>::attach_ordered(&tensor).await?;
//!
//! hosted.write(&7, async |txn| txn.set([0], 100).await).await?;
//! hosted.prepare(&7).await?;
//! // Here the host prepares its other participants, and records its decision durably.
//! hosted.commit(&7).await?;
//!
//! assert_eq!(hosted.snapshot_at(&6).await?.get([0]).await?, 0);
//! assert_eq!(hosted.snapshot_at(&7).await?.get([0]).await?, 100);
//! hosted.finalize(&7).await?;
//! # Ok::<(), blocktensor::Error>(()) }).unwrap();
//! ```

mod durable;
mod footprint;
mod gate;
mod group;
mod guard;
mod id;
mod methods;
mod participant;
mod schedule;
mod slots;
mod stats;
mod tensor;

pub use group::HostedGroup;
pub use guard::WriteGuard;
pub use id::Id;
pub use stats::HostStats;
pub use tensor::HostedTensor;
