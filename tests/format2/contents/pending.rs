//! The stores in which some work is pending, before and after it is finished.

use blocktensor::{DType, Result, Schema, TextSchema};
use serde_json::json;

use super::{counting, dense, lone, matrix, nodes, sparse, sparse_matrix, tensors::widened};
use crate::model::{Contents, Node};

pub const FILL: i32 = -7;

fn filled(rows: u64) -> Result<Schema> {
    dense(DType::I32, [rows, 8], [2, 4])?.with_fill_value(FILL)
}

/// The first version of each group.
pub fn base() -> Result<Contents> {
    Ok(nodes([
        ("", Node::group().with_attributes(json!({"unit": "K"}))),
        ("dense", matrix()?),
        ("filled", counting(filled(6)?)),
        ("sparse", sparse_matrix()?),
        ("text", Node::text(TextSchema::new([3])?, [(0, "a"), (1, "b"), (2, "c")])),
        ("old", Node::group()),
        ("old/inner", matrix()?),
        ("narrow", matrix()?),
    ]))
}

/// The first version of each lone tensor, which has format 1.
pub fn base_tensor() -> Result<Node> {
    matrix()
}

/// A version of `source` or `replica`. Each after the first has negated one more element.
pub fn replicated(version: u64) -> Result<Contents> {
    let changes = (2..=version).map(|version| (u128::from(version), -(version as i32)));
    let mut contents = base()?;
    contents.insert("dense".into(), matrix()?.with_elements(changes));
    Ok(contents)
}

/// `append-pin` after a row has been appended to `sparse`.
pub fn appended() -> Result<Contents> {
    let mut contents = base()?;
    contents.insert("sparse".into(), counting(sparse(DType::I32, [7, 8])?));
    Ok(contents)
}

/// A member that the change set and the prepared id create.
pub fn created() -> Result<Node> {
    Ok(counting(dense(DType::I32, [3], [64])?.with_fill_value(FILL)?))
}

fn edited_text(schema: TextSchema) -> Node {
    Node::text(schema, [(0, "é"), (2, "c"), (3, "d")])
}

/// `session` after its change set has committed.
pub fn drafted() -> Result<Contents> {
    let named = filled(7)?.with_dims(["y", "x"])?;
    let tile = (0..4).chain(8..12).map(|offset| (offset, 7));
    let cleared = (16..20).chain(24..28).chain(33..39).chain(49..56).map(|offset| (offset, FILL));
    Ok(nodes([
        ("", Node::group().with_attributes(json!({"note": [1, 2]}))),
        ("dense", matrix()?),
        ("filled", counting(named).with_elements(tile.chain(cleared).chain([(47, 0), (48, 9)]))),
        ("copy", counting(filled(6)?).with_elements([(1, -2)])),
        ("text", edited_text(TextSchema::new([4])?.with_dims(["row"])?)),
        ("renamed", Node::group()),
        ("renamed/inner", matrix()?),
        ("narrow", widened(dense(DType::I32, [6, 11], [2, 4])?)),
        ("new", Node::group()),
        ("new/tensor", created()?),
    ]))
}

/// `session-tensor` after its change set has committed.
pub fn drafted_tensor() -> Result<Contents> {
    Ok(lone(widened(dense(DType::I32, [6, 11], [2, 4])?.with_dims(["y", "x"])?)))
}

/// `hosted` with its ids 3 and 4, which have committed.
pub fn hosted() -> Result<Contents> {
    let mut contents = base()?;
    contents.insert("narrow".into(), matrix()?.with_elements([(3, -3), (4, -4)]));
    Ok(contents)
}

/// `hosted` with the queued id 9 too.
pub fn hosted_without_7() -> Result<Contents> {
    let mut contents = hosted()?;
    contents.insert("dense".into(), matrix()?.with_elements([(31, -9)]));
    Ok(contents)
}

/// `hosted` with the prepared id 7 as well.
pub fn hosted_with_7() -> Result<Contents> {
    let mut contents = hosted()?;
    contents.extend(nodes([
        ("dense", matrix()?.with_elements([(10, 7), (11, 7), (12, 7), (47, 0), (31, -9)])),
        ("sparse", sparse_matrix()?.with_elements([(10, 7), (11, 7), (12, 7), (47, 0)])),
        ("text", edited_text(TextSchema::new([4])?)),
        ("new", Node::group()),
        ("new/tensor", created()?),
    ]));
    Ok(contents)
}

/// `hosted-tensor` with its ids 7 and 9.
pub fn hosted_tensor() -> Result<Contents> {
    Ok(lone(hosted_with_7()?["dense"].clone()))
}
