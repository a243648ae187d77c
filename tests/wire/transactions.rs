//! Receiving into a part of a tensor that exists.

use blocktensor::{DType, ErrorKind, Location, SparseTensor, s, wire};
use rand::{SeedableRng, rngs::StdRng};

use crate::support::*;

#[tokio::test]
async fn a_stream_replaces_a_selection_as_writing_its_array_would() {
    let rng = &mut StdRng::seed_from_u64(1);
    for (is_sparse, is_sparse_stream) in [(false, false), (false, true), (true, false), (true, true)] {
        let tensor =
            random_tensor(schema(is_sparse, DType::I64, &[50, 40]).with_block_size(16).unwrap(), false, rng)
                .await;
        let view = tensor.view();
        for target in [
            Ok(view.clone()),
            view.slice(s![3.., 5..38]),
            view.slice(s![7, 9]),
            view.slice(s![4..4]),
            view.transpose([1, 0]).and_then(|view| view.flip(0)),
            view.slice(s![vec![9, 2, 9, 9]]),
            view.reshape([8, 250]).and_then(|view| view.slice(s![1..3, 7..])),
        ] {
            let target = target.unwrap();
            let source =
                random_tensor(schema(is_sparse_stream, DType::I64, target.shape()), false, rng).await.view();
            let mut model = tensor.begin().await.unwrap().typed::<i64>().unwrap();
            model.write_bytes(target.transform(), &bits(&source).await).await.unwrap();
            let expected = model.read(..).await.unwrap();

            let mut txn = tensor.begin().await.unwrap();
            let bytes = cut(&direct_bytes(&source).await, 3000, rng);
            wire::receive_into(bytes, &mut txn, target.transform(), wire::Limits::default()).await.unwrap();
            txn.commit().await.unwrap();
            let found = tensor.typed::<i64>().unwrap().read().await.unwrap();
            assert!(found == expected, "{is_sparse} {is_sparse_stream} {target:?}");
        }
    }
}

#[tokio::test]
async fn a_sparse_stream_replaces_a_giant_selection_at_the_cost_of_its_elements() {
    let tensor = SparseTensor::<f32>::create(Location::memory(), [4, 1 << 60]).await.unwrap();
    tensor.set([1, 5], 8.0).await.unwrap();
    let bytes = Forged::new(&[2, 1 << 60], Some(0), &[&[0, 1 << 59]]).bytes().await;
    let mut txn = tensor.begin().await.unwrap();
    wire::receive_into(whole(&bytes), &mut txn, s![vec![3, 1]], wire::Limits::default()).await.unwrap();
    txn.commit().await.unwrap();
    assert_eq!((tensor.nonzeros(), tensor.get([3, 1 << 59]).await.unwrap()), (1, 1.0));
}

#[tokio::test]
async fn no_part_of_a_refused_or_cancelled_stream_can_be_committed() {
    let rng = &mut StdRng::seed_from_u64(2);
    for is_sparse in [false, true] {
        let tensor = random_tensor(schema(false, DType::U64, &[6000]), false, rng).await;
        let before = tensor.fingerprint();
        let bytes =
            direct_bytes(&random_tensor(schema(is_sparse, DType::U64, &[6000]), false, rng).await.view())
                .await;
        for refused in [&bytes[..bytes.len() - 1], &[&bytes[..], b"]"].concat()] {
            let mut txn = tensor.begin().await.unwrap();
            wire::receive_into(whole(refused), &mut txn, .., wire::Limits::default()).await.unwrap_err();
            assert_eq!(txn.commit().await.unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        let mut txn = tensor.begin().await.unwrap();
        cancel_when_stalled(&bytes, |bytes| wire::receive_into(bytes, &mut txn, .., wire::Limits::default()))
            .await;
        assert_eq!(txn.commit().await.unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(tensor.snapshot().await.unwrap().fingerprint(), before);
    }
}

#[tokio::test]
async fn a_stream_that_is_refused_for_its_schema_leaves_the_transaction_usable() {
    let tensor = SparseTensor::<f32>::create(Location::memory(), [2]).await.unwrap();
    let mut txn = tensor.begin().await.unwrap();
    txn.set([0], 5.0).await.unwrap();
    for (forged, cause) in [
        (Forged::new(&[3], Some(0), &[]), "has shape [3], but the selection has [2]"),
        (Forged { dtype: "u8", ..Forged::new(&[2], Some(0), &[]) }, "holds u8, not f32"),
        (Forged::new(&[2], None, &[&[0], &[1]]), "above the limit of 1"),
    ] {
        let error = wire::receive_into(
            whole(&forged.bytes().await),
            &mut txn,
            ..,
            wire::Limits::default().with_max_elements(1),
        )
        .await
        .unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    txn.commit().await.unwrap();
    assert_eq!(tensor.get([0]).await.unwrap(), 5.0);
}
