//! The transactional loop that drives every stage.
//!
//! The group is answered only between transactions, so a transaction is built under one assignment
//! and sends its offsets under that one's generation. If the group has moved on, it is aborted.

mod commit;
mod restore;
mod rhythm;
mod track;

use std::time::{Duration, Instant};

use self::restore::Restorer;
use self::rhythm::Rhythm;
use self::track::{Intake, Track};
use super::bookmark;
use super::cluster::Cluster;
use super::member::{Change, Member};
use super::reader::{Event, Pace, Reader};
use super::writer::{Failure, Writer};
use crate::model::stage::{Lane, Lanes, Stage, Trim};
use crate::model::{HeaderBuffer, Hold, HoldReason, Time};
use crate::settings::GateSettings;

const IDLE_PATIENCE: Duration = Duration::from_millis(200);
const RESTORE_PATIENCE: Duration = Duration::from_millis(5);
/// For all held lanes together.
const PARKED_BYTES: usize = 24 << 20;
const RETRIES_PER_TURN: usize = 512;

/// What a worker is to do.
pub struct Job {
    /// `screen`, `admit` or `ledger`, which names the group.
    pub stage: &'static str,
    /// Tells it from the stage's other workers in all replicas, and stays the same across restarts.
    pub worker: String,
    pub topics: Vec<String>,
    /// The least time from one commit to the next.
    pub commit_interval: Duration,
    /// The least time between commits while there is a backlog, when fewer transactions matter more than latency.
    pub backlog_interval: Duration,
}

/// How a worker is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// It has a place in its group, if perhaps no partition.
    pub is_member: bool,
    pub owned: usize,
    /// Of the owned lanes.
    pub restoring: usize,
    /// The offset below which all is committed, for each lane where that is known.
    pub positions: Vec<(Lane, i64)>,
    pub holds: Vec<Hold>,
    pub restores: u64,
    pub commits: u64,
    pub aborts: u64,
}

/// The process around a worker.
pub trait Host<S: Stage> {
    /// Called often. A worker that stops calling is stuck. Returns whether to go on.
    fn beat(&mut self) -> bool;

    /// Called between transactions, to give the stage what has changed around it.
    fn between(&mut self, stage: &mut S, status: Status);

    fn committed(&mut self, counts: S::Counts, trims: Vec<Trim>);

    /// The largest batch that all of the stage's outputs take.
    fn batch_bytes(&self) -> usize;
}

pub struct Worker<S, H> {
    stage: S,
    host: H,
    job: Job,
    gate: GateSettings,
    cluster: Cluster,
    tracks: Lanes<Track>,
    restorer: Restorer,
    events: Vec<(Lane, Event)>,
    headers: HeaderBuffer,
    reader: Reader,
    member: Member,
    /// Whether the stage has done anything since the last commit.
    is_dirty: bool,
    rhythm: Rhythm,
    /// Why the last transaction failed, and how many have in a row.
    setback: Option<(Hold, u32)>,
    /// Only its counters are kept up to date.
    status: Status,
}

impl<S: Stage, H: Host<S>> Worker<S, H> {
    pub fn new(stage: S, host: H, job: Job, gate: &GateSettings, cluster: &Cluster) -> anyhow::Result<Self> {
        Ok(Worker {
            reader: Reader::new(cluster.connection(), &job.topics, Pace::Steady)?,
            member: Member::join(cluster.connection(), &(gate.prefix() + job.stage), &job.topics)?,
            rhythm: Rhythm::new(job.commit_interval, job.backlog_interval, Instant::now()),
            stage,
            host,
            job,
            gate: gate.clone(),
            cluster: cluster.clone(),
            tracks: Lanes::default(),
            restorer: Restorer::default(),
            events: Vec::new(),
            headers: HeaderBuffer::default(),
            is_dirty: false,
            setback: None,
            status: Status::default(),
        })
    }

    /// Works until the host says to stop, commits what it has, and leaves the group.
    pub fn run(mut self) -> anyhow::Result<()> {
        let name = format!("{}.{}", self.job.stage, self.job.worker);
        self.host.between(&mut self.stage, Status::default());
        while self.host.beat() {
            let batch_bytes = self.host.batch_bytes();
            let mut writer = Writer::new(self.cluster.connection(), &self.gate, &name, batch_bytes)?;
            if let Err(failure) = self.work_with(&mut writer, batch_bytes) {
                self.back_off(&failure);
            }
        }
        Ok(())
    }

    /// Returns when the writer must be replaced, or the worker stops. No transaction is then open in the stage.
    fn work_with(&mut self, writer: &mut Writer, batch_bytes: usize) -> Result<(), Failure> {
        while let Err(failure) = writer.init() {
            if !failure.retriable || !self.host.beat() {
                return Err(failure);
            }
            self.back_off(&failure);
        }
        loop {
            let goes_on = self.host.beat();
            if !self.is_dirty {
                if !goes_on || self.host.batch_bytes() != batch_bytes {
                    return Ok(());
                }
                if writer.is_spent() {
                    tracing::info!("a request may still be on its way, so the producer takes a new epoch");
                    return Ok(());
                }
                self.between_transactions();
                if self.start_restores(writer)? {
                    continue;
                }
            }
            let has_backlog = self.turn(writer);
            let now = Instant::now();
            if self.is_dirty && (!goes_on || writer.has_failed() || now >= self.rhythm.due(has_backlog)) {
                let outcome = self.end_transaction(writer);
                self.rhythm.note_commit(now, Instant::now());
                outcome?;
            }
        }
    }

    fn between_transactions(&mut self) {
        for change in self.member.poll() {
            tracing::debug!(?change, "the group has rebalanced");
            match change {
                Change::Revoked(lanes) => lanes.into_iter().for_each(|lane| self.release(lane)),
                Change::Assigned(lanes) => lanes.into_iter().for_each(|lane| self.take_over(lane)),
                Change::Rejoined => self.restore_all(),
            }
        }
        let restoring = self.restorer.lanes().count();
        let lane_holds = self.tracks.values().filter_map(Track::hold).chain(self.stage.barrier()).cloned();
        let setback = self.setback.as_ref().map(|(hold, _)| hold.clone());
        let status = Status {
            is_member: self.member.generation().is_some(),
            owned: self.tracks.values().count() + restoring,
            restoring,
            positions: self.tracks.iter().filter_map(|(lane, track)| Some((lane, track.position?))).collect(),
            holds: setback.into_iter().chain(self.restorer.hold()).chain(lane_holds).collect(),
            ..self.status
        };
        self.host.between(&mut self.stage, status);
    }

    fn take_over(&mut self, lane: Lane) {
        self.release(lane);
        self.restorer.add(lane, &mut self.stage);
    }

    fn release(&mut self, lane: Lane) {
        let was_restoring = self.restorer.lanes().any(|other| other == lane);
        if self.tracks.remove(lane).is_some() || was_restoring {
            self.reader.stop(lane);
            self.restorer.remove(lane);
            self.stage.revoke(lane);
        }
    }

    /// Forgets all that is in memory, and reads it back from Kafka.
    fn restore_all(&mut self) {
        let lanes: Vec<_> = self.tracks.iter().map(|(lane, _)| lane).chain(self.restorer.lanes()).collect();
        lanes.iter().for_each(|lane| self.release(*lane));
        lanes.iter().for_each(|lane| self.take_over(*lane));
    }

    /// Reads a batch and gives it to the stage. Returns whether more is ready.
    fn turn(&mut self, writer: &mut Writer) -> bool {
        let is_restoring_now = self.restore();
        let room = PARKED_BYTES / self.tracks.values().count().max(1);
        self.tracks.values_mut().for_each(|track| track.regulate(&mut self.reader, room));
        let patience = if is_restoring_now { Duration::ZERO } else { self.patience() };
        let has_backlog = self.reader.poll(patience, &mut self.events);
        let mut intake = Intake {
            stage: &mut self.stage,
            out: writer,
            cluster: &self.cluster,
            topics: &self.job.topics,
            now: Time::now(),
            took: false,
        };
        self.tracks.values_mut().for_each(|track| track.retry(RETRIES_PER_TURN, &mut intake));
        for (lane, event) in self.events.drain(..) {
            if let Some(track) = self.tracks.get_mut(lane) {
                track.receive(event, &mut self.headers, &mut intake);
            }
        }
        self.is_dirty |= intake.took;
        if self.tracks.values().next().is_some() {
            self.is_dirty |= self.stage.tick(Time::now(), writer);
        } else {
            self.setback = None;
            self.stage.tidy(Time::now());
        }
        writer.serve(Duration::ZERO);
        has_backlog || self.tracks.values().any(Track::has_backlog)
    }

    /// Returns whether it has used a transaction.
    fn start_restores(&mut self, writer: &mut Writer) -> Result<bool, Failure> {
        let due = self.restorer.due(Instant::now());
        if due.is_empty() {
            return Ok(false);
        }
        let bookmarks = bookmark::write(writer, &due)?;
        self.host.beat();
        writer.abort()?;
        for (state, offsets) in bookmarks {
            let started = self.restorer.start(state, offsets.start, self.cluster.connection(), &self.gate);
            started.map_err(|error| Failure::new(format!("{error:#}")))?;
        }
        Ok(true)
    }

    fn restore(&mut self) -> bool {
        let mut done = Vec::new();
        let has_more = self.restorer.step(&mut self.stage, &self.gate, &mut done);
        for lane in done {
            let position = self.stage.restored(lane);
            tracing::info!(
                topic = self.job.topics[lane.topic],
                partition = lane.partition,
                position,
                "took over"
            );
            self.tracks.insert(lane, Track::new(lane, position));
            self.status.restores += 1;
        }
        has_more
    }

    /// How long the reader may wait before something else is due.
    fn patience(&self) -> Duration {
        let now = Instant::now();
        let commit = self.is_dirty.then(|| self.rhythm.due(false));
        let due = self.tracks.values().filter_map(|track| track.due(now)).chain(commit).min();
        let longest = if self.restorer.is_idle() { IDLE_PATIENCE } else { RESTORE_PATIENCE };
        // The reader counts whole milliseconds, and would spin for the last of them.
        let until =
            |due: Instant| if due <= now { Duration::ZERO } else { due - now + Duration::from_millis(1) };
        due.map_or(longest, |due| until(due).min(longest))
    }

    /// Pauses after a failure, longer for each in a row, and keeps answering the group.
    fn back_off(&mut self, failure: &Failure) {
        let in_a_row = self.setback.as_ref().map_or(0, |(_, count)| count + 1);
        let reason = if failure.is_refusal { HoldReason::Output } else { HoldReason::Broker };
        tracing::debug!(%failure, "a transaction has failed");
        self.setback = Some((Hold::new(reason, failure.message.clone()), in_a_row));
        for _ in 0..1 << in_a_row.min(6) {
            self.between_transactions();
            if !self.host.beat() {
                return;
            }
            std::thread::sleep(Duration::from_millis(30));
        }
    }
}
