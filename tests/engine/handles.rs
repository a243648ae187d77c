//! Creating, opening, sharing and cancelling.

use blocktensor::{
    AnyTensor, DType, DenseTensor, Duplicates, ErrorKind, Kind, Location, Options, Result, Scalar, Schema,
    SparseTensor, Tensor,
    ndarray::{Array2, ArrayD, arr0},
    s,
};
use futures::{FutureExt, TryStreamExt};

use crate::assert_refused;

#[tokio::test]
async fn opening_as_another_type_or_kind_names_both() -> Result<()> {
    let place = Location::memory();
    DenseTensor::<f32>::create(&place, [2]).await?.set([1], 0.5).await?;

    assert_refused(
        SparseTensor::<u8>::open(&place).await,
        ErrorKind::InvalidInput,
        &["dense", "f32", "sparse", "u8"],
    );
    assert_refused(Tensor::<f64>::open(&place).await, ErrorKind::InvalidInput, &["f32", "f64"]);
    let any = AnyTensor::open(&place).await?;
    assert_eq!((any.schema().kind(), any.get([1]).await?), (Kind::Dense, Scalar::F32(0.5)));
    assert_refused(any.set([0], Scalar::I32(1)).await, ErrorKind::InvalidInput, &["f32", "i32"]);
    Ok(())
}

#[tokio::test]
async fn create_never_overwrites() -> Result<()> {
    let folder = tempfile::tempdir()?;
    DenseTensor::<u8>::create(folder.path().join("tensor"), [1]).await?.set([0], 7).await?;
    std::fs::write(folder.path().join("notes"), "mine")?;

    for taken in [folder.path().join("tensor"), folder.path().to_owned()] {
        assert_refused(DenseTensor::<u8>::create(taken, [1]).await, ErrorKind::AlreadyExists, &[]);
    }
    assert_eq!(DenseTensor::<u8>::open(folder.path().join("tensor")).await?.get([0]).await?, 7);
    assert_eq!(std::fs::read(folder.path().join("notes"))?, b"mine");
    Ok(())
}

#[tokio::test]
async fn a_tensor_that_is_not_finished_leaves_nothing() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("tensor");
    let mut new =
        Tensor::<f32>::build(&path, Schema::dense(DType::F32, [1024, 1024])?, Options::default()).await?;
    new.fill(.., 1.0).await?;
    assert_refused(AnyTensor::open(&path).await, ErrorKind::NotFound, &[]);
    drop(new);
    assert!(!path.exists());
    Ok(())
}

#[tokio::test]
async fn a_transaction_that_is_dropped_changes_nothing_and_frees_what_it_staged() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tensor = DenseTensor::<f32>::create(folder.path(), [2048, 1024]).await?;
    let before = tensor.bytes_on_disk().await?;
    let mut txn = tensor.begin().await?;
    txn.fill(.., 1.0).await?;
    assert!(tensor.bytes_on_disk().await? > 3 << 20);
    blocktensor::block_on(async { drop(txn) });
    assert_eq!((tensor.refresh().await?, tensor.nonzeros(), tensor.bytes_on_disk().await?), (1, 0, before));
    Ok(())
}

#[tokio::test]
async fn a_transaction_cannot_commit_half_of_a_cancelled_write() -> Result<()> {
    let tensor = DenseTensor::<u8>::create(Location::memory(), [4096, 4096]).await?;
    let mut txn = tensor.begin().await?;
    let values = Array2::from_shape_fn([4096, 4096], |(row, _)| row as u8);
    assert_refused(txn.set([4096, 0], 1).await, ErrorKind::InvalidInput, &[]);
    txn.set([0, 0], 1).await?;
    {
        // The first poll may only yield to the runtime, before anything is written.
        let mut write = std::pin::pin!(txn.write(.., &values));
        assert!((0..2).all(|_| write.as_mut().now_or_never().is_none()));
    }
    assert_refused(txn.commit().await, ErrorKind::InvalidInput, &["cancelled"]);
    assert_eq!(tensor.refresh().await?, 1);
    Ok(())
}

#[tokio::test]
async fn scalars_and_empty_shapes_work_in_both_kinds() -> Result<()> {
    for schema in crate::KINDS {
        let scalar = Tensor::<i8>::create(Location::memory(), schema(DType::I8, &[])?).await?;
        scalar.set([], -3).await?;
        assert_eq!(scalar.read().await?, arr0(-3).into_dyn());
        assert_eq!(scalar.elements().try_collect::<Vec<_>>().await?, [([].into(), -3)]);
        assert_refused(scalar.resize(2).await, ErrorKind::InvalidInput, &["rank 0"]);

        for (shape, lengths) in [(&[0][..], &[0][..]), (&[3, 0], &[3, 0])] {
            let empty = Tensor::<i8>::create(Location::memory(), schema(DType::I8, shape)?).await?;
            empty.fill(1).await?;
            assert_eq!(empty.read().await?, ArrayD::<i8>::zeros(lengths));
            assert!(empty.to_coo().await?.is_empty() && empty.elements().try_next().await?.is_none());
            assert_eq!((empty.view().parts().count(), empty.verify().await?.is_sound()), (0, true));
        }
    }
    Ok(())
}

#[tokio::test]
async fn attributes_are_kept_with_each_version_and_are_limited() -> Result<()> {
    let place = Location::memory();
    let tensor = SparseTensor::<u8>::create(&place, [1]).await?;
    tensor.set_attribute("units", "µm").await?;
    let labelled = tensor.snapshot().await?;
    tensor.set_attribute("scale", 0.1 + 0.2).await?;
    tensor.remove_attribute("units").await?;
    assert_refused(
        tensor.set_attribute("big", "x".repeat(1 << 20)).await,
        ErrorKind::LimitExceeded,
        &["1 MiB"],
    );
    let deep = (0..200).fold(serde_json::Value::Null, |inner, _| vec![inner].into());
    assert_refused(tensor.set_attribute("deep", deep).await, ErrorKind::LimitExceeded, &[]);

    assert_eq!(labelled.attributes()["units"], "µm");
    let stored = AnyTensor::open(&place).await?.attributes();
    assert_eq!((stored.len(), stored["scale"].as_f64()), (1, Some(0.1 + 0.2)));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_that_wait_together_share_their_syncs() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tensor = DenseTensor::<u64>::create(folder.path(), [256]).await?;
    let before = tensor.stats().syncs;
    futures::future::try_join_all((0..256).map(|at| tensor.set([at], at))).await?;
    assert!(tensor.stats().syncs - before < 128);
    assert!(DenseTensor::<u64>::open(folder.path()).await?.read().await?.into_iter().eq(0..256));
    Ok(())
}

#[test]
fn every_future_is_send_and_one_blocking_thread_is_enough() {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
    let work = async |place: Location| {
        let tensor = SparseTensor::<f64>::create(place, [0, 600]).await?;
        let rows = Array2::from_elem([300, 600], 2.0)
            + Array2::<f64>::eye(600).slice(blocktensor::ndarray::s![..300, ..]);
        tensor.append(&rows).await?;
        let columns = [[1u64], [2]];
        let points = [[1u64, 2]];
        futures::try_join!(
            tensor.set([0, 0], 1.0),
            tensor.write_coo(&columns, &[5.0], Duplicates::Sum),
            tensor.compact()
        )?;
        tensor.retry(|mut txn| async move { txn.write(s![7], &[1.0]).await.map(|()| (txn, ())) }).await?;
        assert_eq!(tensor.get([7, 0]).await?, 1.0);
        tensor.slice(s![..;-1])?.assign(&tensor.view()).await?;
        tensor.view().copy_to(Location::memory(), tensor.schema()).await?.content_hash().await?;
        tensor.write_elements(tensor.slice(s![..1])?.elements(), Duplicates::Last).await?;
        tensor.set_points(&points, &[9.0]).await?;
        tensor.get_points(&points).await
    };
    let tasks = (0..3).map(|_| runtime.spawn(work(Location::memory())));
    for values in runtime.block_on(futures::future::join_all(tasks)) {
        assert_eq!(values.unwrap().unwrap(), [9.0]);
    }
}

#[tokio::test]
async fn a_new_tensor_can_change_its_value_type_and_its_nonzeros_give_up_their_buffers() -> Result<()> {
    let schema = Schema::sparse(DType::U32, [4, 5])?;
    let untyped = AnyTensor::build(Location::memory(), schema, Options::default()).await?;
    let mut new = untyped.typed::<u32>()?;
    new.write_coo(&[[3, 1], [4, 2]], &[9, 7], Duplicates::Error).await?;
    let (coords, values) = new.finish().await?.to_coo().await?.into_buffers();
    assert_eq!(bytemuck::cast_slice::<_, u64>(&coords), [1, 3, 2, 4]);
    assert_eq!(bytemuck::cast_slice::<_, u32>(&values), [7, 9]);
    Ok(())
}

#[tokio::test]
async fn a_block_size_keeps_a_tile_that_was_given_and_replaces_a_stored_one() -> Result<()> {
    let tiled = Schema::dense(DType::U8, [64, 64])?.with_tile([1, 32])?;
    assert_eq!(tiled.clone().with_block_size(64)?.tile(), Some(&[1, 32][..]));
    assert_refused(tiled.clone().with_block_size(16), ErrorKind::InvalidInput, &["[1, 32]", "16"]);

    let place = Location::memory();
    for tensor in [AnyTensor::create(&place, tiled.clone()).await?, AnyTensor::open(&place).await?] {
        assert_eq!(tensor.schema(), tiled);
        for stored in [tensor.schema(), tensor.snapshot().await?.schema(), tensor.view().schema_for_copy()?] {
            assert_eq!(stored.with_block_size(16)?.tile(), Some(&[4, 4][..]));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_view_is_appended_whole_or_refused() -> Result<()> {
    let tensor = DenseTensor::<u8>::create(Location::memory(), [2, 3]).await?;
    tensor.set([1, 2], 7).await?;
    let mut txn = tensor.begin().await?;
    assert_refused(txn.append_view(&tensor.slice(s![.., 1..])?).await, ErrorKind::InvalidInput, &["[2, 2]"]);
    assert_eq!(txn.append_view(&tensor.view()).await?, 2..4);
    txn.commit().await?;
    assert_eq!(tensor.get([3, 2]).await?, 7);
    assert_eq!(
        (tensor.view().count_nonzeros().await?, tensor.slice(s![2..])?.count_nonzeros().await?),
        (2, 1)
    );
    Ok(())
}
