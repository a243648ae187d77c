//! Help, completions, wrong usage, and text that must stay text.

use blocktensor::{AnyTensor, block_on};

use crate::shell::{Shell, text};

const COMMANDS: &str = "import export create copy info show plot get set resize rename delete send receive log tag restore compact verify completions";

#[test]
fn every_command_has_help_with_examples_and_is_in_the_manual() {
    let shell = Shell::new();
    let manual = include_str!("../../docs/reference/cli.md");
    for command in COMMANDS.split(' ') {
        let help = shell.ok(&format!("{command} --help"));
        assert!(
            help.split_once("Examples:").unwrap().1.contains(&format!("blocktensor {command} ")),
            "{help}"
        );
        assert!(manual.contains(&format!("`{command} ")), "{command}");
        let flags =
            help.split(|c: char| c != '-' && !c.is_alphanumeric()).filter(|word| word.starts_with("--"));
        flags.for_each(|flag| assert!(manual.contains(flag), "{command} {flag}"));
    }
}

#[test]
fn completions_know_the_flags() {
    for name in ["bash", "zsh", "fish"] {
        assert!(Shell::new().ok(&format!("completions {name}")).contains("sparse-axis"), "{name}");
    }
}

#[test]
fn wrong_usage_exits_2_and_touches_nothing() {
    let shell = Shell::new();
    for (line, cause) in [
        ("", "Usage"),
        ("improt a b", "import"),
        ("create t --dtype f32", "--shape"),
        ("create t --dtype float --shape 2", "f32"),
        ("create t --dtype f32 --shape 2x3", "10,20"),
        ("create t --dtype f32 --shape 2 --block-size 0", "--block-size"),
        ("create t --dtype f32 --shape 2 --sparse --tile 2", "cannot be used with"),
        ("import a.npy t --dense --sparse", "cannot be used with"),
        ("show t --slice 1:x", "column 3"),
        ("info t --memory 512", "give a unit"),
        ("tag t --remove", "NAME"),
        ("plot t t.svg", ".png"),
    ] {
        shell.fails(line, 2, cause);
    }
    assert!(shell.list(".").is_empty());
}

#[test]
fn no_text_of_a_users_reaches_the_terminal_as_an_escape() {
    let shell = Shell::new();
    let hostile = "\x1b]0;title\x07\u{9b}2J\r\u{202e}";
    shell.ok("create t --dtype f32 --shape 2");
    block_on(async { AnyTensor::open(shell.path("t")).await?.set_attribute(hostile, hostile).await })
        .unwrap();
    shell.ok("tag t a\u{202e}b");
    assert_eq!(shell.json("info t")["attributes"][hostile], hostile);

    let lines =
        ["info t", "info t --json", "log t", "tag t", "info X", "tag t X", "X", "get t X", "info t --X"];
    for line in lines {
        let output = shell.command(&line.replace('X', hostile)).env("CLICOLOR_FORCE", "1").output().unwrap();
        let printed = text([output.stdout, output.stderr].concat());
        assert!(printed.contains("202e"), "{line}: {printed:?}");
        assert!(
            !printed.contains("\x1b]") && !printed.contains(['\x07', '\u{9b}', '\r', '\u{202e}']),
            "{printed:?}"
        );
    }
}
