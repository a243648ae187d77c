//! The default tile of a dense tensor.

use super::{Dims, Shape};

/// A first axis this many times longer than every other is taken to count samples.
const SAMPLE_RATIO: u64 = 16;

/// A tile of at most `block_size` elements that suits the way a tensor of this shape is usually read.
pub(crate) fn default_tile(shape: &Shape, block_size: u64) -> Dims {
    let longest_other = shape.iter().skip(1).copied().fold(1, u64::max);
    // A tensor that starts with no rows is about to have them appended.
    let holds_samples = shape.rows() == 0 || shape.rows() / SAMPLE_RATIO >= longest_other;
    if holds_samples || shape.rank() > 4 {
        trailing_first(shape, block_size)
    } else {
        near_cubic(shape, block_size)
    }
}

/// Keeps whole rows together, so that reading one touches as few tiles as possible.
fn trailing_first(shape: &Shape, block_size: u64) -> Dims {
    let mut tile = Dims::from_elem(1, shape.rank());
    let mut room = block_size;
    for axis in (0..shape.rank()).rev() {
        let len = shape[axis].max(1);
        // Equal pieces: an axis of 5,000 is cut in two halves, not into 4,096 and a sliver.
        tile[axis] = if axis == 0 { room } else { len.div_ceil(len.div_ceil(room)) };
        room /= tile[axis];
    }
    tile
}

/// Doubles the shortest side while there is room, so that a plane costs the same along every axis.
fn near_cubic(shape: &Shape, block_size: u64) -> Dims {
    let mut tile = Dims::from_elem(1, shape.rank());
    loop {
        let volume: u64 = tile.iter().product();
        let grown = |axis: usize| (tile[axis] * 2).min(shape[axis]);
        let can_grow =
            |&axis: &usize| grown(axis) > tile[axis] && volume / tile[axis] * grown(axis) <= block_size;
        let Some(axis) = (0..shape.rank()).rev().filter(can_grow).min_by_key(|&axis| tile[axis]) else {
            return tile;
        };
        tile[axis] = grown(axis);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tile_of(shape: &[u64]) -> Vec<u64> {
        default_tile(&Shape::new(shape).unwrap(), 4096).to_vec()
    }

    #[test]
    fn fields_get_cubes_and_tables_get_rows() {
        assert_eq!(tile_of(&[512, 512, 512]), [16, 16, 16]);
        assert_eq!(tile_of(&[512, 512, 3]), [32, 32, 3]);
        assert_eq!(tile_of(&[200_000, 512]), [8, 512]);
        assert_eq!(tile_of(&[0, 5000]), [1, 2500]);
        assert_eq!(tile_of(&[10]), [10]);
        assert_eq!(tile_of(&[3, 0]), [3, 1]);
        assert_eq!(tile_of(&[]), [0; 0]);
    }
}
