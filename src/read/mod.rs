//! Reads a view of one version into each kind of result: arrays, points, nonzeros and differences.
//!
//! A [`Source`] is where a read starts. Only filling an array has a dense and a sparse form, behind [`ReadLayout`].
//! Everything else is written once, on positions.

mod changes;
mod columns;
mod coordinates;
mod dense;
mod entries;
mod matrix;
mod nonzeros;
mod offsets;
mod points;
mod resized;
mod rows;
mod scan;
mod sparse;
mod text;
mod verify;

use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use changes::{Changes, KeyFilter};
pub(crate) use columns::Columns;
pub(crate) use coordinates::{Coordinates, IndexWidth};
pub(crate) use entries::Entries;
pub(crate) use matrix::Compressed;
pub(crate) use nonzeros::Nonzeros;
pub(crate) use resized::ResizedChanges;
pub(crate) use rows::{RowReader, SparseRows};
pub(crate) use scan::Scan;
pub(crate) use text::{TextSource, text_fingerprint};

use crate::{
    codec::Elements,
    error::Result,
    exec::Workers,
    layout::{Layout, Region},
    store::{Entry, Reuse, Store, Summary, Tree},
    transform::Transform,
};

/// The reads that each layout does in its own manner.
#[async_trait]
pub(crate) trait ReadLayout: Layout {
    /// Reads a view in row-major order.
    async fn read(&self, blocks: &Blocks, view: &Transform, out: Output<'_>) -> Result<()>;

    /// About how many bytes such a read passes through.
    fn read_cost(&self, view: &Transform, stored: &Summary) -> u128;

    /// Whether reading every element of a view of `size` is cheaper than finding the stored ones.
    fn prefers_reading(&self, size: u128, stored: &Summary) -> bool;

    /// Whether a block that a [`Scan`] has found may have an element in the region.
    async fn may_hold(&self, _blocks: &Blocks, _entry: &Entry, _region: &Region) -> Result<bool> {
        Ok(true)
    }

    /// The nonzeros of a view, if they can be found without the planning of a [`Scan`].
    async fn short_run(
        &self,
        _blocks: &Blocks,
        _view: &Transform,
        _index_width: IndexWidth,
    ) -> Result<Option<Coordinates>> {
        Ok(None)
    }

    /// The nonzeros of a matrix, if they can be found without listing their coordinates. Call it on a worker.
    async fn compressed(&self, _blocks: &Blocks, _view: &Transform) -> Result<Option<Compressed>> {
        Ok(None)
    }
}

/// The stored blocks of one version.
#[derive(Clone)]
pub(crate) struct Blocks {
    pub store: Arc<Store>,
    pub tree: Tree,
    /// Whether each read is a part of one pass, however small it is, so that its blocks must not flush the cache.
    is_scanned: bool,
}

impl Blocks {
    pub fn new(store: &Arc<Store>, tree: Tree) -> Self {
        Self { store: Arc::clone(store), tree, is_scanned: false }
    }
}

/// The blocks of one version, and what they mean.
#[derive(Clone)]
pub(crate) struct Source {
    pub blocks: Blocks,
    pub layout: Arc<dyn ReadLayout>,
}

impl Source {
    /// The workers for large reads.
    pub fn readers(&self) -> Workers {
        self.blocks.store.budget().readers()
    }

    pub fn new(store: &Arc<Store>, layout: Arc<dyn ReadLayout>, tree: Tree) -> Self {
        Self { blocks: Blocks::new(store, tree), layout }
    }

    /// The same, for a pass that reads it in many small parts.
    pub fn for_scan(mut self) -> Self {
        self.blocks.is_scanned = true;
        self
    }

    /// Whether anything may be stored in a view. If not, all of it is background.
    pub async fn stores_any(&self, view: &Transform) -> Result<bool> {
        let Some(region) = self.layout.region(view)?.map(Arc::new) else { return Ok(false) };
        let mut scan = Scan::new(self.blocks.clone(), Arc::clone(&region));
        while let Some(entry) = scan.next_entry().await? {
            if self.layout.may_hold(&self.blocks, &entry, &region).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads a view in row-major order.
    pub fn read<'a>(
        &'a self,
        view: &'a Transform,
        out: Output<'a>,
    ) -> impl Future<Output = Result<()>> + Send {
        self.layout.read(&self.blocks, view, out)
    }

    /// About how many bytes such a read passes through.
    pub fn read_cost(&self, view: &Transform) -> u128 {
        self.layout.read_cost(view, &self.blocks.tree.summary())
    }

    /// Whether the nonzeros of a view are quicker to find by way of CSR, if it has such a form, than one by one.
    pub fn prefers_compressed(&self, view: &Transform) -> bool {
        let shape = view.shape();
        let has_few_rows = shape.rank() == 2 && shape.rows() <= self.blocks.tree.summary().nonzeros;
        has_few_rows && !self.prefers_reading(view) && (view.listed_indices() > 0 || !view.is_ordered())
    }

    /// Whether reading every element of a view is cheaper than finding the stored ones.
    pub fn prefers_reading(&self, view: &Transform) -> bool {
        self.layout.prefers_reading(view.shape().size(), &self.blocks.tree.summary())
    }
}

/// Where a read puts its elements.
pub(crate) struct Output<'a> {
    pub bytes: &'a mut [u8],
    /// Whether it holds only zeros. A fresh allocation does, and its untouched pages then cost nothing.
    pub zeroed: bool,
}

impl Output<'_> {
    /// Whether it holds only the layout's background.
    fn is_background(&self, layout: &dyn Layout) -> bool {
        self.zeroed && !layout.schema().has_fill()
    }

    fn clear(&mut self, layout: &dyn Layout) {
        if !self.is_background(layout) {
            layout.clear(self.bytes);
        }
    }
}

/// Appends the elements of one stored block that differ from the background.
pub(crate) async fn decode_block(
    store: &Store,
    layout: &dyn Layout,
    entry: &Entry,
    out: &mut Elements,
) -> Result<()> {
    store.visit_one(entry, Reuse::Unlikely, |block| layout.decode(entry, block, None, out)).await
}
