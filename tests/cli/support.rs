use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

pub const EXAMPLE: &str = "config/usage-events.odcs.yaml";

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Asserts the exit status, and that either stream has each of `parts`.
    #[track_caller]
    pub fn expect(self, code: i32, parts: &[&str]) -> Run {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        for part in parts {
            let is_said = self.stdout.contains(part) || self.stderr.contains(part);
            assert!(is_said, "{part:?} is not in:\n{}{}", self.stdout, self.stderr);
        }
        self
    }
}

/// Runs in the project's root.
pub fn weirgate(args: &[&str]) -> Run {
    weirgate_reading(args, b"")
}

pub fn weirgate_reading(args: &[&str], input: &[u8]) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weirgate"));
    command.args(args).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A command may rightly end without reading all of it.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().expect("no signal ends it"), stdout, stderr }
}

/// A directory that is removed when dropped.
pub struct Dir(tempfile::TempDir);

impl Dir {
    pub fn new() -> Dir {
        Dir(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// Writes a copy of the file `original` with each text replaced, and returns its path.
    pub fn edited(&self, original: &str, edits: &[(&str, &str)]) -> String {
        let text = edits.iter().fold(std::fs::read_to_string(original).unwrap(), |text, (from, to)| {
            assert!(text.contains(from), "{from:?} is not in {original}");
            text.replace(from, to)
        });
        self.write(original.rsplit('/').next().unwrap(), text)
    }
}
