//! Looks at refusals.

use std::fmt::Debug;

use blocktensor::{ErrorKind, Result};

/// The kind of the error that `outcome` must be.
#[track_caller]
pub fn kind<T: Debug>(outcome: Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}
