//! Uses a tensor in every way, at a cost that does not depend on the shape that it claims to have.

use blocktensor::{AnyTensor, Error, ErrorKind, Index, Result, Scalar, View};
use futures::{StreamExt, TryStreamExt};

/// At most four indices on each of the last three axes, from their start or their end, and one on the others.
pub fn corner(view: &View<Scalar>, at_end: bool) -> Result<View<Scalar>> {
    let rank = view.shape().rank();
    let range = |(axis, &len): (usize, &u64)| {
        let side = len.min(if axis + 3 >= rank { 4 } else { 1 });
        Index::from(if at_end { len - side..len } else { 0..side })
    };
    view.slice(view.shape().iter().enumerate().map(range).collect::<Vec<_>>())
}

pub async fn bytes(view: &View<Scalar>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; view.shape().size() as usize * view.dtype().width()];
    view.read_bytes(&mut bytes).await.map(|()| bytes)
}

/// Reads all of a small matrix, whose whole blocks have a decoder of their own.
async fn matrix(view: &View<Scalar>) -> Result<()> {
    if view.shape().rank() == 2 && view.shape().iter().all(|&len| len <= 256) {
        view.to_csr().await?;
    }
    Ok(())
}

/// Reads by each path, and returns the errors.
pub async fn read(tensor: &AnyTensor) -> Vec<Error> {
    let view = tensor.view();
    let last: Vec<_> = view.shape().iter().map(|len| len.saturating_sub(1)).collect();
    let outcomes = [
        async { bytes(&corner(&view, false)?).await }.await.map(drop),
        async { corner(&view, true)?.flip(0)?.to_coo().await }.await.map(drop),
        matrix(&view).await,
        view.get(&last).await.map(drop),
        view.get_points(&[last.clone(), vec![0; last.len()]]).await.map(drop),
        view.elements().take(50).try_for_each(async |_| Ok(())).await,
        view.coo_batches().take(2).try_for_each(async |_| Ok(())).await,
        tensor.log().take(9).try_for_each(async |_| Ok(())).await,
        tensor.tags().await.map(drop),
    ];
    outcomes.into_iter().filter_map(Result::err).collect()
}

/// Reads, verifies, writes and compacts. Anything may fail, but what `verify` has passed must be readable.
pub async fn use_fully(tensor: &AnyTensor) {
    let errors = read(tensor).await;
    if tensor.verify().await.is_ok_and(|report| report.is_sound()) {
        assert!(errors.iter().all(|error| error.kind() != ErrorKind::Corrupt), "verify missed {errors:?}");
    }
    let before = tensor.snapshot().await;
    for (at_end, byte) in [(false, 1), (true, 0)] {
        if let Ok(corner) = corner(&tensor.view(), at_end) {
            _ = corner
                .write_bytes(&vec![byte; corner.shape().size() as usize * corner.dtype().width()])
                .await;
        }
    }
    _ = tensor.resize(tensor.shape().first().map_or(0, |rows| rows / 2)).await;
    if let Ok(changes) = async { before?.diff(&tensor.snapshot().await?) }.await {
        _ = changes.take(50).try_for_each(async |_| Ok(())).await;
    }
    _ = tensor.compact().await;
}
