//! What is sent arrives, bit for bit, by every path.

use blocktensor::{
    AnyTensor, DType, DenseTensor, Location, Scalar, Schema, SparseTensor, View, s,
    wire::{self, Destination},
};
use futures::{StreamExt, TryStreamExt};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::*;

async fn assert_copy(copy: &AnyTensor, view: &View<Scalar>) {
    let found = copy.schema();
    let sent = view.schema_for_copy().unwrap();
    assert_eq!(
        (found.dtype(), found.shape(), found.sparse_axis()),
        (sent.dtype(), sent.shape(), sent.sparse_axis())
    );
    assert_eq!(bits(&copy.view()).await, bits(view).await, "{sent:?}");
}

async fn through_tbon(view: &View<Scalar>, rng: &mut StdRng) {
    let bytes = direct_bytes(view).await;
    assert_eq!(bytes, tbon_bytes(view.clone()).await, "the paths differ for {view:?}");
    let destination = || memory().with_options(small_budget()).with_block_size(16);
    let longest = [1, 50, 5000][rng.random_range(0..3)];
    assert_copy(&wire::receive(cut(&bytes, longest, rng), destination()).await.unwrap(), view).await;
    assert_copy(&receive_generic(cut(&bytes, longest, rng), destination()).await.unwrap(), view).await;
}

async fn through_json(view: &View<Scalar>, rng: &mut StdRng) {
    let text = destream_json::encode(view.clone()).unwrap().try_collect::<Vec<_>>().await.unwrap().concat();
    assert_copy(&destream_json::try_decode(memory(), cut(&text, 1024, rng)).await.unwrap(), view).await;
}

#[tokio::test]
async fn every_type_layout_and_odd_shape_survives_tbon_and_json() {
    let rng = &mut StdRng::seed_from_u64(1);
    for &dtype in DType::ALL {
        for is_sparse in [false, true] {
            for shape in [&[][..], &[0], &[2, 0, 3], &[3, 4]] {
                let schema = schema(is_sparse, dtype, shape);
                through_tbon(&random_tensor(schema.clone(), false, rng).await.view(), rng).await;
                through_json(&random_tensor(schema, true, rng).await.view(), rng).await;
            }
        }
    }
}

#[tokio::test]
async fn random_views_give_the_same_bytes_by_both_paths_and_arrive_whole() {
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let dtype = DType::ALL[rng.random_range(0..DType::ALL.len())];
        let shape: Vec<u64> = (0..rng.random_range(1..5)).map(|_| rng.random_range(1..6)).collect();
        let schema = schema(rng.random(), dtype, &shape).with_block_size(rng.random_range(1..20)).unwrap();
        let mut view = random_tensor(schema, true, rng).await.view();
        for _ in 0..rng.random_range(0..4) {
            let shape = view.shape().clone();
            view = match rng.random_range(0..6) {
                0 => view.flip(0),
                1 => view.transpose((0..shape.rank()).rev().collect::<Vec<_>>()),
                2 => view.slice(s![rng.random_range(0..shape[0])..]),
                3 => view.slice(s![vec![shape[0] - 1, 0, 0]]),
                4 => view.reshape([shape.size() as u64]),
                _ => view.broadcast([&[2], &shape[..]].concat()),
            }
            .unwrap();
        }
        through_tbon(&view, rng).await;
        through_json(&view, rng).await;
    }
}

#[tokio::test]
async fn a_tensor_far_larger_than_the_budget_and_a_batch_arrives_whole() {
    let rng = &mut StdRng::seed_from_u64(2);
    for is_sparse in [false, true] {
        let view = random_tensor(schema(is_sparse, DType::F64, &[9, 33, 37]), false, rng).await.view();
        through_tbon(&view, rng).await;
    }
}

#[tokio::test]
async fn the_highest_rank_and_the_last_of_2_to_the_120_positions_arrive() {
    let rng = &mut StdRng::seed_from_u64(3);
    through_tbon(&random_tensor(schema(false, DType::I16, &[1; 32]), false, rng).await.view(), rng).await;

    let schema = Schema::sparse(DType::U8, [1 << 40; 3]).unwrap().with_sparse_axis(1).unwrap();
    let tensor = SparseTensor::<u8>::create_with(Location::memory(), schema, small_budget()).await.unwrap();
    tensor.set([(1 << 40) - 1; 3], 7).await.unwrap();
    let copy = wire::receive::<u8>(whole(&direct_bytes(&tensor.view()).await), memory()).await.unwrap();
    assert_eq!(copy.schema().sparse_axis(), Some(1));
    assert_eq!((copy.nonzeros(), copy.get([(1 << 40) - 1; 3]).await.unwrap()), (1, 7));
}

#[tokio::test]
async fn the_bytes_are_those_of_the_specification_and_of_its_worked_example() {
    let tensor = SparseTensor::<f32>::create(Location::memory(), [2, 3]).await.unwrap();
    tensor.set([1, 2], 1.5).await.unwrap();
    let sent = direct_bytes(&tensor.view()).await;
    let forged = Forged { elements: vec![(vec![1, 2], 1.5)], ..Forged::new(&[2, 3], Some(0), &[]) };
    assert_eq!(sent, forged.bytes().await);

    let example = include_str!("../../docs/reference/streams.md")
        .split("```hex")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let words = example.lines().flat_map(|line| line.split('#').next().unwrap().split_whitespace());
    assert_eq!(hex(&sent), words.collect::<String>());

    let dense = Forged::new(&[2], None, &[&[0], &[1]]).bytes().await;
    assert_eq!(
        direct_bytes(&wire::receive::<f32>(whole(&dense), memory()).await.unwrap().view()).await,
        dense
    );
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn a_zero_in_a_sparse_stream_is_counted_and_not_stored() {
    let elements = vec![(vec![0], 0.0), (vec![1], -0.0), (vec![2], 5.0)];
    let bytes = Forged { elements, ..Forged::new(&[4], Some(0), &[]) }.bytes().await;
    assert_eq!(wire::receive::<f32>(whole(&bytes), memory()).await.unwrap().nonzeros(), 1);
    assert_eq!(receive_generic(whole(&bytes), memory()).await.unwrap().nonzeros(), 1);
}

#[tokio::test]
async fn the_destination_chooses_the_blocks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy");
    let rng = &mut StdRng::seed_from_u64(4);
    let view = random_tensor(schema(false, DType::U16, &[8, 8]), false, rng).await.view();
    let destination = Destination::new(&path).with_block_size(8).with_tile([2, 3]);
    wire::receive::<u16>(whole(&direct_bytes(&view).await), destination).await.unwrap();

    let copy = AnyTensor::open(&path).await.unwrap();
    assert_eq!((copy.schema().tile(), copy.schema().block_size()), (Some(&[2, 3][..]), 8));
    assert_copy(&copy, &view).await;
}

#[tokio::test]
async fn a_send_reads_as_it_is_polled_and_sees_one_version() {
    let schema = Schema::dense(DType::U64, [40, 100]).unwrap().with_tile([1, 100]).unwrap();
    let tensor = DenseTensor::<u64>::create_with(Location::memory(), schema, small_budget()).await.unwrap();
    tensor.view().fill(1).await.unwrap();
    let before = direct_bytes(&tensor.view()).await;
    let read_before = tensor.stats().bytes_read;

    let mut sending = wire::send(&tensor.view());
    let mut chunks = vec![sending.next().await.unwrap(), sending.next().await.unwrap()];
    assert!(tensor.stats().bytes_read - read_before < 32_000 / 4, "it ran ahead of its receiver");
    for value in 2..6 {
        tensor.view().fill(value).await.unwrap();
    }
    let outcome = sending.outcome();
    chunks.extend(sending.collect::<Vec<_>>().await);
    assert!(chunks.concat() == before);
    outcome.await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_narrow_pipe_carries_a_tensor_between_tasks() {
    let view = random_tensor(schema(false, DType::F32, &[20, 30]), false, &mut StdRng::seed_from_u64(5))
        .await
        .view();
    let (writer, reader) = tokio::io::duplex(100);
    let sent = view.clone();
    let sender = tokio::spawn(async move { wire::send_to(&sent, writer).await });
    let receiver = tokio::spawn(wire::receive_from(reader, memory()));
    sender.await.unwrap().unwrap();
    assert_copy(&receiver.await.unwrap().unwrap(), &view).await;
}
