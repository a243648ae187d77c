//! A handle in a forked child.

use blocktensor::{DenseTensor, ErrorKind, Result, block_on};

/// Whether `check` holds in a forked child.
#[expect(unsafe_code, reason = "there is no safe fork")]
fn holds_in_child(check: impl FnOnce() -> bool + std::panic::UnwindSafe) -> bool {
    let mut status = -1;
    // SAFETY: the child takes no lock of another thread's but the allocator's, which survives a fork, and never returns.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(i32::from(!std::panic::catch_unwind(check).unwrap_or(false))),
            child => libc::waitpid(child, &raw mut status, 0),
        };
    }
    status == 0
}

#[test]
fn a_forked_child_is_refused_the_handle_that_its_parent_goes_on_using() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tensor = block_on(DenseTensor::<u8>::create(folder.path().join("tensor"), [4]))?;
    block_on(tensor.set([1], 5))?;
    let is_refused = || {
        let errors = [block_on(tensor.get([1])).err(), block_on(tensor.set([1], 6)).err()];
        errors.iter().all(|error| {
            error.as_ref().is_some_and(|error| {
                error.kind() == ErrorKind::InvalidInput && error.to_string().contains("fork")
            })
        })
    };
    assert!(holds_in_child(std::panic::AssertUnwindSafe(is_refused)));
    assert_eq!(block_on(tensor.get([1]))?, 5);
    Ok(())
}
