//! Reads a view of a dense tensor straight into its result, on all cores when it is large.

mod bands;
mod reshaped;
mod strip;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use bands::Bands;
use parking_lot::Mutex;
use strip::Strip;

use super::{Blocks, Output, ReadLayout};
use crate::{
    error::Result,
    exec::{self, Pace},
    layout::{
        Dense, Layout,
        dense::{Plan, most_tiles},
        row_major_strides,
    },
    store::{Cursor, Reuse, Store, Summary, Visited},
    transform::{Stage, Transform},
};

/// A thread is worth starting for this many bytes of tiles, and takes about no more than that many at a time.
const LEAST_SHARE: u128 = 512 << 10;
const MOST_SHARE: u128 = 8 << 20;

/// Each thread has about this many bands to take, so that one which is late or slow holds up no other for long.
const BANDS_PER_LANE: u128 = 8;

/// A round cannot be cancelled, so threads take no more bands after this long.
const ROUND: Duration = Duration::from_millis(100);

#[async_trait]
impl ReadLayout for Dense {
    async fn read(&self, blocks: &Blocks, view: &Transform, out: Output<'_>) -> Result<()> {
        if out.bytes.is_empty() {
            return Ok(());
        }
        match view.flat() {
            Some(stage) => read_stage(self, blocks, stage, out).await,
            None => reshaped::read_reshaped(self, blocks, view, out).await,
        }
    }

    fn read_cost(&self, view: &Transform, _: &Summary) -> u128 {
        let fetched = self.most_tiles(view).saturating_mul(self.tile_bytes().max(4096) as u128);
        fetched.max(view.shape().size().saturating_mul(self.width as u128))
    }

    fn prefers_reading(&self, size: u128, stored: &Summary) -> bool {
        size / 8 <= u128::from(stored.blocks) * self.grid.volume as u128
    }
}

async fn read_stage(layout: &Dense, blocks: &Blocks, stage: &Stage, out: Output<'_>) -> Result<()> {
    let store = &*blocks.store;
    let bytes = most_tiles(&layout.grid, stage) * layout.tile_bytes() as u128;
    let is_small = bytes <= store.budget().batch_bytes() as u128 / 4;
    let reuse = if is_small && !blocks.is_scanned { Reuse::Likely } else { Reuse::Unlikely };
    let new_reader = || BandReader { layout, store, cursor: Cursor::new(blocks.tree), reuse };
    let lanes = (exec::lanes().min(store.profile().read_threads) as u128).min(bytes / LEAST_SHARE);
    let count = bytes.div_ceil(MOST_SHARE).max(lanes * BANDS_PER_LANE);
    let bands = if lanes > 1 { Bands::of(&layout.grid, stage, out, count) } else { Err(out) };
    let bands = match bands {
        Ok(bands) => Mutex::new(bands),
        Err(out) => return new_reader().read(stage, out).await,
    };
    let next_band = || bands.lock().take();
    loop {
        let started = Instant::now();
        let lane = |_| async {
            let mut reader = new_reader();
            while let Some((band, out)) = next_band()? {
                reader.read(&band, out).await?;
                if started.elapsed() > ROUND {
                    break;
                }
            }
            Ok(())
        };
        exec::parallel((0..lanes).map(lane).collect()).await?;
        if bands.lock().is_done() {
            return Ok(());
        }
        exec::yield_now().await;
    }
}

/// One thread's part of a read.
struct BandReader<'a> {
    layout: &'a Dense,
    store: &'a Store,
    cursor: Cursor,
    reuse: Reuse,
}

impl BandReader<'_> {
    async fn read(&mut self, band: &Stage, out: Output<'_>) -> Result<()> {
        let Self { layout, store, reuse, .. } = *self;
        let plan = Plan::new(&layout.grid, band, 0, &row_major_strides(&band.shape));
        let tiles = plan.tiles();
        let batch_len = store.profile().tile_batch;
        // The stored tiles of a batch, and the number of each in the plan.
        let capacity = tiles.min(batch_len as u64) as usize;
        let mut entries = Vec::with_capacity(capacity);
        let mut numbers = Vec::with_capacity(capacity);
        let mut background = None;
        let mut pace = Pace::default();
        for start in (0..tiles).step_by(batch_len) {
            let batch = start..tiles.min(start + batch_len as u64);
            self.cursor.expect_keys(store, batch.clone().map(|number| plan.key(number)));
            for number in batch {
                if let Some(entry) = self.cursor.find(store, plan.key(number)).await? {
                    entries.push(entry);
                    numbers.push(number);
                } else if !out.is_background(layout) {
                    let background = background.get_or_insert_with(|| layout.filled(layout.grid.volume));
                    let mut strip = Strip::new(out.bytes, layout.width);
                    strip.add(plan.slice(number), background);
                    strip.flush();
                }
            }
            let scatter = |tiles: &[Visited<'_>]| {
                let mut strip = Strip::new(out.bytes, layout.width);
                for (index, tile) in tiles {
                    let entry = &entries[*index];
                    layout.check(entry, tile).map_err(|error| store.blame(error, entry))?;
                    strip.add(plan.slice(numbers[*index]), tile);
                }
                strip.flush();
                Ok(())
            };
            store.visit_groups(&entries, reuse, scatter).await?;
            entries.clear();
            numbers.clear();
            pace.tick().await;
        }
        Ok(())
    }
}
