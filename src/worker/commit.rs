//! Ends a worker's transaction one request at a time, and brings memory in line with whatever became of it.

use std::time::{Duration, Instant};

use super::cursor::Cursor;
use super::follower::Follower;
use super::{Clients, Failure, Group, Host, Now, Reader, Worker, Writer};
use crate::stage::{ADRIFT, AfterAbort, Stage};
use crate::stored::{BOOKMARK_KEY, Outbox, Written};
use crate::value::Record;

/// By then the coordinator has timed the transaction out, unless it was committed.
const MAX_RETRY_TIME: Duration = Duration::from_secs(30);
/// Waiting for as long as a transaction may last, we would time out together with a zombie that we wait for.
const MAX_CLAIM_WAIT: Duration = Duration::from_secs(3);
/// After so many in a row, each abort adds a pause. It uses up a transactional id, which the
/// brokers keep for a week.
const LASTING_FAILURES: u32 = 30;
const LASTING_PAUSE: Duration = Duration::from_secs(10);
/// Fewer do not end the row, since a ledger commits on its way back to the write that is refused.
const RECOVERY_COMMITS: u64 = 3;

/// What has been done in the open transaction.
pub enum Phase {
    /// None is open.
    Idle,
    /// The stage has taken something.
    Reading,
    /// Its claim is in the log at the offset `rank`, and waits for earlier claims of the same ids.
    Claimed { rank: i64, since: Instant },
    /// The brokers have its outputs.
    Published(Written),
    /// They have its state too.
    Stored(Written),
    /// The group has accepted its offsets, so nothing but a timeout can keep it from committing.
    Prepared(Written),
}

impl Phase {
    pub fn rank(&self) -> Option<i64> {
        match self {
            Phase::Claimed { rank, .. } => Some(*rank),
            _ => None,
        }
    }
}

/// How the last transaction ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Committed,
    Aborted,
}

impl<S: Stage, H: Host<S>, C: Clients> Worker<S, H, C> {
    #[cfg(test)]
    pub fn phase_name(&self) -> &'static str {
        match self.phase {
            Phase::Idle => "idle",
            Phase::Reading => "reading",
            Phase::Claimed { .. } => "claimed",
            Phase::Published(_) => "published",
            Phase::Stored(_) => "stored",
            Phase::Prepared(_) => "prepared",
        }
    }

    /// Kafka 4.3 and 4.4 drop a marker whose partition has no leader, and the producer's next marker then decides
    /// that transaction too. So if the log stays unsettled, and we know how ours ended, we end another the same way.
    pub(super) fn repeat_marker(&mut self, now: Now) -> Result<(), Failure> {
        let (Some(log), Some(ending), Some((writer, _))) = (S::LOG, self.last_ending, &mut self.writer)
        else {
            return Ok(());
        };
        let Some(follower) = &mut self.follower else { return Ok(()) };
        if !follower.take_stall(now.instant) {
            return Ok(());
        }
        // Only with a leader in place, since a failure from here on could turn a commit into an abort.
        self.clients.bookmark(log, 0)?;
        writer.send(log, Some(0), &Record { key: Some(BOOKMARK_KEY), ..Record::default() });
        let outcome = writer.flush().and_then(|written| match ending {
            // Giving up would leave it to be aborted. Two calls wait for as long as a transaction may last.
            Ending::Committed => writer
                .commit()
                .or_else(|failure| if failure.retriable { writer.commit() } else { Err(failure) })
                .map(|()| written),
            Ending::Aborted => writer.abort().map(|()| written),
        });
        // Its own marker can be dropped too, and whatever then ends it would also end our next claim.
        match outcome.as_ref().ok().and_then(|written| written.get(&(log, 0))) {
            Some(repeat) => follower.await_repeat(repeat.offsets().start),
            None => follower.await_end(),
        }
        outcome.map(drop).inspect_err(|failure| {
            self.log_failure("a transaction that repeats the last one's marker has failed", failure);
            self.writer = None;
            self.producer.may_have_aborted = true;
        })
    }

    pub(super) fn begin_commit(&mut self, now: Now) {
        self.rhythm.note_start(self.offsets_read(), now.instant);
        self.advance_commit(now);
    }

    pub(super) fn advance_commit(&mut self, now: Now) {
        let may_retry = !self.is_stopping && now.instant < self.rhythm.started() + MAX_RETRY_TIME;
        match (self.next_phase(now), &self.phase) {
            (Ok(phase), _) => self.phase = phase,
            (Err(failure), Phase::Stored(_) | Phase::Prepared(_)) if failure.retriable && may_retry => {}
            (Err(failure), Phase::Prepared(_)) => self.forget_outcome(&failure, now),
            (Err(failure), _) => self.abort(failure, now),
        }
    }

    fn next_phase(&mut self, now: Now) -> Result<Phase, Failure> {
        let positions = Vec::from_iter(self.positions());
        let (writer, _) = self.writer.as_mut().expect("a transaction keeps the writer that it began with");
        match &self.phase {
            Phase::Idle => return Ok(Phase::Idle),
            Phase::Reading => {
                let claimed = self.stage.claim(now.wall, writer);
                let must_wait =
                    claimed.map_err(|hold| Failure { reason: hold.reason, ..Failure::new(hold.detail) })?;
                if !must_wait {
                    self.stage.flush(now.wall, writer);
                }
                let written = writer.flush()?;
                let rank = S::LOG.and_then(|log| written.get(&(log, 0))).map(|claims| claims.offsets().start);
                if self.follower.as_ref().zip(rank).is_some_and(|(follower, rank)| follower.has_settled(rank))
                {
                    return Err(Failure::new("the ids log has been truncated or created anew"));
                }
                return match (must_wait, rank) {
                    (false, _) => Ok(Phase::Published(written)),
                    (true, Some(rank)) => Ok(Phase::Claimed { rank, since: now.instant }),
                    (true, None) => Err(Failure::new("the claim was not acknowledged")),
                };
            }
            Phase::Claimed { .. } if self.stage.is_claim_void() => {
                return Err(Failure::new(
                    "another replica has just passed one of its ids with other values, or ids of a new identity",
                ));
            }
            &Phase::Claimed { rank, since } => {
                let is_seen = self.follower.as_ref().is_some_and(|follower| follower.has_seen(rank));
                let rival = self.stage.rival(rank);
                if !is_seen || rival.is_some() {
                    let waited_out = now.instant > since + MAX_CLAIM_WAIT || self.is_stopping && is_seen;
                    if let Some(follower) = self.follower.as_mut().filter(|_| waited_out && !is_seen) {
                        follower.reconnect(&mut self.clients, now.instant);
                    }
                    return if waited_out {
                        Err(self.stalled(rank, rival))
                    } else {
                        Ok(Phase::Claimed { rank, since })
                    };
                }
            }
            Phase::Published(outputs) => {
                self.stage.seal(outputs, now.wall, writer);
                // The state must be on the brokers before the offsets are: see `restore`.
                return writer.flush().map(Phase::Stored);
            }
            Phase::Stored(written) => {
                let offsets = positions.iter().map(|(input, position)| {
                    let offset = position.filter(|position| *position != ADRIFT).unwrap_or(0);
                    (&*self.job.topics[input.topic], input.partition, offset)
                });
                // Without offsets, or without a generation, nothing would fence a zombie.
                let generation =
                    self.group.as_ref().and_then(Group::generation).filter(|_| !positions.is_empty());
                let generation =
                    generation.ok_or_else(|| Failure::new("this worker has no place in its group"))?;
                writer.send_offsets(&Vec::from_iter(offsets), generation)?;
                return Ok(Phase::Prepared(written.clone()));
            }
            Phase::Prepared(written) => {
                writer.commit()?;
                let claims = S::LOG.and_then(|log| written.get(&(log, 0)));
                if let Some((follower, claims)) = self.follower.as_mut().zip(claims) {
                    follower.await_offset(claims.offsets().end, now.instant);
                }
                self.producer.note_commit(written);
                if self.producer.commits >= RECOVERY_COMMITS {
                    self.aborts_in_a_row = 0;
                }
                let mut trims = Vec::new();
                let counts = self.stage.committed(written, &mut trims);
                self.host.committed(counts, trims);
                self.cursors.values_mut().for_each(Cursor::note_commit);
                self.rhythm.note_end(now.instant);
                self.last_ending = Some(Ending::Committed);
                self.has_just_ended = true;
                self.status.commits += 1;
                self.setback = None;
                return Ok(Phase::Idle);
            }
        }
        self.stage.flush(now.wall, writer);
        writer.flush().map(Phase::Published)
    }

    fn stalled(&self, rank: i64, rival: Option<i64>) -> Failure {
        let log = S::LOG.map(|log| self.clients.topic(log)).unwrap_or_default();
        Failure::new(match rival {
            Some(rival) => {
                format!("the claim at {log}:0:{rival} names the same ids, and its fate is not known")
            }
            None => format!("{log} cannot be read up to this replica's claim at offset {rank}"),
        })
    }

    /// No commit was asked for, so the transaction is void even if the abort fails.
    pub(super) fn abort(&mut self, cause: Failure, now: Now) {
        self.log_failure("a transaction is aborted", &cause);
        match self.stage.aborted() {
            AfterAbort::Undone => {
                for (input, cursor) in self.cursors.iter_mut() {
                    self.reader.stop(input);
                    *cursor = Cursor::new(input, self.stage.resume(input));
                    // During the pause, or else the next transaction would begin without these records.
                    cursor.regulate(&mut self.reader, usize::MAX, now.instant);
                }
            }
            AfterAbort::Restore => self.restore_all(),
        }
        self.writer.take_if(|(writer, _)| writer.abort().is_err());
        self.last_ending = Some(Ending::Aborted);
        self.give_up(&cause, now);
    }

    /// It may have been committed after all. The next writer settles that, and the stored state tells.
    fn forget_outcome(&mut self, cause: &Failure, now: Now) {
        self.log_failure("a commit has no known outcome, so the state is read again", cause);
        self.stage.aborted();
        self.restore_all();
        self.writer = None;
        self.last_ending = None;
        self.producer.note_unknown_outcome();
        self.give_up(cause, now);
    }

    fn give_up(&mut self, cause: &Failure, now: Now) {
        self.follower.iter_mut().for_each(Follower::await_end);
        self.phase = Phase::Idle;
        self.producer.may_have_aborted = true;
        self.status.aborts += 1;
        self.rhythm.note_end(now.instant);
        self.back_off(cause, now);
        self.aborts_in_a_row += 1;
        if let Some(setback) = self.setback.as_mut().filter(|_| self.aborts_in_a_row > LASTING_FAILURES) {
            setback.retry_at += LASTING_PAUSE;
        }
    }

    /// Tells enough to find the transaction in the brokers' logs.
    fn log_failure(&self, what: &str, cause: &Failure) {
        let span = |topic: &str, partition, offsets| format!("{topic}:{partition}:{offsets:?}");
        let mut read = Vec::new();
        for (input, cursor) in self.cursors.iter() {
            let offsets = cursor.uncommitted();
            read.extend(offsets.map(|offsets| span(&self.job.topics[input.topic], input.partition, offsets)));
        }
        let mut written = Vec::new();
        if let Phase::Published(places) | Phase::Stored(places) | Phase::Prepared(places) = &self.phase {
            for ((stream, partition), placed) in places {
                written.push(span(&self.clients.topic(*stream), *partition, placed.offsets()));
            }
        }
        let (read, written) = (read.join(" "), written.join(" "));
        tracing::warn!(reason = %cause, read, written, claim = self.phase.rank(), "{what}");
    }
}
