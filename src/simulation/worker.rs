//! The protocol of the transactional loop, cut into steps between which anything may happen.

use std::collections::{BTreeMap, BTreeSet};

use super::Sabotage;
use super::broker::{Fetched, Place, Sending, Topic, TransactionId};
use super::world::Surroundings;
use crate::model::stage::{Lane, Recovery, Stage};

/// A consumer group: each partition's owner, and the generation of that assignment.
#[derive(Default)]
pub struct Group {
    pub generation: u64,
    /// With the generation since which it has been the owner.
    pub owners: BTreeMap<i32, (usize, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Idle,
    Reading,
    Flushed,
    Sealed,
    OffsetsSent,
}

#[derive(Clone, Copy)]
enum Track {
    Restoring { next: Option<i64>, target: Option<i64> },
    Reading { position: Option<i64>, committed: Option<i64> },
}

pub struct Worker<S> {
    pub stage: S,
    replica: usize,
    topic: Topic,
    generation: u64,
    /// With the generation since which each is owned.
    tracks: BTreeMap<i32, (u64, Track)>,
    phase: Phase,
    pub transaction: Option<TransactionId>,
}

fn lane(partition: i32) -> Lane {
    Lane { topic: 0, partition }
}

impl<S: Stage> Worker<S> {
    pub fn new(stage: S, replica: usize, topic: Topic) -> Worker<S> {
        Worker {
            stage,
            replica,
            topic,
            generation: 0,
            tracks: BTreeMap::new(),
            phase: Phase::Idle,
            transaction: None,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.phase == Phase::Idle
    }

    /// What a crash now would be called.
    pub fn crash(&self) -> &'static str {
        let is_restoring = self.tracks.values().any(|(_, track)| matches!(track, Track::Restoring { .. }));
        match self.phase {
            Phase::Idle if is_restoring => "crash while restoring",
            Phase::Idle => "crash after commit",
            Phase::Reading => "crash while reading",
            Phase::Flushed => "crash after flush",
            Phase::Sealed => "crash after seal",
            Phase::OffsetsSent => "crash after offsets",
        }
    }

    pub fn step(&mut self, group: &Group, around: &mut Surroundings) -> Result<(), String> {
        if self.is_idle() {
            self.answer(group);
        } else if self.transaction.is_some_and(|id| !around.broker.is_open(id)) || around.strikes(60, "abort")
        {
            self.abort(around);
            return Ok(());
        }
        if matches!(self.phase, Phase::Idle | Phase::Reading) {
            self.restore(around)?;
            if self.read(around)? {
                self.phase = Phase::Reading;
            }
            if self.is_idle() || around.has_faults && around.random.u8(..4) == 0 {
                return Ok(());
            }
        }
        let id = *self.transaction.get_or_insert_with(|| around.broker.begin());
        let (written, now) = (around.broker.written(id), around.now);
        let out = &mut Sending { broker: &mut around.broker, transaction: &mut self.transaction, now };
        match self.phase {
            Phase::Idle | Phase::Reading => {
                self.stage.flush(out);
                self.phase = Phase::Flushed;
            }
            Phase::Flushed => {
                self.stage.seal(&written, now, out);
                self.phase = Phase::Sealed;
            }
            Phase::Sealed
                if self.generation != group.generation && around.sabotage != Some(Sabotage::NoFencing) =>
            {
                around.note("zombie fenced");
                self.abort(around);
            }
            Phase::Sealed => self.phase = Phase::OffsetsSent,
            Phase::OffsetsSent => self.commit(id, around),
        }
        Ok(())
    }

    fn answer(&mut self, group: &Group) {
        if std::mem::replace(&mut self.generation, group.generation) == group.generation {
            return;
        }
        let owned = group.owners.iter().filter(|(_, (owner, _))| *owner == self.replica);
        let owned: BTreeSet<_> = owned.map(|(partition, (_, since))| (*partition, *since)).collect();
        for (partition, _) in
            self.tracks.extract_if(.., |partition, (since, _)| !owned.contains(&(*partition, *since)))
        {
            self.stage.revoke(lane(partition));
        }
        for (partition, since) in owned {
            self.tracks.entry(partition).or_insert_with(|| {
                self.stage.assign(lane(partition));
                (since, Track::Restoring { next: None, target: None })
            });
        }
    }

    fn restore_all(&mut self) {
        for (partition, (_, track)) in &mut self.tracks {
            self.stage.revoke(lane(*partition));
            self.stage.assign(lane(*partition));
            *track = Track::Restoring { next: None, target: None };
        }
    }

    fn restore(&mut self, around: &mut Surroundings) -> Result<(), String> {
        for (&partition, (_, track)) in &mut self.tracks {
            let (stream, state_partition) = self.stage.state_of(lane(partition));
            let place: Place = (Topic::Own(stream), state_partition);
            while let Track::Restoring { next, target } = track {
                let target = *target.get_or_insert(around.broker.high_watermark(place));
                match around.broker.fetch(place, *next) {
                    Fetched::Record(offset, record) if offset < target => {
                        let restored = self.stage.restore(lane(partition), offset, &record.record());
                        restored.map_err(|cause| format!("{place:?} at {offset}: {cause}"))?;
                        *next = Some(offset + 1);
                    }
                    Fetched::End(stable)
                        if stable < target && around.sabotage != Some(Sabotage::RestoreToStableOffset) =>
                    {
                        around.note("restore waited");
                        break;
                    }
                    Fetched::OutOfRange(_) => {
                        self.stage.revoke(lane(partition));
                        self.stage.assign(lane(partition));
                        *track = Track::Restoring { next: None, target: None };
                    }
                    Fetched::Record(..) | Fetched::End(_) => {
                        let position = self.stage.restored(lane(partition));
                        *track = Track::Reading { position, committed: position };
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns whether the stage has something to commit.
    fn read(&mut self, around: &mut Surroundings) -> Result<bool, String> {
        let (mut is_dirty, mut is_active, now) = (false, false, around.now);
        for (&partition, (_, track)) in &mut self.tracks {
            let Track::Reading { position, .. } = track else { continue };
            let (lane, place) = (lane(partition), (self.topic, partition));
            let most = if around.is_starved(place) { 0 } else { around.random.u8(1..24) };
            is_active = true;
            for _ in 0..most {
                let fetched = around.broker.fetch(place, *position);
                let out =
                    &mut Sending { broker: &mut around.broker, transaction: &mut self.transaction, now };
                let reached = match fetched {
                    Fetched::Record(offset, record)
                        if self.stage.accept(lane, offset, &record.record(), now, out).is_ok() =>
                    {
                        (*position, is_dirty) = (Some(offset + 1), true);
                        continue;
                    }
                    Fetched::Record(offset, _) | Fetched::End(offset) => offset,
                    // A zombie may find its records trimmed by the new owner. It holds until it hears of that.
                    Fetched::OutOfRange(earliest) => {
                        match self.stage.gap(lane, earliest..out.broker.high_watermark(place), out) {
                            Ok(_) => {
                                return Err(format!("{place:?} was trimmed too far, and the stage went on"));
                            }
                            Err(_) => break,
                        }
                    }
                };
                if Some(reached) > *position {
                    *position = Some(reached);
                    self.stage.reached(lane, reached);
                }
                break;
            }
        }
        let out = &mut Sending { broker: &mut around.broker, transaction: &mut self.transaction, now };
        Ok(is_active && self.stage.tick(now, out) || is_dirty)
    }

    fn commit(&mut self, id: TransactionId, around: &mut Surroundings) {
        (self.phase, self.transaction) = (Phase::Idle, None);
        let is_kept = around.strikes(80, "ambiguous commit, kept");
        if is_kept || around.strikes(80, "ambiguous commit, lost") {
            around.broker.end(id, is_kept);
            self.stage.aborted();
            return self.restore_all();
        }
        around.broker.end(id, true);
        for (_, track) in self.tracks.values_mut() {
            if let Track::Reading { position, committed } = track {
                *committed = *position;
            }
        }
        self.stage.committed(&around.broker.written(id), &mut around.trims);
    }

    fn abort(&mut self, around: &mut Surroundings) {
        self.phase = Phase::Idle;
        self.transaction.take().map(|id| around.broker.end(id, false));
        if self.stage.aborted() == Recovery::Restore {
            return self.restore_all();
        }
        for (_, track) in self.tracks.values_mut() {
            if let Track::Reading { position, committed } = track {
                *position = *committed;
            }
        }
    }
}
