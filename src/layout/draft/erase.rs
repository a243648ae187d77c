//! Removes what is stored within some regions. Blocks that lie wholly inside one go unread.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range, sync::Arc};

use super::edits::Edits;
use crate::{
    error::Result,
    exec::Pace,
    layout::{Elements, Layout, Region},
    store::{Cursor, Editor, Tree, Writer},
};

/// Erases the regions from the blocks of `tree` that overlap `keys`, in one pass however many there are.
pub(super) async fn erase(
    layout: &Arc<dyn Layout>,
    writer: &mut Writer,
    tree: Tree,
    regions: &[Arc<Region>],
    keys: Range<u128>,
) -> Result<Tree> {
    let store = Arc::clone(writer.store());
    let (mut cursor, mut editor, mut pace) = (Cursor::new(tree), Editor::new(tree), Pace::default());
    let mut zeros = Edits::new(&store, layout);
    // Each region waits under the next key at which it could meet a block.
    let next = |index: usize, key| regions[index].keys.next_run(key).map(|run| Reverse((run.start, index)));
    let mut waiting: BinaryHeap<_> = (0..regions.len()).filter_map(|index| next(index, keys.start)).collect();
    while let Some(&Reverse((key, _))) = waiting.peek()
        && let Some(entry) = cursor.seek(&store, key).await?.filter(|entry| entry.first < keys.end)
    {
        let mut meeting = Vec::new();
        while let Some(&Reverse((key, index))) = waiting.peek().filter(|first| first.0.0 <= entry.last) {
            waiting.pop();
            let meets = key >= entry.first;
            meeting.extend(meets.then_some(&regions[index]));
            waiting.extend(next(index, if meets { entry.last + 1 } else { entry.first }));
        }
        if meeting.iter().any(|region| layout.covers(region, &entry)) {
            editor.remove(writer, entry.keys()).await?;
        } else if !meeting.is_empty() {
            let block = store.block(&entry).await?;
            for region in meeting {
                let mut stored = Elements::new(layout.width());
                layout
                    .decode(&entry, &block, Some(&region.bounds), &mut stored)
                    .map_err(|error| store.blame(error, &entry))?;
                stored.retain(|position, _| region.contains(&layout.coord(position)));
                stored.values.fill(0);
                zeros.put(stored).await?;
            }
        }
        pace.tick().await;
    }
    let tree = editor.finish(writer).await?;
    if zeros.is_empty() {
        return Ok(tree);
    }
    writer.flush().await?;
    layout.merge(writer, tree, zeros.merge(0..u128::MAX)).await
}
