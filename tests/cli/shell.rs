//! A temporary folder in which to run commands.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output, Stdio},
};

use blocktensor::{DenseTensor, Element, block_on, ndarray::ArrayD};
use serde_json::Value;
use tempfile::TempDir;

pub struct Shell(TempDir);

impl Shell {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The names in a folder, in order.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The command for a line of words between single spaces, in which `''` is the empty word.
    ///
    /// It has no environment, so it can find no real credentials.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_blocktensor"));
        command.args(line.split_terminator(' ').map(|word| if word == "''" { "" } else { word }));
        command.current_dir(self.0.path()).env_clear();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    /// The results of a command that must succeed with no message, without the last newline.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let results = text(succeeded(self.run(line)));
        results.strip_suffix('\n').unwrap_or(&results).to_owned()
    }

    /// Runs `compact`, which has no results and tells the sizes in a message.
    #[track_caller]
    pub fn compact(&self, arguments: &str) {
        self.fails(&format!("compact {arguments}"), 0, "on disk, was");
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// Runs a command that must exit with `status`, with no results and a message that holds `cause`.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, cause: &str) {
        let output = self.run(line);
        let message = text(output.stderr);
        assert_eq!(output.status.code(), Some(status), "{line}: {message}");
        assert!(message.contains(cause), "{line}: {message}");
        assert_eq!(text(output.stdout), "", "{line}");
    }

    /// Makes a dense tensor with the library.
    pub fn dense<T: Element>(&self, name: &str, shape: &[usize], values: impl IntoIterator<Item = T>) {
        let array = ArrayD::from_shape_vec(shape, values.into_iter().collect()).unwrap();
        let shape: Vec<_> = shape.iter().map(|&len| len as u64).collect();
        block_on(async { DenseTensor::<T>::create(self.path(name), shape).await?.write(&array).await })
            .unwrap();
    }

    /// Flips a bit wherever a tensor's segments hold `pattern`, and returns how often that was.
    pub fn damage(&self, name: &str, pattern: &[u8]) -> usize {
        let mut hits = 0;
        for segment in self.list(name).iter().filter(|file| file.ends_with(".seg")) {
            let path = self.path(name).join(segment);
            let mut bytes = fs::read(&path).unwrap();
            while let Some(at) = bytes.windows(pattern.len()).position(|window| window == pattern) {
                bytes[at] ^= 1;
                hits += 1;
            }
            fs::write(path, bytes).unwrap();
        }
        hits
    }
}

/// The results of a command that must have succeeded with no message.
#[track_caller]
pub fn succeeded(output: Output) -> Vec<u8> {
    assert_eq!((output.status.code(), &*text(output.stderr)), (Some(0), ""));
    output.stdout
}

pub fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}
