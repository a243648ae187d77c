//! Lets a dependency panic without ending the run. libFuzzer's hook aborts before anything can catch it.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

/// Gives `None` if `call` ends in a panic from a file whose path holds `theirs`.
pub fn excused<T>(theirs: &'static str, call: impl FnOnce() -> T) -> Option<T> {
    let abort = Arc::new(panic::take_hook());
    let ours = abort.clone();
    panic::set_hook(Box::new(move |info| {
        if !info.location().is_some_and(|place| place.file().contains(theirs)) {
            ours(info);
        }
    }));
    let outcome = panic::catch_unwind(AssertUnwindSafe(call)).ok();
    drop(panic::take_hook());
    panic::set_hook(Arc::into_inner(abort).unwrap());
    outcome
}
