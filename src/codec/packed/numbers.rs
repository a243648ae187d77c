//! Packs the numbers of one group at one width.

use bitpacking::{BitPacker, BitPacker4x};
use smallvec::SmallVec;

use crate::{
    codec::{Input, Position, Record, malformed},
    error::Result,
};

/// The elements in a full group.
pub(crate) const GROUP: usize = BitPacker4x::BLOCK_LEN;

/// The gaps of a group cannot add up to 2^32 if they have no more bits than this.
const WIDEST_SUMMED: u8 = 24;

/// Stores up to a group of numbers, each under `2^width`. A short group is too rare to pack, and takes LEB128.
pub(super) fn put(numbers: &[u32], width: u8, out: &mut Vec<u8>) {
    if numbers.len() == GROUP {
        let start = out.len();
        out.resize(start + BitPacker4x::compressed_block_size(width), 0);
        BitPacker4x::new().compress(numbers, &mut out[start..], width);
    } else if width > 0 {
        numbers.iter().for_each(|number| number.put(out));
    }
}

/// Fills `numbers`, which hold zeros. `width` is at most 32.
pub(super) fn take(input: &mut Input<'_>, width: u8, numbers: &mut [u32]) -> Result<()> {
    if numbers.len() == GROUP {
        BitPacker4x::new().decompress(
            input.bytes(BitPacker4x::compressed_block_size(width))?,
            numbers,
            width,
        );
    } else if width > 0 {
        for number in numbers {
            *number = input.get()?;
        }
    }
    Ok(())
}

/// Stores the gaps before ascending positions, 32 bits at a time. The first gap is 0.
pub(super) fn put_positions(positions: &[Position], out: &mut Vec<u8>) {
    let gaps = || positions.windows(2).map(|pair| pair[1] - pair[0] - 1);
    let mut plane = [0; GROUP];
    for (slot, pair) in plane[1..].iter_mut().zip(positions.windows(2)) {
        *slot = (pair[1].0 as u32).wrapping_sub(pair[0].0 as u32).wrapping_sub(1);
    }
    let any = match (positions[positions.len() - 1] - positions[0]) >> u32::BITS {
        0 => plane.iter().fold(0, |any, gap| any | gap).into(),
        _ => gaps().fold(0, |any, gap| any | gap),
    };
    let width = (u128::BITS - any.leading_zeros()) as u8;
    out.push(width);
    for shift in (0..width).step_by(32) {
        if shift > 0 {
            plane[1..].iter_mut().zip(gaps()).for_each(|(slot, gap)| *slot = (gap >> shift) as u32);
        }
        put(&plane[..positions.len()], (width - shift).min(32), out);
    }
}

/// Appends `count` positions that start at `first`, and returns the last.
pub(super) fn take_positions(
    input: &mut Input<'_>,
    first: Position,
    count: usize,
    out: &mut impl Extend<Position>,
) -> Result<Position> {
    let overflow = || malformed("a gap is out of range");
    let width: u8 = input.get()?;
    let mut plane = [0; GROUP];
    if width <= 32 {
        take(input, width, &mut plane[..count])?;
        check_first_gap(plane[0].into())?;
        let mut offset = 0;
        out.extend([first]);
        out.extend(plane[1..count].iter().map(|&gap| {
            offset += u64::from(gap) + 1;
            Position(first.0.wrapping_add(offset.into()))
        }));
        return first.0.checked_add(offset.into()).map(Position).ok_or_else(overflow);
    }
    if width > 128 {
        return Err(overflow());
    }
    let mut gaps = [0u128; GROUP];
    for shift in (0..width).step_by(32) {
        take(input, (width - shift).min(32), &mut plane[..count])?;
        gaps.iter_mut().zip(plane).for_each(|(gap, bits)| *gap |= u128::from(bits) << shift);
    }
    check_first_gap(gaps[0])?;
    let mut position = first.0;
    out.extend([first]);
    for &gap in &gaps[1..count] {
        position = position.checked_add(gap).and_then(|before| before.checked_add(1)).ok_or_else(overflow)?;
        out.extend([Position(position)]);
    }
    Ok(Position(position))
}

/// Like [`take_positions`], for a group that starts at `start` and should end below 2^32. If it does not, the last
/// distance that is returned shows it, and those in `out` mean nothing.
pub(super) fn take_distances(input: &mut Input<'_>, start: u32, out: &mut [u32]) -> Result<Position> {
    if let Some(&width @ ..=WIDEST_SUMMED) = input.0.first()
        && out.len() == GROUP
    {
        let packed = &input.bytes(1 + BitPacker4x::compressed_block_size(width))?[1..];
        BitPacker4x::new().decompress_strictly_sorted(start.checked_sub(1), packed, out, width);
        check_first_gap(out[0].wrapping_sub(start).into())?;
        return Ok(Position(u128::from(start) + u128::from(out[GROUP - 1].wrapping_sub(start))));
    }
    let mut positions = SmallVec::<[Position; GROUP]>::new();
    let last = take_positions(input, Position(start.into()), out.len(), &mut positions)?;
    out.iter_mut().zip(positions).for_each(|(slot, position)| *slot = position.0 as u32);
    Ok(last)
}

fn check_first_gap(gap: u128) -> Result<()> {
    if gap == 0 { Ok(()) } else { Err(malformed("its first gap is not 0")) }
}
