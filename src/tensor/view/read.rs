//! Reading a view: whole, or as a stream.

use std::sync::Arc;

use futures::{StreamExt, TryFutureExt, TryStreamExt};
use ndarray::ArrayD;

use super::View;
use crate::{
    error::{Error, Result, ensure},
    exec::{self, Bulky},
    layout::AlignedSlabs,
    read::{Compressed, Coordinates, Nonzeros, Output, Source},
    repository::{Stream, stream},
    schema::{Coord, Dims, Element, Kind, Value},
    store::retry_after_reclaim,
    tensor::{ContentHash, Coo, CooIndex, reads},
    transform::{Index, Transform},
};

/// Awaits `$read` with the source and transform of the one version that the view shows.
macro_rules! on_one_version {
    ($view:ident, |$source:ident, $transform:ident| $read:expr) => {{
        let mut version = $view.core.fixed_or_latest($view.fixed.as_ref()).await?;
        retry_after_reclaim!(&$view.core, version, {
            let $transform = $view.transform.on_source(version.content.schema.shape())?;
            let $source = $view.core.source(&version);
            $read.await
        })
    }};
}

impl<T: Value> View<T> {
    /// Reads one element.
    ///
    /// # Errors
    /// `InvalidInput` if the coordinate is out of bounds.
    pub async fn get(&self, coord: impl AsRef<[u64]>) -> Result<T> {
        Ok(self.get_points(&[Coord::from(coord.as_ref())]).await?[0])
    }

    /// Reads elements at any coordinates, each block once.
    ///
    /// # Errors
    /// `InvalidInput` if a coordinate is out of bounds.
    pub async fn get_points(&self, coords: &[impl AsRef<[u64]>]) -> Result<Vec<T>> {
        on_one_version!(self, |source, view| {
            let positions = reads::positions(&source, &view, coords).await?;
            reads::points(source, positions)
        })
    }

    /// Reads the elements' little-endian bytes, in row-major order, into a buffer of exactly their length.
    ///
    /// Under [`block_on`](crate::block_on) a large read uses all cores; in an async task it uses that task.
    ///
    /// # Errors
    /// `InvalidInput` if the buffer has another length.
    pub async fn read_bytes(&self, out: &mut [u8]) -> Result<()> {
        on_one_version!(self, |source, view| reads::bytes(&source, &view, out))
    }

    /// Reads the nonzeros as coordinate columns. In a sparse tensor that costs what is stored, not the volume.
    ///
    /// # Errors
    /// `LimitExceeded` if they cannot fit in memory.
    pub async fn to_coo(&self) -> Result<Coo<T>> {
        on_one_version!(self, |source, view| reads::coo(source, view))
    }

    /// Like [`Self::to_coo`], with indices of type `I`. Those of 32 bits take half the memory, and less time.
    ///
    /// # Errors
    /// `InvalidInput` if an axis of the view has an index that `I` cannot hold; `LimitExceeded` as for [`Self::to_coo`].
    pub async fn to_coo_as<I: CooIndex>(&self) -> Result<Coo<T, I>> {
        let shape = self.shape();
        let fits = shape.iter().all(|&len| I::try_from(len.saturating_sub(1)).is_ok());
        ensure!(fits, InvalidInput, "{} cannot hold the indices of shape {shape}", I::DTYPE);
        on_one_version!(self, |source, view| reads::coo(source, view))
    }

    /// The nonzeros of a matrix, if they can be found without listing their coordinates. Call it on a worker.
    pub(in crate::tensor) async fn compressed(&self) -> Result<Option<Compressed>> {
        on_one_version!(self, |source, view| source.layout.compressed(&source.blocks, &view))
    }

    /// How many elements are not zero: in constant time for a whole tensor, and otherwise by reading them.
    pub async fn count_nonzeros(&self) -> Result<u64> {
        exec::cooperate().await;
        let version = self.current();
        if self.is_all_of(&version) {
            return Ok(version.content.nonzeros());
        }
        let add = |count, batch: Coo<T>| std::future::ready(Ok(count + batch.len() as u64));
        self.coo_batches().try_fold(0, add).await
    }

    /// A cryptographic hash of what the view shows. See [`ContentHash`].
    pub async fn content_hash(&self) -> Result<ContentHash> {
        on_one_version!(self, |source, view| self.core.readers().run(ContentHash::of(source, view)))
    }

    /// The elements in the view's row-major order: all of a dense tensor's, and the nonzeros of a sparse one.
    pub fn elements(&self) -> Stream<(Coord, T)> {
        match self.current().content.schema.kind() {
            Kind::Dense => self.every_element(),
            Kind::Sparse => self.nonzero_elements(),
        }
    }

    fn nonzero_elements(&self) -> Stream<(Coord, T)> {
        let each = |batch: Coo<T>| (0..batch.len()).map(move |index| batch.element(index));
        stream::flatten(Stream::new(self.coo_batches().map_ok(each)))
    }

    fn every_element(&self) -> Stream<(Coord, T)> {
        let dtype = self.dtype();
        let shape = self.shape().clone();
        let each = move |bytes: Vec<u8>| {
            let width = dtype.width();
            (0..bytes.len() / width).map(move |index| T::decode(dtype, &bytes[index * width..][..width]))
        };
        let mut next: Dims = Dims::from_elem(0, shape.rank());
        Stream::new(stream::flatten(Stream::new(self.byte_batches().map_ok(each))).map_ok(move |value| {
            let coord = Coord(next.clone());
            shape.advance(&mut next);
            (coord, value)
        }))
    }

    /// The nonzeros in row-major order, in batches that are never empty.
    pub fn coo_batches(&self) -> Stream<Coo<T>> {
        self.stream(|source, view| {
            let dtype = source.layout.dtype();
            let shape = Arc::new(view.shape().clone());
            let readers = source.readers();
            // It may hold a whole sort, with its temporary files.
            let state = Bulky::new(Nonzeros::new(source, &view)?);
            Ok(stream::unfold(readers, state, move |mut state| {
                let shape = Arc::clone(&shape);
                async move {
                    while let Some(nonzeros) = state.get_mut().filter(|nonzeros| !nonzeros.is_done()) {
                        let batch = nonzeros.next().await?;
                        if !batch.is_empty() {
                            return Ok(Some((
                                Coo::of(dtype, shape.rank(), Coordinates::of(&shape, &batch)?),
                                state,
                            )));
                        }
                        exec::yield_now().await;
                    }
                    Ok(None)
                }
            }))
        })
    }

    /// The little-endian bytes of every element, zeros included, in row-major order and in batches.
    pub fn byte_batches(&self) -> Stream<Vec<u8>> {
        self.stream(move |source, view| {
            let slabs = AlignedSlabs::new(&view, source.layout.schema(), source.blocks.store.budget());
            Ok(read_slabs(source, view, slabs.map(|(selection, _)| selection)))
        })
    }

    /// Like [`Self::byte_batches`], with at most `elements` in a batch.
    #[cfg(feature = "formats")]
    pub(crate) fn byte_batches_of(&self, elements: u64) -> Stream<Vec<u8>> {
        self.stream(move |source, view| {
            let slabs = view.slabs(elements);
            Ok(read_slabs(source, view, slabs))
        })
    }

    /// A stream that holds the version which the view shows now, from when it is first polled.
    pub(in crate::tensor) fn stream<U: Send + 'static>(
        &self,
        start: impl FnOnce(Source, Transform) -> Result<Stream<U>> + Send + 'static,
    ) -> Stream<U> {
        let view = self.clone();
        let number = self.version();
        let start = async move {
            let view = view.pinned_at(number).await?;
            let items = start(view.core.source(&view.current()), view.transform.clone())?;
            Ok(items.or_else(move |error| view.clone().explain(error)).boxed())
        };
        Stream::new(start.try_flatten_stream())
    }

    /// Fails with the error to report for a read that cannot start again.
    pub(crate) async fn explain<U>(self, error: Error) -> Result<U> {
        let version = self.core.fixed_or_latest(self.fixed.as_ref()).await?;
        Err(version.commit.explain(&self.core.history, error).await)
    }
}

/// The bytes of each selection from a view, in turn.
fn read_slabs<S>(source: Source, view: Transform, slabs: S) -> Stream<Vec<u8>>
where
    S: Iterator<Item = Vec<Index>> + Send + 'static,
{
    stream::unfold(
        source.readers(),
        (source, view, slabs),
        async |(source, view, mut slabs): (Source, Transform, S)| {
            let Some(slab) = slabs.next().map(|slab| view.slice(slab)).transpose()? else { return Ok(None) };
            let mut bytes = vec![0; slab.shape().dense_bytes(source.layout.width())?];
            source.read(&slab, Output { bytes: &mut bytes, zeroed: true }).await?;
            Ok(Some((bytes, (source, view, slabs))))
        },
    )
}

impl<T: Element> View<T> {
    /// Reads the view as an array, on all cores if it is large.
    ///
    /// # Errors
    /// `LimitExceeded` if it cannot fit in memory.
    pub async fn read(&self) -> Result<ArrayD<T>> {
        on_one_version!(self, |source, view| reads::array(source, view))
    }

    /// Reads the elements, in row-major order, into a buffer of exactly their number.
    ///
    /// Under [`block_on`](crate::block_on) a large read uses all cores; in an async task it uses that task.
    ///
    /// # Errors
    /// `InvalidInput` if the buffer has another length.
    pub async fn read_into(&self, out: &mut [T]) -> Result<()> {
        on_one_version!(self, |source, view| reads::slice(&source, &view, out))
    }
}
