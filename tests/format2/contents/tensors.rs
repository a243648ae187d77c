//! The lone tensors.

use blocktensor::{AxisNames, Compression, DType, Result, Schema, TimeUnit};
use serde_json::json;

use super::{counting, dense, matrix, sparse};
use crate::model::Node;

/// The stores that one commit made.
pub const PLAIN: [&str; 8] =
    ["fill-nan", "fill-negative-zero", "dims", "f8e4m3", "f8e5m2", "dates", "durations", "compressed"];

/// Those that are frozen as streams too.
pub const STREAMED: [&str; 5] = ["fill-nan", "f8e4m3", "f8e5m2", "dates", "durations"];

/// "Not a time" is the first.
pub const TIMES: [i64; 4] = [i64::MIN, -1, 0, 1_700_000_000];

pub fn named(name: &str) -> Result<Node> {
    let tensor = match name {
        // Rows 2 and 3 are not stored, the last tiles are padded, and one NaN is not the fill value.
        "fill-nan" => {
            let fill = f32::from_bits(0x7fc0_1234);
            let value = |offset| match offset {
                1 => f32::from_bits(0xffc0_0001),
                2 => -0.0,
                12..24 => fill,
                _ => (offset % 5) as f32,
            };
            let schema = dense(DType::F32, [5, 6], [2, 4])?.with_fill_value(fill)?;
            Node::dense(schema, |offset| value(offset).to_le_bytes())
        }
        // A tile of `0.0` is stored, one of `-0.0` is not, and the last is padded.
        "fill-negative-zero" => {
            let values: [f64; 5] = [0.0, 0.0, -0.0, -0.0, 2.5];
            let schema = dense(DType::F64, [5], [2])?.with_fill_value(-0.0_f64)?;
            Node::dense(schema, |offset| values[offset as usize].to_le_bytes())
        }
        "dims" => {
            let dims = AxisNames::from_iter([Some("année".to_owned()), None, Some("x".to_owned())]);
            counting(sparse(DType::I32, [2, 3, 4])?.with_dims(dims)?)
        }
        // Every value that it has.
        "f8e4m3" => Node::dense(dense(DType::F8E4M3, [256], [64])?, |offset| [offset as u8]),
        // Every value but the zeros.
        "f8e5m2" => {
            let bits = (1..=255).filter(|&bits| bits != 0x80);
            Node::tensor(sparse(DType::F8E5M2, [256])?, bits.map(|bits| (u128::from(bits), [bits])))
        }
        "dates" => {
            let schema = dense(DType::datetime(TimeUnit::Second), [4], [3])?;
            Node::dense(schema, |offset| TIMES[offset as usize].to_le_bytes())
        }
        // The first group is packed, and the second has "not a time".
        "durations" => {
            let value = |at: i64| if at == 130 { i64::MIN } else { 2 * at - 101 };
            let values = (0..140).map(|at| (at as u128 * 3, value(at).to_le_bytes()));
            Node::tensor(sparse(DType::timedelta(TimeUnit::Second), [500])?, values)
        }
        // Tiles of five sides, which are padded and clipped.
        "compressed" => {
            let schema = dense(DType::I32, [3, 3, 1, 4, 5, 12], [2, 3, 1, 4, 5, 8])?;
            counting(schema.with_compression(Compression::Small))
        }
        _ => panic!("there is no tensor called {name}"),
    };
    Ok(tensor.with_attributes(json!({"unit": "K"})))
}

/// The two versions of `upgraded`, of which the first is format 1's store `deep`.
pub fn upgraded() -> Result<[Node; 2]> {
    let schema = dense(DType::U16, [75, 3], [1, 2])?;
    let named = schema.clone().with_dims(["y", "x"])?;
    Ok([schema, named].map(|schema| {
        let tensor = Node::dense(schema, |offset| (offset as u16 * 257 + 1).to_le_bytes());
        tensor.with_attributes(json!({"unit": "K"}))
    }))
}

/// The two versions of `resized`.
pub fn resized() -> Result<[Node; 2]> {
    Ok([matrix()?, widened(dense(DType::I32, [6, 11], [2, 4])?)])
}

/// A matrix after three columns have been added.
pub fn widened(schema: Schema) -> Node {
    Node::dense(schema, |offset| {
        let row = offset as i32 / 11;
        let column = offset as i32 % 11;
        let value = if column < 8 { row * 8 + column + 1 } else { 0 };
        value.to_le_bytes()
    })
}
