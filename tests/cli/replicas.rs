//! `sync`, `diff`, `repair` and `copy --salvage`.

use std::fs;

use serde_json::{Value, json};

use crate::shell::{Shell, text};

const MARK: u64 = 0x0123_4567_89ab_cdef;

/// A group whose member X has three rows, each a block. Only the second holds the mark.
fn atlas() -> Shell {
    let shell = Shell::new();
    shell.dense("t", &[3, 4], (0..12).map(|index| if index == 5 { MARK } else { index + 1 }));
    shell.ok("copy t atlas --to-member X --tile 1,4");
    shell
}

#[test]
fn sync_says_what_it_sends_and_diff_what_has_changed() {
    let shell = atlas();
    assert_eq!(
        shell.ok("sync atlas backup --dry-run"),
        "would send 96 B in 3 blocks of 1 new version, up to version 1"
    );
    assert!(!shell.path("backup").exists());
    assert_eq!(shell.ok("sync atlas backup"), "sent 96 B in 3 blocks of 1 new version, up to version 1");
    assert_eq!(shell.ok("diff atlas backup"), "");

    shell.ok("tag atlas v1");
    shell.ok("set atlas 0,0 9 --member X");
    shell.ok("resize atlas 4,4 --member X");
    shell.ok("create atlas --member names --dtype text --shape 4");
    let changes = "~ X  shape [3, 4] -> [4, 4]; 1 element\n+ names  text [4]";
    assert_eq!(shell.ok("diff backup atlas"), changes);
    assert_eq!(shell.ok("diff atlas --from v1 --to 4"), changes);
    assert_eq!(shell.ok("diff atlas --from 4 --to 3"), "- names  text [4]");
    assert_eq!(shell.ok("diff atlas --to 2 --member X"), "~ /  1 element");
    let listed = shell.json("diff atlas --from v1");
    assert_eq!((&listed[0]["elements"], &listed[0]["new"]["shape"]), (&json!(1), &json!([4, 4])));
    assert_eq!(listed[1]["old"], Value::Null);
    assert_eq!(
        shell.json("sync atlas backup"),
        json!({"version": 4, "versions": 3, "blocks": 1, "bytes": 32})
    );

    shell.ok("set backup 0,0 8 --member X");
    shell.fails("sync atlas backup", 1, "has commits that");
    shell.fails("sync t backup", 1, "is not a replica");
    shell.ok("sync t backup --force");
    assert_eq!(shell.ok("get backup 0,0"), "1");
}

#[test]
fn repair_mends_what_it_can_and_lists_the_rest() {
    let shell = atlas();
    shell.ok("sync atlas backup");
    assert_eq!(shell.ok("repair atlas --from backup"), "ok: nothing is damaged");
    shell.ok(&format!("set atlas 2,0 {MARK} --member X"));
    assert_eq!(shell.damage("atlas", &MARK.to_le_bytes()), 2);

    let output = shell.run("repair atlas --from backup");
    assert_eq!(
        (output.status.code(), &*text(output.stderr)),
        (Some(1), "error: 1 fault could not be repaired\n")
    );
    let listed = text(output.stdout);
    let expected = "repaired 1 fault, with 32 B from the replica\nmember \"X\": region [2:3, 0:4]: block 2";
    assert!(listed.starts_with(expected), "{listed}");
    assert_eq!(shell.ok("get atlas 1,1 --member X"), MARK.to_string());

    fs::remove_file(shell.path("atlas/head")).unwrap();
    assert!(shell.ok("repair atlas --from backup").contains("went back to the replica's version 1"));
    assert_eq!(shell.ok("diff atlas backup"), "");
}

#[test]
fn a_salvage_exits_with_1_if_anything_is_lost() {
    let shell = atlas();
    assert_eq!(shell.ok("copy atlas whole --salvage"), "");
    shell.damage("atlas", &MARK.to_le_bytes());
    shell.fails("copy atlas plain", 1, "checksum");
    shell.fails("copy atlas part --salvage --slice 0", 2, "--slice");

    for line in ["copy atlas rescued --salvage --json", "verify atlas --json"] {
        let output = shell.run(line);
        assert_eq!(output.status.code(), Some(1));
        let damage = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["damage"][0];
        assert_eq!((&damage["member"], &damage["regions"]), (&json!("X"), &json!([[[1, 2], [0, 4]]])));
    }
    assert_eq!(shell.ok("diff whole rescued"), "~ X  4 elements");
    shell.ok("verify rescued");
}
