//! Many writers, versions, space and host databases, tested through the public API and with real processes.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod host;
mod support;
