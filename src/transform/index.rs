//! One entry of an index expression, and the macro that writes a list of them.

use ndarray::ArrayD;

/// One entry between the brackets of a NumPy index expression.
///
/// Write a list of them with [`s!`](crate::s), or read one with [`Index::parse_list`]. Integers, ranges,
/// `bool`, and vectors, slices, arrays and `ndarray` arrays of integers or `bool` all convert with `From`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Index {
    /// One position, which removes the axis. A negative one counts from the end.
    Integer(i128),
    /// Python's `start:stop:step`. Negative bounds count from the end, and bounds past an end are clamped.
    Range {
        /// The first position. By default, the end of the axis that `step` leads away from.
        start: Option<i128>,
        /// The position to stop before. By default the range runs to the end.
        stop: Option<i128>,
        /// The distance between positions, negative to go backwards. It cannot be 0.
        step: i128,
    },
    /// All of each axis that the other entries leave: `...`.
    Ellipsis,
    /// A new axis of length 1: `None`.
    NewAxis,
    /// Positions on one axis, in any order and with repeats. Negative ones count from the end.
    Array(IndexArray),
    /// The positions that hold `true`, on as many axes as the mask has.
    Mask(ArrayD<bool>),
}

/// The positions of an [`Index::Array`]. Make one by converting a list or an array of integers to an [`Index`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexArray(pub(super) ArrayD<i128>);

impl IndexArray {
    /// The length of each of its axes.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The positions, in row-major order.
    pub fn iter(&self) -> impl Iterator<Item = i128> {
        self.0.iter().copied()
    }
}

/// Writes an index expression, as an array of [`Index`].
///
/// Each entry is anything that converts to an [`Index`], or a range, `;` and a step. Steps follow NumPy, not
/// `ndarray`: `8..2;-1` starts at 8 and stops before 2.
///
/// ```
/// use blocktensor::{Index, s};
///
/// let written = s![.., 7, 2..10;2, 8..2;-1, Index::NewAxis, vec![3, 1]];
/// assert_eq!(Index::parse_list(":, 7, 2:10:2, 8:2:-1, None, [3, 1]")?, written);
/// # Ok::<(), blocktensor::Error>(())
/// ```
#[macro_export]
macro_rules! s {
    (@entry $index:expr) => {
        $crate::Index::from($index)
    };
    (@entry $range:expr; $step:expr) => {
        $crate::Index::stepped($range, $step)
    };
    ($($index:expr $(; $step:expr)?),* $(,)?) => {{
        // `8..2;-1` and `1..-1` are not empty here.
        #[allow(clippy::reversed_empty_ranges)]
        let indices: [$crate::Index; _] = [$($crate::s!(@entry $index $(; $step)?)),*];
        indices
    }};
}
