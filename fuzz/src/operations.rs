//! Any series of operations, crashes and faults, against the model of the crash tests.

use blocktensor::{block_on, testing::SimDisk};

use crate::world::{Dice, World};

const MAX_STEPS: usize = 64;

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |number| {
        let mut dice = Dice::new(number, &[]);
        (0..20 + number * 10).map(|_| dice.below(256) as u8).collect()
    };
    (0..16).map(seed).collect()
}

pub fn run(input: &[u8]) {
    let [seed, script @ ..] = input else { return };
    block_on(async {
        let disk = SimDisk::new(u64::from(*seed));
        let mut world = World::new(disk, Dice::new(0, script), seed % 2 == 1).await.unwrap();
        let work = async {
            for _ in 0..MAX_STEPS {
                if world.dice.is_spent() {
                    break;
                }
                world.step(3).await?;
            }
            world.finish().await
        };
        if let Err(error) = work.await {
            panic!("{}{error}", world.story);
        }
    });
}
