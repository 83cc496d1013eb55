//! Starts a gate's workers, and keeps their stages up to date.

use std::sync::Arc;
use std::time::Duration;

use super::gate::{Gate, STAGES, WorkerState};
use super::threads::Threads;
use crate::admit::{Admit, Counts};
use crate::contract::Contract;
use crate::kafka::{BATCH_BYTES, Cluster, Host, Job, Status, Worker};
use crate::ledger::{Ledger, Party};
use crate::model::notices::Notices;
use crate::model::stage::{Stage, Stream, Trim};
use crate::registry::SchemaCache;
use crate::rules::{References, Rulebook};
use crate::screen::{Observation, Plan, Screen};
use crate::settings::GateSettings;

/// A record waits for two commits, so these set its latency.
const RECORD_INTERVALS: [Duration; 2] = [Duration::from_millis(60), Duration::from_millis(300)];
const LEDGER_INTERVALS: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(500)];

pub fn plan_of(gate: &GateSettings) -> Plan {
    Plan {
        inputs: gate.inputs.clone(),
        control_totals: gate.control_totals.clone(),
        replay: gate.topic(Stream::Replay),
        shards: gate.shards,
        shard_by: gate.shard_by,
        format: gate.format,
        max_record_size: gate.max_record_size,
    }
}

fn party_of(contract: &Contract) -> Party {
    Party { contract: contract.id.clone(), owner: contract.owner.clone().unwrap_or_default() }
}

pub struct Crew<'a> {
    pub gate: &'a Arc<Gate>,
    pub cluster: &'a Cluster,
    pub threads: &'a Threads,
    pub instance: &'a str,
}

impl Crew<'_> {
    pub fn start(&self, schemas: &SchemaCache) -> anyhow::Result<()> {
        let (settings, rulebook) = (&self.gate.settings, self.gate.rulebook.get());
        let (contract, plan, [screen, admit, ledger]) =
            (rulebook.versions().newest(), plan_of(settings), STAGES);
        let mut workers = Vec::new();
        for number in 0..settings.workers {
            let stage = Screen::new(plan.clone(), rulebook.clone(), schemas.clone());
            workers.push(self.spawn(stage, self.job(screen, number, plan.topics(), RECORD_INTERVALS))?);
            let stage = Admit::new(contract, settings.shards, settings.dedupe_memory);
            let topics = vec![settings.topic(Stream::Handover)];
            workers.push(self.spawn(stage, self.job(admit, number, topics, RECORD_INTERVALS))?);
        }
        let stage = Ledger::new(contract.terms.clone(), party_of(contract));
        let topics = vec![settings.topic(Stream::Tallies)];
        workers.push(self.spawn(stage, self.job(ledger, 0, topics, LEDGER_INTERVALS))?);
        *self.gate.workers.lock() = workers;
        Ok(())
    }

    fn job(&self, stage: &'static str, number: usize, topics: Vec<String>, intervals: [Duration; 2]) -> Job {
        let [commit_interval, backlog_interval] = intervals;
        Job {
            stage,
            worker: format!("{}.{number}", self.instance),
            topics,
            commit_interval,
            backlog_interval,
        }
    }

    fn spawn<S: Hosted + Send + 'static>(&self, stage: S, job: Job) -> anyhow::Result<Arc<WorkerState>> {
        let state = Arc::new(WorkerState::new(job.stage, job.topics.clone()));
        let host = StageHost {
            gate: self.gate.clone(),
            state: state.clone(),
            threads: self.threads.clone(),
            part: format!("{}.{}", job.stage, job.worker),
            seen: Seen::default(),
        };
        let (gate, cluster) = (self.gate.clone(), self.cluster.clone());
        let _span = tracing::error_span!("worker", gate = gate.settings.name, stage = job.stage).entered();
        self.threads
            .spawn(job.stage, move |_| Worker::new(stage, host, job, &gate.settings, &cluster)?.run())?;
        Ok(state)
    }
}

/// What a stage has been given.
#[derive(Default)]
struct Seen {
    rulebook: Option<Arc<Rulebook>>,
    notices: Option<Arc<Notices>>,
    observation: Option<Arc<Observation>>,
}

trait Hosted: Stage {
    fn refresh(&mut self, gate: &Gate, seen: &mut Seen, state: &WorkerState);

    fn count(_: Self::Counts, _: &Gate) {}

    fn batch_bytes(_: &Gate) -> usize {
        BATCH_BYTES
    }
}

impl Hosted for Screen<SchemaCache> {
    fn refresh(&mut self, gate: &Gate, seen: &mut Seen, _: &WorkerState) {
        if let Some(rulebook) = gate.rulebook.news(&mut seen.rulebook) {
            self.set_rulebook(rulebook);
        }
        if let Some(notices) = gate.notices.news(&mut seen.notices) {
            self.set_notices(notices);
        }
        if let Some(observation) = gate.observation.news(&mut seen.observation) {
            self.observe(&observation);
        }
        // Keys of other columns than the contract in force reads would all seem unknown.
        let is_read = |shape| seen.rulebook.iter().any(|rulebook| rulebook.references().contains(shape));
        let (mut references, loaded) = (References::default(), gate.references.lock());
        for (shape, reference) in loaded.values().filter(|(shape, _)| is_read(shape)) {
            references.set(&shape.name, reference.clone());
        }
        self.set_references(references);
    }
}

impl Hosted for Admit {
    fn refresh(&mut self, gate: &Gate, seen: &mut Seen, state: &WorkerState) {
        if let Some(rulebook) = gate.rulebook.news(&mut seen.rulebook) {
            self.set_contract(rulebook.versions().newest());
        }
        if let Some(notices) = gate.notices.news(&mut seen.notices) {
            self.set_least_horizon(notices.least_horizon);
        }
        self.set_limits(*gate.limits.get());
        let own = self.memory();
        *state.memory.lock() = own;
        let all: usize = gate.workers.lock().iter().map(|worker| worker.memory.lock().bytes).sum();
        self.set_used_elsewhere(all.saturating_sub(own.bytes));
    }

    fn count(counts: Counts, gate: &Gate) {
        gate.counts.lock().merge(counts);
    }

    /// A topic's size limit applies to whole batches.
    fn batch_bytes(gate: &Gate) -> usize {
        let limits = gate.limits.get();
        (limits.clean.max_bytes.min(limits.quarantine.max_bytes) / 4 * 3).clamp(1, BATCH_BYTES)
    }
}

impl Hosted for Ledger {
    fn refresh(&mut self, gate: &Gate, seen: &mut Seen, _: &WorkerState) {
        if let Some(rulebook) = gate.rulebook.news(&mut seen.rulebook) {
            let contract = rulebook.versions().newest();
            self.set_terms(contract.terms.clone(), party_of(contract));
        }
    }
}

struct StageHost {
    gate: Arc<Gate>,
    state: Arc<WorkerState>,
    threads: Threads,
    part: String,
    seen: Seen,
}

impl<S: Hosted> Host<S> for StageHost {
    fn beat(&mut self) -> bool {
        self.state.beat();
        self.threads.go_on()
    }

    fn between(&mut self, stage: &mut S, mut status: Status) {
        stage.refresh(&self.gate, &mut self.seen, &self.state);
        self.gate.holds.set(&self.part, status.holds.drain(..));
        *self.state.status.lock() = status;
    }

    fn committed(&mut self, counts: S::Counts, trims: Vec<Trim>) {
        S::count(counts, &self.gate);
        let place = |trim: Trim| ((self.gate.settings.topic(trim.stream), trim.partition), trim.before);
        self.gate.trims.lock().extend(trims.into_iter().map(place));
    }

    fn batch_bytes(&self) -> usize {
        S::batch_bytes(&self.gate)
    }
}
