//! Nonzeros as rows, and a reader that gives those of a sparse view a block at a time, to any number of threads.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use super::{
    Scan, Source,
    matrix::Axes,
    offsets::{Distance, Offsets},
};
use crate::{
    codec::{CloseElements, Elements, Position},
    error::Result,
    layout::Region,
    schema::{Dims, Shape, with_width},
    store::{Entry, Reuse, Visited},
    transform::Transform,
};

/// The coordinates of some elements. A *row* is consecutive ones that differ only on the last axis.
#[derive(Default)]
pub(crate) struct SparseRows {
    /// The indices on all the other axes, for each row in turn.
    leading: Vec<u64>,
    /// Where each row ends among the elements.
    ends: Vec<usize>,
    /// Each element's index on the last axis.
    pub columns: Vec<u64>,
}

impl SparseRows {
    pub fn len(&self) -> usize {
        self.columns.len()
    }

    /// Each row's leading indices, and its elements.
    pub fn iter(&self) -> impl Iterator<Item = (&[u64], Range<usize>)> {
        let axes = self.leading.len() / self.ends.len().max(1);
        let starts = [0].iter().chain(&self.ends);
        let rows = starts.zip(&self.ends).enumerate();
        rows.map(move |(row, (&start, &end))| (&self.leading[row * axes..][..axes], start..end))
    }

    pub fn for_each_coord(&self, mut visit: impl FnMut(&[u64])) {
        for (leading, members) in self.iter() {
            let mut coord: Dims = leading.iter().copied().chain([0]).collect();
            for &column in &self.columns[members] {
                coord[leading.len()] = column;
                visit(&coord);
            }
        }
    }

    /// The indices on the first of several axes, from the first row's to the last one's.
    pub fn first_indices(&self) -> Range<u64> {
        let axes = self.leading.len() / self.ends.len();
        self.leading[0]..self.leading[self.leading.len() - axes] + 1
    }

    /// Takes the coordinates of ascending positions, in a view that starts at `origin` and whose shape has some axes.
    pub fn fill(&mut self, shape: &Shape, positions: &[Position], origin: Position) {
        self.fill_from_offsets(shape, Offsets::of(positions, origin));
    }

    fn fill_from_offsets(&mut self, shape: &Shape, offsets: Offsets<'_, impl Distance>) {
        self.leading.clear();
        self.ends.clear();
        self.columns.clear();
        offsets.for_each_row(shape, |row| {
            self.leading.extend_from_slice(row.leading);
            self.ends.push(row.members.end);
            self.columns.extend(offsets.past(row.start, row.members));
        });
    }

    /// Renumbers the rows and columns of a stored matrix as a view does, and drops those that it leaves out.
    fn select(&mut self, axes: &Axes, values: &mut Vec<u8>, width: usize) {
        let mut start = 0;
        let mut kept = 0;
        with_width!(width, W => {
            let values = values.as_chunks_mut::<W>().0;
            for (row, end) in self.leading.iter_mut().zip(&mut self.ends) {
                axes.rows.for_each_index(*row, |index| *row = index as u64);
                for member in start..*end {
                    let index = axes.columns.index_of(self.columns[member]);
                    self.columns[kept] = index.unwrap_or_default();
                    values[kept] = values[member];
                    kept += usize::from(index.is_some());
                }
                start = std::mem::replace(end, kept);
            }
        });
        self.columns.truncate(kept);
        values.truncate(kept * width);
    }
}

/// Decodes the blocks of a sparse view into the view's own coordinates.
pub(crate) struct RowReader {
    source: Source,
    shape: Shape,
    region: Arc<Region>,
    /// Set if the region is the rows around a selection from a matrix, and not the view itself.
    axes: Option<Axes>,
}

impl RowReader {
    /// `None` if the view is empty, or its nonzeros cannot be placed without a sort.
    pub fn new(source: &Source, view: &Transform) -> Result<Option<Self>> {
        let is_plain = |axes: &Axes| !axes.is_transposed && !axes.rows.has_repeats();
        let axes = view.run().is_none().then(|| Axes::of(view)).flatten().filter(is_plain);
        let region = source.layout.region(axes.as_ref().map_or(view, |axes| &axes.around))?;
        let reader = |region| Self {
            source: source.clone(),
            shape: view.shape().clone(),
            region: Arc::new(region),
            axes,
        };
        Ok(region.filter(|region| region.follows_storage).map(reader))
    }

    /// Whether rows come in the view's order. The elements of one may still come in another.
    pub fn keeps_row_order(&self) -> bool {
        self.axes.as_ref().is_none_or(|axes| axes.rows.keep_order())
    }

    /// Finds the blocks.
    pub fn scan(&self) -> Scan {
        Scan::new(self.source.blocks.clone(), Arc::clone(&self.region))
    }

    /// Calls `visit` with the nonzeros of each block that has some in the view, in the order given.
    pub async fn visit(
        &self,
        entries: &[Entry],
        mut visit: impl FnMut(&SparseRows, &[u8]) -> Result<()> + Send,
    ) -> Result<()> {
        let store = &self.source.blocks.store;
        let mut decoded = Decoded {
            elements: Elements::new(self.source.layout.width()),
            close: CloseElements::default(),
            rows: SparseRows::default(),
        };
        let mut take = |entry: &Entry, block: &[u8]| {
            let (rows, values) =
                self.decode(entry, block, &mut decoded).map_err(|error| store.blame(error, entry))?;
            if rows.len() > 0 { visit(rows, values) } else { Ok(()) }
        };
        // Blocks come in the order that is cheapest, which depends on the cache.
        let mut early = BTreeMap::new();
        let mut next = 0;
        let receive = |blocks: &[Visited<'_>]| {
            for (index, block) in blocks {
                if *index > next {
                    early.insert(*index, block.to_vec());
                    continue;
                }
                take(&entries[next], block)?;
                next += 1;
                while let Some(block) = early.remove(&next) {
                    take(&entries[next], &block)?;
                    next += 1;
                }
            }
            Ok(())
        };
        store.visit_groups(entries, Reuse::Unlikely, receive).await
    }

    /// The coordinates and the values of the block's nonzeros that are in the view.
    fn decode<'a>(
        &self,
        entry: &Entry,
        block: &[u8],
        decoded: &'a mut Decoded,
    ) -> Result<(&'a SparseRows, &'a [u8])> {
        let Decoded { elements, close, rows } = decoded;
        let layout = &*self.source.layout;
        let bounds = (!layout.covers(&self.region, entry)).then_some(&self.region.bounds);
        // Stored positions are offsets in the whole matrix, or in a view that is one run. Any others are renumbered.
        let needs_renumbering = self.axes.is_none() && self.region.run_start.is_none();
        let (shape, origin) = match self.axes {
            Some(_) => (layout.schema().shape(), Position(0)),
            None => (&self.shape, self.region.run_start.unwrap_or_default()),
        };
        let is_close = match bounds {
            None if !needs_renumbering => layout.decode_close(entry, block, close)?,
            _ => false,
        };
        let values = if is_close {
            rows.fill_from_offsets(shape, Offsets::of_close(close, origin));
            &mut close.values
        } else {
            elements.clear();
            layout.decode(entry, block, bounds, elements)?;
            if needs_renumbering {
                self.region.place(layout, elements);
            }
            rows.fill(shape, &elements.positions, origin);
            &mut elements.values
        };
        if let Some(axes) = &self.axes {
            rows.select(axes, values, layout.width());
        }
        Ok((rows, values))
    }
}

/// Memory that serves one block after another.
struct Decoded {
    elements: Elements,
    close: CloseElements,
    rows: SparseRows,
}
