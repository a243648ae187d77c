//! Checks stored blocks and pages against everything that the index says of them.

use super::Source;
use crate::{
    error::{Error, Result, ensure},
    exec::Pace,
    schema::Shape,
    store::{Change, Diff, Entry, Item, Part, Tree},
};

/// Reads, past the cache, all of `source` that the tree `checked` does not share.
///
/// Adds what is wrong to `damage`, and returns how many blocks it read.
pub(crate) async fn verify(source: &Source, shape: &Shape, checked: Tree, damage: &mut Vec<Error>) -> u64 {
    let (mut diff, mut pace, mut blocks) = (Diff::new(checked, source.tree), Pace::default(), 0);
    let (mut batch, mut bytes) = (Vec::new(), 0);
    loop {
        match diff.next(&source.store).await {
            Ok(None) => {
                verify_blocks(source, shape, &batch, damage).await;
                return blocks;
            }
            Ok(Some(Change::Added(Item { entry, height: 0 }))) => {
                (blocks, bytes) = (blocks + 1, bytes + entry.pointer.decoded_len() + size_of::<Entry>());
                batch.push(entry);
                if bytes > source.store.bytes_ahead() {
                    verify_blocks(source, shape, &batch, damage).await;
                    batch.clear();
                    bytes = 0;
                }
            }
            Ok(Some(Change::Added(page))) => {
                if let Some(error) = source.store.page_damage(&page).await {
                    damage.push(error);
                    diff.skip_children();
                }
            }
            Ok(Some(Change::Removed(_))) => {}
            // The walk has passed the page that it could not open.
            Err(error) => damage.push(error),
        }
        pace.tick().await;
    }
}

async fn verify_blocks(source: &Source, shape: &Shape, entries: &[Entry], damage: &mut Vec<Error>) {
    for (block, entry) in source.store.fetch_all(Part::Block, entries).await.into_iter().zip(entries) {
        damage.extend(block.and_then(|block| verify_block(source, shape, entry, &block)).err());
    }
}

fn verify_block(source: &Source, shape: &Shape, entry: &Entry, block: &[u8]) -> Result<()> {
    let check = || {
        let last: Vec<u64> = shape.iter().map(|len| len.saturating_sub(1)).collect();
        let inside = shape.size() > 0 && entry.last <= source.layout.key(source.layout.position(&last));
        ensure!(inside, Corrupt, "it lies outside shape {shape}");
        let (nonzeros, fingerprint) = source.layout.summarize(entry, block)?;
        let expected = entry.summary.nonzeros;
        ensure!(nonzeros == expected, Corrupt, "it holds {nonzeros} nonzeros, expected {expected}");
        ensure!(
            fingerprint == entry.summary.fingerprint,
            Corrupt,
            "its fingerprint is not the one in the index"
        );
        Ok(())
    };
    check().map_err(|error| source.store.blame(error, entry))
}
