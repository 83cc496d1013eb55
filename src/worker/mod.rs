//! The transactional loop that drives the gate and the ledger. It reads no clock, and reaches Kafka only
//! through [`Clients`], so the simulation runs this very code.
//!
//! The group is answered only between transactions, so a transaction is built under one assignment
//! and sends its offsets under that one's generation. If the group has moved on, it is aborted.

mod clients;
mod commit;
mod cursor;
mod follower;
mod producer;
mod restore;
mod rhythm;

use std::time::{Duration, Instant};

pub use self::clients::{Change, Clients, Event, Failure, Group, Now, ReadMode, Reader, Writer};
use self::commit::{Ending, Phase};
use self::cursor::{Cursor, Intake};
use self::follower::Follower;
use self::producer::Producer;
pub use self::producer::{ProducerNames, Renaming, Trail};
use self::restore::Restorer;
pub use self::rhythm::Intervals;
use self::rhythm::{Load, Rhythm};
use crate::stage::Stage;
use crate::stored::Trim;
use crate::value::{Hold, PartitionMap, TopicPartition};

const IDLE_PATIENCE: Duration = Duration::from_millis(200);
/// A record, the group or the host ends this wait at once. Only news from the log is later for it.
const LULL_PATIENCE: Duration = Duration::from_secs(1);
const BUSY_PATIENCE: Duration = Duration::from_millis(5);
/// The pause after a failure doubles from this, six times at most.
const FIRST_PAUSE: Duration = Duration::from_millis(30);
/// For all held partitions together.
const PARKED_BYTES: usize = 16 << 20;

/// What a worker is to do.
#[derive(Clone)]
pub struct Job {
    /// `gate` or `ledger`, which names the group.
    pub stage: &'static str,
    pub topics: Vec<String>,
    pub intervals: Intervals,
}

/// How a worker is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkerStatus {
    /// It has a place in its group, if perhaps no partition.
    pub is_member: bool,
    pub owned: usize,
    /// Of the owned partitions.
    pub restoring: usize,
    /// The offset below which all is committed, for each partition where that is known.
    pub positions: Vec<(TopicPartition, i64)>,
    pub holds: Vec<Hold>,
    pub restores: u64,
    pub commits: u64,
    pub aborts: u64,
}

/// The process around a worker.
pub trait Host<S: Stage> {
    fn names(&mut self) -> &mut dyn ProducerNames;

    /// Called between transactions, to give the stage what has changed around it.
    fn between(&mut self, stage: &mut S, status: WorkerStatus);

    fn committed(&mut self, counts: S::Counts, trims: Vec<Trim>);

    /// The largest batch that all of the stage's outputs take.
    fn batch_bytes(&self) -> usize;
}

/// Call [`Worker::wait`] and [`Worker::step`] in turn. Dropping it leaves the group.
pub struct Worker<S, H, C: Clients> {
    stage: S,
    host: H,
    clients: C,
    job: Job,
    phase: Phase,
    /// `None` if that is not known.
    last_ending: Option<Ending>,
    cursors: PartitionMap<Cursor>,
    restorer: Restorer<C::Reader>,
    follower: Option<Follower<C::Reader>>,
    reader: C::Reader,
    producer: Producer,
    /// With the batch size that it was made for.
    writer: Option<(C::Writer, usize)>,
    /// `None` until the follower has caught up, since partitions would stand still with us until then.
    group: Option<C::Group>,
    rhythm: Rhythm,
    has_backlog: bool,
    /// The group and the host have not been heard since the last transaction.
    has_just_ended: bool,
    is_stopping: bool,
    setback: Option<Setback>,
    /// Unlike a setback, this outlasts a restore.
    aborts_in_a_row: u32,
    /// Only its counters are kept up to date.
    status: WorkerStatus,
}

/// Why the last transaction failed.
struct Setback {
    hold: Hold,
    in_a_row: u32,
    retry_at: Instant,
}

impl<S: Stage, H: Host<S>, C: Clients> Worker<S, H, C> {
    pub fn new(mut stage: S, mut host: H, mut clients: C, job: Job, now: Now) -> Result<Self, Failure> {
        host.between(&mut stage, WorkerStatus::default());
        Ok(Worker {
            reader: clients.reader(&job.topics, ReadMode::Follow)?,
            follower: S::LOG.map(|log| Follower::new(log, stage.log_start(), &mut clients)).transpose()?,
            producer: Producer::new(host.names()),
            rhythm: Rhythm::new(job.intervals, now.instant),
            stage,
            host,
            clients,
            job,
            phase: Phase::Idle,
            last_ending: None,
            cursors: PartitionMap::default(),
            restorer: Restorer::default(),
            writer: None,
            group: None,
            has_backlog: false,
            has_just_ended: false,
            is_stopping: false,
            setback: None,
            aborts_in_a_row: 0,
            status: WorkerStatus::default(),
        })
    }

    /// Asks it to commit what it has. Returns whether it has, and can be dropped.
    pub fn stop(&mut self) -> bool {
        self.is_stopping = true;
        matches!(self.phase, Phase::Idle)
    }

    /// Fetches, and blocks until there is something to do. The time for the next step is read after this,
    /// so that no record is seen before it was fetched.
    ///
    /// Returns how long the caller should sleep, when there is nothing to fetch.
    pub fn wait(&mut self, now: Now) -> Duration {
        if self.writer.is_none() && !self.is_paused(now.instant) {
            return Duration::ZERO;
        }
        let rank = self.phase.rank();
        let mut is_busy = self.follower.as_mut().is_some_and(|follower| follower.fetch(rank));
        if !matches!(self.phase, Phase::Idle | Phase::Reading) {
            return Duration::ZERO;
        }
        if !self.may_claim() {
            return Duration::ZERO;
        }
        if self.is_paused(now.instant) {
            return if is_busy { Duration::ZERO } else { BUSY_PATIENCE };
        }
        is_busy |= self.restorer.fetch() | std::mem::take(&mut self.has_just_ended);
        let patience = if is_busy { Duration::ZERO } else { self.patience(now.instant) };
        self.reader.gather(self.rhythm.round(now.instant));
        self.has_backlog = self.reader.fetch(patience);
        Duration::ZERO
    }

    /// Does the next piece of work. Other workers and the brokers may act between any two.
    pub fn step(&mut self, now: Now) {
        if let Some(follower) = &mut self.follower {
            follower.follow(self.phase.rank(), &mut self.stage, &mut self.clients, now.instant);
        }
        match self.phase {
            Phase::Reading | Phase::Claimed { .. } if !self.is_caught_up() => {
                self.abort(Failure::new("the ids log must be read anew"), now)
            }
            Phase::Idle => self.between_transactions(now),
            Phase::Reading => self.read(now),
            _ => self.advance_commit(now),
        }
    }

    fn between_transactions(&mut self, now: Now) {
        if !self.is_caught_up() && self.group.take().is_some() {
            tracing::warn!("this replica leaves its group until it has caught up with the ids log");
            Vec::from_iter(self.owned()).into_iter().for_each(|input| self.release(input));
        }
        self.answer_group();
        self.report(now.instant);
        if self.is_paused(now.instant) || self.is_stopping {
            return self.stage.tidy(now.wall);
        }
        // Not before the last claim is settled, as its marker may have to be repeated. A spent writer is left for
        // `connect` to replace, which waits for its late writes.
        if self.rhythm.is_sparse(now.instant) && self.may_claim() {
            self.writer
                .iter_mut()
                .filter(|(writer, _)| !writer.is_spent())
                .for_each(|(writer, _)| writer.rest());
        }
        match self.connect(now).and_then(|()| self.repeat_marker(now)).and_then(|()| self.renew_name()) {
            Ok(()) if self.may_claim() => self.read(now),
            Ok(()) => self.stage.tidy(now.wall),
            Err(failure) => self.back_off(&failure, now),
        }
    }

    fn may_claim(&self) -> bool {
        self.follower.as_ref().is_none_or(Follower::may_claim)
    }

    fn is_caught_up(&self) -> bool {
        self.follower.as_ref().is_none_or(Follower::is_caught_up)
    }

    fn is_paused(&self, now: Instant) -> bool {
        self.setback.as_ref().is_some_and(|setback| now < setback.retry_at)
    }

    /// Makes sure of a writer that can begin a transaction, a place in the group, and a reader for restores.
    fn connect(&mut self, now: Now) -> Result<(), Failure> {
        self.renew_epoch()?;
        if self.group.is_none() && self.is_caught_up() {
            self.group = Some(self.clients.join(self.job.stage, &self.job.topics)?);
        }
        self.restorer.start_due::<S>(&mut self.clients, now.instant)
    }

    fn answer_group(&mut self) {
        for change in self.group.as_mut().map(Group::poll).unwrap_or_default() {
            tracing::debug!(?change, "the group has rebalanced");
            match change {
                Change::Revoked(inputs) => inputs.into_iter().for_each(|input| self.release(input)),
                Change::Assigned(inputs) => inputs.into_iter().for_each(|input| self.take_over(input)),
                Change::Rejoined => self.restore_all(),
            }
        }
    }

    fn report(&mut self, now: Instant) {
        let restoring = self.restorer.inputs().count();
        let mut holds = Vec::from_iter(self.setback.as_ref().map(|setback| setback.hold.clone()));
        holds.extend(self.follower.as_ref().and_then(|follower| follower.hold(now)));
        holds.extend(self.restorer.hold());
        holds.extend(self.cursors.values().filter_map(Cursor::hold).cloned());
        holds.extend(self.stage.holds());
        let status = WorkerStatus {
            is_member: self.group.as_ref().is_some_and(|group| group.generation().is_some()),
            owned: self.cursors.values().count() + restoring,
            restoring,
            positions: self.positions().filter_map(|(input, position)| Some((input, position?))).collect(),
            holds,
            ..self.status
        };
        self.host.between(&mut self.stage, status);
    }

    /// For each owned partition, the offset below which the stage is done with everything.
    fn positions(&self) -> impl Iterator<Item = (TopicPartition, Option<i64>)> {
        self.cursors
            .iter()
            .map(|(input, cursor)| (input, self.stage.oldest_waiting(input).or(cursor.position())))
    }

    fn take_over(&mut self, input: TopicPartition) {
        self.release(input);
        self.restorer.add(input, &mut self.stage);
    }

    fn release(&mut self, input: TopicPartition) {
        if self.cursors.remove(input).is_some() | self.restorer.remove(input) {
            self.reader.stop(input);
            self.stage.revoke(input);
        }
    }

    /// Forgets the state of every owned partition, and reads it back from Kafka.
    fn restore_all(&mut self) {
        for input in Vec::from_iter(self.owned()) {
            self.take_over(input);
        }
    }

    fn owned(&self) -> impl Iterator<Item = TopicPartition> {
        self.cursors.iter().map(|(input, _)| input).chain(self.restorer.inputs())
    }

    /// Gives the stage what has been fetched, and starts the commit once it is due.
    fn read(&mut self, now: Now) {
        self.finish_restores(now);
        let Some((writer, _)) = self.writer.as_mut().filter(|_| self.cursors.values().next().is_some())
        else {
            self.setback = None;
            return self.stage.tidy(now.wall);
        };
        // First, so that a backlog cannot fill every transaction ahead of records that have waited.
        let has_ticked = self.stage.tick(now.wall, writer);
        let (stage, clients, topics) = (&mut self.stage, &mut self.clients, &self.job.topics[..]);
        let mut intake = Intake { stage, out: &mut *writer, clients, topics, now, took: false };
        for cursor in self.cursors.values_mut() {
            cursor.retry(&mut intake);
        }
        while !intake.stage.is_full()
            && let Some((input, event)) = self.reader.next()
        {
            if let Some(cursor) = self.cursors.get_mut(input) {
                cursor.receive(event, &mut intake);
            }
        }
        if has_ticked || intake.took {
            self.phase = Phase::Reading;
        }
        let room = PARKED_BYTES / self.cursors.values().count();
        for cursor in self.cursors.values_mut() {
            cursor.regulate(&mut self.reader, room, now.instant);
        }
        let has_backlog = self.has_backlog || self.cursors.values().any(Cursor::has_backlog);
        let has_failed = writer.has_failed();
        let due = self.rhythm.due(if has_backlog { Load::Backlog } else { self.load() }, now.instant);
        let is_due = now.instant >= due || self.stage.is_full() || self.is_stopping;
        if (has_failed || is_due) && matches!(self.phase, Phase::Reading) {
            self.begin_commit(now);
        }
    }

    /// By the open transaction.
    fn offsets_read(&self) -> u64 {
        let read = self.cursors.values().filter_map(Cursor::uncommitted);
        read.fold(0, |sum, offsets| sum.saturating_add(offsets.end.abs_diff(offsets.start)))
    }

    fn load(&self) -> Load {
        if self.offsets_read() > 0 { Load::Records } else { Load::Nothing }
    }

    fn finish_restores(&mut self, now: Now) {
        for input in self.restorer.step(&mut self.stage, &self.clients, now.instant) {
            let position = self.stage.resume(input);
            let topic = &self.job.topics[input.topic];
            tracing::info!(topic, partition = input.partition, position, "took over");
            self.cursors.insert(input, Cursor::new(input, position));
            self.status.restores += 1;
        }
    }

    /// How long the reader may wait before something else is due.
    fn patience(&self, now: Instant) -> Duration {
        let only_follows = S::LOG.is_some() && self.cursors.values().next().is_none();
        let is_calm = self.rhythm.is_lulled(now) || self.rhythm.round(now).is_some();
        let longest = match self.restorer.is_idle() {
            true if is_calm && !only_follows => LULL_PATIENCE,
            true => IDLE_PATIENCE,
            false => BUSY_PATIENCE,
        };
        let commit = matches!(self.phase, Phase::Reading).then(|| self.rhythm.due(self.load(), now));
        let stage = self.stage.patience().map(|patience| now + patience);
        let due = self.cursors.values().filter_map(|cursor| cursor.due(now)).chain(commit).chain(stage).min();
        match due {
            Some(due) if due <= now => Duration::ZERO,
            Some(due) => longest.min(due - now),
            None => longest,
        }
    }

    /// Pauses after a failure, longer for each in a row. The group is still answered.
    fn back_off(&mut self, failure: &Failure, now: Now) {
        let in_a_row = self.setback.as_ref().map_or(0, |setback| setback.in_a_row + 1);
        let retry_at = now.instant + FIRST_PAUSE * (1 << in_a_row.min(6));
        self.setback =
            Some(Setback { hold: Hold::new(failure.reason, failure.message.clone()), in_a_row, retry_at });
    }
}
