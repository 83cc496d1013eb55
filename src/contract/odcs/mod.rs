//! Reads an Open Data Contract Standard file into a [`Contract`].

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{Contract, Place, Problems};

const MAX_FILE_SIZE: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The command cannot do its job.
    #[error("cannot read the contract {file}: {cause}")]
    Unreadable { file: String, cause: io::Error },
    /// The contract is at fault.
    #[error("the contract is not valid:\n{0}")]
    Invalid(#[from] Problems),
}

/// Compiles the object named `object`, or else the first. CEL is not looked at: `rules` checks it.
pub fn load(path: &Path, object: Option<&str>) -> Result<Contract, LoadError> {
    let file = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|opened| opened.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| LoadError::Unreadable { file: file.clone(), cause })?;
    Ok(from_text(&file, &String::from_utf8_lossy(&bytes), object)?)
}

/// As [`load`], with `file` as the name that problems show.
pub fn from_text(file: &str, _text: &str, _object: Option<&str>) -> Result<Contract, Problems> {
    let mut problems = Problems::default();
    problems.error(&Place::whole_file(file), "contracts cannot be read yet");
    Err(problems)
}
