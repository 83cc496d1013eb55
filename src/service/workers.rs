//! Starts a gate's workers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::gate::{Gate, STAGES, WorkerState};
use super::host::{Hosted, StageHost, party_of};
use super::producer_names::{self, Names};
use super::state_folder::{Memo, StateDir};
use super::threads::Threads;
use crate::gate::{GateOptions, GateStage};
use crate::kafka::{Cluster, GateClients};
use crate::ledger::Ledger;
use crate::registry::SchemaCache;
use crate::stored::Stream;
use crate::value::Time;
use crate::worker::{Intervals, Job, Now, Worker};

/// These set a record's latency, which is to stay under 250 ms.
const GATE_INTERVALS: Intervals = Intervals {
    commit: Duration::from_millis(60),
    backlog: Duration::from_millis(300),
    trickle: Duration::from_millis(220),
};
/// A round outlasts the spacing of its reports, so that none needs a transaction of its own.
const LEDGER_INTERVALS: Intervals = Intervals {
    commit: Duration::from_millis(500),
    backlog: Duration::from_millis(500),
    trickle: Duration::from_millis(1200),
};
const FOLDER_INTERVAL: Duration = Duration::from_secs(600);

pub struct Crew<'a> {
    pub gate: &'a Arc<Gate>,
    pub cluster: &'a Cluster,
    pub threads: &'a Threads,
    pub instance: &'a str,
}

impl Crew<'_> {
    pub fn start(&self, schemas: &SchemaCache, state_dir: StateDir) -> anyhow::Result<()> {
        let (settings, rulebook) = (&self.gate.settings, self.gate.rulebook.get());
        let options = GateOptions {
            inputs: settings.inputs.clone(),
            control_totals: settings.control_totals.clone(),
            replay: settings.topic(Stream::Replay),
            handover: (self.gate.notices.get().draining() > 0).then(|| settings.topic(Stream::Handover)),
            format: settings.format,
            max_record_size: settings.max_record_size,
            dedupe_memory: self.gate.budget.clone(),
            workers: settings.workers,
        };
        let contract = rulebook.versions().newest();
        let folder = Arc::new(state_dir.folder(&settings.name));
        folder.note_use(contract.dedupe_window);
        let gate = Job { stage: STAGES[0], topics: options.topics(), intervals: GATE_INTERVALS };
        let tallies = vec![settings.topic(Stream::Tallies)];
        let ledger = Job { stage: STAGES[1], topics: tallies, intervals: LEDGER_INTERVALS };
        let memos = STAGES.map(|stage| state_dir.memo(&settings.name, stage));
        let stage = GateStage::new(options, rulebook.clone(), schemas.clone(), Some(folder.clone()));
        *self.gate.workers.lock() = vec![
            self.spawn(stage, gate, &memos[0])?,
            self.spawn(Ledger::new(contract.terms.clone(), party_of(contract)), ledger, &memos[1])?,
        ];
        let gate = self.gate.clone();
        self.threads.repeat(move |_| {
            folder.note_use(gate.rulebook.get().versions().newest().dedupe_window);
            memos.iter().for_each(Memo::note_use);
            state_dir.remove_abandoned();
            FOLDER_INTERVAL
        });
        Ok(())
    }

    fn spawn<S: Hosted + Send + 'static>(
        &self,
        stage: S,
        job: Job,
        memo: &Memo,
    ) -> anyhow::Result<Arc<WorkerState>> {
        let names = Names::new(job.stage, self.instance, memo.clone());
        let state = Arc::new(WorkerState::new(job.stage, job.topics.clone()));
        let (host, pulse) = (StageHost::new(self.gate.clone(), state.clone(), names.clone()), state.clone());
        self.threads.repeat(producer_names::watch(self.gate.clone(), self.cluster.clone(), names));
        let clients = GateClients { cluster: self.cluster.clone(), gate: self.gate.settings.clone() };
        let _span = tracing::error_span!("worker", gate = clients.gate.name, stage = job.stage).entered();
        self.threads.spawn(job.stage, move |threads| {
            let now = || Now { wall: Time::now(), instant: Instant::now() };
            let mut worker = Worker::new(stage, host, clients, job, now())?;
            while threads.go_on() || !worker.stop() {
                pulse.beat();
                std::thread::sleep(worker.wait(now()));
                worker.step(now());
            }
            drop(worker);
            pulse.end();
            Ok(())
        })?;
        Ok(state)
    }
}
