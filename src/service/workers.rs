//! Starts a gate's workers.

use std::sync::Arc;
use std::time::Duration;

use super::gate::{Gate, STAGES, WorkerState};
use super::host::{Hosted, StageHost, party_of};
use super::threads::Threads;
use crate::admit::Admit;
use crate::kafka::{Cluster, Job, Worker};
use crate::ledger::Ledger;
use crate::model::stage::Stream;
use crate::registry::SchemaCache;
use crate::screen::{Plan, Screen};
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
        let host = StageHost::new(self.gate.clone(), state.clone(), self.threads.clone(), &job);
        let (gate, cluster) = (self.gate.clone(), self.cluster.clone());
        let _span = tracing::error_span!("worker", gate = gate.settings.name, stage = job.stage).entered();
        self.threads
            .spawn(job.stage, move |_| Worker::new(stage, host, job, &gate.settings, &cluster)?.run())?;
        Ok(state)
    }
}
