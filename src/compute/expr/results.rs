//! Evaluating an expression into memory.

use std::sync::Arc;

use ndarray::{ArrayD, IxDyn};

use super::{Expr, Numeric};
use crate::{
    compute::{
        graph::Node,
        pass,
        prepare::{prepare, prepare_one, values_of, workers_for},
    },
    error::{Result, ensure, err},
    exec::{self, Pace},
    read::Coordinates,
    schema::{Dims, Element},
    tensor::Coo,
};

/// A result is copied to a borrowed buffer in pieces of this size, each in under a millisecond.
const PIECE_BYTES: usize = 1 << 20;

impl<T: Numeric> Expr<T> {
    /// Prepares it on a worker, and gives the prepared node to `job` there.
    pub(super) async fn evaluate<R, F>(&self, job: impl FnOnce(Arc<Node>) -> F + Send + 'static) -> Result<R>
    where
        R: Send + 'static,
        F: Future<Output = Result<R>> + Send,
    {
        let node = Arc::clone(self.node()?);
        let workers = workers_for(std::slice::from_ref(&node));
        workers.run(async move { job(prepare_one(&node).await?).await }).await
    }

    /// The same expression with its versions fixed, and all its reductions and products computed.
    ///
    /// Several results of it then agree with each other, and do not repeat that work.
    ///
    /// # Errors
    /// Those of [`Self::shape`]; `InvalidInput` for a value that an operation refuses; `LimitExceeded` if the result of a
    /// reduction cannot fit in memory; and those of reading a view.
    pub async fn precompute(&self) -> Result<Self> {
        Ok(Self::new(Ok(self.evaluate(|node| async { Ok(node) }).await?)))
    }

    /// Like [`Self::precompute`], for several at once. They see the same versions, and share their passes over the data.
    pub async fn precompute_all(exprs: &[Self]) -> Result<Vec<Self>> {
        let nodes = exprs.iter().map(|expr| expr.node.clone()).collect::<Result<Vec<_>>>()?;
        let prepared = workers_for(&nodes).run(async move { prepare(&nodes).await }).await?;
        Ok(prepared.into_iter().map(|node| Self::new(Ok(node))).collect())
    }

    /// Computes an expression that has one element.
    ///
    /// # Errors
    /// As for [`Self::precompute`], and `InvalidInput` if it has another number of elements.
    pub async fn item(&self) -> Result<T> {
        let shape = self.shape()?;
        ensure!(shape.size() == 1, InvalidInput, "an expression of shape {shape} is not one element");
        self.evaluate(|node| async move { Ok(T::decode(node.dtype, &values_of(&node).await?)) }).await
    }

    /// Computes the elements' little-endian bytes, in row-major order, into a buffer of exactly their length.
    ///
    /// Under [`block_on`](crate::block_on) they go straight there; in an async task they are copied.
    ///
    /// # Errors
    /// As for [`Self::precompute`], and `InvalidInput` if the buffer has another length.
    pub async fn read_bytes(&self, out: &mut [u8]) -> Result<()> {
        let node = self.node()?;
        let found = out.len();
        let expected = node.shape.dense_bytes(node.dtype.width())?;
        ensure!(
            found == expected,
            InvalidInput,
            "shape {} takes {expected} bytes, and the buffer has {found}",
            node.shape
        );
        if exec::on_worker() {
            return Box::pin(async { pass::read(&prepare_one(node).await?, out).await }).await;
        }
        let values = self.evaluate(|node| async move { values_of(&node).await }).await?;
        let mut pace = Pace::default();
        for (slots, piece) in out.chunks_mut(PIECE_BYTES).zip(values.chunks(PIECE_BYTES)) {
            slots.copy_from_slice(piece);
            pace.tick().await;
        }
        Ok(())
    }

    /// Computes the nonzeros as coordinate columns. If the expression keeps zeros zero, that costs what is stored.
    ///
    /// # Errors
    /// As for [`Self::precompute`].
    pub async fn to_coo(&self) -> Result<Coo<T>> {
        self.evaluate(|node| async move {
            let coordinates = Coordinates::of(&node.shape, &pass::nonzeros(&node).await?)?;
            Ok(Coo::of(node.dtype, node.shape.rank(), coordinates))
        })
        .await
    }
}

impl<T: Numeric + Element> Expr<T> {
    /// Computes it as an array.
    ///
    /// # Errors
    /// As for [`Self::precompute`], and `LimitExceeded` if it cannot fit in memory.
    pub async fn read(&self) -> Result<ArrayD<T>> {
        let shape = self.shape()?;
        let too_large = || err!(LimitExceeded, "an array of shape {shape} cannot fit in memory");
        let len = shape.dense_bytes(size_of::<T>())? / size_of::<T>();
        let mut values: Vec<T> = bytemuck::allocation::try_zeroed_vec(len).map_err(|()| too_large())?;
        let fill = |node: Arc<Node>| async move {
            if let Some(bytes) = T::bytes_mut(&mut values) {
                pass::read(&node, bytes).await?;
            } else {
                let bytes = values_of(&node).await?;
                for (value, bytes) in values.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
                    *value = T::decode(T::DTYPE, bytes);
                }
            }
            Ok(values)
        };
        let lengths: Dims<usize> =
            shape.iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
        ArrayD::from_shape_vec(IxDyn(&lengths), self.evaluate(fill).await?).map_err(|_| too_large())
    }
}
