//! What the transactional loop and a stage expect of each other.
//!
//! The loop calls, for each transaction: any number of [`Stage::accept`] and [`Stage::tick`], then
//! [`Stage::flush`] and [`Stage::seal`], then [`Stage::committed`]. At any point it may instead call
//! [`Stage::aborted`] and offer the same records again.

use std::collections::BTreeMap;
use std::ops::Range;

pub use super::lanes::{Lane, Lanes};
use super::stored::Unreadable;
use super::{Hold, Record, Time};

/// A topic of one gate, by its role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stream {
    Clean,
    Quarantine,
    /// Period statuses, for billing.
    Status,
    /// Judged records and marks on their way from the screen to a shard.
    Handover,
    /// The screen's state. One compacted partition.
    Positions,
    /// The shards' state, with the partitions of [`Stream::Handover`].
    Ids,
    /// All that the ledger reads, in one order.
    Tallies,
    /// The ledger's state. One partition.
    Books,
    /// What every replica must know, as the latest value by key. One compacted partition.
    Board,
    Decisions,
    Replay,
}

impl Stream {
    pub const ALL: [Stream; 11] = [
        Stream::Clean,
        Stream::Quarantine,
        Stream::Status,
        Stream::Handover,
        Stream::Positions,
        Stream::Ids,
        Stream::Tallies,
        Stream::Books,
        Stream::Board,
        Stream::Decisions,
        Stream::Replay,
    ];
}

/// The position of a lane whose partition has shrunk. It stays beyond the end however the partition
/// fills again, since the old offset would then stand for other records.
pub const ADRIFT: i64 = i64::MAX / 2;

/// The open transaction. A write that fails aborts it, so a stage never sees an error.
pub trait Outbox {
    /// Without a partition, the key chooses one as in Java's client.
    fn send(&mut self, stream: Stream, partition: Option<i32>, record: &Record<'_>);
}

/// The largest value that a stage may write to one of the gate's own topics, apart from the hand-over.
pub const MAX_STORED_BYTES: usize = 900_000;

/// The offsets that the open transaction has written so far. Other writers' records may lie between.
pub type Written = BTreeMap<(Stream, i32), Range<i64>>;

/// Records before `before` are no longer needed by anyone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trim {
    pub stream: Stream,
    pub partition: i32,
    pub before: i64,
}

/// What a stage needs after an abort.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Its memory is as it was after the last commit.
    Undone,
    /// Its lanes must be revoked, assigned and restored again.
    Restore,
}

/// One step of the pipeline. It does no I/O and reads no clock.
pub trait Stage {
    /// What a committed transaction adds to the metrics.
    type Counts;

    /// Where the state of `lane` is stored.
    fn state_of(&self, lane: Lane) -> (Stream, i32);

    /// Starts `lane` with empty state. [`Stage::restore`] follows for each committed state record.
    fn assign(&mut self, lane: Lane);

    /// Reads a record of the lane's state partition, which it may share with other lanes.
    fn restore(&mut self, lane: Lane, offset: i64, record: &Record<'_>) -> Result<(), Unreadable>;

    /// Asked before more state is read, so that a takeover cannot exhaust the process.
    fn room_to_restore(&self) -> Result<(), Hold> {
        Ok(())
    }

    /// Does a short part of what [`Stage::restored`] would do at once. Returns whether more may be left.
    fn settle(&mut self, _: Lane) -> bool {
        false
    }

    /// Ends the restore. Returns the offset to read from, or `None` if the lane has no stored state.
    fn restored(&mut self, lane: Lane) -> Option<i64>;

    /// Forgets `lane`. No transaction is open.
    fn revoke(&mut self, lane: Lane);

    /// Takes the lane's next record. On a hold it has sent and changed nothing of that record.
    fn accept(
        &mut self,
        lane: Lane,
        offset: i64,
        record: &Record<'_>,
        now: Time,
        out: &mut impl Outbox,
    ) -> Result<(), Hold>;

    /// Says that the lane has nothing to accept below `position`. Transaction markers and aborted
    /// records make offsets skip.
    fn reached(&mut self, _lane: Lane, _position: i64) {}

    /// The lane's position is outside `extent`, the partition's offsets: records were deleted unread, or
    /// the partition has shrunk. Returns where to go on. After a hold it is asked again.
    fn gap(&mut self, lane: Lane, extent: Range<i64>, out: &mut impl Outbox) -> Result<i64, Hold>;

    /// Does what time alone brings about. Returns whether anything now awaits a commit.
    fn tick(&mut self, now: Time, out: &mut impl Outbox) -> bool;

    /// Stands in for [`Stage::tick`] while no lane is restored.
    fn tidy(&mut self, _now: Time) {}

    /// What would hold the next record of any lane, so that it shows while none is waiting.
    fn barrier(&self) -> Option<&Hold> {
        None
    }

    /// Sends all that is still buffered for consumers.
    fn flush(&mut self, _out: &mut impl Outbox) {}

    /// Sends the stage's state, with its positions, and whatever must name the offsets `written`.
    fn seal(&mut self, written: &Written, now: Time, out: &mut impl Outbox);

    /// Makes the transaction's changes permanent, and adds to `trims` what they made obsolete.
    fn committed(&mut self, written: &Written, trims: &mut Vec<Trim>) -> Self::Counts;

    fn aborted(&mut self) -> Recovery;
}
