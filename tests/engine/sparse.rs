//! Entries, zeros, huge shapes and bulk loads.

use std::collections::BTreeMap;

use blocktensor::{
    Budget, Coord, DType, Duplicates, Error, ErrorKind, Location, Options, Result, Schema, SparseTensor, s,
};
use futures::{StreamExt, TryStreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::assert_refused;

#[tokio::test]
async fn a_large_entry_spans_many_blocks_and_one_element_of_it_reads_one() -> Result<()> {
    let place = Location::memory();
    let schema =
        Schema::sparse(DType::F32, [1000, 1000, 64, 64, 64])?.with_sparse_axis(1)?.with_block_size(4096)?;
    let tensor = SparseTensor::<f32>::create_with(&place, schema, Options::default()).await?;
    tensor.entry([7, 9])?.fill(1.5).await?;
    assert_eq!((tensor.nonzeros(), tensor.blocks()), (64 * 4096, 64));

    let tensor = SparseTensor::<f32>::open(&place).await?;
    assert_eq!(tensor.entries().try_collect::<Vec<_>>().await?, [[7, 9]]);
    assert_eq!(tensor.get([7, 9, 33, 2, 60]).await?, 1.5);
    assert_eq!(tensor.stats().blocks_read, 1);
    // Verifying refuses a block that is over the block size.
    assert!(tensor.verify().await?.is_sound());

    tensor.entry([7, 9])?.fill(0.0).await?;
    assert_eq!((tensor.nonzeros(), tensor.blocks(), tensor.stats().blocks_read), (0, 0, 1));
    assert!(tensor.entries().try_next().await?.is_none());
    Ok(())
}

#[tokio::test]
async fn small_entries_share_a_block_and_go_with_their_last_value() -> Result<()> {
    let schema = Schema::sparse(DType::U8, [50, 50, 9])?.with_sparse_axis(1)?;
    let tensor = SparseTensor::<u8>::create_with(Location::memory(), schema, Options::default()).await?;
    tensor.set_points(&[[4, 0, 8], [4, 0, 1], [2, 49, 0], [4, 1, 0]], &[1, 2, 3, 4]).await?;
    tensor.set([4, 1, 0], 0).await?;
    assert_eq!(tensor.blocks(), 1);
    assert_eq!(tensor.entries().try_collect::<Vec<_>>().await?, [[2, 49], [4, 0]]);
    assert_eq!(tensor.entry([4, 0])?.to_coo().await?.values(), [2, 1]);
    assert_refused(tensor.entry([4]), ErrorKind::InvalidInput, &["2 indices"]);
    Ok(())
}

#[tokio::test]
async fn three_values_in_a_vast_shape_cost_what_three_values_cost() -> Result<()> {
    const SIDE: u64 = 1 << 40;
    let tensor = SparseTensor::<i64>::create(Location::memory(), [SIDE; 3]).await?;
    let points = [[0, 0, 0], [5, SIDE - 1, 77], [SIDE - 1; 3]];
    tensor.set_points(&points, &[i64::MIN, 2, i64::MAX]).await?;
    assert!(tensor.stats().bytes_written <= 8192);
    assert_eq!(tensor.get_points(&points).await?, [i64::MIN, 2, i64::MAX]);

    let turned = tensor.view().transpose([2, 1, 0])?.slice(s![1.., .., ..;-1])?;
    let expected = [([76, SIDE - 1, SIDE - 6].into(), 2), ([SIDE - 2, SIDE - 1, 0].into(), i64::MAX)];
    assert_eq!(turned.elements().try_collect::<Vec<_>>().await?, expected);
    assert_refused(tensor.read().await, ErrorKind::LimitExceeded, &["memory"]);
    assert_refused(tensor.slice(s![0, 0])?.read().await, ErrorKind::LimitExceeded, &["memory"]);
    tensor.slice(s![.., .., 1..;2])?.fill(0).await?;
    assert_eq!(tensor.nonzeros(), 1);
    Ok(())
}

#[tokio::test]
async fn writing_zero_where_nothing_is_stored_changes_nothing_on_disk() -> Result<()> {
    let tensor = SparseTensor::<f64>::create(Location::memory(), [100, 100]).await?;
    tensor.set_points(&[[1, 1], [9, 9]], &[1.0, f64::NAN]).await?;
    let version = tensor.version();
    let written = tensor.stats().bytes_written;
    tensor.set([5, 5], -0.0).await?;
    tensor.slice(s![2..9])?.fill(0.0).await?;
    tensor.write_coo(&[[3, 3], [4, 4]], &[2.0, -2.0], Duplicates::Sum).await?;
    assert_eq!((tensor.version(), tensor.stats().bytes_written, tensor.nonzeros()), (version, written, 2));
    Ok(())
}

#[tokio::test]
async fn blocks_split_as_they_fill_and_join_as_they_thin_out() -> Result<()> {
    let schema = Schema::sparse(DType::U8, [4000])?.with_block_size(40)?;
    let tensor = SparseTensor::<u8>::create_with(Location::memory(), schema, Options::default()).await?;
    for at in 0..200 {
        tensor.set([at * 20], 1).await?;
    }
    assert_eq!(tensor.blocks(), 5);
    tensor.fill(2).await?;
    assert_eq!(tensor.blocks(), 100);
    let doomed: Vec<_> = (0..4000).filter(|at| at % 20 != 0).map(|at| [at]).collect();
    tensor.set_points(&doomed, &vec![0; doomed.len()]).await?;
    assert!(tensor.nonzeros() == 200 && tensor.blocks() <= 20, "{} blocks", tensor.blocks());
    Ok(())
}

#[tokio::test]
async fn each_rule_for_repeats_holds_across_spilled_runs() -> Result<()> {
    let mut rng = StdRng::seed_from_u64(1);
    let point =
        |_| (Coord::from([rng.random_range(0..300), rng.random_range(0..300)]), rng.random_range(-9..10));
    let elements: Vec<(Coord, i32)> = (0..60_000).map(point).collect();
    for rule in [Duplicates::Sum, Duplicates::Last] {
        let mut expected = BTreeMap::new();
        for (coord, value) in &elements {
            let slot = expected.entry(coord.clone()).or_insert(0);
            *slot = if rule == Duplicates::Sum { *slot + value } else { *value };
        }
        expected.retain(|_, value| *value != 0);
        let options = Options::default().with_budget(Budget::new(64 << 10).with_open_files(4));
        let tensor =
            SparseTensor::create_with(Location::memory(), Schema::sparse(DType::I32, [300, 300])?, options)
                .await?;
        tensor.write_elements(stream::iter(elements.iter().cloned().map(Ok)), rule).await?;
        assert!(tensor.to_coo().await?.iter().eq(expected.clone()));

        let turned: BTreeMap<_, _> =
            expected.iter().map(|(at, &value)| (Coord::from([at[1], at[0]]), value)).collect();
        assert!(
            tensor.view().transpose([1, 0])?.elements().try_collect::<Vec<_>>().await?.into_iter().eq(turned)
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_load_that_is_refused_names_the_cause_and_writes_nothing() -> Result<()> {
    let tensor = SparseTensor::<i8>::create(Location::memory(), [4, 4]).await?;
    let repeated = [[0, 2, 2], [0, 3, 3]];
    let invalid = ErrorKind::InvalidInput;
    assert_refused(
        tensor.write_coo(&repeated, &[1, 1, 1], Duplicates::Error).await,
        invalid,
        &["[2, 3]", "more than once"],
    );
    assert_refused(
        tensor.write_coo(&repeated, &[1, 100, 100], Duplicates::Sum).await,
        invalid,
        &["[2, 3]", "overflows i8"],
    );
    assert_refused(
        tensor.write_coo(&[[0, 1], [0, 4]], &[1, 1], Duplicates::Sum).await,
        invalid,
        &["index 4", "axis 1"],
    );
    assert_refused(
        tensor.write_coo(&repeated, &[1], Duplicates::Sum).await,
        invalid,
        &["3 indices", "1 values"],
    );
    let broken = stream::iter([Ok(([0, 0].into(), 1)), Err(Error::new(ErrorKind::Io, "the source broke"))]);
    assert_refused(
        tensor.write_elements(broken, Duplicates::Sum).await,
        ErrorKind::Io,
        &["the source broke"],
    );
    assert_eq!(tensor.refresh().await?, 1);
    Ok(())
}

#[tokio::test]
async fn nonzeros_come_in_order_from_many_blocks_whichever_were_rewritten_or_cached() -> Result<()> {
    // Rows of 2 and of 200 nonzeros are turned into columns by different strategies.
    for row_len in [6, 600] {
        let schema = Schema::sparse(DType::U64, [120_000 / row_len, row_len])?.with_block_size(4)?;
        let tensor = SparseTensor::<u64>::create_with(Location::memory(), schema, Options::default()).await?;
        let at = |offset: u64| Coord::from([offset / row_len, offset % row_len]);
        let mut model: Vec<_> = (0..120_000).step_by(3).map(|offset| (at(offset), offset + 1)).collect();
        tensor.write_elements(stream::iter(model.clone()).map(Ok), Duplicates::Error).await?;
        for index in [5, 20_001, 39_990] {
            model[index].1 = 7;
            tensor.set(&model[index].0, 7).await?;
            for _ in 0..2 {
                tensor.get(&model[index + 9].0).await?;
            }
        }
        assert!(tensor.to_coo().await?.iter().eq(model.iter().cloned()));
        assert!(tensor.elements().try_collect::<Vec<_>>().await? == model);
    }
    Ok(())
}

#[tokio::test]
async fn a_row_is_the_same_in_however_many_blocks_and_groups_it_lies() -> Result<()> {
    let mut rng = StdRng::seed_from_u64(8);
    let mut stored = BTreeMap::new();
    for row in 0..30 {
        for _ in 0..[0, 1, 40, 200, 900][rng.random_range(0..5)] {
            stored.insert([row, rng.random_range(0..1000)], rng.random_range(1..=u16::MAX));
        }
    }
    let (coords, values): (Vec<_>, Vec<_>) = stored.clone().into_iter().unzip();
    for block_size in [7, 128, 300, 4096] {
        let schema = Schema::sparse(DType::U16, [30, 1000])?.with_block_size(block_size)?;
        let tensor = SparseTensor::<u16>::create_with(Location::memory(), schema, Options::default()).await?;
        tensor.set_points(&coords, &values).await?;
        for (row, columns) in (0..30).flat_map(|row| [(row, 0..1000), (row, 333..777)]) {
            let found = tensor.slice(s![row, columns.clone()])?.to_coo().await?;
            let found = found.iter().map(|(at, value)| ([row, columns.start + at[0]], value));
            let expected = stored.range([row, columns.start]..[row, columns.end]);
            assert!(found.eq(expected.map(|(at, value)| (*at, *value))), "row {row}, blocks of {block_size}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn rows_whose_offsets_agree_in_their_low_64_bits_stay_apart() -> Result<()> {
    let tensor = SparseTensor::<u8>::create(Location::memory(), [1 << 40, 1 << 32]).await?;
    let coords = [[0, 1], [0, 5], [1 << 32, 7], [1 << 33, 9]];
    tensor.set_points(&coords, &[1; 4]).await?;
    assert_eq!(tensor.to_coo().await?.iter().map(|(coord, _)| coord).collect::<Vec<_>>(), coords);
    Ok(())
}

#[tokio::test]
async fn a_long_range_of_rows_is_the_same_however_far_apart_its_nonzeros_lie() -> Result<()> {
    let mut rng = StdRng::seed_from_u64(9);
    // Past the first 2^64 elements, in rows that are shorter and longer than a block, and than 2^32.
    for (row_len, widest_gap) in
        [(5, 40), (3000, 40), (1 << 20, 1 << 25), (1 << 34, 1 << 24), (1 << 34, 1 << 31)]
    {
        let first_row = 1 << 62;
        let schema = Schema::sparse(DType::U16, [first_row + (1 << 40), row_len])?.with_block_size(300)?;
        let tensor = SparseTensor::<u16>::create_with(Location::memory(), schema, Options::default()).await?;
        let mut offset = 0;
        let mut next = || {
            offset += rng.random_range(1..widest_gap);
            ([offset / row_len, offset % row_len], rng.random_range(1..=u16::MAX))
        };
        let model = Vec::from_iter((0..45_000).map(|_| next()));
        let stored =
            model.iter().map(|&([row, column], value)| Ok((Coord::from([first_row + row, column]), value)));
        tensor.write_elements(stream::iter(Vec::from_iter(stored)), Duplicates::Error).await?;

        let found = tensor.slice(s![first_row..])?.to_coo().await?;
        let expected = model.iter().map(|&(at, value)| (Coord::from(at), value));
        assert!(found.iter().eq(expected), "rows of {row_len}, gaps under {widest_gap}");
    }
    Ok(())
}
