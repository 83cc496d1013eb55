//! One schedule: replicas, producers, time, and the faults that befall them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::broker::{CLAIMS, Topic};
use super::clients::{ModelClients, Shared};
use super::cluster::{Cluster, START};
use super::traffic::{RULEBOOKS, Sent};
use super::{Sabotage, Seen, model, traffic};
use crate::decode::{FixedSchemas, Format};
use crate::gate::{Counts, GateOptions, GateStage, Observation};
use crate::ids::model_disk::ModelDisk;
use crate::ledger::{Ledger, Party, Round};
use crate::rules::References;
use crate::stage::Stage;
use crate::stored;
use crate::stored::claim::Inputs;
use crate::stored::evidence::Run;
use crate::stored::notices::Notices;
use crate::stored::tally::Entry;
use crate::stored::{Stream, Trim};
use crate::value::{Checksum, HoldReason, Owned, Record, Time, TopicPartition};
use crate::worker::{Host, Intervals, Job, Now, ProducerNames, Renaming, Trail, Worker, WorkerStatus};

const TURNS: u32 = 700;
/// From one look at the inputs' ends to the next.
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

/// What the service's other threads would give the stages.
#[derive(Default)]
pub struct Surroundings {
    pub notices: Arc<Notices>,
    observation: Arc<Observation>,
    references: References,
    /// An index into [`RULEBOOKS`].
    rulebook: usize,
    /// When a gate last held for a restore.
    restoring_at: Cell<Option<Time>>,
}

pub struct ModelHost {
    cluster: Shared,
    around: Rc<RefCell<Surroundings>>,
    rulebook: usize,
    observed: Time,
    /// The books have taken the last read-back once they reach this position.
    booked_at: i64,
    stem: String,
}

impl ProducerNames for ModelHost {
    fn inherited(&mut self) -> Option<String> {
        let cluster = &mut *self.cluster.borrow_mut();
        cluster.last_names.get(&self.stem).cloned().filter(|_| !cluster.strikes(8, "name not inherited"))
    }

    fn rename(&mut self, _: Renaming, trail: Option<Trail>) -> String {
        let cluster = &mut *self.cluster.borrow_mut();
        cluster.trails.extend(trail);
        let serial = if cluster.sabotage == Some(Sabotage::KeepsItsId) { 0 } else { cluster.random.u64(..) };
        let name = format!("{}.{serial}", self.stem);
        cluster.last_names.insert(self.stem.clone(), name.clone());
        name
    }

    /// The model drops markers only on the claims.
    fn due(&mut self) -> Option<Renaming> {
        None
    }
}

impl Host<GateStage<FixedSchemas>> for ModelHost {
    fn names(&mut self) -> &mut dyn ProducerNames {
        self
    }

    fn between(&mut self, stage: &mut GateStage<FixedSchemas>, status: WorkerStatus) {
        let around = self.around.borrow();
        if std::mem::replace(&mut self.rulebook, around.rulebook) != around.rulebook {
            stage.set_rulebook(RULEBOOKS[around.rulebook].clone());
        }
        if std::mem::replace(&mut self.observed, around.observation.answered) != around.observation.answered {
            stage.observe(around.observation.clone());
        }
        stage.set_notices(around.notices.clone());
        stage.set_references(around.references.clone());
        let (cluster, memory) = (&mut *self.cluster.borrow_mut(), stage.memory());
        let is_held = |reason| status.holds.iter().any(|hold| hold.reason == reason);
        if is_held(HoldReason::Restore) {
            around.restoring_at.set(Some(cluster.now));
        }
        for (what, is_so) in [
            ("record waited", is_held(HoldReason::ReferenceGrace)),
            ("held for the disk", is_held(HoldReason::Disk)),
            ("ids on disk", memory.usage.disk_bytes > 0),
            ("started from its disk", stage.log_start().is_some()),
            ("rebuilt", memory.rebuilds > 0),
            ("filter dropped", memory.usage.unfiltered_to.is_some()),
        ] {
            if is_so {
                cluster.seen.insert(what, 1);
            }
        }
    }

    fn committed(&mut self, _: Counts, trims: Vec<Trim>) {
        self.cluster.borrow_mut().trims.extend(trims);
    }

    fn batch_bytes(&self) -> usize {
        1
    }
}

impl Host<Ledger> for ModelHost {
    fn names(&mut self) -> &mut dyn ProducerNames {
        self
    }

    /// The read-back, which under faults stops at any offset.
    fn between(&mut self, ledger: &mut Ledger, _: WorkerStatus) {
        let cluster = &mut *self.cluster.borrow_mut();
        let Some(request) = ledger
            .read_back_request()
            .filter(|request| request.is_awaited && request.position >= self.booked_at)
        else {
            return;
        };
        let clean = (Topic::Own(Stream::Clean), 0);
        let mut round = Round::new(&request, &[cluster.broker.extent(clean).end]);
        let stable = cluster.broker.last_stable_offset(clean);
        for (_, from) in Vec::from_iter(round.unfinished()).into_iter().filter(|(_, from)| *from <= stable) {
            let end = if cluster.chance(3) { cluster.random.i64(from..=stable) } else { stable };
            for (offset, record) in cluster.broker.records(clean, from..end, false) {
                let checksum = Checksum::of(record.key.as_deref(), record.value.as_deref());
                round.add(0, Run { offsets: offset..offset + 1, checksum });
            }
            round.reach(0, end);
        }
        let entry = stored::encode(&Entry::ReadBack(round.take(cluster.now)));
        let offset =
            cluster.broker.produce((Topic::Own(Stream::Tallies), 0), Owned::copy(&Record::of(&entry)));
        self.booked_at = offset + 1;
    }

    fn committed(&mut self, (): (), trims: Vec<Trim>) {
        self.cluster.borrow_mut().trims.extend(trims);
    }

    fn batch_bytes(&self) -> usize {
        1
    }
}

/// One stage of one replica.
struct Process<S> {
    worker: Option<Worker<S, ModelHost, ModelClients>>,
    job: Job,
    replica: usize,
    make: Box<dyn Fn(ModelDisk) -> S>,
    /// It does nothing until this time, as under SIGSTOP.
    paused_until: Time,
    disk: ModelDisk,
}

impl<S: Stage> Process<S>
where
    ModelHost: Host<S>,
{
    fn new(
        stage: &'static str,
        replica: usize,
        topics: Vec<String>,
        make: Box<dyn Fn(ModelDisk) -> S>,
    ) -> Process<S> {
        let interval = Duration::from_millis(if stage == "gate" { 60 } else { 500 });
        let job = Job {
            stage,
            topics,
            intervals: Intervals { commit: interval, backlog: interval, trickle: 3 * interval },
        };
        Process { worker: None, job, replica, make, paused_until: START, disk: ModelDisk::default() }
    }

    fn turn(&mut self, shared: &Shared, around: &Rc<RefCell<Surroundings>>, now: Now) {
        let mut cluster = shared.borrow_mut();
        if cluster.has_faults && now.wall < self.paused_until {
            return;
        }
        if cluster.strikes(600, "pause") {
            self.paused_until = now.wall + Duration::from_millis(cluster.random.u64(..14_000));
            return cluster.rebalance(self.job.stage);
        }
        let is_crash = cluster.chance(300);
        let steps = if cluster.has_faults { cluster.random.u8(..5) } else { 8 };
        super::disks::turn(&self.disk, is_crash, &mut cluster);
        drop(cluster);
        if let Some(worker) = self.worker.take_if(|_| is_crash) {
            shared.borrow_mut().note(worker.phase_name());
        }
        let worker = self.worker.get_or_insert_with(|| {
            let host = ModelHost {
                cluster: shared.clone(),
                around: around.clone(),
                rulebook: 0,
                observed: Time::MIN,
                booked_at: 0,
                stem: format!("{}.{}", self.job.stage, self.replica),
            };
            let clients = ModelClients { cluster: shared.clone(), last_writer: String::new() };
            Worker::new((self.make)(self.disk.clone()), host, clients, self.job.clone(), now).unwrap()
        });
        for step in 0..steps {
            if step > 1 && worker.phase_name() == "idle" {
                break;
            }
            worker.wait(now);
            worker.step(now);
        }
    }
}

pub struct World {
    pub cluster: Shared,
    pub around: Rc<RefCell<Surroundings>>,
    gates: Vec<Process<GateStage<FixedSchemas>>>,
    ledgers: Vec<Process<Ledger>>,
    started: Instant,
    reference_outage_until: Time,
    sent: Vec<Sent>,
}

pub fn options() -> GateOptions {
    GateOptions {
        inputs: vec![Topic::Input.name()],
        control_totals: None,
        replay: Topic::Own(Stream::Replay).name(),
        handover: None,
        format: Format::Json,
        max_record_size: 1000,
        dedupe_memory: usize::MAX.into(),
        workers: 2,
    }
}

impl World {
    pub fn new(cluster: Cluster, options: &GateOptions, replicas: usize) -> World {
        let gate = |replica| {
            let (topics, options) = (options.topics(), options.clone());
            let make = move |disk| {
                GateStage::new(
                    options.clone(),
                    RULEBOOKS[0].clone(),
                    FixedSchemas::default(),
                    Some(Arc::new(disk)),
                )
            };
            Process::new("gate", replica, topics, Box::new(make))
        };
        let ledger = |replica| {
            let make = |_| Ledger::new(RULEBOOKS[0].versions().newest().terms.clone(), Party::default());
            Process::new("ledger", replica, vec![Topic::Own(Stream::Tallies).name()], Box::new(make))
        };
        World {
            cluster: Rc::new(RefCell::new(cluster)),
            around: Rc::default(),
            gates: (0..replicas).map(gate).collect(),
            ledgers: (0..replicas.min(2)).map(ledger).collect(),
            started: Instant::now(),
            reference_outage_until: START,
            sent: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Seen, String> {
        for _ in 0..TURNS {
            self.disturb();
            let mut cluster = self.cluster.borrow_mut();
            if cluster.chance(6) {
                traffic::send_some(&mut self.sent, &mut cluster);
            }
            let millis = cluster.random.i64(0..200);
            drop(cluster);
            self.turn(millis);
        }
        self.cluster.borrow_mut().has_faults = false;
        for turn in 0..200 {
            // The model's disk is slow, so rebuilding the ids can take most of the usual 60 turns.
            let (now, restoring_at) = (self.cluster.borrow().now, self.around.borrow().restoring_at.get());
            if turn >= 60 && restoring_at.is_none_or(|at| now.since(at) > Duration::from_secs(30)) {
                break;
            }
            self.turn(1500);
        }
        let Cluster { broker, seen, .. } = &mut *self.cluster.borrow_mut();
        model::check(&self.sent, broker, seen)?;
        Ok(std::mem::take(seen))
    }

    pub fn disk(&self) -> &ModelDisk {
        &self.gates[0].disk
    }

    pub fn restart(&mut self) {
        self.gates.iter_mut().for_each(|process| process.worker = None);
    }

    fn disturb(&mut self) {
        let cluster = &mut *self.cluster.borrow_mut();
        let until = cluster.now + Duration::from_millis(cluster.random.u64(..30_000));
        let places = [(Topic::Input, 1), (Topic::Input, 2), CLAIMS, (Topic::Own(Stream::Positions), 0)];
        if cluster.strikes(700, "backlog") {
            cluster.starved = Some((places[cluster.random.usize(..2)], until));
        }
        if cluster.chance(300) {
            let place = places[cluster.random.usize(..places.len())];
            let until = cluster.now + until.since(cluster.now) / 4;
            cluster.deposed = Some((place, cluster.broker.extent(place).end, until));
        }
        if cluster.strikes(2000, "reference outage") {
            self.reference_outage_until = until;
        }
        if cluster.strikes(2000, "added partition") {
            cluster.input_partitions += 1;
            cluster.rebalance("gate");
        }
        for group in ["gate", "ledger"] {
            if cluster.strikes(100, "rebalance") {
                cluster.rebalance(group);
            }
        }
        if cluster.strikes(2000, "widened window") {
            self.around.borrow_mut().rulebook = 1;
        }
    }

    pub fn turn(&mut self, millis: i64) {
        self.cluster.borrow_mut().pass_time(millis);
        self.watch();
        let wall = self.cluster.borrow().now;
        let now = Now { wall, instant: self.started + wall.since(START) };
        self.gates.iter_mut().for_each(|process| process.turn(&self.cluster, &self.around, now));
        self.ledgers.iter_mut().for_each(|process| process.turn(&self.cluster, &self.around, now));
        let cluster = &mut *self.cluster.borrow_mut();
        if cluster.chance(10) {
            for Trim { stream, partition, before } in std::mem::take(&mut cluster.trims) {
                if stream == Stream::Claims {
                    cluster.note("ids trimmed");
                }
                cluster.broker.trim((Topic::Own(stream), partition), before);
            }
        }
    }

    fn watch(&mut self) {
        let (cluster, around) = (self.cluster.borrow(), &mut *self.around.borrow_mut());
        let is_out = cluster.has_faults && cluster.now < self.reference_outage_until;
        around.references = if is_out { References::default() } else { traffic::customers(cluster.now) };
        if cluster.now < around.observation.answered + WATCH_INTERVAL {
            return;
        }
        let end = |partition| match cluster.sabotage {
            Some(Sabotage::WatermarksAheadOfRecords) => 0,
            _ => cluster.broker.extent((Topic::Input, partition)).end,
        };
        let partitions = 0..cluster.input_partitions;
        around.observation = Arc::new(Observation {
            inputs: Inputs { as_of: cluster.now, topics: vec![(Topic::Input.name(), partitions.end)] },
            answered: cluster.now,
            // As in a quiet gate, whose writers rest.
            slack: Duration::from_secs(if cluster.has_faults { 0 } else { 18 }),
            ends: partitions
                .map(|partition| (TopicPartition { topic: 0, partition }, end(partition)))
                .collect(),
        });
    }
}
