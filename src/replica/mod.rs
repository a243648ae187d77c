//! Backups and replicas: [`sync`] a store to another place, [`diff`] two, [`repair`] one from another, or [`salvage`] one alone.
//!
//! They work on lone tensors and groups alike, in folders and object stores. `docs/guide/backups.md` is the guide.
//!
//! ```
//! use blocktensor::{DenseTensor, Location, replica};
//!
//! # blocktensor::block_on(async {
//! let (source, backup) = (Location::memory(), Location::memory());
//! let tensor = DenseTensor::<f32>::create(&source, [1000, 1000]).await?;
//! tensor.fill(1.0).await?;
//! replica::sync(&source, &backup).await?;
//!
//! tensor.set([3, 4], 2.0).await?;
//! assert_eq!(replica::sync(&source, &backup).await?.blocks, 1);
//! # Ok::<(), blocktensor::Error>(()) })?;
//! # Ok::<(), blocktensor::Error>(())
//! ```

mod diff;
mod repair;
mod salvage;
mod sync;

pub use diff::{MemberDiff, diff};
pub use repair::{RepairOptions, RepairReport, repair, repair_with};
pub use salvage::{SalvageOptions, SalvageReport, salvage, salvage_with};
pub use sync::{SyncOptions, SyncReport, sync, sync_with};
