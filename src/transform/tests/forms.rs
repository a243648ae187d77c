//! The normal form: different routes to one selection, and the reshapes that fold away.

use super::{offsets, whole};
use crate::{
    error::Result,
    s,
    transform::{Index, Transform},
};

#[test]
fn routes_to_the_same_selection_are_equal() -> Result<()> {
    let view = whole([6, 4]);
    assert!(view.flip(0)?.transpose([1, 0])?.flip(1)?.transpose([1, 0])?.is_identity());
    assert_eq!(view.slice(s![2..3])?, view.slice(s![2..0;-5])?);
    assert_eq!(view.slice(s![2..3])?, view.slice(s![Index::NewAxis, 2])?);
    assert_eq!(view.slice(s![2..2])?, view.slice(s![[0u8; 0], ..;-1])?);
    assert_eq!(view.slice(s![[5, 3, 1]])?, view.slice(s![..;-2])?);
    assert_eq!(view.slice(s![[5, 0, 1, 4]])?.flip(0)?, view.slice(s![[4, 1, 0, 5]])?);
    Ok(())
}

#[test]
fn a_slice_of_a_shape_is_that_of_its_identity() -> Result<()> {
    let lists = [
        "",
        "2",
        "2:3",
        "::-2, 0, 1:",
        "None, ..., None",
        "4:4",
        "[5, 3, 1]",
        "[2]",
        ":, [0, 0]",
        "True",
        "False",
    ];
    for (view, list) in
        [whole([6, 1, 4]), whole([6, 3, 0])].iter().flat_map(|view| lists.map(|list| (view, list)))
    {
        let indices = Index::parse_list(list)?;
        assert_eq!(Transform::of_slice(view.shape(), &indices)?, view.slice(&indices)?, "{list}");
    }
    Ok(())
}

#[test]
fn reshapes_that_cancel_leave_one_stage() -> Result<()> {
    let view = whole([6, 4]);
    let split = view.reshape([2, 3, 4])?;
    assert!(split.reshape([24])?.reshape([6, 4])?.is_identity());
    assert_eq!(split.reshape([8, 3])?, view.reshape([8, 3])?);
    assert_eq!(view.reshape([1, 6, 1, 4])?, view.slice(s![Index::NewAxis, .., Index::NewAxis])?);
    assert_eq!(split.slice(s![.., .., ..;2])?.reshape([6, 2])?, view.slice(s![.., ..;2])?);
    assert_eq!(split.transpose([2, 0, 1])?.reshape([4, 6])?, view.transpose([1, 0])?);
    assert_eq!(split.slice(s![1])?, view.slice(s![3..])?);

    let flat = view.reshape([24])?;
    assert_eq!(flat.slice(s![8..20])?.reshape([3, 4])?, view.slice(s![2..5])?);
    assert_eq!(flat.slice(s![1..;4])?, view.slice(s![.., 1])?);
    assert_eq!(flat.slice(s![[23, 0, 6]])?, view.slice(s![[5, 0, 1], [3, 0, 2]])?);
    Ok(())
}

#[test]
fn a_plain_reshape_is_still_flat() -> Result<()> {
    let turned = whole([6, 4]).transpose([1, 0])?;
    assert_eq!(turned.reshape([2, 12])?.flat(), turned.flat());
    assert_eq!(turned.reshape([2, 12])?.flip(0)?.flat(), None);
    Ok(())
}

#[test]
fn a_slice_repeated_back_to_full_size_is_not_a_plain_reshape() -> Result<()> {
    let half = whole([3, 4]).reshape([1, 12])?.slice(s![.., ..6])?;
    for twice in [half.broadcast([2, 6])?, half.slice(s![[0, 0]])?] {
        assert_eq!(offsets(&twice), [0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5]);
    }
    Ok(())
}

#[test]
fn sorted_index_arrays_are_ordered_and_their_bounds_exact() -> Result<()> {
    let points = whole([5, 5, 3]).slice(s![[0, 0, 4], [1, 3, 0]])?;
    assert!(points.is_ordered() && !points.flip(0)?.is_ordered());
    let bounds = points.bounds().unwrap();
    assert!(bounds.is_exact());
    assert_eq!(bounds.next_run(12), Some(60..63));
    Ok(())
}
