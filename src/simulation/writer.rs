//! The loop's transactional producer, over the model cluster.

use super::Sabotage;
use super::broker::{CLAIMS, Topic};
use super::clients::Shared;
use super::cluster::Cluster;
use crate::stored;
use crate::stored::claim::{Claim, IdEntry};
use crate::stored::evidence::Run;
use crate::stored::{Outbox, Position, Stream, WaitingOffsets, Written, is_bookmark};
use crate::value::{Checksum, EventId, Owned, Record, Time};
use crate::worker::{Failure, Writer};

pub struct ModelWriter {
    cluster: Shared,
    name: String,
    epoch: u32,
    written: Written,
    is_resting: bool,
    /// The open transaction's first request to commit went unanswered.
    has_asked: bool,
}

impl ModelWriter {
    pub fn new(cluster: Shared, name: &str) -> ModelWriter {
        ModelWriter {
            cluster,
            name: name.into(),
            epoch: 0,
            written: Written::new(),
            is_resting: false,
            has_asked: false,
        }
    }

    fn wake(&mut self) {
        if std::mem::take(&mut self.is_resting) {
            let cluster = &mut *self.cluster.borrow_mut();
            cluster.note("writer rested");
            self.epoch = cluster.broker.fence(&self.name);
        }
    }

    fn check_epoch(&self) -> Result<(), Failure> {
        self.cluster.borrow().is_current(&self.name, self.epoch).then_some(()).ok_or(Failure::new("fenced"))
    }

    /// A transaction that repeats a lost marker is spared all but delay: if it fails too, no client can help.
    fn strikes(&self, one_in: u32, fault: &'static str) -> bool {
        let cluster = &mut *self.cluster.borrow_mut();
        !cluster.lost_markers.contains_key(&self.name) && cluster.strikes(one_in, fault)
    }

    fn end(&mut self, commit: bool) {
        self.cluster.borrow_mut().end(&self.name, commit);
        self.written.clear();
        self.has_asked = false;
    }

    /// Returns whether the record is still to be sent.
    fn tamper(&self, stream: Stream, record: &mut Owned, sabotage: Option<Sabotage>) -> bool {
        match (sabotage, stream) {
            (Some(Sabotage::KeysDoNotQueue), Stream::Clean | Stream::Quarantine) => {
                record.key.iter_mut().for_each(|key| key.truncate(key.len() - size_of::<i64>()));
            }
            (Some(Sabotage::ForgetsWaitingOffsets), Stream::Positions) => {
                let position: Position = stored::decode(record.value.as_ref().unwrap()).unwrap();
                record.value =
                    Some(stored::encode(&Position { waiting: WaitingOffsets::default(), ..position }));
            }
            (Some(Sabotage::TrimsLongLivedIds), Stream::Claims) => {
                return !self.written.contains_key(&(stream, 0));
            }
            _ => {}
        }
        true
    }
}

fn claimed_ids(record: &Record<'_>) -> Vec<EventId> {
    let entries = Claim::read(record).map_or(&[][..], |(_, entries)| entries);
    entries.iter().map(|entry| IdEntry::from_bytes(entry).id).collect()
}

fn collides(producer: &str, claim: &Record<'_>, cluster: &Cluster) -> bool {
    let ids = claimed_ids(claim);
    let mut others = cluster.broker.open_records(CLAIMS).filter(|(other, _)| *other != producer);
    others.any(|(_, other)| claimed_ids(&other.record()).iter().any(|id| ids.contains(id)))
}

impl Outbox for ModelWriter {
    fn send(&mut self, stream: Stream, partition: Option<i32>, record: &Record<'_>) {
        self.wake();
        let cluster = &mut *self.cluster.borrow_mut();
        let mut copy = Owned::copy(record);
        if !cluster.is_current(&self.name, self.epoch) || !self.tamper(stream, &mut copy, cluster.sabotage) {
            return;
        }
        if stream == Stream::Claims && !is_bookmark(record) {
            assert!(!cluster.lost_markers.contains_key(&self.name), "one marker would end two transactions");
            if collides(&self.name, record, cluster) {
                cluster.note("claims collided");
            }
        }
        if copy.timestamp == Time(0) {
            copy.timestamp = cluster.now;
        }
        let (partition, checksum) =
            (partition.unwrap_or(0), Checksum::of(copy.key.as_deref(), copy.value.as_deref()));
        let offset = cluster.broker.produce_in_transaction(
            &self.name,
            (Topic::Own(stream), partition),
            copy,
            cluster.now,
        );
        Run { offsets: offset..offset + 1, checksum }
            .append(&mut self.written.entry((stream, partition)).or_default().0);
    }
}

impl Writer for ModelWriter {
    type Generation = (String, u32);

    fn init(&mut self) -> Result<(), Failure> {
        let cluster = &mut *self.cluster.borrow_mut();
        cluster.write_late(&self.name);
        self.epoch = cluster.broker.fence(&self.name);
        Ok(())
    }

    fn producer_id(&self) -> Option<i64> {
        Some(0)
    }

    fn rest(&mut self) {
        assert!(self.written.is_empty(), "a transaction is open");
        assert!(!self.is_spent(), "a writer that rests forgets that it is spent");
        self.is_resting = true;
    }

    fn has_failed(&mut self) -> bool {
        !self.written.is_empty() && self.check_epoch().is_err()
    }

    fn is_spent(&self) -> bool {
        let cluster = self.cluster.borrow();
        cluster.spent.contains(&(self.name.clone(), self.epoch))
            && cluster.sabotage != Some(Sabotage::KeepsItsEpoch)
    }

    fn flush(&mut self) -> Result<Written, Failure> {
        self.wake();
        self.check_epoch()?;
        let refusing = self.cluster.borrow().refusing;
        if self.strikes(80, "write refused") || self.written.keys().any(|(to, _)| Some(*to) == refusing) {
            Err(Failure::new("refused"))
        } else {
            Ok(self.written.clone())
        }
    }

    fn send_offsets(
        &mut self,
        _: &[(&str, i32, i64)],
        (group, generation): &(String, u32),
    ) -> Result<(), Failure> {
        self.check_epoch()?;
        let cluster = &mut *self.cluster.borrow_mut();
        if cluster.groups[group].generation != *generation && cluster.sabotage != Some(Sabotage::NoFencing) {
            cluster.note("zombie fenced");
            return Err(Failure::new("the generation is over"));
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.check_epoch()?;
        if !self.has_asked && self.cluster.borrow_mut().strikes(40, "late request") {
            self.cluster.borrow_mut().late_commits.push((self.name.clone(), self.epoch));
            self.cluster.borrow_mut().spent.insert((self.name.clone(), self.epoch));
            self.has_asked = true;
            return Err(Failure { retriable: true, ..Failure::new("no answer") });
        }
        if self.strikes(80, "ambiguous commit, lost") {
            return Err(Failure::new("no answer"));
        }
        let is_unanswered = self.strikes(80, "ambiguous commit, kept");
        self.end(true);
        if is_unanswered { Err(Failure::new("no answer")) } else { Ok(()) }
    }

    fn abort(&mut self) -> Result<(), Failure> {
        self.check_epoch()?;
        self.end(false);
        Ok(())
    }
}
