//! Writers' schemas for the workers, fetched on a thread of their own.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::{Client, RegistryError, RegistrySettings};
use crate::decode::{NoSchema, SchemaKey, Schemas, WriterSchema};
use crate::model::{Hold, HoldReason, Time};

const MAX_ENTRIES: usize = 10_000;
const MAX_QUEUED: usize = 256;

/// Compiling a JSON Schema recurses through its references. Only the pages in use take memory.
const STACK_SIZE: usize = 256 << 20;

/// How long a registry's replicas get to learn of a new schema before their "unknown" is believed.
const REPLICATION_MARGIN: Duration = Duration::from_millis(250);
/// The least time between two questions about one unknown schema.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);
/// After this an "unknown" is not believed, however old the record.
const UNKNOWN_LIFETIME: Duration = Duration::from_secs(60);

/// The pause after a fetch that brought no schema, which limits the requests that garbage can cause.
const PAUSE: Duration = Duration::from_millis(5);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// Each worker takes a clone, and finds the schemas that it has used before without a lock.
#[derive(Clone)]
pub struct SchemaCache {
    own: HashMap<SchemaKey, Arc<WriterSchema>>,
    /// `None` without a registry.
    fetcher: Option<Fetcher>,
}

/// The thread ends when the last clone is dropped.
#[derive(Clone)]
struct Fetcher {
    entries: Arc<Mutex<Entries>>,
    queue: SyncSender<SchemaKey>,
}

impl SchemaCache {
    pub fn start(settings: Option<&RegistrySettings>) -> Result<SchemaCache, RegistryError> {
        let fetcher = settings.map(Client::new).transpose()?.map(Fetcher::start).transpose()?;
        Ok(SchemaCache { own: HashMap::new(), fetcher })
    }

    #[cold]
    fn take_shared(&mut self, key: SchemaKey, arrived_by: Time) -> Result<(), NoSchema> {
        let Some(fetcher) = &self.fetcher else {
            return Err(NoSchema::unknown(format!("the value needs {key}, but no registry is configured")));
        };
        let enqueue = || fetcher.queue.try_send(key).is_ok();
        let schema = fetcher.entries.lock().get(key, arrived_by, Instant::now(), enqueue)?;
        if self.own.len() == MAX_ENTRIES {
            self.own.clear();
        }
        self.own.insert(key, schema);
        Ok(())
    }
}

impl Schemas for SchemaCache {
    #[inline]
    fn get(&mut self, key: SchemaKey, arrived_by: Time) -> Result<&WriterSchema, NoSchema> {
        if !self.own.contains_key(&key) {
            self.take_shared(key, arrived_by)?;
        }
        Ok(&self.own[&key])
    }
}

impl Fetcher {
    fn start(client: Client) -> Result<Fetcher, RegistryError> {
        let (queue, keys) = sync_channel(MAX_QUEUED);
        let entries = Arc::<Mutex<Entries>>::default();
        let shared = entries.clone();
        let thread = thread::Builder::new().name("registry".into()).stack_size(STACK_SIZE);
        thread.spawn(move || serve(&client, keys, &shared)).map_err(|error| {
            RegistryError::Settings(format!("cannot start the registry's thread: {error}"))
        })?;
        Ok(Fetcher { entries, queue })
    }
}

fn serve(client: &Client, keys: Receiver<SchemaKey>, entries: &Mutex<Entries>) {
    for key in keys {
        let outcome = fetch(client, key);
        let is_found = matches!(outcome, Outcome::Found(_));
        entries.lock().settle(key, outcome, Instant::now());
        if !is_found {
            thread::sleep(PAUSE);
        }
    }
}

fn fetch(client: &Client, key: SchemaKey) -> Outcome {
    let asked = Time::now();
    let unusable = |cause: String| Outcome::Unusable(format!("{key} cannot be used: {cause}"));
    match client.schema(key) {
        Ok(Some(schema)) => schema.parse().map_or_else(unusable, |schema| Outcome::Found(Arc::new(schema))),
        Ok(None) => Outcome::Unknown { asked },
        Err(error @ RegistryError::TooManyReferences) => unusable(error.to_string()),
        Err(error) => Outcome::Failed(format!("{key}: {error}")),
    }
}

enum Outcome {
    Found(Arc<WriterSchema>),
    /// Registered schemas never change, so this is final.
    Unusable(String),
    Unknown {
        asked: Time,
    },
    Failed(String),
}

#[derive(Default)]
struct Entry {
    last: Option<(Outcome, Instant)>,
    is_queued: bool,
    /// In a row.
    failures: u32,
}

/// What is known of each key. A key is fetched only while some record asks for it.
#[derive(Default)]
struct Entries(HashMap<SchemaKey, Entry>);

impl Entries {
    fn get(
        &mut self,
        key: SchemaKey,
        arrived_by: Time,
        now: Instant,
        enqueue: impl FnOnce() -> bool,
    ) -> Result<Arc<WriterSchema>, NoSchema> {
        if self.0.len() >= MAX_ENTRIES && !self.0.contains_key(&key) {
            self.evict();
        }
        let entry = self.0.entry(key).or_default();
        let last = entry.last.as_ref().map(|(outcome, at)| (outcome, now.duration_since(*at)));
        let (is_due, detail) = match last {
            Some((Outcome::Found(schema), _)) => return Ok(schema.clone()),
            Some((Outcome::Unusable(message), _)) => return Err(NoSchema::unknown(message)),
            Some((Outcome::Unknown { asked }, age))
                if *asked >= arrived_by + REPLICATION_MARGIN && age < UNKNOWN_LIFETIME =>
            {
                return Err(NoSchema::unknown(format!("{key} is not in the registry")));
            }
            Some((Outcome::Unknown { .. }, age)) => {
                (age >= ASK_AGAIN_AFTER, format!("asking again whether {key} is registered"))
            }
            Some((Outcome::Failed(error), age)) => (age >= backoff(entry.failures), error.clone()),
            None => (true, format!("fetching {key}")),
        };
        entry.is_queued = entry.is_queued || is_due && enqueue();
        Err(NoSchema::Hold(Hold::new(HoldReason::Registry, detail)))
    }

    fn settle(&mut self, key: SchemaKey, outcome: Outcome, now: Instant) {
        let entry = self.0.entry(key).or_default();
        let failures =
            if matches!(outcome, Outcome::Failed(_)) { entry.failures.saturating_add(1) } else { 0 };
        *entry = Entry { last: Some((outcome, now)), is_queued: false, failures };
    }

    /// Garbage goes first, so that a flood of it leaves the real schemas in place.
    fn evict(&mut self) {
        self.0.retain(|_, entry| entry.is_queued || matches!(entry.last, Some((Outcome::Found(_), _))));
        if self.0.len() > MAX_ENTRIES / 2 {
            self.0.retain(|_, entry| entry.is_queued);
        }
    }
}

fn backoff(failures: u32) -> Duration {
    FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(MAX_BACKOFF)
}
