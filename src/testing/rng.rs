//! SplitMix64. It is spelled out here so that no update of a dependency changes what a seed replays.

#[derive(Clone)]
pub(super) struct Rng(pub u64);

impl Rng {
    pub(super) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// A number in `0..=max`.
    pub(super) fn up_to(&mut self, max: usize) -> usize {
        (self.next() % (max as u64 + 1)) as usize
    }

    /// How many eighths of some changes survive. The extremes are common, as they are in real crashes.
    pub(super) fn odds(&mut self) -> usize {
        [0, 0, 1, 4, 4, 7, 8, 8][self.up_to(7)]
    }

    pub(super) fn survives(&mut self, odds: usize) -> bool {
        self.up_to(7) < odds
    }
}
