//! Lists the entries of a sparse tensor that hold something.

use crate::{
    error::Result,
    layout::{Elements, Source},
    schema::Coord,
    store::Cursor,
};

/// Gives the leading coordinates, up to the sparse axis, under which values are stored.
pub(crate) struct Entries {
    source: Source,
    cursor: Cursor,
    /// The axes that name an entry.
    axes: usize,
    /// The positions in one entry.
    stride: u128,
    /// The first position of the first entry that has not been listed.
    next: u128,
}

impl Entries {
    pub fn new(source: Source) -> Self {
        let schema = source.layout.schema();
        let axes = schema.entry_rank();
        let stride = schema.shape()[axes..].iter().map(|&len| u128::from(len.max(1))).product();
        Self { cursor: Cursor::new(source.tree), source, axes, stride, next: 0 }
    }

    /// The entries of the next block that has new ones. A block that lies within one entry is not read.
    pub async fn next(&mut self) -> Result<Option<Vec<Coord>>> {
        let Source { store, layout, .. } = &self.source;
        let Some(entry) = self.cursor.seek(store, self.next).await? else { return Ok(None) };
        let mut stored = Elements::new(layout.width());
        if entry.first.max(self.next) / self.stride == entry.last / self.stride {
            stored.positions.push(entry.last);
        } else {
            let block = store.block(&entry).await?;
            layout.decode(&entry, &block, None, &mut stored).map_err(|error| store.blame(error, &entry))?;
        }
        let mut entries = Vec::new();
        while let Some(&position) = stored.positions.get(stored.seek(0, self.next)) {
            entries.push(Coord::from(&layout.coord(position)[..self.axes]));
            self.next = (position / self.stride + 1).saturating_mul(self.stride);
        }
        Ok(Some(entries))
    }
}
