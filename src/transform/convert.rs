//! Conversions from Rust's integers, ranges and arrays to an [`Index`].

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use ndarray::{ArrayBase, ArrayView1, ArrayViewD, Data, Dimension, arr0};

use super::{Index, IndexArray};

/// What an [`Index`] can be made of, alone or in an array: a primitive integer or `bool`.
#[expect(private_bounds, reason = "a private supertrait keeps its methods out of the API")]
pub trait IndexValue: ToIndex {}

/// A primitive integer that `i128` can hold.
#[expect(private_bounds, reason = "a private supertrait keeps its methods out of the API")]
pub trait IndexInteger: Integer {}

/// Any of Rust's ranges of [`IndexInteger`]s, or `..`.
#[expect(private_bounds, reason = "a private supertrait keeps its methods out of the API")]
pub trait IndexSpan: Span {}

trait ToIndex: Copy {
    fn scalar(self) -> Index;
    fn array(entries: ArrayViewD<'_, Self>) -> Index;
}

trait Integer: Copy {
    fn widen(self) -> i128;
}

trait Span {
    fn with_step(self, step: i128) -> Index;
}

impl Index {
    /// Any Rust range, with a step as in NumPy: `Index::stepped(8..2, -1)` is 8, 7, …, 3.
    pub fn stepped(range: impl IndexSpan, step: impl IndexInteger) -> Self {
        range.with_step(step.widen())
    }
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl IndexInteger for $type {}

        impl Integer for $type {
            fn widen(self) -> i128 {
                self as i128
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 usize);

impl<T: IndexInteger> IndexValue for T {}

impl<T: Integer> ToIndex for T {
    fn scalar(self) -> Index {
        Index::Integer(self.widen())
    }

    fn array(entries: ArrayViewD<'_, Self>) -> Index {
        Index::Array(IndexArray(entries.mapv(T::widen)))
    }
}

impl IndexValue for bool {}

impl ToIndex for bool {
    fn scalar(self) -> Index {
        Index::Mask(arr0(self).into_dyn())
    }

    fn array(entries: ArrayViewD<'_, Self>) -> Index {
        Index::Mask(entries.to_owned())
    }
}

impl<T: IndexValue> From<T> for Index {
    fn from(entry: T) -> Self {
        entry.scalar()
    }
}

impl<T: IndexValue, S: Data<Elem = T>, D: Dimension> From<&ArrayBase<S, D>> for Index {
    fn from(entries: &ArrayBase<S, D>) -> Self {
        T::array(entries.view().into_dyn())
    }
}

impl<T: IndexValue, S: Data<Elem = T>, D: Dimension> From<ArrayBase<S, D>> for Index {
    fn from(entries: ArrayBase<S, D>) -> Self {
        Self::from(&entries)
    }
}

macro_rules! lists {
    ($($type:ty $(, const $len:ident)?;)*) => {$(
        impl<T: IndexValue $(, const $len: usize)?> From<$type> for Index {
            fn from(entries: $type) -> Self {
                Self::from(ArrayView1::from(&entries[..]))
            }
        }
    )*};
}

lists!(Vec<T>; &Vec<T>; &[T]; [T; N], const N; &[T; N], const N;);

macro_rules! spans {
    ($($type:ty: |$range:pat_param, $step:ident| $bounds:expr;)*) => {$(
        impl<T: IndexInteger> IndexSpan for $type {}

        impl<T: Integer> Span for $type {
            fn with_step(self, $step: i128) -> Index {
                let $range = self;
                let (start, stop) = $bounds;
                Index::Range { start, stop, step: $step }
            }
        }

        impl<T: IndexInteger> From<$type> for Index {
            fn from(range: $type) -> Self {
                range.with_step(1)
            }
        }
    )*};
}

spans! {
    Range<T>: |range, step| (Some(range.start.widen()), Some(range.end.widen()));
    RangeFrom<T>: |range, step| (Some(range.start.widen()), None);
    RangeTo<T>: |range, step| (None, Some(range.end.widen()));
    RangeInclusive<T>: |range, step| (Some(range.start().widen()), stop_after(range.end().widen(), step));
    RangeToInclusive<T>: |range, step| (None, stop_after(range.end.widen(), step));
}

impl IndexSpan for RangeFull {}

impl Span for RangeFull {
    fn with_step(self, step: i128) -> Index {
        Index::Range { start: None, stop: None, step }
    }
}

impl From<RangeFull> for Index {
    fn from(range: RangeFull) -> Self {
        range.with_step(1)
    }
}

/// The exclusive bound that includes `last`. Past either end of the axis it has no number: its sign would flip.
fn stop_after(last: i128, step: i128) -> Option<i128> {
    last.checked_add(step.signum()).filter(|&stop| (stop < 0) == (last < 0))
}
