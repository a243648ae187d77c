//! The groups in which nothing is pending.

use blocktensor::{Compression, DType, F8E4M3, F8E5M2, Result, TextSchema, attribute::from_f64};
use serde_json::json;

use super::{counting, dense, matrix, nodes, sparse, sparse_matrix, tensors::TIMES};
use crate::model::{Contents, Node};

const UNITS: [&str; 13] = ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"];

/// The first version of `group`. Its catalogue has two levels of pages.
pub fn first() -> Result<Contents> {
    let limits = [f64::NEG_INFINITY, 0.5, f64::INFINITY].map(from_f64);
    let attributes = json!({"missing": from_f64(f64::NAN), "nested": {"limits": limits}, "word": "NaN"});
    let filled = dense(DType::I32, [3], [64])?.with_fill_value(-7_i32)?.with_dims(["x"])?;
    let names = [(1, "a"), (2, "naïve 🧊"), (5, "nul\0\n"), (5000, "far"), (5003, "apart"), (9998, "end")];
    let mut contents = nodes([
        ("", Node::group().with_attributes(attributes)),
        ("dense", matrix()?.with_attributes(json!({"unit": "K"}))),
        ("sparse", sparse_matrix()?),
        ("scalar", counting(dense(DType::I32, [], [])?)),
        ("empty", counting(dense(DType::I32, [0, 3], [2, 3])?)),
        ("trimmed", counting(dense(DType::I32, [3], [64])?)),
        ("trimmed to its fill", counting(filled)),
        ("obs", Node::group().with_attributes(json!({"rows": 5000}))),
        ("obs/name", Node::text(TextSchema::new([5000, 2])?.with_dims(["cell", "part"])?, names)),
        ("obs/..", Node::group()),
        ("obs/../ ", Node::group()),
        ("obs/../ /é\\\"\n🧊", sparse_matrix()?),
        ("many", Node::group()),
    ]);
    contents.extend((0..70).map(|index| (format!("many/{index}"), Node::group())));
    Ok(contents)
}

/// The second version of `group`, in which three members share blocks.
pub fn second() -> Result<Contents> {
    let mut contents = first()?;
    let dense = contents["dense"].clone();
    contents.extend(nodes([("copy", dense.clone()), ("edited copy", dense.with_elements([(0, -1)]))]));
    contents.remove("sparse");
    Ok(contents)
}

/// Every type of time, and 8-bit floats that are packed as integers.
pub fn types() -> Result<Contents> {
    let mut contents = nodes([("", Node::group())]);
    for unit in UNITS {
        for name in [format!("datetime64[{unit}]"), format!("timedelta64[{unit}]")] {
            let schema = dense(name.parse()?, [4], [4])?;
            contents.insert(name, Node::dense(schema, |offset| TIMES[offset as usize].to_le_bytes()));
        }
    }
    let whole = || (0..128).map(|at| (at * 2, [-2.0, -1.0, 1.0, 3.0][at as usize % 4]));
    let e4m3 = whole().map(|(offset, value)| (offset, [F8E4M3::from_f64(value).to_bits()]));
    let e5m2 = whole().map(|(offset, value)| (offset, [F8E5M2::from_f64(value).to_bits()]));
    contents.extend(nodes([
        ("f8e4m3", Node::tensor(sparse(DType::F8E4M3, [256])?, e4m3)),
        ("f8e5m2", Node::tensor(sparse(DType::F8E5M2, [256])?, e5m2)),
    ]));
    Ok(contents)
}

/// Compressed blocks of the kinds that the stores `fast` and `small` lack.
pub fn codecs() -> Result<Contents> {
    let small = Compression::Small;
    let scrambled = |at: u128| (at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let choice = |at: u128| u128::from((scrambled(at * at) >> 40) % 300);
    let palette = dense(DType::U64, [2048], [2048])?.with_compression(small);
    let negative = dense(DType::F64, [512], [512])?.with_compression(small);
    let complex = sparse(DType::Complex128, [1000])?.with_compression(small);
    let complex_value = |at: u128| u128::from((at as f64).to_bits()) << 64 | u128::from(1.5_f64.to_bits());
    let vast = sparse(DType::I32, [1 << 60, 1 << 60])?.with_compression(small);
    let dates = sparse("datetime64[ns]".parse()?, [1000])?.with_compression(Compression::Fast);
    let flags = dense(DType::Bool, [512], [512])?.with_compression(Compression::Fast);
    let mut contents = nodes([
        ("", Node::group()),
        ("large palette", Node::dense(palette, |at| scrambled(choice(at).pow(3)).to_le_bytes())),
        ("negative", Node::dense(negative, |at| ((choice(at) as f64 - 200.0) / 100.0).to_le_bytes())),
        ("complex", Node::tensor(complex, (0..300).map(|at| (at * 3, complex_value(at).to_le_bytes())))),
        (
            "vast",
            Node::tensor(vast, (0..300).map(|at| ((1 << 100) + at * at, (at as i32 + 1).to_le_bytes()))),
        ),
        ("dates", Node::tensor(dates, (0..300).map(|at| (at * 3, ((1 << 60) + at as i64).to_le_bytes())))),
        ("flags", Node::dense(flags, |at| [u8::from(choice(at) < 30)])),
    ]);
    for compression in [Compression::Zstd, Compression::Fast, small] {
        let labels =
            (0..4200_u128).filter(|at| !at.is_multiple_of(7)).map(|at| (at, format!("é{}", at % 10)));
        let strings = labels.chain([(4200, "x".repeat(40_000))]);
        let schema = TextSchema::new([4300])?.with_compression(compression);
        contents.insert(format!("{compression} text"), Node::text(schema, strings));
    }
    Ok(contents)
}
