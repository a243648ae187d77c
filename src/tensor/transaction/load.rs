//! Bulk loads: elements in any order, and more of them than fit in memory.

use std::{ops::Range, pin::pin, sync::Arc};

use futures::TryStreamExt;
use parking_lot::Mutex;

use super::Transaction;
use crate::{
    codec::Elements,
    error::{Error, Result, ensure},
    exec::{Pace, Workers},
    layout::Layout,
    repository::{Need, Part},
    schema::{Cast, Coord, DType, Dims, Element, Scalar, Shape, Value, check_dtype},
    sort::{Duplicates, Locate, Repeats, Sorter, Summation},
    tensor::{Coo, coo::check_lengths},
};

/// How many elements are checked and placed between looks at the clock.
const STEP: usize = 1 << 13;

/// Elements on their way into a transaction. The transaction is not touched until all have been seen.
struct Load {
    layout: Arc<dyn Layout>,
    shape: Shape,
    /// The row of the tensor that row 0 of columns stands for.
    first_row: u64,
    sorter: Sorter,
    /// The lowest and highest index seen on each axis.
    low: Dims,
    high: Dims,
    count: u64,
    pace: Pace,
    writers: Workers,
}

impl Load {
    fn push(&mut self, coord: &[u64], value: &[u8]) -> Result<()> {
        self.shape.check(coord)?;
        for (axis, &index) in coord.iter().enumerate() {
            self.low[axis] = self.low[axis].min(index);
            self.high[axis] = self.high[axis].max(index);
        }
        self.sorter.buffer().push(self.layout.position(coord), value);
        self.count += 1;
        Ok(())
    }

    async fn push_columns(mut self, columns: &[&[u64]], values: &[u8]) -> Result<Self> {
        let found = columns.len();
        let shape = &self.shape.clone();
        let width = self.sorter.input_dtype().width();
        ensure!(
            found == shape.rank(),
            InvalidInput,
            "there are {found} columns of indices for shape {shape}"
        );
        let count = values.len() / width;
        check_lengths(columns, count)?;
        let layout = Arc::clone(&self.layout);
        let input = ColumnInput {
            layout: &*layout,
            shape,
            first_row: self.first_row,
            columns,
            values,
            corners: Mutex::new((self.low.clone(), self.high.clone())),
        };
        if self.sorter.can_share(count) {
            self.sorter.push_shared(count, &|range, buffer| input.append(range, buffer)).await?;
        } else {
            let mut start = 0;
            while start < count {
                let end = count.min(start + self.sorter.room().min(STEP));
                input.append(start..end, self.sorter.buffer())?;
                start = end;
                self = self.make_room().await?;
            }
        }
        (self.low, self.high) = input.corners.into_inner();
        self.count += count as u64;
        Ok(self)
    }

    fn needs_pause(&self) -> bool {
        self.sorter.is_full() || self.count.is_multiple_of(STEP as u64)
    }

    async fn make_room(mut self) -> Result<Self> {
        self.pace.tick().await;
        if self.sorter.is_full() {
            self.writers.clone().run(async { self.sorter.flush().await.map(|()| self) }).await
        } else {
            Ok(self)
        }
    }
}

/// Columns of indices and their values, from which several threads may take ranges.
struct ColumnInput<'a> {
    layout: &'a dyn Layout,
    shape: &'a Shape,
    first_row: u64,
    columns: &'a [&'a [u64]],
    values: &'a [u8],
    /// The lowest and highest index seen on each axis.
    corners: Mutex<(Dims, Dims)>,
}

impl ColumnInput<'_> {
    /// Checks a range of the elements, and appends it to `out`.
    fn append(&self, range: Range<usize>, out: &mut Elements) -> Result<()> {
        out.positions.reserve(range.len());
        for start in range.clone().step_by(STEP) {
            let step = start..range.end.min(start + STEP);
            let mut columns: Vec<_> = self.columns.iter().map(|column| &column[step.clone()]).collect();
            columns.iter().enumerate().try_for_each(|(axis, column)| self.check(axis, column))?;
            let rows: Vec<_>;
            if self.first_row > 0 {
                rows = columns[0].iter().map(|row| row + self.first_row).collect();
                columns[0] = &rows;
            }
            self.layout.extend_positions(&columns, 0..step.len(), &mut out.positions);
        }
        out.values.extend_from_slice(&self.values[range.start * out.width..range.end * out.width]);
        Ok(())
    }

    fn check(&self, axis: usize, column: &[u64]) -> Result<()> {
        let widen = |(low, high): (u64, u64), &index: &u64| (low.min(index), high.max(index));
        let (low, high) = column.iter().fold((u64::MAX, 0), widen);
        if high >= self.shape[axis] {
            return Err(Error::out_of_bounds(axis, high, self.shape[axis]));
        }
        let (lows, highs) = &mut *self.corners.lock();
        lows[axis] = lows[axis].min(low);
        highs[axis] = highs[axis].max(high);
        Ok(())
    }
}

impl<T: Value> Transaction<T> {
    fn start_load(&mut self, duplicates: Duplicates) -> Result<Load> {
        self.start_load_from(self.dtype(), duplicates, Cast::Strict)
    }

    /// Starts a load of `source` values. Its sorter takes those if it sums them, and otherwise the tensor's type.
    fn start_load_from(&mut self, source: DType, duplicates: Duplicates, cast: Cast) -> Result<Load> {
        self.draft()?;
        let layout = self.base.content.layout.clone();
        let shape = self.schema.shape().clone();
        let low = Dims::from_elem(u64::MAX, shape.rank());
        let high = Dims::from_elem(0, shape.rank());
        let locate: Locate = {
            let layout = Arc::clone(&layout);
            Arc::new(move |position| layout.coord(position))
        };
        // Counts of different units cannot be added first.
        let source =
            if source.time_unit().or(self.dtype().time_unit()).is_some() { self.dtype() } else { source };
        let repeats = match duplicates {
            Duplicates::Sum => Repeats::Sum(Summation::new(source, self.dtype(), cast, locate)),
            Duplicates::Last => Repeats::KeepLast,
            Duplicates::Error => Repeats::Refuse(locate),
        };
        let sorter = Sorter::new(self.repository.store(), self.dtype(), repeats);
        let writers = self.repository.writers();
        Ok(Load { writers, layout, shape, first_row: 0, sorter, low, high, count: 0, pace: Pace::default() })
    }

    async fn finish_load(&mut self, load: Load) -> Result<()> {
        Box::pin(self.finish_growing(load, None)).await
    }

    /// Ends a load, after setting the number of rows if that is given. Neither happens if the load refuses its elements.
    #[tracing::instrument(level = "debug", name = "load", skip_all, fields(elements = load.count))]
    async fn finish_growing(&mut self, mut load: Load, rows: Option<u64>) -> Result<()> {
        let sorted = if load.count > 0 { Some(load.writers.run(load.sorter.finish()).await?) } else { None };
        if let Some(rows) = rows {
            self.resize(rows).await?;
        }
        let Some(sorted) = sorted else { return Ok(()) };
        for corner in [&mut load.low, &mut load.high] {
            corner.iter_mut().take(1).for_each(|row| *row += load.first_row);
        }
        let shape = self.schema.shape();
        self.declare_write(|| match &sorted.few.positions[..] {
            [] => Part::Span(shape.offset_of(&load.low)..shape.offset_of(&load.high) + 1),
            few => Part::of_points(shape, few.iter().map(|&position| load.layout.coord(position))),
        })?;
        self.on_worker(async move |mut draft| {
            draft.buffer.touch(&load.low, &load.high);
            draft.buffer.put_sorted(sorted).await.map(|()| (draft, ()))
        })
        .await
    }

    /// Writes one value at each coordinate. Where a coordinate repeats, the last wins.
    ///
    /// # Errors
    /// `InvalidInput` if a coordinate is out of bounds, or the two lists differ in length.
    pub async fn set_points(&mut self, coords: &[impl AsRef<[u64]>], values: &[T]) -> Result<()> {
        let points = coords.len();
        let count = values.len();
        ensure!(points == count, InvalidInput, "there are {points} coordinates and {count} values");
        self.admit_coords(coords).await?;
        let mut load = self.start_load(Duplicates::Last)?;
        for index in 0..count {
            load.push(coords[index].as_ref(), &values[index].encode(self.dtype())?)?;
            if load.needs_pause() {
                load = load.make_room().await?;
            }
        }
        self.finish_load(load).await
    }

    /// Writes the elements of a stream, in any order and of any number.
    ///
    /// They replace what the tensor held at their coordinates; `duplicates` says how they combine with each other.
    ///
    /// # Errors
    /// The stream's own; `InvalidInput` for a coordinate that is out of bounds or that `duplicates` refuses.
    pub async fn write_elements(
        &mut self,
        elements: impl futures::Stream<Item = Result<(Coord, T)>>,
        duplicates: Duplicates,
    ) -> Result<()> {
        let mut elements = pin!(elements);
        self.admit_length().await?;
        let mut load = self.start_load(duplicates)?;
        while let Some((coord, value)) = elements.try_next().await? {
            load.push(&coord, &value.encode(self.dtype())?)?;
            if load.needs_pause() {
                load = load.make_room().await?;
            }
        }
        self.finish_load(load).await
    }

    /// Like [`Self::write_elements`], and several times faster, for elements that come in batches.
    pub async fn write_coo_batches(
        &mut self,
        batches: impl futures::Stream<Item = Result<Coo<T>>>,
        duplicates: Duplicates,
    ) -> Result<()> {
        self.load_batches(batches, self.dtype(), duplicates, Cast::Strict).await
    }

    /// Like [`Self::write_coo_batches`], for values of type `source`, which need not be the tensor's.
    ///
    /// Values at one coordinate are summed first, in a type that holds both types, and then cast. A sum never wraps.
    ///
    /// # Errors
    /// As for [`Self::write_elements`], and `InvalidInput` for a batch of another type than `source`, or a value that
    /// `cast` refuses.
    pub async fn write_coo_cast(
        &mut self,
        source: DType,
        batches: impl futures::Stream<Item = Result<Coo<Scalar>>>,
        duplicates: Duplicates,
        cast: Cast,
    ) -> Result<()> {
        self.load_batches(batches, source, duplicates, cast).await
    }

    async fn load_batches<U: Value>(
        &mut self,
        batches: impl futures::Stream<Item = Result<Coo<U>>>,
        source: DType,
        duplicates: Duplicates,
        cast: Cast,
    ) -> Result<()> {
        let mut batches = pin!(batches);
        self.admit_length().await?;
        let mut load = self.start_load_from(source, duplicates, cast)?;
        while let Some(batch) = batches.try_next().await? {
            if batch.dtype() != source.element() {
                check_dtype(batch.dtype(), source)?;
            }
            let columns: Vec<_> = batch.columns().collect();
            let values = cast.apply(batch.value_bytes(), source, load.sorter.input_dtype())?;
            load = load.push_columns(&columns, &values).await?;
        }
        self.finish_load(load).await
    }
}

impl<T: Element> Transaction<T> {
    /// Like [`Self::write_elements`], for one column of indices for each axis and one of values.
    pub async fn write_coo(
        &mut self,
        columns: &[impl AsRef<[u64]>],
        values: &[T],
        duplicates: Duplicates,
    ) -> Result<()> {
        let columns: Vec<_> = columns.iter().map(AsRef::as_ref).collect();
        self.admit_length().await?;
        let load = self.start_load(duplicates)?.push_columns(&columns, bytemuck::cast_slice(values)).await?;
        self.finish_load(load).await
    }

    /// Adds `rows` rows after the last, which hold the given elements, and returns the ones that they became.
    ///
    /// The elements are as for [`Self::write_coo`], with first indices that count from the first new row.
    ///
    /// # Errors
    /// As for [`Self::write_elements`] and [`Self::resize`].
    pub async fn append_coo(
        &mut self,
        rows: u64,
        columns: &[impl AsRef<[u64]>],
        values: &[T],
        duplicates: Duplicates,
    ) -> Result<Range<u64>> {
        self.admit(|_| Need::Resize).await?;
        let added = self.schema.with_rows(rows)?;
        let appended = self.schema.shape().appended(0, added.shape())?;
        self.schema.with_rows(appended.end)?;
        let columns: Vec<_> = columns.iter().map(AsRef::as_ref).collect();
        let load =
            Load { shape: added.shape().clone(), first_row: appended.start, ..self.start_load(duplicates)? };
        let load = load.push_columns(&columns, bytemuck::cast_slice(values)).await?;
        self.finish_growing(load, Some(appended.end)).await?;
        Ok(appended)
    }
}
