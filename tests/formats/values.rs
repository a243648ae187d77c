//! Tokens and conversions are exact.

use blocktensor::{AnyTensor, Complex, DType, Result, Scalar, bf16, f16, formats::parse_value};

use crate::support::*;

#[test]
fn a_whole_token_is_read_exactly() {
    let complex = |re, im| Scalar::from(Complex::<f64>::new(re, im));
    for (text, expected) in [
        ("1e+03", Scalar::I16(1000)),
        ("1200e-2", Scalar::U8(12)),
        ("-.5D1", Scalar::I8(-5)),
        ("0e99999999999999999999", Scalar::U8(0)),
        ("9.007199254740993e15", Scalar::I64((1 << 53) + 1)),
        ("18446744073709551615.000", Scalar::U64(u64::MAX)),
        ("1.5D+02", Scalar::F64(150.0)),
        ("-Infinity", Scalar::F32(f32::NEG_INFINITY)),
        // Each lies just above a tie, and would round down if it were rounded twice.
        ("1.00000005960464477539062501", Scalar::F32(1.0 + f32::EPSILON)),
        ("1.000488281251", Scalar::F16(f16::ONE + f16::EPSILON)),
        ("1.003906250001", Scalar::BF16(bf16::ONE + bf16::EPSILON)),
        (" TRUE ", Scalar::Bool(true)),
        ("0", Scalar::Bool(false)),
        ("1+2j", complex(1.0, 2.0)),
        ("(-1e-1-2e+1J)", complex(-0.1, -20.0)),
        ("-2i", complex(0.0, -2.0)),
        ("3", complex(3.0, 0.0)),
    ] {
        assert_eq!(parse_value(expected.dtype(), text).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_token_is_never_read_in_part() {
    for text in ["", "-", ".", "1,5", "1 2", "1e", "e5", "1.2.3", "0x10", "1_000", "12abc", "--1", "１", "j"]
    {
        for dtype in [DType::I64, DType::F64, DType::Complex128] {
            assert_refused(parse_value(dtype, text), "not a number");
        }
    }
    for text in ["2.7", "1e-1", "1.00000000000000000001", "nan", "inf", "1e-99999999999999999999"] {
        assert_refused(parse_value(DType::I64, text), "not an integer");
    }
    for (dtype, text) in [
        (DType::U8, "256"),
        (DType::U8, "-1"),
        (DType::Bool, "2"),
        (DType::I64, "1e99999999999999999999"),
        (DType::F16, "70000"),
        (DType::F32, "1e39"),
    ] {
        assert_refused(parse_value(dtype, text), "out of range");
    }
}

fn convert(descr: &str, value: impl Into<Scalar>, dtype: DType) -> Result<AnyTensor> {
    read_with("a.npy", npy(descr, "()", value.into().as_bytes()), |options| options.with_dtype(dtype))
}

#[test]
fn a_conversion_may_round_a_float_and_change_nothing_else() {
    assert_eq!(values::<f32>(&convert("<f8", 0.1, DType::F32).unwrap()), [0.1]);
    assert_eq!(values::<u8>(&convert("<f8", 255.0, DType::U8).unwrap()), [255]);
    assert_eq!(values::<f64>(&convert("<c16", Complex::<f64>::new(2.0, 0.0), DType::F64).unwrap()), [2.0]);
    assert!(values::<f16>(&convert("<f8", f64::NAN, DType::F16).unwrap())[0].is_nan());
    assert_refused(convert("<f8", 2.5, DType::I32), "2.5");
    assert_refused(convert("<f8", f64::NAN, DType::I32), "NaN");
    assert_refused(convert("<f8", 2f64.powi(63), DType::I64), "i64");
    assert_refused(convert("<f8", 1e300, DType::F32), "1e300");
    assert_refused(convert("<i4", 16_777_217, DType::F32), "16777217");
    assert_refused(convert("<u8", u64::MAX, DType::F64), "18446744073709551615");
    assert_refused(convert("<i4", -1, DType::U64), "-1");
    assert_refused(convert("<i4", 2, DType::Bool), "bool");
    assert_refused(convert("<c16", Complex::<f64>::new(2.0, 1.0), DType::F64), "2.0+1.0j");
}

#[test]
fn text_is_read_straight_into_the_chosen_type() {
    let with = |field: &str, value: &str, dtype| {
        let text = format!("%%MatrixMarket matrix array {field} general\n1 1\n{value}\n");
        read_with("a.mtx", text, |options| options.with_dtype(dtype))
    };
    assert_eq!(values::<i64>(&with("real", "9007199254740993", DType::I64).unwrap()), [(1 << 53) + 1]);
    assert_refused(with("integer", "16777217", DType::F32), "line 3: the value 16777217");
    assert_refused(with("integer", "18446744073709551615", DType::I64), "line 3");
    assert_refused(with("complex", "1 2", DType::F64), "imaginary");
}
