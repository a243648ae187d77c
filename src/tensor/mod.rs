//! The public handles. They check arguments, choose a version and a thread, and leave the rest to a layout.
//!
//! Each handle is generic over a [`Value`] only at its surface: beneath it, values are bytes.

mod append;
mod coo;
mod core;
mod create;
mod csr;
mod digest;
mod kinds;
mod point_queue;
mod reads;
mod retry;
mod selection;
mod snapshot;
mod transaction;
mod view;
mod writes;

use std::{fmt, marker::PhantomData, sync::Arc};

pub use coo::{Coo, CooIndex};
pub use create::NewTensor;
pub use csr::Csr;
#[cfg(feature = "formats")]
pub(crate) use csr::{CsrOffsets, sparse_index_dtype};
pub use digest::{ContentHash, Fingerprint};
pub use kinds::{DenseTensor, SparseTensor};
use ndarray::ArrayD;
pub use selection::Selection;
pub use snapshot::{Difference, Snapshot};
pub use transaction::Transaction;
pub(crate) use transaction::{Loan, spare_axes};
pub use view::{Part, Parts, View};
pub(crate) use writes::{commit_alone, commit_once};

pub(crate) use self::core::{Core, TensorContent, Version, VersionRef};
use crate::{
    catalogue::Attributes,
    error::Result,
    read::Blocks,
    repository::{Handle, Stream, read_methods, store_methods},
    schema::{AxisNames, Coord, DType, Element, MAX_WIDTH, Scalar, Schema, Shape, Value},
    store::retry_after_reclaim,
    transform::{Index, Mode, Transform, origins},
};

/// A dense or sparse tensor on storage, with elements of type `T`: a lone one, or a member of a [`Group`](crate::Group).
///
/// Clones share one cache and one place in the queue of writers. Reads see the newest version that this handle
/// or its clones have seen: [`refresh`](Self::refresh), [`snapshot`](Self::snapshot), [`begin`](Self::begin)
/// and every write bring that up to date. Each write is a commit of its own, durable when it returns.
///
/// A member's versions, tags and space are its group's. Its handle follows its path: calls fail with `NotFound` once
/// that is removed or renamed, and with `Outdated` once it holds a tensor of another kind, type or rank.
///
/// Besides the errors that each method lists, any call that touches storage can fail with `Corrupt` or `Io`.
#[derive(Clone)]
pub struct Tensor<T> {
    core: Arc<Core>,
    element: PhantomData<T>,
}

/// A tensor whose element type and kind are known only at run time.
pub type AnyTensor = Tensor<Scalar>;

impl<T: Value> Tensor<T> {
    pub(crate) fn new(core: Arc<Core>) -> Self {
        Self { core, element: PhantomData }
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.core
    }

    /// The same tensor with another [`Value`] type: the type of its elements, or [`Scalar`].
    ///
    /// # Errors
    /// `InvalidInput` if the elements have another type.
    pub fn typed<U: Value>(&self) -> Result<Tensor<U>> {
        self.core.check_type::<U>().map(|()| Tensor::new(Arc::clone(&self.core)))
    }

    fn handle(&self) -> &Handle<TensorContent> {
        &self.core
    }

    read_methods!();
    store_methods!();

    fn check_writable(&self) -> Result<()> {
        self.core.store().check_writable()
    }

    /// Reads every record, index page and block of every retained version of the store, checks their checksums,
    /// and recomputes their counts and fingerprints. It goes on past damage, and lists all that it finds.
    ///
    /// The data of a host database's prepared transactions is checked too.
    pub async fn verify(&self) -> Result<crate::Report> {
        self.core.repository.verify().await
    }

    /// The kind, type, shape and blocking.
    pub fn schema(&self) -> Schema {
        self.core.newest().content.schema.as_stored()
    }

    /// The length of each axis.
    pub fn shape(&self) -> Shape {
        self.core.newest().content.schema.shape().clone()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.core.dtype
    }

    /// The names of the axes.
    pub fn dims(&self) -> AxisNames {
        self.core.newest().content.schema.dims().clone()
    }

    /// The number of the version that reads see. Creation makes version 1, and each commit adds one.
    pub fn version(&self) -> u64 {
        self.core.newest().number.0
    }

    /// How many elements are not zero, in constant time.
    pub fn nonzeros(&self) -> u64 {
        self.core.newest().content.nonzeros()
    }

    /// How many blocks are stored, in constant time.
    pub fn blocks(&self) -> u64 {
        self.core.newest().content.tree.summary().blocks
    }

    /// The user's attributes.
    pub fn attributes(&self) -> Arc<Attributes> {
        Arc::clone(&self.core.newest().attributes)
    }

    /// A cache key for the contents, in constant time. See [`Fingerprint`].
    pub fn fingerprint(&self) -> Fingerprint {
        self.view().fingerprint()
    }

    /// A cryptographic hash of the contents. See [`ContentHash`].
    pub async fn content_hash(&self) -> Result<ContentHash> {
        self.view().content_hash().await
    }

    /// A view of the whole tensor as it is now shaped.
    pub fn view(&self) -> View<T> {
        View::of_all(Arc::clone(&self.core), None, &self.core.newest())
    }

    /// A view of a part of the tensor. See [`View::slice`].
    ///
    /// # Errors
    /// `InvalidInput` if an index does not fit the shape.
    pub fn slice(&self, indices: impl AsRef<[Index]>) -> Result<View<T>> {
        let indices = indices.as_ref();
        let schema = &self.core.newest().content.schema;
        let transform = Transform::of_slice(schema.shape(), indices)?;
        let dims = schema.dims().select(|| origins::of_selection(schema.shape(), indices, Mode::NumPy));
        Ok(View::new(Arc::clone(&self.core), None, transform, dims))
    }

    /// Reads one element.
    ///
    /// # Errors
    /// `InvalidInput` if the coordinate is out of bounds.
    pub async fn get(&self, coord: impl AsRef<[u64]>) -> Result<T> {
        let core = &*self.core;
        let coord = coord.as_ref();
        let mut value = [0; MAX_WIDTH];
        let value = &mut value[..core.dtype.width()];
        let mut version = core.latest().await?;
        retry_after_reclaim!(core, version, {
            let TensorContent { schema, tree, layout } = &version.content;
            schema.shape().check(coord)?;
            value.copy_from_slice(schema.fill_bytes());
            Blocks::new(core.store(), *tree).get(&**layout, layout.position(coord), value).await
        })?;
        Ok(T::decode(self.dtype(), value))
    }

    /// Reads elements at any coordinates, each block once.
    ///
    /// # Errors
    /// `InvalidInput` if a coordinate is out of bounds.
    pub async fn get_points(&self, coords: &[impl AsRef<[u64]>]) -> Result<Vec<T>> {
        self.view().get_points(coords).await
    }

    /// The elements in row-major order: all of a dense tensor's, and the nonzeros of a sparse one.
    pub fn elements(&self) -> Stream<(Coord, T)> {
        self.view().elements()
    }

    /// Reads all the nonzeros as coordinate columns.
    ///
    /// # Errors
    /// `LimitExceeded` if they cannot fit in memory.
    pub async fn to_coo(&self) -> Result<Coo<T>> {
        self.view().to_coo().await
    }
}

impl<T: Element> Tensor<T> {
    /// Reads the whole tensor.
    ///
    /// # Errors
    /// `LimitExceeded` if it cannot fit in memory.
    pub async fn read(&self) -> Result<ArrayD<T>> {
        self.view().read().await
    }
}

impl<T: Value> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Tensor");
        fields
            .field("location", self.location())
            .field("path", &self.path())
            .field("version", &self.version());
        fields.field("schema", &self.schema()).finish()
    }
}
