//! The folder in which a gate keeps the ids that do not fit its memory, and the memos beside it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ids::{Disk, ReadAt};

/// It holds the dedupe window in seconds, and was last modified when the folder was last in use.
const LOCK: &str = "weirgate.lock";
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const MEMO_EXTENSION: &str = "weirgate-producer";
/// One that is in use is touched every few minutes.
const MEMO_LIFE: Duration = Duration::from_secs(3600);
const UNSAFE_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// Where gates keep their folders.
#[derive(Clone)]
pub struct StateDir {
    path: PathBuf,
    /// Holds the directories of other instances too.
    shared: Option<PathBuf>,
}

impl StateDir {
    pub fn new(configured: Option<&Path>, instance: &str) -> StateDir {
        if let Some(path) = configured {
            return StateDir { path: path.into(), shared: None };
        }
        let shared = dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("weirgate/state");
        StateDir {
            path: shared.join(utf8_percent_encode(instance, UNSAFE_IN_NAMES).to_string()),
            shared: Some(shared),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Nothing is created until it is first written to.
    pub fn folder(&self, gate: &str) -> StateFolder {
        StateFolder { path: self.path.join(gate), lock: Mutex::default(), jobs: OnceLock::new() }
    }

    /// It lies beside the gate's folder, which is made and locked only if ids go to disk.
    pub fn memo(&self, gate: &str, stage: &str) -> Memo {
        Memo(self.path.join(format!("{gate}.{stage}.{MEMO_EXTENSION}")))
    }

    /// Removes the folders that nothing has used for their window, since all their ids have expired.
    pub fn remove_abandoned(&self) {
        let Some(shared) = &self.shared else { return remove_abandoned(&self.path) };
        for instance in children(shared) {
            let is_used = children(&instance).next().is_some();
            remove_abandoned(&instance);
            // Fails unless that has emptied it.
            let _ = is_used.then(|| fs::remove_dir(instance));
        }
    }
}

/// What a process leaves for the next. No promise rests on it.
#[derive(Clone)]
pub struct Memo(PathBuf);

impl Memo {
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&fs::read(&self.0).ok()?).ok()
    }

    pub fn write(&self, content: &impl Serialize) {
        let folder = self.0.parent().expect("it was joined to one");
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        if let Err(error) = made.and_then(|()| fs::write(&self.0, serde_json::to_vec(content)?)) {
            tracing::debug!(%error, file = %self.0.display(), "a memo cannot be written");
        }
    }

    /// Keeps it from being taken for abandoned, if it is there.
    pub fn note_use(&self) {
        let _ = File::open(&self.0).and_then(|file| file.set_modified(SystemTime::now()));
    }
}

fn children(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn remove_abandoned(parent: &Path) {
    let lock_if_abandoned = |folder: &Path| {
        let lock = File::open(folder.join(LOCK)).ok()?;
        let window = Duration::from_secs(io::read_to_string(&lock).ok()?.parse().ok()?);
        (lock.metadata().ok()?.modified().ok()?.elapsed().ok()? > window && lock.try_lock().is_ok())
            .then_some(lock)
    };
    let is_old_memo = |file: &PathBuf| {
        let age = || fs::metadata(file).ok()?.modified().ok()?.elapsed().ok();
        file.extension().is_some_and(|extension| extension == MEMO_EXTENSION) && age() > Some(MEMO_LIFE)
    };
    children(parent).filter(is_old_memo).for_each(|memo| drop(fs::remove_file(memo)));
    for folder in children(parent) {
        if let Some(_lock) = lock_if_abandoned(&folder) {
            let outcome = own_files(&folder).and_then(|names| {
                names
                    .iter()
                    .map(String::as_str)
                    .chain([LOCK])
                    .try_for_each(|name| fs::remove_file(folder.join(name)))
            });
            match outcome.and_then(|()| fs::remove_dir(&folder)) {
                Ok(()) => tracing::info!(folder = %folder.display(), "removed an unused state folder"),
                Err(error) => {
                    tracing::warn!(folder = %folder.display(), %error, "an unused state folder stays")
                }
            }
        }
    }
}

/// Only what the store makes, since `state_dir` may have been pointed at a directory with other files.
fn own_files(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.extend(
            entry?
                .file_name()
                .into_string()
                .ok()
                .filter(|name| name.starts_with("weirgate-") && name.ends_with(".ids")),
        );
    }
    Ok(names)
}

pub struct StateFolder {
    path: PathBuf,
    lock: Mutex<Lock>,
    /// Its thread starts with the first job, and ends with the folder.
    jobs: OnceLock<Sender<Box<dyn FnOnce() + Send>>>,
}

#[derive(Default)]
struct Lock {
    file: Option<File>,
    window: Duration,
}

impl Lock {
    fn stamp(&self) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        // Of a fixed length, so that it needs no new room on a full disk.
        file.write_all_at(format!("{:020}", self.window.as_secs()).as_bytes(), 0)
    }
}

impl StateFolder {
    /// Keeps the folder from being taken for abandoned.
    pub fn note_use(&self, window: Duration) {
        let mut lock = self.lock.lock();
        lock.window = window;
        if let Err(error) = lock.stamp() {
            tracing::debug!(%error, "the state folder's lock cannot be written");
        }
    }

    /// Creates the folder and its lock, also if they have been deleted since.
    fn acquire(&self) -> io::Result<()> {
        let (mut lock, path) = (self.lock.lock(), self.path.join(LOCK));
        let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|metadata| metadata.ino());
        if lock.file.as_ref().is_some_and(|file| inode(file.metadata()) == inode(fs::metadata(&path))) {
            return Ok(());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        let file = File::options().create(true).truncate(false).write(true).open(&path)?;
        // A process that is stopping, or this one's former workers, may still be ending a job.
        let deadline = Instant::now() + LOCK_PATIENCE;
        while file.try_lock().is_err() && Instant::now() < deadline {
            std::thread::sleep(LOCK_PATIENCE / 50);
        }
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another process has locked it"),
            TryLockError::Error(error) => error,
        })?;
        lock.file = Some(file);
        lock.stamp()
    }
}

impl ReadAt for File {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, offset)
    }
}

impl Disk for StateFolder {
    fn location(&self) -> String {
        self.path.display().to_string()
    }

    fn new_serial(&self) -> u64 {
        fastrand::u64(..)
    }

    fn names(&self) -> io::Result<Vec<String>> {
        if !self.path.is_dir() {
            return Ok(Vec::new());
        }
        self.acquire()?;
        own_files(&self.path)
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn io::Write + Send>> {
        self.acquire()?;
        Ok(Box::new(File::create(self.path.join(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>> {
        Ok(Box::new(File::open(self.path.join(name))?))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path.join(name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        let start = || {
            let (jobs, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
            let thread = std::thread::Builder::new().name("disk".into());
            thread.spawn(|| queue.into_iter().for_each(|job| job())).expect("a thread can be started");
            jobs
        };
        self.jobs.get_or_init(start).send(job).expect("its thread lasts as long as the sender");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_private_locked_and_made_only_when_it_is_written_to() {
        let root = tempfile::tempdir().unwrap();
        let directory = StateDir::new(Some(&root.path().join("state")), "");
        let (first, second) = (directory.folder("usage"), directory.folder("usage"));
        assert!(first.names().unwrap().is_empty() && !directory.path().exists());
        for _ in 0..2 {
            first.create("weirgate-a.ids").unwrap();
            assert_eq!(fs::metadata(&first.path).unwrap().mode() & 0o777, 0o700);
            assert_eq!(second.names().unwrap_err().to_string(), "another process has locked it");
            fs::remove_dir_all(directory.path()).unwrap();
        }
    }

    #[test]
    fn only_folders_that_are_unused_for_their_window_are_removed() {
        let root = tempfile::tempdir().unwrap();
        let of =
            |instance: &str| StateDir { path: root.path().join(instance), shared: Some(root.path().into()) };
        let used_hours_ago = |instance, hours: u64| {
            let folder = of(instance).folder("usage");
            folder.note_use(Duration::from_secs(7200));
            folder.create("weirgate-a.ids").unwrap();
            let time = SystemTime::now() - Duration::from_secs(3600 * hours);
            folder.lock.lock().file.as_ref().unwrap().set_modified(time).unwrap();
            folder
        };
        let _running = used_hours_ago("running", 3);
        drop([used_hours_ago("recent", 1), used_hours_ago("gone", 3)]);
        fs::write(used_hours_ago("mixed", 3).path.join("customers.ids"), "not ours").unwrap();
        let [old, recent] = ["gone", "recent"].map(|instance| of(instance).memo("usage", "gate"));
        [&old, &recent].into_iter().for_each(|memo| memo.write(&7));
        File::open(&old.0).unwrap().set_modified(SystemTime::now() - 2 * MEMO_LIFE).unwrap();
        of("new").remove_abandoned();
        assert_eq!([old.read(), recent.read()], [None, Some(7)]);
        let has = |file: &str| root.path().join(file).exists();
        assert!(
            has("running/usage/weirgate-a.ids")
                && has("recent/usage/weirgate-a.ids")
                && has("mixed/usage/customers.ids")
        );
        assert!(!has("gone") && !has("mixed/usage/weirgate-a.ids"));
    }
}
