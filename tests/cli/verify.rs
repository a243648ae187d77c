//! `verify`.

use std::fs;

use crate::shell::{Shell, text};

#[test]
fn each_damaged_block_is_listed() {
    let shell = Shell::new();
    let mark = 0x0123_4567_89ab_cdef_u64;
    shell.dense(
        "t",
        &[3, 4096],
        (0..3 * 4096).map(|index| if index % 8192 == 0 || index == 4095 { mark } else { 1 }),
    );
    shell.ok("copy t rows --tile 1,4096");
    assert_eq!(shell.ok("verify rows"), "ok: 3 blocks in 1 version");

    assert_eq!(shell.damage("rows", &mark.to_le_bytes()), 3);
    for line in ["verify rows", "verify rows --at 1"] {
        let output = shell.run(line);
        assert_eq!(output.status.code(), Some(1));
        let damage = text(output.stdout);
        assert_eq!(damage.lines().filter(|line| line.contains("block")).count(), 2, "{damage}");
        assert_eq!(text(output.stderr), "error: the tensor is damaged: found 2 faults\n");
    }
    assert_eq!(shell.ok("get rows 1,0"), "1");
    shell.fails("get rows 2,0", 1, "checksum");
}

#[test]
fn a_tensor_that_cannot_be_opened_is_damage_too() {
    let shell = Shell::new();
    shell.dense("t", &[4], 0..4);
    fs::remove_file(shell.path("t/head")).unwrap();
    let output = shell.run("verify t --json");
    assert_eq!(output.status.code(), Some(1));
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["damage"][0]["message"].as_str().unwrap().contains("head"), "{report}");
    shell.fails("verify absent", 1, "absent");
}
