//! `log`, `tag`, `restore`, `compact` and `--at`.

use serde_json::json;

use crate::shell::Shell;

/// A tensor whose version `n` holds `n`, from 2 to 5.
fn with_history() -> Shell {
    let shell = Shell::new();
    shell.ok("create t --dtype i32 --shape 1");
    (2..=5).for_each(|value| drop(shell.ok(&format!("set t 0 {value}"))));
    shell
}

fn versions(shell: &Shell, line: &str) -> Vec<u64> {
    shell.json(line).as_array().unwrap().iter().map(|commit| commit["version"].as_u64().unwrap()).collect()
}

#[test]
fn the_log_runs_from_the_newest_version_and_shows_tags() {
    let shell = with_history();
    shell.ok("tag t good --at 3");
    assert_eq!(versions(&shell, "log t"), [5, 4, 3, 2, 1]);
    assert_eq!(versions(&shell, "log t --at good"), [3, 2, 1]);
    assert_eq!(shell.json("log t")[2]["tags"], json!(["good"]));
    let table = shell.ok("log t");
    let row: Vec<_> = table.lines().nth(3).unwrap().split_whitespace().collect();
    assert_eq!((row[0], &row[2..]), ("3", &["[1]", "1", "good"][..]));
}

#[test]
fn tags_are_made_listed_and_removed() {
    let shell = with_history();
    shell.ok("tag t newest");
    shell.ok("tag t old --at 2");
    assert_eq!(shell.ok("tag t"), "newest  5\nold     2");
    assert_eq!(shell.ok("get t 0 --at old"), "2");
    shell.fails("tag t old", 1, "already names version 2");
    shell.ok("tag t old --remove");
    assert_eq!(shell.json("tag t"), json!({"newest": 5}));
    shell.fails("get t 0 --at old", 1, "has no tag \"old\"");
}

#[test]
fn restoring_makes_a_new_version() {
    let shell = with_history();
    assert_eq!(shell.ok("restore t 3"), "6");
    assert_eq!(shell.ok("get t 0"), "3");
    assert_eq!(shell.ok("show t --at 5"), "[5]");
    shell.fails("restore t 99", 1, "99");
}

#[test]
fn compacting_spares_tagged_and_kept_versions() {
    let shell = with_history();
    shell.ok("tag t old --at 2");
    shell.compact("t --keep-versions all");
    assert_eq!(shell.json("info t").get("keep_versions"), Some(&serde_json::Value::Null));
    assert!(shell.ok("info t").contains("keep_versions  all\n"));
    assert_eq!(versions(&shell, "log t"), [5, 4, 3, 2, 1]);
    shell.compact("t --keep-versions 2");
    assert_eq!(versions(&shell, "log t"), [5, 4, 2]);
    shell.fails("get t 0 --at 3", 1, "version 3");

    shell.ok("set t 0 6");
    shell.compact("t");
    assert_eq!(versions(&shell, "log t"), [6, 5, 2]);
    assert_eq!(shell.json("info t")["keep_versions"], 2);
}
