//! Keeps a worker's stage up to date, and takes in what it reports.

use std::sync::Arc;

use super::gate::{Gate, WorkerState};
use super::producer_names::Names;
use crate::contract::Contract;
use crate::gate::{Counts, GateStage, Observation};
use crate::kafka::BATCH_BYTES;
use crate::ledger::{Ledger, Party};
use crate::registry::SchemaCache;
use crate::rules::{References, Rulebook};
use crate::stage::Stage;
use crate::stored::Trim;
use crate::stored::notices::Notices;
use crate::worker::{Host, ProducerNames, WorkerStatus};

pub fn party_of(contract: &Contract) -> Party {
    Party { contract: contract.id.clone(), owner: contract.owner.clone().unwrap_or_default() }
}

/// What a stage has been given.
#[derive(Default)]
pub struct Seen {
    rulebook: Option<Arc<Rulebook>>,
    notices: Option<Arc<Notices>>,
    observation: Option<Arc<Observation>>,
}

pub trait Hosted: Stage {
    fn refresh(&mut self, gate: &Gate, seen: &mut Seen);

    fn answer(&self, _: &Gate, _: &WorkerStatus) {}

    fn count(_: Self::Counts, _: &Gate) {}

    fn batch_bytes(_: &Gate) -> usize {
        BATCH_BYTES
    }
}

impl Hosted for GateStage<SchemaCache> {
    fn refresh(&mut self, gate: &Gate, seen: &mut Seen) {
        if let Some(rulebook) = gate.rulebook.news(&mut seen.rulebook) {
            self.set_rulebook(rulebook);
        }
        if let Some(notices) = gate.notices.news(&mut seen.notices) {
            self.set_notices(notices);
        }
        if let Some(observation) = gate.observation.news(&mut seen.observation) {
            self.observe(observation);
        }
        // Keys of other columns than the contract in force reads would all seem unknown.
        let is_read = |shape| seen.rulebook.iter().any(|rulebook| rulebook.references().contains(shape));
        let mut references = References::default();
        for (shape, reference) in gate.references.lock().values().filter(|(shape, _)| is_read(shape)) {
            references.set(&shape.name, reference.clone());
        }
        self.set_references(references);
        self.set_limits(*gate.limits.get());
        *gate.memory.lock() = self.memory();
        if let Some(shadow) = &gate.shadow {
            self.tap(shadow.candidate().is_some()).into_iter().for_each(|traffic| shadow.offer(traffic));
        }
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
    fn answer(&self, gate: &Gate, status: &WorkerStatus) {
        gate.inquiries.answer(self, status.positions.first().map(|(_, position)| *position));
    }

    fn refresh(&mut self, gate: &Gate, seen: &mut Seen) {
        if let Some(rulebook) = gate.rulebook.news(&mut seen.rulebook) {
            let contract = rulebook.versions().newest();
            self.set_terms(contract.terms.clone(), party_of(contract));
        }
        *gate.read_back.lock() = self.read_back_request();
    }
}

pub struct StageHost {
    gate: Arc<Gate>,
    state: Arc<WorkerState>,
    names: Names,
    seen: Seen,
}

impl StageHost {
    pub fn new(gate: Arc<Gate>, state: Arc<WorkerState>, names: Names) -> StageHost {
        StageHost { gate, state, names, seen: Seen::default() }
    }
}

impl<S: Hosted> Host<S> for StageHost {
    fn names(&mut self) -> &mut dyn ProducerNames {
        &mut self.names
    }

    fn between(&mut self, stage: &mut S, mut status: WorkerStatus) {
        stage.refresh(&self.gate, &mut self.seen);
        stage.answer(&self.gate, &status);
        self.gate.holds.set(self.state.stage, status.holds.drain(..));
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
