//! Works out which tiles a view touches, and which part of each goes where in a buffer.
//!
//! The view is a product of independent *factors*: one for each sliced axis, and one for each group of index
//! arrays. Each factor falls into *cells* along the tile grid, and a tile is one cell of every factor, so tiles
//! are numbered without being listed.

use super::{
    Grid,
    slice::{Loop, TileSlice},
};
use crate::{
    schema::{Dims, MAX_RANK},
    store::Key,
    transform::{ArrayGroup, AxisMap, Stage},
};

pub(crate) struct Plan<'a> {
    grid: &'a Grid,
    /// In the order of their first axes.
    factors: smallvec::SmallVec<[Factor; 4]>,
    /// The view's broadcast axes.
    repeats: Dims<Loop>,
    start: isize,
}

/// One number for each axis or factor, and then zeros.
type Indices = [u64; MAX_RANK];

enum Factor {
    Line(Line),
    Points(Points),
}

/// Evenly spaced indices on one axis, reversed if need be so that they ascend.
struct Line {
    axis: usize,
    first: u64,
    step: u64,
    count: u64,
    buffer_step: isize,
    /// How many tiles it crosses, and the index of the first.
    cells: u64,
    first_tile: u64,
}

/// The points of a group of index arrays, sorted by tile and otherwise in the view's order.
struct Points {
    axes: Dims<usize>,
    /// Point by point, the index on each of the axes.
    indices: Vec<u64>,
    /// The number of each point, and its place in the buffer.
    order: Vec<(usize, isize)>,
    /// Where each cell starts in `order`, and where the last ends.
    cells: Vec<usize>,
}

/// An upper bound on the tiles that a view touches, found without sorting its index arrays.
pub(crate) fn most_tiles(grid: &Grid, stage: &Stage) -> u128 {
    let tiles = |(axis, map): (usize, &AxisMap)| match map {
        AxisMap::Array { values, .. } => grid.counts[axis].min(values.len() as u64),
        _ => Line::of(grid, axis, map, stage, None, &mut 0).cells,
    };
    let product = stage
        .axes
        .iter()
        .enumerate()
        .map(tiles)
        .fold(1u128, |product, tiles| product.saturating_mul(tiles.into()));
    product.min(stage.shape.size())
}

impl<'a> Plan<'a> {
    /// Plans a view that is not empty, for a buffer with this origin and these strides.
    pub fn new(grid: &'a Grid, stage: &Stage, mut start: isize, strides: &[isize]) -> Self {
        let has_arrays = stage.axes.iter().any(|map| matches!(map, AxisMap::Array { .. }));
        let groups = if has_arrays { stage.array_groups() } else { Vec::new() };
        let mut used: Dims<bool> = Dims::from_elem(false, stage.shape.rank());
        let mut factors = smallvec::SmallVec::new();
        for (axis, map) in stage.axes.iter().enumerate() {
            if let Some(group) = groups.iter().find(|group| group.axes.contains(&axis)) {
                group.dims.iter().for_each(|&dim| used[dim] = true);
                if group.axes[0] == axis {
                    factors.push(Factor::Points(Points::of(grid, stage, group, strides)));
                }
                continue;
            }
            if let AxisMap::Linear { dim, .. } = map {
                used[*dim] = true;
            }
            factors.push(Factor::Line(Line::of(grid, axis, map, stage, Some(strides), &mut start)));
        }
        let repeat =
            |dim: usize| Loop { count: stage.shape[dim] as usize, tile_step: 0, buffer_step: strides[dim] };
        let repeats = (0..used.len()).filter(|&dim| !used[dim] && stage.shape[dim] > 1).map(repeat).collect();
        Self { grid, factors, repeats, start }
    }

    /// How many tiles the view touches.
    pub fn tiles(&self) -> u64 {
        self.factors.iter().map(|factor| self.cells(factor)).product()
    }

    /// The number of the tile that comes at `place` if rows of tiles are interleaved, `group` of them at a time.
    ///
    /// Groups stay within one layer across the first axis, so a scan reads no tile that it does not want.
    pub fn grouped(&self, place: u64, group: u64) -> u64 {
        let [_, .., rows, row] = &self.factors[..] else { return place };
        let row_len = self.cells(row);
        let row_count = self.cells(rows);
        let in_layer = place % (row_count * row_len);
        let first_row = in_layer / row_len / group * group;
        let in_group = in_layer - first_row * row_len;
        let height = group.min(row_count - first_row);
        place - in_group + in_group % height * row_len + in_group / height
    }

    fn cells(&self, factor: &Factor) -> u64 {
        match factor {
            Factor::Line(line) => line.cells,
            Factor::Points(points) => points.cells.len() as u64 - 1,
        }
    }

    /// The cell of each factor, and the tile's index on each axis.
    #[inline]
    fn locate(&self, mut number: u64) -> (Indices, Indices) {
        let mut cells = [0; MAX_RANK];
        let mut tile = [0; MAX_RANK];
        for (factor, cell) in self.factors.iter().zip(&mut cells).rev() {
            let count = self.cells(factor);
            *cell = number % count;
            number /= count;
            match factor {
                Factor::Line(line) => tile[line.axis] = line.tile(self.grid, *cell),
                Factor::Points(points) => {
                    let (point, _) = points.order[points.cells[*cell as usize]];
                    points.indices(point).for_each(|(axis, index)| tile[axis] = index / self.grid.tile[axis]);
                }
            }
        }
        (cells, tile)
    }

    /// The key of the view's tile with this number.
    pub fn key(&self, number: u64) -> Key {
        self.grid.key(&self.locate(number).1)
    }

    /// What the view has of its tile with this number.
    pub fn slice(&self, number: u64) -> TileSlice {
        let (cells, tile) = self.locate(number);
        let mut strides = [0; MAX_RANK];
        let mut len = 1;
        for axis in (0..self.grid.tile.len()).rev() {
            strides[axis] = len;
            len *= self.grid.side(axis, tile[axis]) as usize;
        }
        let mut slice = TileSlice::new(self.grid.key(&tile), len, self.start, self.repeats.clone());
        for (factor, &cell) in self.factors.iter().zip(&cells) {
            match factor {
                Factor::Line(line) => line.add_to(&mut slice, self.grid, tile[line.axis], strides[line.axis]),
                Factor::Points(points) => {
                    let within =
                        |(axis, index): (usize, u64)| (index % self.grid.tile[axis]) as usize * strides[axis];
                    let members = &points.order[points.cells[cell as usize]..points.cells[cell as usize + 1]];
                    slice.add_list(
                        members
                            .iter()
                            .map(|&(point, place)| (points.indices(point).map(within).sum(), place)),
                    );
                }
            }
        }
        slice
    }
}

impl Line {
    /// The line of a constant or linear axis. If that descends, `start` moves to its other end.
    fn of(
        grid: &Grid,
        axis: usize,
        map: &AxisMap,
        stage: &Stage,
        strides: Option<&[isize]>,
        start: &mut isize,
    ) -> Self {
        let line = |first: u64, step: u64, count: u64, buffer_step: isize| {
            let side = grid.tile[axis];
            let last = first + (count - 1) * step;
            let cells = if step >= side { count } else { last / side - first / side + 1 };
            Self { axis, first, step, count, buffer_step, cells, first_tile: first / side }
        };
        let &AxisMap::Linear { dim, offset, stride } = map else {
            let first = map.index(&Dims::from_elem(0, stage.shape.rank()));
            return line(first, 1, 1, 0);
        };
        let count = stage.shape[dim];
        let buffer_step = strides.map_or(0, |strides| strides[dim]);
        let step = if count > 1 { stride.unsigned_abs() as u64 } else { 1 };
        if stride > 0 {
            return line(offset, step, count, buffer_step);
        }
        *start += ((count - 1) as isize).wrapping_mul(buffer_step);
        line(offset - (count - 1) * step, step, count, -buffer_step)
    }

    fn tile(&self, grid: &Grid, cell: u64) -> u64 {
        let side = grid.tile[self.axis];
        if self.step >= side { (self.first + cell * self.step) / side } else { self.first_tile + cell }
    }

    fn add_to(&self, slice: &mut TileSlice, grid: &Grid, tile: u64, stride: usize) {
        let origin = tile * grid.tile[self.axis];
        let side = grid.side(self.axis, tile);
        let skipped = origin.saturating_sub(self.first).div_ceil(self.step);
        let within = self.first + skipped * self.step - origin;
        let count = (side - within).div_ceil(self.step).min(self.count - skipped) as usize;
        let along =
            Loop { count, tile_step: self.step.min(side) as usize * stride, buffer_step: self.buffer_step };
        slice.add_loop(within as usize * stride, (skipped as isize).wrapping_mul(self.buffer_step), along);
    }
}

impl Points {
    fn of(grid: &Grid, stage: &Stage, group: &ArrayGroup, strides: &[isize]) -> Self {
        let count = group.dims.iter().map(|&dim| stage.shape[dim] as usize).product();
        let mut coord: Dims = Dims::from_elem(0, stage.shape.rank());
        let mut indices = Vec::with_capacity(count * group.axes.len());
        let mut keyed = Vec::with_capacity(count);
        for point in 0..count {
            let mut cell = 0;
            for &axis in &group.axes {
                let index = stage.axes[axis].index(&coord);
                cell = cell * grid.counts[axis] + index / grid.tile[axis];
                indices.push(index);
            }
            keyed.push((cell, point, group.dims.iter().map(|&dim| coord[dim] as isize * strides[dim]).sum()));
            for &dim in group.dims.iter().rev() {
                coord[dim] = (coord[dim] + 1) % stage.shape[dim];
                if coord[dim] > 0 {
                    break;
                }
            }
        }
        keyed.sort_unstable();
        let cells =
            (0..=count).filter(|&at| at == 0 || at == count || keyed[at - 1].0 != keyed[at].0).collect();
        let order = keyed.into_iter().map(|(_, point, place)| (point, place)).collect();
        Self { axes: group.axes.clone(), indices, order, cells }
    }

    fn indices(&self, point: usize) -> impl Iterator<Item = (usize, u64)> {
        self.axes.iter().copied().zip(self.indices[point * self.axes.len()..].iter().copied())
    }
}
