//! Selections of a sparse matrix's rows and columns as CSR and as columns, against the same view's stream of nonzeros.

use blocktensor::{DType, Duplicates, Index, Location, Result, Schema, Tensor, block_on};
use futures::TryStreamExt;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

fn pick(rng: &mut StdRng, len: u64) -> Index {
    let mut some = Vec::from_iter((0..len).filter(|_| rng.random_ratio(2, 3)));
    match rng.random_range(0..7) {
        0 => (..).into(),
        1 => (len / 4..len - len / 3).into(),
        2 => Index::stepped(1.., 3),
        3 => Index::Range { start: None, stop: None, step: -2 },
        4 => some.into(),
        5 => {
            some.shuffle(rng);
            some.into()
        }
        _ => Vec::from_iter((0..len.min(40)).map(|_| rng.random_range(0..len))).into(),
    }
}

async fn compare(seed: u64, shape: [u64; 2], count: usize, block_size: usize, views: usize) -> Result<()> {
    let mut rng = StdRng::seed_from_u64(seed);
    let schema = Schema::sparse(DType::I16, shape)?.with_block_size(block_size)?;
    let tensor = Tensor::<i16>::create(Location::memory(), schema).await?;
    // Two commits, so that blocks do not lie in the order of their keys.
    for count in [count, 10] {
        let columns = shape.map(|len| Vec::from_iter((0..count).map(|_| rng.random_range(0..len))));
        let values = Vec::from_iter((0..count).map(|_| rng.random()));
        tensor.write_coo(&columns, &values, Duplicates::Last).await?;
    }
    for _ in 0..views {
        let view = tensor.view().oindex(shape.map(|len| pick(&mut rng, len)))?;
        let view = if rng.random() { view.transpose([1, 0])? } else { view };
        let csr = view.to_csr().await?;
        let streamed: Vec<_> = view.elements().try_collect().await?;
        let coo = view.to_coo().await?;
        assert!(view.to_coo_as::<i32>().await?.iter().eq(coo.iter()), "seed {seed}");
        assert!(streamed.iter().map(|(coord, _)| coord[0]).eq(coo.columns().next().unwrap().iter().copied()));
        assert!(streamed.iter().map(|(coord, _)| coord[1]).eq(coo.columns().nth(1).unwrap().iter().copied()));
        assert!(streamed.iter().map(|(_, value)| value).eq(coo.values()));
        let ends = (0..).zip(csr.offsets::<i32>()?.windows(2));
        let rows = Vec::from_iter(ends.flat_map(|(row, ends)| (ends[0]..ends[1]).map(move |_| row)));
        let columns = Vec::from_iter(csr.indices::<i32>()?.iter().map(|&column| column as u64));
        assert_eq!(csr.offsets::<i32>()?.len() as u64, view.shape()[0] + 1);
        assert!(coo.columns().eq([&rows[..], &columns[..]]) && csr.values() == coo.values(), "{view:?}");
    }
    Ok(())
}

#[test]
fn rows_and_columns_in_any_order_give_the_same_nonzeros() -> Result<()> {
    block_on(async {
        compare(1, [30, 50], 500, 7, 120).await?;
        compare(2, [400, 9], 300, 64, 60).await?;
        compare(3, [5, 900], 2000, 300, 60).await?;
        // Enough for several threads.
        compare(4, [700, 600], 170_000, 4096, 3).await
    })
}
