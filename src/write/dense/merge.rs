//! Merges edits and patches into dense tiles.

use std::{ops::Range, sync::Arc};

use crate::{
    codec::Elements,
    error::Result,
    exec::Pace,
    layout::{Dense, Layout, dense::Grid},
    schema::with_width,
    store::{Cursor, Editor, Entry, Key, Reuse, Store, Tree, Writer},
    write::{EditStream, Patches, Twin},
};

/// About how many bytes of tiles are read together in order to be patched.
const PATCHED_BYTES: usize = 1 << 20;

/// A tile that is being edited.
struct OpenTile {
    key: Key,
    bytes: Vec<u8>,
    is_changed: bool,
}

pub(super) async fn merge(
    layout: &Dense,
    writer: &mut Writer,
    tree: Tree,
    twin: &mut Twin,
    mut edits: EditStream,
) -> Result<Tree> {
    let store = Arc::clone(writer.store());
    let mut cursor = Cursor::new(tree);
    let mut editor = Editor::new(tree);
    let mut pace = Pace::default();
    let mut open = None::<OpenTile>;
    while let Some(batch) = edits.next(&store, layout).await? {
        let mut start = 0;
        for positions in batch.positions.chunk_by(|&one, &other| layout.key(one) == layout.key(other)) {
            let key = layout.key(positions[0]);
            let mut tile = match open.take() {
                Some(tile) if tile.key == key => tile,
                earlier => {
                    if let Some(done) = earlier {
                        done.close(layout, writer, twin, &mut editor).await?;
                    }
                    OpenTile::load(layout, &store, key, cursor.find(&store, key).await?).await?
                }
            };
            tile.edit(&batch, start..start + positions.len());
            open = Some(tile);
            start += positions.len();
            pace.tick().await;
        }
    }
    if let Some(done) = open {
        done.close(layout, writer, twin, &mut editor).await?;
    }
    editor.finish(writer).await
}

pub(super) async fn merge_patches(
    layout: &Dense,
    writer: &mut Writer,
    tree: Tree,
    twin: &mut Twin,
    patches: &Patches,
) -> Result<Tree> {
    let store = Arc::clone(writer.store());
    let mut cursor = Cursor::new(tree);
    let mut editor = Editor::new(tree);
    let batch_bytes = PATCHED_BYTES.max(store.profile().edit_batch * layout.width);
    let batch_len = batch_bytes.min(store.budget().batch_bytes()).div_ceil(layout.tile_bytes());
    let mut tiles = Vec::<OpenTile>::new();
    let mut pace = Pace::default();
    for keys in patches.keys(Key::ALL).chunks(batch_len) {
        tiles.resize_with(keys.len(), || OpenTile { key: Key(0), bytes: Vec::new(), is_changed: false });
        // The stored tiles of this batch, and the index of each in it.
        let mut entries = Vec::new();
        let mut places = Vec::new();
        cursor.expect_keys(&store, keys.iter().copied());
        for (place, (&key, tile)) in keys.iter().zip(&mut tiles).enumerate() {
            tile.key = key;
            tile.bytes.clear();
            match cursor.find(&store, key).await? {
                Some(entry) => {
                    entries.push(entry);
                    places.push(place);
                }
                None => tile.bytes = layout.filled(layout.grid.len(key)),
            }
        }
        let load = |index: usize, block: &[u8]| {
            layout.check(&entries[index], block)?;
            tiles[places[index]].bytes.extend_from_slice(block);
            Ok(())
        };
        store.visit(&entries, Reuse::Unlikely, load).await?;
        for tile in &mut tiles {
            tile.is_changed =
                patches.get(tile.key).await?.is_some_and(|patch| patch.apply_to(&mut tile.bytes));
            tile.close(layout, writer, twin, &mut editor).await?;
        }
        pace.tick().await;
    }
    editor.finish(writer).await
}

impl OpenTile {
    async fn load(layout: &Dense, store: &Store, key: Key, entry: Option<Entry>) -> Result<Self> {
        let Some(entry) = entry else {
            return Ok(Self { key, bytes: layout.filled(layout.grid.len(key)), is_changed: false });
        };
        let bytes = store.block(&entry).await?;
        layout.check(&entry, &bytes).map_err(|error| store.blame(error, &entry))?;
        Ok(Self { key, bytes, is_changed: false })
    }

    fn edit(&mut self, edits: &Elements, range: Range<usize>) {
        with_width!(edits.width, W => {
            let tile = self.bytes.as_chunks_mut::<W>().0;
            let values = edits.values_of(range.clone()).as_chunks::<W>().0;
            for (&position, &value) in edits.positions[range].iter().zip(values) {
                if let Some(slot) = tile.get_mut(Grid::offset(position)) {
                    self.is_changed |= *slot != value;
                    *slot = value;
                }
            }
        });
    }

    async fn close(
        &self,
        layout: &Dense,
        writer: &mut Writer,
        twin: &mut Twin,
        editor: &mut Editor,
    ) -> Result<()> {
        let keys = self.key..self.key + 1;
        if !self.is_changed {
            return Ok(());
        }
        let Some((nonzeros, fingerprint)) = layout.describe(self.key, &self.bytes) else {
            return editor.remove(writer, keys).await;
        };
        if let Some(same) = twin.find(writer.store(), keys.clone(), fingerprint, &self.bytes).await {
            return editor.insert(writer, same).await;
        }
        let pointer = writer.append_block(&layout.encode(self.key, &self.bytes)?).await?;
        editor.insert(writer, Entry::block(keys, pointer, nonzeros, fingerprint)).await
    }
}
