//! Reads a choice by its name.

use crate::error::{Result, err};

/// The one of `choices` that is called `name`. `what` says what they are, for the error.
pub(crate) fn parse_name<T: Copy>(
    what: &str,
    choices: &[T],
    name_of: fn(T) -> &'static str,
    name: &str,
) -> Result<T> {
    choices.iter().copied().find(|&choice| name_of(choice) == name).ok_or_else(|| {
        let known: Vec<_> = choices.iter().copied().map(name_of).collect();
        err!(InvalidInput, "unknown {what} {name:?}; expected one of {}", known.join(", "))
    })
}
