//! The engine's promises, tested through its public API.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod model;
