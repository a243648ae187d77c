//! `show`. The expected text is what NumPy prints for the same arrays.

use blocktensor::Complex;

use crate::shell::Shell;

fn shown<T: blocktensor::Element>(shape: &[usize], values: impl IntoIterator<Item = T>) -> String {
    let shell = Shell::new();
    shell.dense("t", shape, values);
    shell.ok("show t")
}

#[test]
fn small_arrays_print_whole_and_aligned() {
    assert_eq!(shown(&[2, 2, 2], -3..5), "[[[-3 -2]\n  [-1  0]]\n\n [[ 1  2]\n  [ 3  4]]]");
    assert_eq!(shown(&[2], [true, false]), "[ True False]");
    assert_eq!(
        shown(&[4], [1.0, -0.25, f64::NAN, 100.0 / 3.0]),
        "[ 1.         -0.25               nan 33.33333333]"
    );
    assert_eq!(shown(&[3], [1e-5f32, 1.5, 0.0]), "[1.0e-05 1.5e+00 0.0e+00]");
    assert_eq!(
        shown(&[2], [Complex::<f64>::new(1.0, -2.5), Complex::<f64>::new(0.5, 3.0)]),
        "[1. -2.5j 0.5+3.j ]"
    );
    assert_eq!(shown(&[], [Complex::<f64>::new(1.0, -2.5)]), "(1-2.5j)");
    assert_eq!(shown(&[1], [6758.0 + 29.0 / 32f32]), "[6758.9062]");
    assert_eq!(shown::<u8>(&[3, 0], []), "[]");
}

#[test]
fn long_rows_wrap() {
    let expected = "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]";
    assert_eq!(shown(&[26], 0..26), expected);
}

#[test]
fn exact_prints_every_digit() {
    let shell = Shell::new();
    shell.dense("t", &[2], [0.1 + 0.2, 0.5]);
    assert_eq!(shell.ok("show t"), "[0.3 0.5]");
    assert_eq!(shell.ok("show t --exact"), "[0.30000000000000004 0.5                ]");
}

#[test]
fn a_vast_tensor_shows_its_corners() {
    let shell = Shell::new();
    shell.ok("create t --dtype u8 --shape 1099511627776,1099511627776 --sparse");
    shell.ok("set t 0,1 1");
    shell.ok("set t -1,-1 9");
    let zeros = " [0 0 0 ... 0 0 0]\n";
    let expected = format!("[[0 1 0 ... 0 0 0]\n{zeros}{zeros} ...\n{zeros}{zeros} [0 0 0 ... 0 0 9]]");
    assert_eq!(shell.ok("show t"), expected);
    assert_eq!(shell.ok("show t --slice -1,-3:"), "[0 0 9]");
}

#[test]
fn a_high_rank_prints_a_bounded_amount() {
    let shell = Shell::new();
    shell.ok(&format!("create t --dtype u8 --sparse --shape {}", "8,".repeat(32)));
    assert_eq!(shell.ok("show t").matches('0').count(), 6usize.pow(6));
    shell.ok(&format!("create empty --dtype u8 --sparse --shape 0,{}", "8,".repeat(31)));
    assert_eq!(shell.ok("show empty"), "[]");
}
