//! Lone tensors and groups hold what they held.

use blocktensor::{Result, attribute};
use serde_json::json;

use crate::{
    contents::{groups, lone, tensors},
    frozen::Frozen,
};

#[tokio::test]
async fn lone_tensors_keep_their_fill_values_names_of_axes_and_types() -> Result<()> {
    for name in tensors::PLAIN {
        Frozen::open(name).await?.assert_usable(lone(tensors::named(name)?)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_tensor_that_was_upgraded_keeps_its_version_of_format_1() -> Result<()> {
    for (name, [before, after]) in [("upgraded", tensors::upgraded()?), ("resized", tensors::resized()?)] {
        let copy = Frozen::open(name).await?;
        assert_eq!(copy.versions().await?, [2, 1]);
        assert_eq!(copy.tags().await?, json!({"before": 1}));
        copy.assert_usable(lone(after)).await?;

        let restored = copy.tensor().await?.restore("before").await?;
        copy.assert_holds(restored, &lone(before)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_group_keeps_its_members_attributes_and_tagged_versions() -> Result<()> {
    let copy = Frozen::open("group").await?;
    assert_eq!(copy.versions().await?, [2, 1]);
    assert_eq!(copy.tags().await?, json!({"première": 1, "last": 2}));
    assert!(attribute::as_f64(&copy.group().await?.attributes()["missing"]).is_some_and(f64::is_nan));
    copy.assert_usable(groups::second()?).await?;
    copy.assert_holds(1, &groups::first()?).await
}

#[tokio::test]
async fn every_unit_of_time_and_packed_8_bit_floats_are_read() -> Result<()> {
    Frozen::open("types").await?.assert_usable(groups::types()?).await
}

#[tokio::test]
async fn compressed_text_and_tensors_are_read() -> Result<()> {
    Frozen::open("codecs").await?.assert_usable(groups::codecs()?).await
}
