//! Ends a worker's transaction, and brings memory in line with whatever became of it.

use std::time::{Duration, Instant};

use rdkafka::{Offset, TopicPartitionList};

use super::super::writer::{Failure, Writer};
use super::{Host, Worker};
use crate::model::Time;
use crate::model::stage::{ADRIFT, Recovery, Stage, Written};

/// By then the coordinator has timed the transaction out, unless it was committed.
const MAX_RETRY_TIME: Duration = Duration::from_secs(30);

impl<S: Stage, H: Host<S>> Worker<S, H> {
    /// An error means that `writer` must be replaced.
    pub(super) fn end_transaction(&mut self, writer: &mut Writer) -> Result<(), Failure> {
        self.is_dirty = false;
        let written = match self.prepare(writer) {
            Ok(written) => written,
            Err(failure) => return self.abort(writer, failure),
        };
        if let Err(failure) = self.persist(|_| writer.commit()) {
            // It may have been committed after all. The next writer settles that, and the stored state tells.
            tracing::warn!(%failure, "a commit has no known outcome, so the state is read again");
            self.status.aborts += 1;
            self.stage.aborted();
            self.restore_all();
            return Err(failure);
        }
        self.tracks.values_mut().for_each(|track| track.committed = track.position);
        let mut trims = Vec::new();
        let counts = self.stage.committed(&written, &mut trims);
        self.host.committed(counts, trims);
        self.status.commits += 1;
        self.setback = None;
        Ok(())
    }

    fn prepare(&mut self, writer: &mut Writer) -> Result<Written, Failure> {
        self.stage.flush(writer);
        let outputs = writer.flush()?;
        self.host.beat();
        self.stage.seal(&outputs, Time::now(), writer);
        // The state must be on the brokers before the offsets are: see `restore`.
        let written = writer.flush()?;
        let mut offsets = TopicPartitionList::new();
        for (lane, track) in self.tracks.iter() {
            let offset = Offset::Offset(track.position.filter(|position| *position != ADRIFT).unwrap_or(0));
            let added = offsets.add_partition_offset(&self.job.topics[lane.topic], lane.partition, offset);
            added.map_err(|error| Failure::new(error.to_string()))?;
        }
        // Without offsets, or without a generation, nothing would fence a zombie.
        self.persist(|worker| match worker.member.generation().filter(|_| offsets.count() > 0) {
            Some(generation) => writer.send_offsets(&offsets, generation),
            None => Err(Failure::new("this worker has no place in its group")),
        })?;
        Ok(written)
    }

    /// No commit was asked for, so the transaction is void even if the abort fails.
    fn abort(&mut self, writer: &mut Writer, cause: Failure) -> Result<(), Failure> {
        self.status.aborts += 1;
        match self.stage.aborted() {
            Recovery::Undone => self.tracks.values_mut().for_each(|track| track.rewind(&mut self.reader)),
            Recovery::Restore => self.restore_all(),
        }
        self.host.beat();
        if writer.abort().is_err() {
            return Err(cause);
        }
        self.back_off(&cause);
        Ok(())
    }

    fn persist(&mut self, mut call: impl FnMut(&Self) -> Result<(), Failure>) -> Result<(), Failure> {
        let began = Instant::now();
        loop {
            let goes_on = self.host.beat();
            match call(self) {
                Err(failure) if failure.retriable && goes_on && began.elapsed() < MAX_RETRY_TIME => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                outcome => return outcome,
            }
        }
    }
}
