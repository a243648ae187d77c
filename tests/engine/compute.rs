//! Expressions, through the typed API. The Python tests compare random ones with NumPy.

use std::time::Duration;

use blocktensor::{
    DType,
    ErrorKind::{InvalidInput, LimitExceeded, Unsupported},
    Expr, Group, Kind, Location, Result, Schema, Tensor,
    ndarray::{Array1, Array2, Axis, array},
    s,
};

use crate::{KINDS, MakeSchema, assert_refused};

async fn stored(kind: MakeSchema, values: &Array2<i32>) -> Result<Tensor<i32>> {
    let shape = [values.nrows() as u64, values.ncols() as u64];
    let tensor = Tensor::create(Location::memory(), kind(DType::I32, &shape)?.with_block_size(4)?).await?;
    tensor.write(values).await?;
    Ok(tensor)
}

#[tokio::test]
async fn results_have_numpys_types_and_values() -> Result<()> {
    for kind in KINDS {
        let x = stored(kind, &array![[-7, 0, 2], [0, 0, 4], [1, 0, 0]]).await?.expr();
        assert_eq!(x.over([0]).sum().read().await?, array![-6i64, 0, 6].into_dyn());
        assert_eq!((&x / 2).over([1]).max().read().await?, array![1f64, 2.0, 0.5].into_dyn());
        assert_eq!((&x % 3).slice(s![0]).read().await?, array![2, 0, 2].into_dyn());
        assert_eq!((10 - &x).over_all().argmax().item().await?, 0);
        assert_eq!(x.greater(0).if_else(&x, -1).slice(s![2]).read().await?, array![1, -1, -1].into_dyn());
        assert_eq!(x.group_by(1, [1, 1, 0]).mean().slice(s![0]).read().await?, array![2.0, -3.5].into_dyn());
        assert_eq!(x.transpose([1, 0]).matmul(&array![1, 2, 3]).read().await?, array![-4, 0, 10].into_dyn());
    }
    Ok(())
}

#[tokio::test]
async fn a_mistake_is_the_error_of_whatever_uses_the_expression() -> Result<()> {
    let tensor = stored(KINDS[0], &Array2::ones((2, 3))).await?;
    let x = tensor.expr();
    let unfit = (&x + &array![1, 2]).abs().over_all().sum();
    assert_refused(unfit.item().await, InvalidInput, &["[2, 3] and [2]"]);
    assert_refused(x.over([2]).sum().shape(), InvalidInput, &["no axis 2"]);
    assert_refused(x.group_by(0, [0, 2]).min().shape(), InvalidInput, &["empty group"]);
    assert_refused(x.group_by(0, [0, usize::MAX]).sum().shape(), LimitExceeded, &["label"]);
    assert_refused((!x.sqrt()).shape(), Unsupported, &["f64"]);
    assert_refused(tensor.view().assign_expr(&x.pow(-1)).await, InvalidInput, &["negative powers"]);
    assert_eq!(tensor.version(), 2);
    Ok(())
}

/// Tasks, and the boxes in them, are far larger than the tensors of the other tests.
#[tokio::test]
async fn states_merge_across_tasks() -> Result<()> {
    let values =
        Array2::from_shape_fn((1300, 900), |(row, column)| ((row * 31 + column * 17) % 1009) as i32 - 700);
    let values = values.mapv(|value| value.max(0));
    let labels: Vec<_> = (0..1300).map(|row| row % 3).collect();
    let sums = values.mapv(i64::from);
    for kind in KINDS {
        let tensor = Tensor::create(Location::memory(), kind(DType::I32, &[1300, 900])?).await?;
        tensor.write(&values).await?;
        let x = tensor.expr();
        assert_eq!(x.over([1]).sum().read().await?, sums.sum_axis(Axis(1)).into_dyn());
        assert_eq!(
            x.group_by(0, &labels).sum().over([0]).sum().read().await?,
            sums.sum_axis(Axis(0)).into_dyn()
        );
        let first_zero = values.iter().skip(1).position(|&value| value == 0).unwrap();
        assert_eq!(
            x.reshape([1300 * 900]).slice(s![1..]).over_all().argmin().item().await?,
            first_zero as i64
        );
        let variance = x.over_all().var(1.0).item().await?;
        assert!((variance / values.mapv(f64::from).var(1.0) - 1.0).abs() < 1e-11);
    }
    Ok(())
}

#[tokio::test]
async fn one_evaluation_sees_one_version_of_a_group() -> Result<()> {
    let group = Group::create(Location::memory()).await?;
    for path in ["debit", "credit"] {
        group.create_tensor::<i32>(path, Schema::dense(DType::I32, [8])?).await?;
    }
    let balance = group.tensor::<i32>("debit").await?.expr() + group.tensor::<i32>("credit").await?.expr();
    let writer = tokio::spawn(async move {
        for amount in 1..60 {
            let mut txn = group.begin().await?;
            txn.tensor("debit").await?.fill(.., amount).await?;
            txn.tensor("credit").await?.fill(.., -amount).await?;
            txn.commit().await?;
        }
        Result::<_>::Ok(())
    });
    while !writer.is_finished() {
        assert!(!(&balance - balance.over_all().max()).over_all().any().item().await?);
        assert_eq!(balance.over_all().sum().item().await?, 0);
    }
    writer.await.unwrap()
}

#[tokio::test]
async fn a_prepared_expression_keeps_its_version() -> Result<()> {
    let tensor = stored(KINDS[1], &array![[1, 0], [0, 3]]).await?;
    let share = (tensor.expr() / tensor.expr().over_all().max()).precompute().await?;
    tensor.view().fill(9).await?;
    let copy = share.copy_to(Location::memory(), share.schema_for_copy().await?).await?;
    assert_eq!(copy.schema().kind(), Kind::Sparse);
    assert_eq!(copy.read().await?, array![[1.0 / 3.0, 0.0], [0.0, 1.0]].into_dyn());
    Ok(())
}

/// A runtime waits for its blocking threads as it shuts down, so this would not end if the work went on.
#[tokio::test]
async fn dropping_the_future_stops_the_work() {
    let long = Expr::from(&Array1::<f32>::ones(1 << 10)).broadcast([1 << 36, 1 << 10]).over_all().sum();
    assert!(tokio::time::timeout(Duration::from_millis(50), long.item()).await.is_err());
}
