//! What the frozen files hold. `python/tests/test_format2.py` says the same again.
//!
//! Each schema gives its block size, and its tile or sparse axis, so that none depends on a default.

pub mod groups;
pub mod pending;
pub mod tensors;

use blocktensor::{DType, Result, Schema};

use crate::model::{Contents, Node};

fn dense<const N: usize>(dtype: DType, shape: [u64; N], tile: [u64; N]) -> Result<Schema> {
    let block_size = tile.iter().product::<u64>() as usize;
    Schema::dense(dtype, shape)?.with_block_size(block_size)?.with_tile(tile)
}

fn sparse<const N: usize>(dtype: DType, shape: [u64; N]) -> Result<Schema> {
    Schema::sparse(dtype, shape)?.with_block_size(4096)?.with_sparse_axis(0)
}

/// An `i32` tensor that counts from 1.
fn counting(schema: Schema) -> Node {
    Node::dense(schema, |offset| (offset as i32 + 1).to_le_bytes())
}

fn matrix() -> Result<Node> {
    Ok(counting(dense(DType::I32, [6, 8], [2, 4])?))
}

fn sparse_matrix() -> Result<Node> {
    Ok(counting(sparse(DType::I32, [6, 8])?))
}

fn nodes<'a>(nodes: impl IntoIterator<Item = (&'a str, Node)>) -> Contents {
    nodes.into_iter().map(|(path, node)| (path.to_owned(), node)).collect()
}

/// The contents of a store that holds one tensor.
pub fn lone(tensor: Node) -> Contents {
    nodes([("", tensor)])
}
