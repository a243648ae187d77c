//! Matrix products. One operand is streamed, and the other is held in memory.

use std::sync::Arc;

use super::{Node, Op, Role, elementwise::undefined};
use crate::{
    compute::{accumulate::Measure, kernels::Class},
    error::{Result, ensure},
    schema::{DType, Dims, Shape},
};

/// A stored operand of more elements than this is not loaded unasked.
const MOST_LOADED: u128 = 1 << 26;

impl Node {
    /// NumPy's `matmul`, where at most one operand has more than two axes.
    pub fn matmul(self: &Arc<Self>, other: &Arc<Self>) -> Result<Arc<Self>> {
        self.check_same_type(other)?;
        let left = &self.shape;
        let right = &other.shape;
        let right_axis = right.rank().saturating_sub(2);
        let fits = left.last().is_some_and(|len| right.get(right_axis) == Some(len));
        ensure!(fits, InvalidInput, "shapes {left} and {right} cannot be multiplied as matrices");
        ensure!(left.rank().min(right.rank()) <= 2, Unsupported, "two stacks of matrices are not multiplied");

        let weight = |node: &Self| (node.shape.rank() > 2, node.is_streamed, node.shape.size());
        if weight(self) >= weight(other) {
            return self.projected(left.rank() - 1, other);
        }
        let reversed: Dims<usize> = (0..left.rank()).rev().collect();
        other.projected(right_axis, &self.select(|whole| whole.transpose(reversed))?)
    }

    /// Sums `axis` against the rows of a matrix, whose columns take its place, or against a vector.
    fn projected(self: &Arc<Self>, axis: usize, held: &Arc<Self>) -> Result<Arc<Self>> {
        let dtype = match Class::of(self.dtype) {
            Class::Time => return Err(undefined(format_args!("A matrix product"), self.dtype)),
            class if class.is_integral() => DType::I64,
            _ => Class::working_type(self.dtype),
        };
        ensure!(
            !held.is_streamed || held.shape.size() <= MOST_LOADED,
            LimitExceeded,
            "one operand of a matrix product is held in memory; read the one of shape {} first, if it fits",
            held.shape
        );
        let columns = held.shape.get(1).copied();
        let matrix =
            held.cast(dtype)?.select(|whole| whole.reshape([held.shape[0], columns.unwrap_or(1)]))?;

        let roles =
            (0..self.shape.rank()).map(|other| if other == axis { Role::Reduced } else { Role::Kept });
        let mut lengths = Dims::from_slice(&self.shape.with_len(axis, 1)?);
        lengths.push(matrix.shape[1]);
        let op = Op::Reduce(Measure::Projection, roles.collect());
        let product = Self::new(dtype, Shape::new(lengths)?, op, vec![self.cast(dtype)?, matrix])?;

        let mut order: Dims<usize> = (0..product.shape.rank()).collect();
        order.swap(axis, self.shape.rank());
        let mut lengths = Dims::from_slice(&self.shape);
        match columns {
            Some(columns) => lengths[axis] = columns,
            None => {
                lengths.remove(axis);
            }
        }
        product.select(|whole| whole.transpose(order)?.reshape(lengths))?.cast(self.dtype)
    }
}
