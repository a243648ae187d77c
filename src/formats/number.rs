//! Conversion between element types. A value may not change, except that a float may be rounded.

use std::borrow::Cow;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use crate::{
    error::{Result, err},
    schema::{DType, Scalar},
};

/// Any element, held exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

impl From<Scalar> for Number {
    #[inline]
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(value) => Self::Integer(value.into()),
            Scalar::U8(value) => Self::Integer(value.into()),
            Scalar::U16(value) => Self::Integer(value.into()),
            Scalar::U32(value) => Self::Integer(value.into()),
            Scalar::U64(value) => Self::Integer(value.into()),
            Scalar::I8(value) => Self::Integer(value.into()),
            Scalar::I16(value) => Self::Integer(value.into()),
            Scalar::I32(value) => Self::Integer(value.into()),
            Scalar::I64(value) => Self::Integer(value.into()),
            Scalar::F16(value) => Self::Real(value.into()),
            Scalar::BF16(value) => Self::Real(value.into()),
            Scalar::F32(value) => Self::Real(value.into()),
            Scalar::F64(value) => Self::Real(value),
            Scalar::Complex64(value) => Self::Complex(value.re.into(), value.im.into()),
            Scalar::Complex128(value) => Self::Complex(value.re, value.im),
        }
    }
}

impl Number {
    /// The zero of the class that `dtype` belongs to, to match on.
    pub fn class(dtype: DType) -> Self {
        Scalar::zero(dtype).into()
    }

    /// This number as a `dtype`, if it can be one.
    #[inline]
    pub fn to(self, dtype: DType) -> Option<Scalar> {
        let scalar = match dtype {
            DType::Bool => Scalar::Bool(self.integer::<u8>().filter(|&value| value <= 1)? == 1),
            DType::U8 => Scalar::U8(self.integer()?),
            DType::U16 => Scalar::U16(self.integer()?),
            DType::U32 => Scalar::U32(self.integer()?),
            DType::U64 => Scalar::U64(self.integer()?),
            DType::I8 => Scalar::I8(self.integer()?),
            DType::I16 => Scalar::I16(self.integer()?),
            DType::I32 => Scalar::I32(self.integer()?),
            DType::I64 => Scalar::I64(self.integer()?),
            DType::F16 => Scalar::F16(self.float(|value| f16::from_f32(round_to_odd(value)))?),
            DType::BF16 => Scalar::BF16(self.float(|value| bf16::from_f32(round_to_odd(value)))?),
            DType::F32 => Scalar::F32(self.float(|value| value as f32)?),
            DType::F64 => Scalar::F64(self.float(|value| value)?),
            DType::Complex64 => {
                let [re, im] = self.parts().map(|part| part.float(|value| value as f32));
                Scalar::Complex64(Complex32::new(re?, im?))
            }
            DType::Complex128 => {
                let [re, im] = self.parts().map(|part| part.float(|value| value));
                Scalar::Complex128(Complex64::new(re?, im?))
            }
        };
        Some(scalar)
    }

    /// Like [`Self::to`], with an error that names the value.
    #[inline]
    pub fn convert(self, dtype: DType) -> Result<Scalar> {
        self.to(dtype).ok_or_else(|| {
            let value = match self {
                Self::Integer(value) => value.to_string(),
                Self::Real(value) => format!("{value:?}"),
                Self::Complex(re, im) => format!("{re:?}{im:+?}j"),
            };
            err!(InvalidInput, "the value {value} cannot be stored as {dtype} without changing it")
        })
    }

    fn parts(self) -> [Self; 2] {
        match self {
            Self::Complex(re, im) => [Self::Real(re), Self::Real(im)],
            real => [real, Self::Real(0.0)],
        }
    }

    #[inline]
    fn integer<T: TryFrom<i128>>(self) -> Option<T> {
        match self {
            Self::Integer(value) => value.try_into().ok(),
            // The cast saturates far outside every element type, and the fraction of an infinity is NaN.
            Self::Real(value) | Self::Complex(value, 0.0) if value.fract() == 0.0 => {
                (value as i128).try_into().ok()
            }
            _ => None,
        }
    }

    #[inline]
    fn float<T: Copy + Into<f64>>(self, round: impl Fn(f64) -> T) -> Option<T> {
        match self {
            Self::Integer(value) => Some(round(value as f64)).filter(|&near| near.into() as i128 == value),
            Self::Real(value) | Self::Complex(value, 0.0) => {
                Some(round(value)).filter(|&near| near.into().is_finite() == value.is_finite())
            }
            Self::Complex(..) => None,
        }
    }
}

/// Narrows to `f32` so that rounding once more, to 16 bits, gives what rounding `value` directly would.
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if !near.is_finite() || f64::from(near) == value {
        return near;
    }
    let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

/// The elements in little-endian `bytes`.
pub(super) fn numbers(dtype: DType, bytes: &[u8]) -> impl Iterator<Item = Result<Number>> {
    bytes.chunks_exact(dtype.width()).map(move |bytes| Scalar::from_bytes(dtype, bytes).map(Number::from))
}

/// Converts little-endian elements.
pub(super) fn convert(bytes: &[u8], from: DType, to: DType) -> Result<Cow<'_, [u8]>> {
    if from == to {
        return Ok(Cow::Borrowed(bytes));
    }
    let mut converted = Vec::with_capacity(bytes.len() / from.width() * to.width());
    for number in numbers(from, bytes) {
        converted.extend_from_slice(number?.convert(to)?.as_bytes());
    }
    Ok(Cow::Owned(converted))
}
