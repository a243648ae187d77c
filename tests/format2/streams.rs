//! Streams of the types that format 2 adds, and schemas as parts of a message.

use std::fs;

use blocktensor::{
    AnyTensor, Location, Member, Result, Schema,
    wire::{self, Bytes, Destination},
};

use crate::{
    contents::tensors::{self, PLAIN, STREAMED},
    frozen::{data, frozen_hashes},
    model::Node,
};

/// What `schemas.tbon` holds.
pub fn schemas() -> Result<Vec<Schema>> {
    PLAIN.into_iter().map(|name| Ok(tensors::named(name)?.tensor_schema().clone())).collect()
}

#[tokio::test]
async fn streams_are_received() -> Result<()> {
    for name in STREAMED {
        let bytes = fs::read(data(&format!("{name}.tbon")))?;
        let tensor: AnyTensor =
            wire::receive(wire::chunks(&bytes[..]), Destination::new(Location::memory())).await?;
        let found = Node::read(&Member::Snapshot(tensor.snapshot().await?)).await?;
        assert_eq!(found.values, tensors::named(name)?.values, "{name}");
        let content_hash = tensor.content_hash().await?.to_string();
        assert_eq!(frozen_hashes()?[name]["1"][""]["content_hash"], content_hash, "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn schemas_are_decoded_with_their_fill_values_and_names_of_axes() -> Result<()> {
    let bytes = Bytes::from(fs::read(data("schemas.tbon"))?);
    let found: Vec<Schema> = tbon::de::decode((), futures::stream::iter([bytes])).await.unwrap();
    assert_eq!(found, schemas()?);
    Ok(())
}
