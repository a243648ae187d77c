//! Drops a future at a place that does not depend on a clock.

use std::{future::poll_fn, pin::pin, task::Poll};

use crate::exec::ALWAYS_YIELDS;

/// Lets `future` yield `skip` times, and drops it when it next does. Gives `None` if that was before its end.
///
/// This crate's loops normally yield when they have run for a while. Here they yield wherever they could. Under
/// [`block_on`](crate::block_on), counting `skip` up from 0 therefore visits every place at which an operation can
/// be cancelled, and each number stops it at the same place every time.
pub async fn drop_at_yield<F: Future>(mut skip: u64, future: F) -> Option<F::Output> {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            ALWAYS_YIELDS.set(self.0);
        }
    }

    let mut future = pin!(future);
    poll_fn(|context| {
        let _restore = Restore(ALWAYS_YIELDS.replace(true));
        match future.as_mut().poll(context) {
            Poll::Pending if skip > 0 => {
                skip -= 1;
                Poll::Pending
            }
            Poll::Pending => Poll::Ready(None),
            Poll::Ready(output) => Poll::Ready(Some(output)),
        }
    })
    .await
}
