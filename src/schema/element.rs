//! The Rust types that stand for elements, and how they become bytes.

use std::fmt::Debug;

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

use super::{DType, MAX_WIDTH, Scalar, dtype::element_table};
use crate::error::{Result, ensure};

#[cfg(target_endian = "big")]
compile_error!("elements are stored as they lie in memory, which must be little-endian");

/// What a handle reads and writes: an [`Element`] type, or [`Scalar`] when the type is known only at run time.
#[expect(private_bounds, reason = "a private supertrait keeps its methods out of the API")]
pub trait Value: Copy + Debug + PartialEq + Send + Sync + Unpin + 'static + sealed::Value {}

/// A Rust type that tensors store: `bool`, an integer, a float or a complex number. `i64` also stands for dates and durations.
///
/// Only the bounds that are listed here are promised, and not those of the private supertrait.
#[expect(private_bounds, reason = "a private supertrait keeps its methods out of the API")]
pub trait Element: Value + Default + Into<Scalar> + sealed::Element {
    /// The run-time name of this type.
    const DTYPE: DType;
}

pub(super) mod sealed {
    use super::*;

    pub(crate) trait Value: Sized {
        /// The only type that this can stand for, if there is one.
        const FIXED: Option<DType>;

        /// Reads the one element in `bytes`.
        fn decode(dtype: DType, bytes: &[u8]) -> Self;

        /// The element's bytes, followed by zeros. Fails if it is not a `dtype`.
        fn encode(self, dtype: DType) -> Result<[u8; MAX_WIDTH]>;
    }

    pub(crate) trait Element: NoUninit + CheckedBitPattern + Zeroable {
        /// The elements as bytes to overwrite, unless some bytes are not a valid element.
        fn bytes_mut(values: &mut [Self]) -> Option<&mut [u8]>;

        /// Aligned bytes as the valid elements that they hold. Only booleans are scanned, even in a debug build.
        fn cast_slice(bytes: &[u8]) -> &[Self];
    }
}

pub(crate) fn check_dtype(found: DType, expected: DType) -> Result<()> {
    ensure!(found == expected, InvalidInput, "the tensor holds {expected}, not {found}");
    Ok(())
}

/// Checks that `T` can stand for elements of `dtype`.
pub(crate) fn check_element<T: Value>(dtype: DType) -> Result<()> {
    T::FIXED
        .map_or(Ok(()), |wanted| if wanted == dtype.element() { Ok(()) } else { check_dtype(wanted, dtype) })
}

macro_rules! impl_element {
    ($(($variant:ident, $type:ty, $name:literal),)+) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$variant;
        }

        impl Value for $type {}

        impl sealed::Value for $type {
            const FIXED: Option<DType> = Some(DType::$variant);

            #[inline]
            fn decode(_: DType, bytes: &[u8]) -> Self {
                impl_element!(@decode $variant, bytes)
            }

            #[inline]
            fn encode(self, dtype: DType) -> Result<[u8; MAX_WIDTH]> {
                check_element::<Self>(dtype)?;
                let mut bytes = [0; MAX_WIDTH];
                bytes[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(&self));
                Ok(bytes)
            }
        }
    )+};
    (@decode Bool, $bytes:ident) => { $bytes[0] != 0 };
    (@decode $other:ident, $bytes:ident) => { bytemuck::pod_read_unaligned($bytes) };
}
element_table!(impl_element);

macro_rules! impl_number {
    ($($type:ty),+) => {$(
        impl sealed::Element for $type {
            fn bytes_mut(values: &mut [Self]) -> Option<&mut [u8]> {
                Some(bytemuck::cast_slice_mut(values))
            }

            fn cast_slice(bytes: &[u8]) -> &[Self] {
                bytemuck::cast_slice(bytes)
            }
        }
    )+};
}
impl_number!(super::F8E4M3, super::F8E5M2);
impl_number!(u8, u16, u32, u64, i8, i16, i32, i64);
impl_number!(half::f16, half::bf16, f32, f64, num_complex::Complex32, num_complex::Complex64);

impl sealed::Element for bool {
    fn bytes_mut(_: &mut [Self]) -> Option<&mut [u8]> {
        None
    }

    fn cast_slice(bytes: &[u8]) -> &[Self] {
        bytemuck::checked::cast_slice(bytes)
    }
}
