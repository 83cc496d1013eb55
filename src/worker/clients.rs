//! What the loop needs of Kafka. The `kafka` module provides it for real, and the simulation as a model.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::stored::{Outbox, Stream, Written};
use crate::value::{HoldReason, Record, Time, TopicPartition};

/// Both clocks, read together. Timers use the one that cannot be set back.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall: Time,
    pub instant: Instant,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The same call may yet succeed.
    pub retriable: bool,
    /// What the worker is then held for.
    pub reason: HoldReason,
    pub message: String,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Failure { retriable: false, reason: HoldReason::Broker, message: message.into() }
    }
}

/// Makes one gate's clients, and asks the questions that need none.
pub trait Clients {
    type Reader: Reader;
    type Group: Group;
    type Writer: Writer<Generation = <Self::Group as Group>::Generation>;

    fn topic(&self, stream: Stream) -> String;

    /// [`TopicPartition::topic`] counts among `topics`.
    fn reader(&mut self, topics: &[String], mode: ReadMode) -> Result<Self::Reader, Failure>;

    fn join(&mut self, group: &str, topics: &[String]) -> Result<Self::Group, Failure>;

    /// `name` completes the transactional id.
    fn writer(&mut self, name: &str, batch_bytes: usize) -> Result<Self::Writer, Failure>;

    /// Writes a bookmark outside any transaction, and returns its offset. All that was written earlier lies before it.
    fn bookmark(&mut self, stream: Stream, partition: i32) -> Result<i64, Failure>;

    /// The offsets that a partition holds. A deposed leader may report an end that is too early.
    fn extent(&mut self, topic: &str, partition: i32) -> Result<Range<i64>, Failure>;

    /// The [digest](Record::digest) of the last committed record among `offsets`, if there is one.
    fn last_digest(
        &mut self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
    ) -> Result<Option<u64>, Failure>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadMode {
    /// Committed records, for as long as they come.
    Follow,
    /// Committed records, by a reader that stops at the end and should learn of it soon.
    Restore,
    /// The records of open and aborted transactions too.
    Uncommitted,
}

pub enum Event<'a> {
    Record(i64, Record<'a>),
    /// Nothing more can be read for now. This offset is past any transaction markers.
    End(i64),
    /// The offsets of a batch that cannot be inflated within the limit. Fetching goes on after it.
    TooLarge(Range<i64>),
    /// The offset to read is not in the partition, and fetching has stopped. It may be left over from an
    /// earlier start.
    OutOfRange,
    /// Fetching has failed, and may go on beyond records that it could not read. Start again.
    Trouble(String),
}

pub trait Reader {
    /// Reads from `offset`, or from the first record. Nothing that was fetched earlier is returned after this.
    fn start(&mut self, partition: TopicPartition, offset: Option<i64>);

    fn stop(&mut self, partition: TopicPartition);

    /// Lets records wait at the brokers for up to `round`, so that they come together.
    fn gather(&mut self, _round: Option<Duration>) {}

    /// Makes events ready for [`Reader::next`], waiting up to `patience` if there are none. News from the group
    /// ends that wait too.
    /// Returns whether more is waiting behind them.
    fn fetch(&mut self, patience: Duration) -> bool;

    /// In each partition's order, and never the same offset twice.
    fn next(&mut self) -> Option<(TopicPartition, Event<'_>)>;
}

#[derive(Debug)]
pub enum Change {
    Assigned(Vec<TopicPartition>),
    Revoked(Vec<TopicPartition>),
    /// The group had forgotten us, so others may have owned our partitions meanwhile.
    Rejoined,
}

pub trait Group {
    type Generation;

    /// Answers the group. The caller must act on the changes before it uses the generation again.
    fn poll(&mut self) -> Vec<Change>;

    /// The one that made the last change that [`Group::poll`] returned.
    fn generation(&self) -> Option<&Self::Generation>;
}

/// A transactional producer. Its first write begins a transaction.
pub trait Writer: Outbox {
    type Generation;

    /// Fences earlier writers of this name, and ends the transaction that they left open.
    fn init(&mut self) -> Result<(), Failure>;

    /// The one that the brokers last gave it, where that can be told.
    fn producer_id(&self) -> Option<i64>;

    /// Between transactions, lets go of its threads and connections. The next transaction has a new epoch.
    fn rest(&mut self);

    /// Takes in the brokers' answers. Returns whether the open transaction can only be aborted.
    fn has_failed(&mut self) -> bool;

    /// Whether a request of an earlier transaction could pass for part of the next, so that only a new writer is safe.
    fn is_spent(&self) -> bool;

    /// Waits until the brokers have all that was sent, and returns where it lies.
    fn flush(&mut self) -> Result<Written, Failure>;

    /// Fails unless `generation` is still the group's, which is what fences a zombie.
    fn send_offsets(
        &mut self,
        offsets: &[(&str, i32, i64)],
        generation: &Self::Generation,
    ) -> Result<(), Failure>;

    /// After a retriable failure the commit goes on in the background: call this again, never `abort`.
    fn commit(&mut self) -> Result<(), Failure>;

    /// If this fails, the writer must be replaced.
    fn abort(&mut self) -> Result<(), Failure>;
}
