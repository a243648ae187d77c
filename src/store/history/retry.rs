//! Starts a read again when space has been reclaimed under it.
//!
//! Most reads take no lease, since one costs more than a small read, and an object store has none. Such a read may find
//! a segment missing. That is damage only if no reclaiming step has run since the read's pointers were found, which the
//! head's epoch tells.

use std::sync::Arc;

use super::{Content, History, State, VersionRef};
use crate::{
    error::{Error, ErrorKind, Result, err},
    store::Epoch,
};

/// Evaluates `$read`, and again for as long as it fails only because space was reclaimed under it.
///
/// `$source` is the [`State`] or [`VersionRef`] that the read goes through, and is replaced for each new attempt. This
/// is a macro because the future of a closure that borrows a buffer from its caller cannot be shown to be `Send`.
macro_rules! retry_after_reclaim {
    ($history:expr, $source:expr, $read:expr) => {
        loop {
            let outcome: $crate::error::Result<_> = async { $read }.await;
            let Err(error) = outcome else { break outcome };
            // Boxed, so that the futures of all the reads that never get here stay small.
            match Box::pin($source.renew($history, error)).await {
                Ok(renewed) => $source = renewed,
                Err(error) => break Err(error),
            }
        }
    };
}
pub(crate) use retry_after_reclaim;

impl<C: Content> History<C> {
    /// The newest state, if reclaiming since `epoch` may be the cause of `error`. Otherwise the error to report.
    pub async fn state_after_reclaim(&self, epoch: Epoch, error: &Error) -> Result<Arc<State<C>>> {
        if error.kind() != ErrorKind::Corrupt {
            return Err(error.clone());
        }
        match if_reclaimed(self.refresh().await, epoch) {
            Err(cause) if cause.kind() == ErrorKind::Io => {
                Err(cause.context(format_args!("cannot find out why a read failed ({})", error.message())))
            }
            newest => newest?.ok_or_else(|| error.clone()),
        }
    }

    /// The newest state, if it shows that space has been reclaimed since `epoch`.
    pub async fn state_if_reclaimed(&self, epoch: Epoch) -> Result<Option<Arc<State<C>>>> {
        if_reclaimed(self.refresh().await, epoch)
    }
}

/// A state that was just read, if it is past `epoch`. This is not async, so that it adds no depth to every read's future.
fn if_reclaimed<C: Content>(newest: Result<Arc<State<C>>>, epoch: Epoch) -> Result<Option<Arc<State<C>>>> {
    match newest {
        Ok(state) if state.head.epoch != epoch => Ok(Some(state)),
        Err(gone) if matches!(gone.kind(), ErrorKind::Outdated | ErrorKind::NotFound) => Err(gone),
        // Without the head, data that was reclaimed cannot be told from data that is damaged.
        Err(unknown) if unknown.kind() == ErrorKind::Io => Err(unknown),
        _ => Ok(None),
    }
}

impl<C: Content> State<C> {
    /// After a read through this state has failed: the state to try again with, or the error to report.
    pub async fn renew(&self, history: &History<C>, error: Error) -> Result<Arc<Self>> {
        history.state_after_reclaim(self.head.epoch, &error).await
    }
}

impl<C: Content> VersionRef<C> {
    /// After a read of this version has failed: the version to try again with, or the error to report.
    pub async fn renew(&self, history: &History<C>, error: Error) -> Result<Self> {
        history.state_after_reclaim(self.epoch, &error).await?;
        if self.follows_head {
            let mut newest = history.acquire(None).await?;
            newest.follows_head = true;
            return Ok(newest);
        }
        if self.is_leased() { Err(error) } else { history.acquire(Some(self.number)).await }
    }

    /// The error to report for a failed read of this version that cannot start again, such as a stream.
    pub async fn explain(&self, history: &History<C>, error: Error) -> Error {
        match history.state_after_reclaim(self.epoch, &error).await {
            Err(error) => error,
            Ok(_) if self.is_leased() => error,
            Ok(_) => err!(Outdated, "version {} was compacted while it was being read", self.number),
        }
    }
}
