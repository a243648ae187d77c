//! Reads a view of a dense tensor straight into its result, on all cores when it is large.

use super::{
    Dense,
    plan::{Plan, most_tiles},
    strip::Strip,
};
use crate::{
    error::Result,
    exec::{self, Pace},
    layout::{Output, Source, strided::row_major_strides},
    schema::{Dims, Shape},
    store::{Cursor, Reuse, Visited},
    transform::{AxisMap, Stage},
};

/// A thread is worth starting for this many bytes of tiles, and gets no more than that many in one round.
const LEAST_SHARE: u128 = 512 << 10;
const MOST_SHARE: u128 = 32 << 20;

pub(super) async fn read(layout: &Dense, source: &Source, stage: &Stage, out: Output<'_>) -> Result<()> {
    let bytes = most_tiles(&layout.grid, stage) * layout.tile_bytes() as u128;
    let is_small = bytes <= source.store.budget().batch_bytes() as u128 / 4;
    let reuse = if is_small { Reuse::Likely } else { Reuse::Unlikely };
    // Round trips are better hidden by one long list of reads than by threads.
    let lanes = if source.store.is_remote() { 1 } else { (exec::lanes() as u128).min(bytes / LEAST_SHARE) };
    let Some(mut bands) = Bands::of(layout, stage).filter(|_| lanes > 1) else {
        return read_band(layout, source, stage, out, reuse).await;
    };
    let rounds = bytes.div_ceil(lanes * MOST_SHARE);
    let rows = u128::from(stage.shape[bands.dim]);
    let (band_rows, row_bytes) = (rows.div_ceil(rounds * lanes) as u64, out.bytes.len() / rows as usize);
    let Output { bytes: mut rest, zeroed } = out;
    while !rest.is_empty() {
        let mut jobs = Vec::new();
        while jobs.len() < lanes as usize && !rest.is_empty() {
            let band = bands.take(band_rows)?;
            let bytes = rest.split_off_mut(..band.shape[bands.dim] as usize * row_bytes).unwrap_or_default();
            jobs.push(async move { read_band(layout, source, &band, Output { bytes, zeroed }, reuse).await });
        }
        exec::parallel(jobs).await?;
        exec::yield_now().await;
    }
    Ok(())
}

/// Cuts a view across its outermost axis, along tile edges: bands share no tile and no part of the result.
struct Bands<'a> {
    stage: &'a Stage,
    dim: usize,
    axis: usize,
    side: i128,
    /// The index on the source's axis at which the next band starts.
    next: i128,
    stride: i128,
    rows_left: u64,
}

impl<'a> Bands<'a> {
    fn of(layout: &Dense, stage: &'a Stage) -> Option<Self> {
        let outermost = stage.shape.iter().position(|&len| len > 1)?;
        stage.axes.iter().enumerate().find_map(|(axis, map)| match *map {
            AxisMap::Linear { dim, offset, stride } if dim == outermost => {
                let side = layout.grid.tile[axis].into();
                Some(Self {
                    stage,
                    dim,
                    axis,
                    side,
                    next: offset.into(),
                    stride,
                    rows_left: stage.shape[dim],
                })
            }
            _ => None,
        })
    }

    /// The next `rows` rows, and the rest of those in the same tiles.
    fn take(&mut self, rows: u64) -> Result<Stage> {
        let rows = rows.min(self.rows_left);
        let within = (self.next + i128::from(rows - 1) * self.stride) % self.side;
        let to_edge = if self.stride > 0 { self.side - 1 - within } else { within };
        let rows = (rows + (to_edge / self.stride.abs()) as u64).min(self.rows_left);
        let (mut lengths, mut axes) = (Dims::from_slice(&self.stage.shape), self.stage.axes.clone());
        lengths[self.dim] = rows;
        axes[self.axis] = AxisMap::Linear { dim: self.dim, offset: self.next as u64, stride: self.stride };
        self.next += i128::from(rows) * self.stride;
        self.rows_left -= rows;
        Ok(Stage { shape: Shape::new(lengths)?, axes })
    }
}

async fn read_band(
    layout: &Dense,
    source: &Source,
    stage: &Stage,
    out: Output<'_>,
    reuse: Reuse,
) -> Result<()> {
    let plan = Plan::new(&layout.grid, stage, 0, &row_major_strides(&stage.shape));
    let (tiles, batch) = (plan.tiles(), if source.store.is_remote() { 1 << 16 } else { 256 });
    let (mut cursor, mut pace) = (Cursor::new(source.tree), Pace::default());
    let (mut entries, mut numbers, mut blank) = (Vec::new(), Vec::new(), Vec::new());
    for start in (0..tiles).step_by(batch) {
        let batch = start..tiles.min(start + batch as u64);
        cursor.expect_keys(&source.store, batch.clone().map(|number| plan.key(number)));
        for number in batch {
            if let Some(entry) = cursor.find(&source.store, plan.key(number)).await? {
                entries.push(entry);
                numbers.push(number);
            } else if !out.zeroed {
                blank.resize(layout.tile_bytes(), 0);
                let mut strip = Strip::new(out.bytes, layout.width);
                strip.add(plan.patch(number), &blank);
                strip.flush();
            }
        }
        let scatter = |tiles: &[Visited<'_>]| {
            let mut strip = Strip::new(out.bytes, layout.width);
            for (index, tile) in tiles {
                let entry = &entries[*index];
                layout.check(entry, tile).map_err(|error| source.store.blame(error, entry))?;
                strip.add(plan.patch(numbers[*index]), tile);
            }
            strip.flush();
            Ok(())
        };
        source.store.visit_together(&entries, reuse, scatter).await?;
        entries.clear();
        numbers.clear();
        pace.tick().await;
    }
    Ok(())
}
