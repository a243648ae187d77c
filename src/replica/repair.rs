//! Repairs a store from a replica.

use crate::{
    catalogue::History,
    error::{Error, ErrorKind, Result},
    repository::Repository,
    storage::Location,
    store::{Options, Repaired},
};

/// How to [`repair_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RepairOptions {
    options: Options,
}

impl RepairOptions {
    /// Sets the budget, which the two stores share, and the longest wait for another writer.
    pub fn with_options(self, options: Options) -> Self {
        Self { options }
    }
}

/// What a [`repair`] did, and what it could not do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RepairReport {
    /// How many damaged blocks, index pages and records were replaced.
    pub repaired: u64,
    /// The stored bytes that were taken from the replica.
    pub bytes: u64,
    /// Set if the head was lost. The store is then at this version, the replica's newest, and any later commit is gone.
    pub rolled_back_to: Option<u64>,
    /// Whether the tags and the count of versions to keep were lost, and are now the replica's.
    pub tags_replaced: bool,
    /// One error for each thing that could not be repaired. See [`Error::member`] and [`Error::regions`].
    pub damage: Vec<Error>,
}

impl RepairReport {
    /// Whether no damage is left.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty()
    }
}

/// Reads all that the store at `location` retains, and replaces what is damaged or missing with copies from `replica`.
///
/// A block is taken only if it has the checksum on record, and an index page is built again only from blocks that add up to
/// the counts and the fingerprint that its parent has for it. So a replica that is behind can repair all that has not changed since.
/// What cannot be repaired stays as it is. All of it takes effect at once, and others may read and write meanwhile.
///
/// # Errors
/// `InvalidInput` if the head is lost, and nothing in the store shows that `replica` is one of it.
pub async fn repair(location: impl Into<Location>, replica: impl Into<Location>) -> Result<RepairReport> {
    repair_with(location, replica, RepairOptions::default()).await
}

/// Like [`repair`], with options.
pub async fn repair_with(
    location: impl Into<Location>,
    replica: impl Into<Location>,
    options: RepairOptions,
) -> Result<RepairReport> {
    let RepairOptions { mut options } = options;
    let location = location.into();
    let replica = replica.into();
    let writers = options.budget().writers();
    let job = async move {
        let replica = History::open(&replica, options.clone()).await?;
        let Repaired { repaired, bytes, is_whole, rolled_back_to, tags_replaced, losses: mut damage } =
            Box::pin(replica.repair_other(&location, options.clone())).await?;
        if !is_whole {
            match Repository::open(location, options).await {
                Err(error) if error.kind() == ErrorKind::Corrupt => damage.push(error),
                repository => damage.extend(repository?.verify().await?.damage),
            }
        }
        Ok(RepairReport {
            repaired,
            bytes,
            rolled_back_to: rolled_back_to.map(|number| number.0),
            tags_replaced,
            damage,
        })
    };
    writers.run(job).await
}
