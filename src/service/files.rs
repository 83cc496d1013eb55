//! Notices that files have changed, whether in place or behind a link, as in a mounted ConfigMap.

use std::path::PathBuf;
use std::time::SystemTime;

/// Where a path leads, with that file's length and time. `None` if it cannot be read.
type Stamp = Option<(PathBuf, u64, SystemTime)>;

pub struct Changes {
    paths: Vec<PathBuf>,
    /// The state that was last reported.
    settled: Vec<Stamp>,
    seen: Vec<Stamp>,
}

impl Changes {
    /// Make it before the files are first read, so that no change is missed.
    pub fn new(paths: Vec<PathBuf>) -> Changes {
        let seen = stamps(&paths);
        Changes { paths, settled: seen.clone(), seen }
    }

    /// A change counts once it is seen twice, since a file may be half written the first time.
    pub fn has_settled_anew(&mut self) -> bool {
        let before = std::mem::replace(&mut self.seen, stamps(&self.paths));
        let is_new = before == self.seen && self.seen != self.settled;
        if is_new {
            self.settled = before;
        }
        is_new
    }

    /// Whether the files, when last looked at, were as last reported.
    pub fn is_steady(&self) -> bool {
        self.seen == self.settled
    }
}

fn stamps(paths: &[PathBuf]) -> Vec<Stamp> {
    let stamp = |path: &PathBuf| {
        let metadata = path.metadata().ok()?;
        Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()?))
    };
    paths.iter().map(stamp).collect()
}
