//! What the threads of one gate share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::handle::Inquiries;
use super::holds::Holds;
use super::inventory::Topic;
use super::latest::Latest;
use super::shadow::Shadowing;
use crate::gate::{Counts, Observation, OutputLimits};
use crate::ids::{Budget, Memory, Pool};
use crate::ledger::{ReadBackRequest, Report};
use crate::monitoring::metrics::{GateView, Holding, StageView};
use crate::rules::{KeyShape, Reference, Rulebook};
use crate::settings::GateSettings;
use crate::stored::notices::Notices;
use crate::value::{HoldReason, Time};
use crate::worker::WorkerStatus;

pub const STAGES: [&str; 2] = ["gate", "ledger"];
/// Longer than a dead replica's session and transaction.
const LASTING_HOLD: Duration = Duration::from_secs(20);

/// Offsets by topic and partition.
pub type Offsets = BTreeMap<(String, i32), i64>;

pub struct Gate {
    pub settings: GateSettings,
    pub rulebook: Latest<Rulebook>,
    pub contract_problem: Mutex<Option<String>>,
    /// Empty, without a manifest, until the board and the decisions are read to their ends.
    pub notices: Latest<Notices>,
    /// As they were when the workers started. Empty on the simulated broker.
    pub topics: Latest<Vec<Topic>>,
    pub report: Mutex<Option<Arc<Report>>>,
    pub observation: Latest<Observation>,
    /// The last stable offset of every partition that a stage reads.
    pub ends: Latest<Offsets>,
    /// By name, each with the columns that its keys were made of.
    pub references: Mutex<BTreeMap<String, (KeyShape, Reference)>>,
    pub limits: Latest<OutputLimits>,
    pub holds: Holds,
    pub shadow: Option<Shadowing>,
    pub inquiries: Inquiries,
    /// `None` unless this replica runs the ledger.
    pub read_back: Mutex<Option<ReadBackRequest>>,
    pub counts: Mutex<Counts>,
    pub memory: Mutex<Memory>,
    pub budget: Budget,
    /// Why its start waits for a producer's topic.
    pub missing_input: Mutex<Option<String>>,
    /// What can be deleted, and is not yet.
    pub trims: Mutex<Offsets>,
    pub is_trim_failing: AtomicBool,
    /// Empty until all are started.
    pub workers: Mutex<Vec<Arc<WorkerState>>>,
    was_ready: AtomicBool,
    was_enrolled: AtomicBool,
}

pub struct WorkerState {
    pub stage: &'static str,
    pub topics: Vec<String>,
    pub status: Mutex<WorkerStatus>,
    started: Instant,
    /// In milliseconds since `started`.
    last_beat: AtomicU64,
}

impl WorkerState {
    pub fn new(stage: &'static str, topics: Vec<String>) -> WorkerState {
        WorkerState {
            stage,
            topics,
            status: Mutex::default(),
            started: Instant::now(),
            last_beat: AtomicU64::new(0),
        }
    }

    pub fn beat(&self) {
        self.last_beat.store(self.started.elapsed().as_millis() as u64, Ordering::Relaxed);
    }

    /// A worker that has ended is not stuck, however long the other takes.
    pub fn end(&self) {
        self.last_beat.store(u64::MAX, Ordering::Relaxed);
    }

    fn silence(&self) -> Duration {
        self.started.elapsed().saturating_sub(Duration::from_millis(self.last_beat.load(Ordering::Relaxed)))
    }
}

impl Gate {
    pub fn new(settings: GateSettings, rulebook: Rulebook, memory: &Pool) -> Gate {
        Gate {
            budget: settings.dedupe_memory.map_or_else(|| memory.budget(), Budget::from),
            missing_input: Mutex::default(),
            shadow: (!settings.shadow.is_empty()).then(Shadowing::default),
            settings,
            rulebook: Latest::new(rulebook),
            contract_problem: Mutex::default(),
            notices: Latest::default(),
            report: Mutex::default(),
            observation: Latest::default(),
            ends: Latest::default(),
            references: Mutex::default(),
            limits: Latest::new(OutputLimits::NONE),
            holds: Holds::default(),
            inquiries: Inquiries::default(),
            read_back: Mutex::default(),
            counts: Mutex::default(),
            memory: Mutex::default(),
            trims: Mutex::default(),
            is_trim_failing: AtomicBool::new(false),
            topics: Latest::default(),
            workers: Mutex::default(),
            was_ready: AtomicBool::new(false),
            was_enrolled: AtomicBool::new(false),
        }
    }

    /// Drops all that stopped workers knew, since it may be about topics that are gone.
    pub fn forget_workers(&self) {
        self.workers.lock().clear();
        self.inquiries.close();
        self.trims.lock().clear();
        *self.read_back.lock() = None;
        self.is_trim_failing.store(false, Ordering::Relaxed);
        self.notices.set(Notices::default());
        self.observation.set(Observation::default());
        self.ends.set(Offsets::default());
        self.holds.retain(|reason| matches!(reason, HoldReason::Reference | HoldReason::TopicLost));
    }

    /// A stage that has been inside one call for longer than `limit`.
    pub fn stuck_stage(&self, limit: Duration) -> Option<&'static str> {
        self.workers.lock().iter().find(|worker| worker.silence() > limit).map(|worker| worker.stage)
    }

    /// It stays so through later outages: a sidecar that is not ready takes its producer out of service.
    pub fn is_ready(&self) -> bool {
        let workers = self.workers.lock();
        let is_working = |status: &WorkerStatus| status.is_member && status.restoring == 0;
        let is_ready = !workers.is_empty() && workers.iter().all(|worker| is_working(&worker.status.lock()));
        self.was_ready.fetch_or(is_ready, Ordering::Relaxed) || is_ready
    }

    pub fn note_ready(&self) {
        self.was_ready.store(true, Ordering::Relaxed);
    }

    /// Its topics and its stored state have accepted it.
    pub fn is_enrolled(&self) -> bool {
        self.was_enrolled.load(Ordering::Relaxed)
    }

    pub fn note_enrolled(&self) {
        self.was_enrolled.store(true, Ordering::Relaxed);
    }

    pub fn awaits_a_topic(&self) -> bool {
        let lacks_input = self.missing_input.lock().is_some();
        lacks_input || self.holds.all().iter().any(|holding| holding.hold.reason == HoldReason::TopicLost)
    }

    /// Its start is held by something other than its own work, and is unlikely to go on by itself.
    pub fn is_blocked(&self) -> bool {
        let (holds, now) = (self.holds.own(), Time::now());
        let is_lasting = |holding: &Holding| {
            holding.hold.reason != HoldReason::Restore && now.since(holding.since) > LASTING_HOLD
        };
        self.awaits_a_topic() || holds.iter().any(is_lasting)
    }

    pub fn view(&self) -> GateView {
        // A statement for each lock. In one expression all would be held together, which can deadlock a worker.
        let workers = self.workers.lock().clone();
        let contract_problem = self.contract_problem.lock().clone();
        let counts = self.counts.lock().clone();
        let memory = *self.memory.lock();
        let report = self.report.lock().clone();
        let references = self
            .references
            .lock()
            .iter()
            .map(|(name, (_, loaded))| (name.clone(), loaded.keys.len()))
            .collect();
        let shadow = self.shadow.as_ref().map(Shadowing::view);
        GateView {
            name: self.settings.name.clone(),
            is_ready: self.is_ready(),
            versions: self.rulebook.get().versions().clone(),
            contract_problem,
            counts,
            holds: self.holds.all(),
            is_trim_failing: self.is_trim_failing.load(Ordering::Relaxed),
            stages: STAGES.map(|stage| self.stage_view(stage, &workers)).into(),
            memory,
            dedupe_budget: self.budget.bytes(),
            references,
            report,
            shadow,
        }
    }

    fn stage_view(&self, stage: &'static str, workers: &[Arc<WorkerState>]) -> StageView {
        let (mut view, ends) = (StageView { stage, ..StageView::default() }, self.ends.get());
        for worker in workers.iter().filter(|worker| worker.stage == stage) {
            let status = worker.status.lock();
            for (input, position) in &status.positions {
                let end = ends.get(&(worker.topics[input.topic].clone(), input.partition));
                view.lag += end.map_or(0, |end| (end - position).max(0));
            }
            view.partitions += status.owned;
            view.restores += status.restores;
            view.commits += status.commits;
            view.aborts += status.aborts;
        }
        view
    }
}
