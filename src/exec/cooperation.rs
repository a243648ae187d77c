//! Keeps a run of calls that never have to wait from holding a runtime's thread.

use std::{
    cell::Cell,
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Instant,
};

use futures::future::{FutureExt, select};

use super::{Pace, on_runtime, on_worker, sleep_until};

thread_local! {
    static LAST_YIELD: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Lets a runtime's timers and other tasks run, if calls that never had to wait have kept its thread for a while.
pub(crate) fn cooperate() -> impl Future<Output = ()> {
    let mut cooperation = Cooperation::default();
    poll_fn(move |context| cooperation.poll(context))
}

/// Not a `BoxFuture`, which is not `Sync`: the public streams that hold one must be.
type Yield = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

/// [`cooperate`], for a stream.
#[derive(Default)]
pub(crate) struct Cooperation {
    yielding: Option<Yield>,
}

impl Cooperation {
    /// It is never pending twice in a row.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.yielding.take().is_none() {
            if on_worker() || LAST_YIELD.get().is_some_and(|last| last.elapsed() < Pace::SLICE) {
                return Poll::Ready(());
            }
            if on_runtime() && self.yielding.insert(yield_to_runtime()).poll_unpin(context).is_pending() {
                return Poll::Pending;
            }
            self.yielding = None;
        }
        LAST_YIELD.set(Some(Instant::now()));
        Poll::Ready(())
    }
}

/// Unlike a task that wakes itself, this lets the runtime poll its timers and sockets first.
pub(super) fn yield_to_runtime() -> Yield {
    Box::pin(async {
        // The runtime wakes the task when it has its thread back, which is never if another crate's executor blocks in it.
        let fallback = sleep_until(Instant::now() + Pace::SLICE);
        select(pin!(tokio::task::yield_now()), pin!(fallback)).await;
    })
}
