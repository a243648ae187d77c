//! Stands in for the library's private module of errors, in the files that [`crate::settings`] compiles.

pub type Result<T> = std::result::Result<T, String>;

macro_rules! err {
    ($kind:ident, $($message:tt)+) => { format!($($message)+) };
}
pub(crate) use err;
