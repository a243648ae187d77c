//! A tour of the engine. It works in a temporary folder, and needs no input.

use blocktensor::{Coord, DenseTensor, Duplicates, SparseTensor, ndarray::Array3, s};
use futures::{StreamExt, TryStreamExt, stream};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;

    let field = DenseTensor::<f32>::create(folder.path().join("field"), [256, 256, 256]).await?;
    field.write(&Array3::from_shape_fn([256; 3], |(x, y, z)| (x + y + z) as f32)).await?;
    field.set([1, 7, 3], 0.5).await?;
    println!("wrote {} in {} blocks; every write was durable on return", field.shape(), field.blocks());

    let field = DenseTensor::<f32>::open(folder.path().join("field")).await?;
    let corner = field.slice(s![..3, 7, ..])?.slice(s![.., ..5])?;
    println!("a view of a view:\n{}", corner.read().await?);
    println!("it read {} block, and its fingerprint is {}", field.stats().blocks_read, corner.fingerprint());

    let counts = SparseTensor::<u32>::create(folder.path().join("counts"), [1 << 40, 1 << 40]).await?;
    let events = (0..100_000u64).map(|event| Ok((Coord::from([event % 1000 * 1_000_000, event % 7]), 1)));
    counts.write_elements(stream::iter(events), Duplicates::Sum).await?;
    println!(
        "\n{} holds {} nonzeros in {} bytes",
        counts.shape(),
        counts.nonzeros(),
        counts.bytes_on_disk().await?
    );

    let before = counts.snapshot().await?;
    let mut txn = counts.begin().await?;
    let moved = txn.get([0, 0]).await?;
    txn.set([0, 0], 0).await?;
    txn.set([0, 9], moved).await?;
    txn.commit().await?;
    for change in before.diff(&counts.snapshot().await?)?.try_collect::<Vec<_>>().await? {
        println!("the transaction changed {} from {} to {}", change.coord, change.old, change.new);
    }
    println!("the first elements are now {:?}", counts.elements().take(3).try_collect::<Vec<_>>().await?);
    Ok(())
}
