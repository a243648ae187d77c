//! The address of one element.

use std::{fmt, ops::Deref};

use super::Dims;

/// One index per axis. Coordinates of equal rank compare in row-major order.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Coord(pub(crate) Dims);

impl Deref for Coord {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.0
    }
}

impl AsRef<[u64]> for Coord {
    fn as_ref(&self) -> &[u64] {
        &self.0
    }
}

impl From<&[u64]> for Coord {
    fn from(indices: &[u64]) -> Self {
        Self(Dims::from_slice(indices))
    }
}

impl<const N: usize> From<[u64; N]> for Coord {
    fn from(indices: [u64; N]) -> Self {
        Self(Dims::from_slice(&indices))
    }
}

impl From<Vec<u64>> for Coord {
    fn from(indices: Vec<u64>) -> Self {
        Self(indices.into())
    }
}

impl FromIterator<u64> for Coord {
    fn from_iter<I: IntoIterator<Item = u64>>(indices: I) -> Self {
        Self(indices.into_iter().collect())
    }
}

impl<const N: usize> PartialEq<[u64; N]> for Coord {
    fn eq(&self, other: &[u64; N]) -> bool {
        **self == *other
    }
}

impl fmt::Debug for Coord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Coord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}
