//! Reads a selection of one version into each kind of result, on the thread that suits its size.

use ndarray::{Array1, ArrayD, IxDyn};
use tracing::Instrument;

use super::{Coo, CooIndex};
use crate::{
    codec::{Elements, Position},
    error::{Result, ensure, err},
    exec::{self, Pace},
    layout::Mask,
    read::{Columns, Coordinates, IndexWidth, Nonzeros, Output, Source},
    schema::{Dims, Element, Value},
    transform::Transform,
};

/// A read that passes through no more bytes than this is quicker than a thread hop is worth.
const LIGHT_BYTES: u128 = 512 << 10;

/// Reads on this thread: a borrowed buffer cannot move to another.
pub(super) async fn bytes(source: &Source, view: &Transform, bytes: &mut [u8]) -> Result<()> {
    let found = bytes.len();
    let expected = view.shape().dense_bytes(source.layout.width())?;
    ensure!(
        found == expected,
        InvalidInput,
        "shape {} takes {expected} bytes, and the buffer has {found}",
        view.shape()
    );
    source.read(view, Output { bytes, zeroed: false }).await
}

pub(super) async fn slice<T: Element>(source: &Source, view: &Transform, out: &mut [T]) -> Result<()> {
    let found = out.len();
    let shape = view.shape();
    ensure!(
        found as u128 == shape.size(),
        InvalidInput,
        "a buffer of {found} elements does not fit shape {shape}"
    );
    fill(source, view, out, false).await
}

async fn fill<T: Element>(source: &Source, view: &Transform, out: &mut [T], zeroed: bool) -> Result<()> {
    if let Some(bytes) = T::bytes_mut(out) {
        return source.read(view, Output { bytes, zeroed }).await;
    }
    let mut bytes = zeros::<u8>(view, size_of_val(out))?;
    source.read(view, Output { bytes: &mut bytes, zeroed: true }).await?;
    decode(&bytes, out);
    Ok(())
}

/// Fills values of a type that cannot be filled as bytes.
pub(super) fn decode<T: Element>(bytes: &[u8], out: &mut [T]) {
    for (value, bytes) in out.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
        *value = T::decode(T::DTYPE, bytes);
    }
}

/// Room for the elements that a mask selects, to be filled as bytes.
pub(super) struct Selected<T> {
    values: Vec<T>,
    /// Empty unless the type cannot be filled in place.
    bytes: Vec<u8>,
}

impl<T: Element> Selected<T> {
    pub fn new(flags: &[u8]) -> Result<Self> {
        let count = Mask::of(flags).count;
        let too_large = |()| err!(LimitExceeded, "{count} elements cannot fit in memory");
        Ok(Self {
            values: bytemuck::allocation::try_zeroed_vec(count).map_err(too_large)?,
            bytes: Vec::new(),
        })
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let len = size_of_val(&*self.values);
        T::bytes_mut(&mut self.values).unwrap_or_else(|| {
            self.bytes.resize(len, 0);
            &mut self.bytes
        })
    }

    pub fn finish(mut self) -> Array1<T> {
        decode(&self.bytes, &mut self.values);
        self.values.into()
    }
}

fn zeros<T: bytemuck::Zeroable>(view: &Transform, len: usize) -> Result<Vec<T>> {
    let too_large = |()| err!(LimitExceeded, "an array of shape {} cannot fit in memory", view.shape());
    bytemuck::allocation::try_zeroed_vec(len).map_err(too_large)
}

#[tracing::instrument(level = "trace", name = "read", skip_all, fields(shape = %view.shape()))]
pub(super) async fn array<T: Element>(source: Source, view: Transform) -> Result<ArrayD<T>> {
    let len = view.shape().dense_bytes(size_of::<T>())? / size_of::<T>();
    let is_light = source.read_cost(&view) <= LIGHT_BYTES;
    let readers = (!is_light).then(|| source.readers());
    let read = async move {
        let mut values = zeros(&view, len)?;
        fill(&source, &view, &mut values, true).await?;
        let lengths: Dims<usize> =
            view.shape().iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
        let too_long = |_| err!(LimitExceeded, "shape {} is too large for an array", view.shape());
        ArrayD::from_shape_vec(IxDyn(&lengths), values).map_err(too_long)
    };
    match readers {
        Some(readers) => readers.run(read).await,
        None => read.await,
    }
}

pub(super) async fn coo<T: Value, I: CooIndex>(source: Source, view: Transform) -> Result<Coo<T, I>> {
    let index_width = if size_of::<I>() == size_of::<u32>() { IndexWidth::Narrow } else { IndexWidth::Wide };
    let dtype = source.layout.dtype();
    let rank = view.shape().rank();
    let arrays = match source.layout.short_run(&source.blocks, &view, index_width).await? {
        Some(arrays) => arrays,
        // Boxed, so that the future of a row stays small.
        None => Box::pin(scanned(source, view, index_width)).await?,
    };
    Ok(Coo::of(dtype, rank, arrays))
}

async fn scanned(source: Source, view: Transform, index_width: IndexWidth) -> Result<Coordinates> {
    if !source.prefers_compressed(&view) {
        return in_columns(source, view, index_width).await;
    }
    source
        .readers()
        .run(async move {
            match source.layout.compressed(&source.blocks, &view).await? {
                Some(matrix) => Coordinates::of_compressed(matrix, index_width),
                None => in_columns(source, view, index_width).await,
            }
        })
        .await
}

async fn in_columns(source: Source, view: Transform, index_width: IndexWidth) -> Result<Coordinates> {
    let readers = source.readers();
    let mut columns = Columns::new(Nonzeros::new(source, &view)?);
    columns.start().await?;
    if columns.is_found() {
        return columns.finish(index_width).await;
    }
    let span = tracing::trace_span!("to_coo", shape = %view.shape());
    readers.run(async move { columns.finish(index_width).await }.instrument(span)).await
}

/// The nonzeros of a view, by their row-major offsets in it.
pub(super) async fn nonzeros(source: Source, view: Transform) -> Result<Elements> {
    source
        .readers()
        .run(async move {
            let mut all = Elements::new(source.layout.width());
            let mut nonzeros = Nonzeros::new(source, &view)?;
            while !nonzeros.is_done() {
                all.append(nonzeros.next().await?);
                exec::yield_now().await;
            }
            Ok(all)
        })
        .await
}

/// The positions of some coordinates of a view.
pub(super) async fn positions(
    source: &Source,
    view: &Transform,
    coords: &[impl AsRef<[u64]>],
) -> Result<Vec<Position>> {
    let mut positions = Vec::with_capacity(coords.len());
    let mut pace = Pace::default();
    let mut coord: Dims = Dims::from_elem(0, view.source_shape().rank());
    for start in (0..coords.len()).step_by(4096) {
        for point in coords[start..].iter().take(4096) {
            view.shape().check(point.as_ref())?;
            view.source_of(point.as_ref(), &mut coord);
            positions.push(source.layout.position(&coord));
        }
        pace.tick().await;
    }
    Ok(positions)
}

pub(super) async fn points<T: Value>(source: Source, positions: Vec<Position>) -> Result<Vec<T>> {
    let is_light = positions.len() <= 32;
    let readers = (!is_light).then(|| source.readers());
    let read = async move {
        let dtype = source.layout.dtype();
        let mut bytes = source.layout.filled(positions.len());
        source.blocks.gather(&*source.layout, &positions, &mut bytes).await?;
        Ok(bytes.chunks_exact(dtype.width()).map(|value| T::decode(dtype, value)).collect())
    };
    match readers {
        Some(readers) => readers.run(read).await,
        None => read.await,
    }
}
