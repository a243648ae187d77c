//! Elementwise operations: their result types, and how their operands broadcast.

use std::sync::Arc;

use super::{Node, Op};
use crate::{
    compute::kernels::{self, Binary, Class, Kernel, Unary},
    error::{Error, Result, ensure, err},
    schema::{DType, Dims, Number, Shape},
};

impl Node {
    pub fn cast(self: &Arc<Self>, dtype: DType) -> Result<Arc<Self>> {
        if dtype == self.dtype {
            return Ok(Arc::clone(self));
        }
        // Narrow floats widen exactly, and there are quick conversions to and from `f32`.
        if Class::of(self.dtype) == Class::F32 && ![self.dtype, dtype].contains(&DType::F32) {
            return self.cast(DType::F32)?.cast(dtype);
        }
        Self::map(dtype, kernels::conversion(self.dtype, dtype), &[self])
    }

    /// Itself, in the type in which it is computed.
    pub(super) fn widened(self: &Arc<Self>) -> Result<Arc<Self>> {
        self.cast(Class::working_type(self.dtype))
    }

    /// Itself, or if it holds integers, those as `f64`.
    pub fn floating(self: &Arc<Self>) -> Result<Arc<Self>> {
        self.cast(float_type(self.dtype))
    }

    pub fn unary(self: &Arc<Self>, function: Unary) -> Result<Arc<Self>> {
        if self.dtype == DType::Bool && ![Unary::Not, Unary::Negative].contains(&function) {
            return self.cast(DType::I64)?.unary(function)?.cast(DType::Bool);
        }
        let kernel = function.kernel(Class::of(self.dtype)).ok_or_else(|| undefined(function, self.dtype))?;
        let result_type = |dtype| match function {
            _ if function.is_test() => DType::Bool,
            _ if function.is_real() => real_type(dtype),
            _ => dtype,
        };
        let input = self.widened()?;
        Self::map(result_type(input.dtype), kernel, &[&input])?.cast(result_type(self.dtype))
    }

    pub fn binary(self: &Arc<Self>, function: Binary, other: &Arc<Self>) -> Result<Arc<Self>> {
        self.check_same_type(other)?;
        let kernel = function.kernel(Class::of(self.dtype)).ok_or_else(|| undefined(function, self.dtype))?;
        let result_type = |dtype| match function {
            _ if function.is_test() => DType::Bool,
            Binary::Complex => DType::Complex128,
            _ => dtype,
        };
        let left = self.widened()?;
        let right = if Arc::ptr_eq(self, other) { Arc::clone(&left) } else { other.widened()? };
        Self::map(result_type(left.dtype), kernel, &[&left, &right])?.cast(result_type(self.dtype))
    }

    /// The commonest exponents have quicker functions of their own, which NumPy uses too.
    pub fn power(self: &Arc<Self>, exponent: &Arc<Self>) -> Result<Arc<Self>> {
        self.check_same_type(exponent)?;
        match exponent.as_number() {
            Some(Number::Integer(2) | Number::Real(2.0)) => self.binary(Binary::Multiply, self),
            Some(Number::Real(0.5)) => self.unary(Unary::Sqrt),
            _ => self.binary(Binary::Power, exponent),
        }
    }

    /// `chosen` where it is true, and `other` elsewhere.
    pub fn choose(self: &Arc<Self>, chosen: &Arc<Self>, other: &Arc<Self>) -> Result<Arc<Self>> {
        chosen.check_same_type(other)?;
        Self::map(chosen.dtype, kernels::choice(chosen.dtype), &[&self.cast(DType::Bool)?, chosen, other])
    }

    fn as_number(&self) -> Option<Number> {
        match &self.op {
            Op::Array(values) if self.shape.rank() == 0 => Some(Number::decode(self.dtype, values)),
            _ => None,
        }
    }

    pub(super) fn check_same_type(&self, other: &Self) -> Result<()> {
        let left = self.dtype;
        let right = other.dtype;
        ensure!(left == right, InvalidInput, "the operands hold {left} and {right}; cast one of them");
        Ok(())
    }

    fn map(dtype: DType, kernel: Kernel, inputs: &[&Arc<Self>]) -> Result<Arc<Self>> {
        let shape =
            inputs.iter().try_fold(Shape::default(), |shape, input| broadcast(&shape, &input.shape))?;
        let inputs = inputs.iter().map(|input| input.select(|whole| whole.broadcast(&shape)));
        Self::new(dtype, shape.clone(), Op::Map(kernel), inputs.collect::<Result<_>>()?)
    }
}

pub(super) fn float_type(dtype: DType) -> DType {
    if Class::of(dtype).is_integral() { DType::F64 } else { dtype }
}

pub(super) fn real_type(dtype: DType) -> DType {
    match dtype {
        DType::Complex64 => DType::F32,
        DType::Complex128 => DType::F64,
        real => real,
    }
}

pub(super) fn undefined(operation: impl std::fmt::Debug, dtype: DType) -> Error {
    err!(Unsupported, "{operation:?} is not computed for {dtype}")
}

/// The shape that both broadcast to.
fn broadcast(one: &Shape, other: &Shape) -> Result<Shape> {
    let (longer, shorter) = if one.rank() >= other.rank() { (one, other) } else { (other, one) };
    let mut lengths = Dims::from_slice(longer);
    for (len, &theirs) in lengths.iter_mut().rev().zip(shorter.iter().rev()) {
        if *len == 1 {
            *len = theirs;
        }
        ensure!(theirs == *len || theirs == 1, InvalidInput, "shapes {one} and {other} do not broadcast");
    }
    Shape::new(lengths)
}
