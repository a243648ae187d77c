//! Slice syntax and the JSON of transforms. What is accepted must be safe to read through.

use std::sync::LazyLock;

use blocktensor::{
    DType, Index, Location, Result, Schema, Shape, Tensor, Transform, block_on, ndarray::Array3,
};

use crate::samples;

const SHAPE: [u64; 3] = [5, 4, 6];

/// A dense and a sparse tensor with the same values, none of them zero.
static TENSORS: LazyLock<[Tensor<u8>; 2]> = LazyLock::new(|| {
    let values = Array3::from_shape_fn((5, 4, 6), |(i, j, k)| (i * 24 + j * 6 + k + 1) as u8);
    let filled = async |schema: Result<Schema>| {
        let tensor =
            Tensor::create_with(Location::memory(), schema?.with_block_size(8)?, samples::options()).await?;
        tensor.write(&values).await.map(|()| tensor)
    };
    [Schema::dense(DType::U8, SHAPE), Schema::sparse(DType::U8, SHAPE)]
        .map(|schema| block_on(filled(schema)).unwrap())
});

pub fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        "1, :, ::2",
        "-1, ..., 1:-1",
        "::-1, None, 2",
        "[0, 4, 4], 1:3",
        "[1, 2], :, [0, 5]",
        "..., 18446744073709551615:",
    ];
    let mut seeds: Vec<_> = texts.map(String::from).into();
    let whole = Transform::identity(&Shape::new(SHAPE).unwrap());
    for view in texts.iter().flat_map(|text| whole.oindex(Index::parse_list(text)?)) {
        let size = view.shape().size() as u64;
        let reshaped = view.flip(0).and_then(|view| view.reshape([1, size])?.broadcast([2, size]));
        seeds.extend(reshaped.iter().chain([&view]).map(Transform::to_json));
    }
    seeds.into_iter().map(String::into_bytes).collect()
}

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    if let Ok(transform) = Transform::from_json(text) {
        check(&transform);
    }
    let Ok(indices) = Index::parse_list(text) else { return };
    for shape in [&SHAPE[..], &[u64::MAX, 3, 1 << 62], &[0, 2], &[]] {
        let whole = Transform::identity(&Shape::new(shape).unwrap());
        [whole.slice(&indices), whole.oindex(&indices), whole.vindex(&indices)]
            .iter()
            .flatten()
            .for_each(check);
    }
}

fn check(transform: &Transform) {
    let json = transform.to_json();
    assert_eq!(Transform::from_json(&json).unwrap().to_json(), json);
    let rank = transform.shape().rank();
    _ = (transform.squeeze(), transform.flip(0), transform.transpose((0..rank).rev().collect::<Vec<_>>()));
    _ = transform.reshape([transform.shape().size() as u64]);
    if transform.shape().size() > 2000 {
        return;
    }
    let read = async |tensor: &Tensor<u8>| {
        let Ok(view) = tensor.view().then(transform) else { return None };
        let mut values = vec![0; view.shape().size() as usize];
        view.read_into(&mut values).await.unwrap();
        assert!(!values.contains(&0), "it selects something outside the tensor");
        assert_eq!(view.to_coo().await.unwrap().values(), values);
        Some(values)
    };
    assert_eq!(block_on(read(&TENSORS[0])), block_on(read(&TENSORS[1])));
}
