//! Evaluating an expression into a tensor.

use super::{Expr, Numeric};
use crate::{
    compute::{pass, program::Program},
    error::{Result, ensure},
    schema::{Kind, Scalar, Schema, SchemaOptions, check_dtype},
    storage::Location,
    store::Options,
    tensor::{Selection, Tensor, Transaction, View, commit_alone, spare_axes},
};

impl<T: Numeric> Transaction<T> {
    /// Writes an expression, broadcast to the selection, in bounded memory.
    ///
    /// Its operands keep their versions meanwhile, and do not see this transaction's writes. If it keeps zeros zero, or gives
    /// this tensor's fill value where nothing is stored, the write costs what is stored.
    ///
    /// # Errors
    /// As for [`Self::assign`] and [`Expr::precompute`].
    pub async fn assign_expr(&mut self, selection: impl Selection, expr: &Expr<T>) -> Result<()> {
        check_dtype(expr.dtype()?, self.dtype())?;
        let target = self.target(selection).await?;
        let shape = expr.shape()?;
        let expr = expr.reshape(&shape[spare_axes(shape, target.shape())?..]).broadcast(target.shape());
        let node = expr.precompute().await?.node?;
        self.borrow_for(target.shape().size()).await?;
        self.on_worker(async move |mut draft| {
            pass::write(&node, &mut draft, &target).await?;
            Ok((draft, ()))
        })
        .await
    }
}

impl<T: Numeric> View<T> {
    /// Writes an expression, broadcast to this view, as one commit. It may read the same tensor.
    ///
    /// # Errors
    /// As for [`Self::fill`] and [`Transaction::assign_expr`].
    pub async fn assign_expr(&self, expr: &Expr<T>) -> Result<()> {
        self.check_writable()?;
        commit_alone!(self.core, |txn| txn.assign_expr(self.transform(), expr).await)
    }
}

impl<T: Numeric> Expr<T> {
    /// A schema for a tensor that holds its result, stored as its first operand is.
    ///
    /// It is sparse if all the stored operands are, and the expression keeps zeros zero. Finding that out computes the
    /// reductions in it, unless it has been [precomputed](Self::precompute).
    ///
    /// # Errors
    /// As for [`Self::precompute`], and `LimitExceeded` if a dense tensor cannot have this shape.
    pub async fn schema_for_copy(&self) -> Result<Schema> {
        self.evaluate(|node| async move {
            let program = Program::of(&node)?;
            let Some(first) = program.stored.first() else { return Schema::dense(node.dtype, &node.shape) };
            let background = program.background();
            let keeps_zeros = background.as_ref().is_some_and(|value| node.dtype.is_zero(value));
            let mut options = SchemaOptions::default();
            options.kind = Some(if keeps_zeros && program.is_sparse() { Kind::Sparse } else { Kind::Dense });

            // What was never written stays so.
            let source = first.view.schema_for_copy()?;
            let has_fill = !keeps_zeros && (source.has_fill() || program.is_mostly_unwritten());
            let fill = background.filter(|_| has_fill).map(|value| Scalar::from_bytes(node.dtype, &value));
            options.set_fill_value(fill.unwrap_or(Ok(Scalar::zero(node.dtype)))?);
            options.schema_like(&source, node.dtype)
        })
        .await
    }

    /// Computes it into a new tensor, in bounded memory. That appears whole or not at all.
    ///
    /// For other options use [`Tensor::build`] and [`Transaction::assign_expr`], which serves a group's member too.
    ///
    /// # Errors
    /// `AlreadyExists` if the location holds anything; `InvalidInput` if the schema has another shape or type; those of
    /// [`Self::precompute`].
    pub async fn copy_to(&self, location: impl Into<Location>, schema: Schema) -> Result<Tensor<T>> {
        let ours = self.shape()?;
        let theirs = schema.shape();
        ensure!(
            ours == theirs,
            InvalidInput,
            "an expression of shape {ours} cannot be copied to shape {theirs}"
        );
        let mut copy = Tensor::build(location, schema, Options::default()).await?;
        copy.assign_expr(.., self).await?;
        copy.finish().await
    }
}
