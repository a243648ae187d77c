//! Puts a batch of elements in the order of their positions.
//!
//! A radix sort is quick only while its records stay in the processor's cache. So a large batch is first dealt into
//! buckets by its top bits, in one pass over memory, and each bucket is then sorted and written back.

use std::ops::Range;

use crate::{
    codec::{Elements, Position},
    schema::with_width,
};

/// Below this many elements, the tables of a radix sort cost more than comparisons.
const RADIX_LEN: usize = 128;

/// About how many elements a bucket gets, if the batch has over `BUCKETED_LEN`.
const BUCKET_LEN: usize = 1 << 12;
const BUCKETED_LEN: usize = 1 << 15;

/// The most bits that one pass sorts by. Its counts, and the ends of its buckets, must stay in the cache too.
const DIGIT_BITS: u32 = 12;

/// Sorts by position, keeping equal positions in the order in which they came.
pub(super) fn sort(elements: &mut Elements) {
    let positions = &mut elements.positions[..];
    if positions.is_sorted() {
        return;
    }
    let extremes =
        |(low, high): (Position, Position), &position: &Position| (low.min(position), high.max(position));
    let (low, high) = positions.iter().fold((Position::END, Position(0)), extremes);
    let bits = u128::BITS - (high - low).leading_zeros();
    with_width!(elements.width, W => {
        let values = elements.values.as_chunks_mut::<W>().0;
        match bits {
            ..=32 => by_distance::<u32, W>(positions, values, low, bits),
            33..=64 => by_distance::<u64, W>(positions, values, low, bits),
            _ => by_distance::<u128, W>(positions, values, low, bits),
        }
    });
}

/// A position's distance from the lowest, in the narrowest type that holds it.
trait Distance: Copy + Ord + Into<u128> {
    fn narrow(distance: u128) -> Self;

    /// Its bits from `shift` on, as many as fit.
    fn shifted(self, shift: u32) -> usize;
}

macro_rules! impl_distance {
    ($($type:ty),+) => {$(
        impl Distance for $type {
            fn narrow(distance: u128) -> Self {
                distance as Self
            }

            fn shifted(self, shift: u32) -> usize {
                (self >> shift) as usize
            }
        }
    )+};
}

impl_distance!(u32, u64, u128);

/// The value travels with its key, which is cheaper than gathering it afterwards.
type Record<K, const W: usize> = (K, [u8; W]);

fn by_distance<K: Distance, const W: usize>(
    mut positions: &mut [Position],
    mut values: &mut [[u8; W]],
    low: Position,
    bits: u32,
) {
    let len = positions.len();
    let unsorted =
        positions.iter().zip(&*values).map(|(&position, &value)| (K::narrow(position - low), value));
    let mut records: Vec<Record<K, W>>;
    let mut ends = vec![len];
    let mut shift = bits;
    if len > BUCKETED_LEN {
        shift -= (len / BUCKET_LEN).ilog2().min(DIGIT_BITS).min(bits);
        records = vec![(K::narrow(0), [0; W]); len];
        ends = deal(unsorted, &mut records, shift..bits);
    } else {
        records = unsorted.collect();
    }
    let mut scratch = Vec::new();
    let mut start = 0;
    for end in ends {
        let bucket = &mut records[start..end];
        by_low_bits(bucket, &mut scratch, shift);
        let positions = positions.split_off_mut(..bucket.len()).unwrap_or_default();
        let values = values.split_off_mut(..bucket.len()).unwrap_or_default();
        for (&(key, value), slots) in bucket.iter().zip(positions.iter_mut().zip(values)) {
            *slots.0 = low + key.into();
            *slots.1 = value;
        }
        start = end;
    }
}

/// A stable sort of keys that differ only in their lowest `bits`.
///
/// Two passes sort by the top ones of those. In evenly spread keys that leaves few ties, which are sorted in turn.
fn by_low_bits<K: Distance, const W: usize>(
    records: &mut [Record<K, W>],
    scratch: &mut Vec<Record<K, W>>,
    bits: u32,
) {
    if records.len() < RADIX_LEN || bits < 2 {
        return records.sort_by_key(|record| record.0);
    }
    let shift = bits.saturating_sub(2 * records.len().ilog2().min(DIGIT_BITS));
    let middle = shift.midpoint(bits);
    if scratch.len() < records.len() {
        scratch.resize(records.len(), records[0]);
    }
    let halfway = &mut scratch[..records.len()];
    deal(records.iter().copied(), halfway, shift..middle);
    deal(halfway.iter().copied(), records, middle..bits);
    if shift > 0 {
        let ties = records.chunk_by_mut(|one, other| one.0.shifted(shift) == other.0.shifted(shift));
        ties.filter(|ties| ties.len() > 1).for_each(|ties| by_low_bits(ties, scratch, shift));
    }
}

/// A counting sort by some bits of the keys. Returns where the records with each value of those bits end.
fn deal<K: Distance, const W: usize>(
    records: impl Iterator<Item = Record<K, W>> + Clone,
    target: &mut [Record<K, W>],
    bits: Range<u32>,
) -> Vec<usize> {
    let mut places = vec![0; 1 << bits.len()];
    let mask = places.len() - 1;
    let digit = |key: K| key.shifted(bits.start) & mask;
    records.clone().for_each(|(key, _)| places[digit(key)] += 1);
    let mut start = 0;
    for place in &mut places {
        start += std::mem::replace(place, start);
    }
    for record in records {
        let place = &mut places[digit(record.0)];
        target[*place] = record;
        *place += 1;
    }
    places
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn batches_of_any_length_and_spread_come_out_as_from_a_stable_sort() {
        let mut rng = StdRng::seed_from_u64(1);
        for len in [2, RADIX_LEN, 3000, 2 * BUCKETED_LEN] {
            for (bits, is_skewed) in
                [(1, false), (9, false), (32, false), (33, true), (64, false), (127, true)]
            {
                let mut elements = Elements::new(size_of::<u32>());
                for serial in 0..len as u32 {
                    let shift = u128::BITS - bits + if is_skewed { rng.random_range(0..bits) } else { 0 };
                    elements.push(Position(5 + (rng.random::<u128>() >> shift)), &serial.to_le_bytes());
                }
                let unsorted = elements.clone();
                let mut expected: Vec<_> = unsorted.iter().collect();
                expected.sort_by_key(|(position, _)| *position);
                sort(&mut elements);
                assert!(elements.iter().eq(expected), "{len} keys of {bits} bits");
            }
        }
    }
}
