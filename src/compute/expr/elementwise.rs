//! The elementwise functions of an expression that have no operator.

use super::{Expr, Numeric};
use crate::compute::{
    graph::Node,
    kernels::{Binary, Unary},
};

macro_rules! unary {
    ($result:ty: $($(#[$doc:meta])* $name:ident $function:ident,)+) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> Expr<$result> {
            self.derive(|node| node.unary(Unary::$function))
        }
    )+};
}

/// Functions that take integers as `f64`.
macro_rules! float_unary {
    ($($name:ident $function:ident $what:literal,)+) => {$(
        #[doc = concat!($what, " of each element.")]
        pub fn $name(&self) -> Expr<T::Float> {
            self.derive(|node| node.floating()?.unary(Unary::$function))
        }
    )+};
}

macro_rules! binary {
    ($result:ty: $($(#[$doc:meta])* $name:ident |$left:ident, $right:ident| $build:expr,)+) => {$(
        $(#[$doc])*
        pub fn $name(&self, other: impl Into<Self>) -> Expr<$result> {
            self.combine(other, |$left, $right| $build)
        }
    )+};
}

impl<T: Numeric> Expr<T> {
    unary! { T:
        /// -1, 0 or 1 by the sign of each element; NaN stays NaN.
        sign Sign,
        /// Each element rounded down.
        floor Floor,
        /// Each element rounded up.
        ceil Ceil,
        /// Each element rounded toward zero.
        trunc Trunc,
        /// Each element rounded to the nearest integer, and at a tie to the even one.
        round Round,
        /// The complex conjugate of each element.
        conj Conj,
    }

    unary! { T::Real:
        /// The magnitude of each element.
        abs Abs,
        /// The real part of each element.
        real Real,
        /// The imaginary part of each element.
        imag Imag,
    }

    unary! { bool:
        /// Whether each element is NaN, or "not a time".
        is_nan IsNan,
        /// Whether each element is infinite.
        is_infinite IsInfinite,
        /// Whether each element is neither infinite nor NaN.
        is_finite IsFinite,
    }

    float_unary! {
        sqrt Sqrt "The square root",
        cbrt Cbrt "The cube root",
        exp Exp "`e` to the power",
        exp2 Exp2 "2 to the power",
        exp_m1 Expm1 "One less than `e` to the power",
        ln Ln "The natural logarithm",
        log2 Log2 "The logarithm to base 2",
        log10 Log10 "The logarithm to base 10",
        ln_1p Ln1p "The natural logarithm of one more than the value",
        sin Sin "The sine",
        cos Cos "The cosine",
        tan Tan "The tangent",
        asin Asin "The inverse sine",
        acos Acos "The inverse cosine",
        atan Atan "The inverse tangent",
        sinh Sinh "The hyperbolic sine",
        cosh Cosh "The hyperbolic cosine",
        tanh Tanh "The hyperbolic tangent",
        asinh Asinh "The inverse hyperbolic sine",
        acosh Acosh "The inverse hyperbolic cosine",
        atanh Atanh "The inverse hyperbolic tangent",
    }

    binary! { T:
        /// Each element to a power. An integer to a negative one is refused when it is met.
        pow |base, exponent| Node::power(base, exponent),
        /// The quotient rounded down, which goes with `%`. An integer divided by zero gives zero.
        div_floor |left, right| left.binary(Binary::FloorDivide, right),
        /// The smaller of each pair, or NaN if either is.
        minimum |left, right| left.binary(Binary::Minimum, right),
        /// The larger of each pair, or NaN if either is.
        maximum |left, right| left.binary(Binary::Maximum, right),
        /// The smaller of each pair, or NaN if both are.
        fmin |left, right| left.binary(Binary::NumberMinimum, right),
        /// The larger of each pair, or NaN if both are.
        fmax |left, right| left.binary(Binary::NumberMaximum, right),
    }

    binary! { T::Float:
        /// The angle of the point whose `y` is this and whose `x` is the other.
        atan2 |y, x| y.floating()?.binary(Binary::Atan2, &x.floating()?),
        /// The root of the sum of the squares of each pair.
        hypot |left, right| left.floating()?.binary(Binary::Hypot, &right.floating()?),
        /// Each magnitude with the sign of the other.
        copysign |left, right| left.floating()?.binary(Binary::CopySign, &right.floating()?),
    }

    binary! { bool:
        /// `==` for each pair.
        equal |left, right| left.binary(Binary::Equal, right),
        /// `!=` for each pair.
        not_equal |left, right| left.binary(Binary::NotEqual, right),
        /// `<` for each pair.
        less |left, right| left.binary(Binary::Less, right),
        /// `<=` for each pair.
        less_equal |left, right| left.binary(Binary::LessEqual, right),
        /// `>` for each pair.
        greater |left, right| right.binary(Binary::Less, left),
        /// `>=` for each pair.
        greater_equal |left, right| right.binary(Binary::LessEqual, left),
    }

    /// Each element, or the bound that it is beyond.
    pub fn clip(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.maximum(low).minimum(high)
    }
}

impl Expr<bool> {
    /// NumPy's `where`: `chosen` where this is true, and `other` elsewhere.
    pub fn if_else<U: Numeric>(&self, chosen: impl Into<Expr<U>>, other: impl Into<Expr<U>>) -> Expr<U> {
        self.derive(|flags| flags.choose(chosen.into().node()?, other.into().node()?))
    }
}
