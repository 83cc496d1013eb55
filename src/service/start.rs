//! Takes one gate from its files to its running threads.

use std::sync::Arc;
use std::time::Duration;

use super::files::Changes;
use super::fleet::Fleet;
use super::gate::Gate;
use super::handle::Companion;
use super::manifest::Occasion;
use super::references::Source;
use super::state_folder::StateDir;
use super::threads::Threads;
use super::workers::Crew;
use super::{
    admission, board, contracts, manifest, read_back, shadow, topics, transactions, upgrade, watcher,
};
use crate::contract::{LoadError, Problems, Versions};
use crate::ids::Pool;
use crate::kafka::Cluster;
use crate::registry::SchemaCache;
use crate::settings::GateSettings;
use crate::value::HoldReason;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broker {
    Real,
    /// It takes no admin requests, and has the topics already.
    Simulated,
}

/// A gate whose files are read.
pub struct Prepared {
    pub gate: Arc<Gate>,
    contract_changes: Changes,
    references: Vec<Source>,
}

impl Prepared {
    pub fn new(settings: &GateSettings, memory: &Pool) -> Result<Prepared, Vec<anyhow::Error>> {
        let contract_changes = Changes::new(settings.contracts.clone());
        let rulebook = contracts::load_rulebook(settings).map_err(|error| match error {
            LoadError::Invalid(problems) => vec![problems.into()],
            unreadable => vec![unreadable.into()],
        })?;
        for warning in rulebook.versions().all().iter().flat_map(|contract| contract.warnings.sorted()) {
            tracing::warn!("{warning}");
        }
        let gate = Arc::new(Gate::new(settings.clone(), rulebook, memory));
        let mut errors = Vec::new();
        let sources = settings.references.iter().map(|reference| Source::open(&gate, reference));
        let mut references: Vec<_> =
            sources.filter_map(|source| source.map_err(|error| errors.push(error)).ok()).collect();
        references
            .extend(settings.references.iter().filter(|_| gate.shadow.is_some()).map(Source::of_shadow));
        if errors.is_empty() { Ok(Prepared { gate, contract_changes, references }) } else { Err(errors) }
    }
}

/// Reads a gate's contracts and reference files as a start would.
pub fn check_files(settings: &GateSettings) -> Result<Versions, Vec<anyhow::Error>> {
    Ok(Prepared::new(settings, &Pool::new(0))?.gate.rulebook.get().versions().clone())
}

/// It is [`Problems`] if only contracts are at fault.
pub fn refusal(errors: Vec<anyhow::Error>) -> anyhow::Error {
    if !errors.iter().all(|error| error.is::<Problems>()) {
        return anyhow::anyhow!(Vec::from_iter(errors.iter().map(|error| format!("{error:#}"))).join("\n"));
    }
    let mut all = Problems::default();
    for problems in errors.into_iter().filter_map(|error| error.downcast().ok()) {
        all.extend(problems);
    }
    all.into()
}

/// What all gates of the process start with.
#[derive(Clone)]
pub struct Start {
    pub cluster: Cluster,
    pub schemas: SchemaCache,
    pub instance: String,
    pub state_dir: StateDir,
    pub broker: Broker,
    pub memory: Pool,
    pub companion: Option<Companion>,
}

impl Start {
    /// The workers live as long as the topics that they started on. After a loss, new ones start from
    /// what the recovery has stored.
    pub fn run(self, prepared: Prepared, fleet: &Fleet, threads: &Threads) -> anyhow::Result<()> {
        let Prepared { gate, contract_changes, references } = prepared;
        admission::admit(&gate, fleet, &self.cluster, threads)?;
        if !self.enrol(&gate, threads)? {
            return Ok(());
        }
        gate.note_enrolled();
        if let Some(companion) = &self.companion {
            companion.accompany(gate.clone(), self.cluster.clone(), self.schemas.clone(), threads);
        }
        for source in references {
            let schemas = self.schemas.clone();
            source.follow(&gate, &self.cluster, schemas, threads)?;
        }
        if gate.shadow.is_some() {
            let (gate, schemas) = (gate.clone(), self.schemas.clone());
            threads.spawn("shadow", move |threads| {
                shadow::follow(&gate, schemas, threads);
                Ok(())
            })?;
        }
        threads.repeat(contracts::follow(gate.clone(), self.cluster.clone(), contract_changes));
        loop {
            let workers = threads.apart();
            let started = self.start_workers(&gate, &workers);
            if started.is_ok() {
                workers.repeat(topics::stop_on_loss(gate.clone(), self.cluster.clone()));
                workers.await_stop();
            }
            workers.stop();
            // However long it takes: their successors take their folders over, and fence them.
            started.and(workers.join())?;
            gate.forget_workers();
            if !self.enrol(&gate, threads)? {
                return Ok(());
            }
        }
    }

    fn start_workers(&self, gate: &Arc<Gate>, workers: &Threads) -> anyhow::Result<()> {
        let (gate, cluster) = (gate.clone(), self.cluster.clone());
        if self.broker == Broker::Real {
            workers.repeat(topics::keep_up(gate.clone(), cluster.clone()));
        }
        workers.repeat(board::follow(gate.clone(), cluster.clone()));
        workers.repeat(watcher::watch(gate.clone(), cluster.clone()));
        workers.repeat(transactions::watch_outputs(gate.clone(), cluster.clone()));
        workers.repeat(read_back::serve(gate.clone(), cluster.clone(), self.broker));
        let (instance, schemas, state_dir) =
            (self.instance.clone(), self.schemas.clone(), self.state_dir.clone());
        workers.spawn("crew", move |threads| {
            while gate.notices.get().manifest.is_none() {
                if !threads.pause(POLL_INTERVAL) {
                    return Ok(());
                }
            }
            if !upgrade::await_upgrade(&gate, &cluster, threads) {
                return Ok(());
            }
            // A start before the upgrade has left the board as it was.
            while !try_to_enrol(&gate, &cluster, threads)? {
                if !threads.go_on() {
                    return Ok(());
                }
            }
            Crew { gate: &gate, cluster: &cluster, threads, instance: &instance }.start(&schemas, state_dir)
        })
    }

    /// Makes the topics ready, and stores the manifest. Returns whether to go on.
    fn enrol(&self, gate: &Gate, threads: &Threads) -> anyhow::Result<bool> {
        while threads.go_on() {
            if self.broker == Broker::Real {
                let Some(topics) = topics::prepare(gate, &self.cluster, threads)? else { break };
                gate.topics.set(topics);
            }
            if try_to_enrol(gate, &self.cluster, threads)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns false, after a pause, if it is to be tried again. An error is a refusal.
fn try_to_enrol(gate: &Gate, cluster: &Cluster, threads: &Threads) -> anyhow::Result<bool> {
    let is_enrolled = match manifest::enrol(gate, &gate.rulebook.get(), cluster, Occasion::Start) {
        Err(refusal) if refusal.is::<Problems>() => return Err(refusal),
        outcome => gate.holds.settle("enrolment", HoldReason::Broker, outcome).is_some(),
    };
    if !is_enrolled {
        // Of random length, or replicas that start together would keep fencing each other.
        threads.pause(Duration::from_millis(fastrand::u64(200..1500)));
    }
    Ok(is_enrolled)
}
