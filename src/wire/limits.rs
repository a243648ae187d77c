//! The most that a receiver accepts.

/// Limits on a stream, for a sender that is not trusted. By default there are none.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Limits {
    pub(super) max_elements: Option<u64>,
}

impl Limits {
    /// Refuses a stream of more elements, with `LimitExceeded`: a dense one by its shape, before anything is
    /// written, and a sparse one as its elements are counted.
    pub fn with_max_elements(mut self, max_elements: u64) -> Self {
        self.max_elements = Some(max_elements);
        self
    }
}
