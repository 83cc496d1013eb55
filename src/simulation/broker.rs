//! As much of Kafka as the promises rest on: logs, transactions and their markers, and trimming.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::model::stage::{Outbox, Stream, Trim, Written};
use crate::model::{Owned, Record, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Input,
    Own(Stream),
}

pub type Place = (Topic, i32);

pub type TransactionId = usize;

#[derive(Default)]
struct Transaction {
    /// Whether it was committed, once it has ended.
    outcome: Option<bool>,
    written: Written,
}

#[derive(Default)]
struct Log {
    start: i64,
    /// `None` is a transaction marker.
    slots: Vec<Option<(Rc<Owned>, Option<TransactionId>)>>,
}

pub enum Fetched {
    Record(i64, Rc<Owned>),
    /// The last stable offset.
    End(i64),
    OutOfRange(i64),
}

#[derive(Default)]
pub struct Broker {
    logs: BTreeMap<Place, Log>,
    transactions: Vec<Transaction>,
}

impl Broker {
    pub fn produce(&mut self, place: Place, record: Owned) -> i64 {
        self.append(place, Some((Rc::new(record), None)))
    }

    fn append(&mut self, place: Place, slot: Option<(Rc<Owned>, Option<TransactionId>)>) -> i64 {
        let log = self.logs.entry(place).or_default();
        log.slots.push(slot);
        log.slots.len() as i64 - 1
    }

    pub fn begin(&mut self) -> TransactionId {
        self.transactions.push(Transaction::default());
        self.transactions.len() - 1
    }

    pub fn is_open(&self, id: TransactionId) -> bool {
        self.transactions[id].outcome.is_none()
    }

    pub fn written(&self, id: TransactionId) -> Written {
        self.transactions[id].written.clone()
    }

    /// Returns whether it is committed. One that has timed out no longer can be.
    pub fn end(&mut self, id: TransactionId, commit: bool) -> bool {
        if self.is_open(id) {
            self.transactions[id].outcome = Some(commit);
            for (stream, partition) in self.written(id).into_keys() {
                self.append((Topic::Own(stream), partition), None);
            }
        }
        self.transactions[id].outcome == Some(true)
    }

    pub fn high_watermark(&self, place: Place) -> i64 {
        self.logs.get(&place).map_or(0, |log| log.slots.len() as i64)
    }

    /// The first committed record from `offset` on, or from the beginning.
    pub fn fetch(&self, place: Place, offset: Option<i64>) -> Fetched {
        let Some(log) = self.logs.get(&place) else { return Fetched::End(0) };
        let from = offset.unwrap_or(log.start);
        if from < log.start {
            return Fetched::OutOfRange(log.start);
        }
        for (offset, slot) in (from..).zip(&log.slots[from as usize..]) {
            let Some((record, transaction)) = slot else { continue };
            match transaction.map_or(Some(true), |id| self.transactions[id].outcome) {
                Some(true) => return Fetched::Record(offset, record.clone()),
                Some(false) => {}
                None => return Fetched::End(offset),
            }
        }
        Fetched::End(log.slots.len() as i64)
    }

    pub fn committed(&self, stream: Stream) -> Vec<(i64, Rc<Owned>)> {
        self.committed_in(stream, 0)
    }

    pub fn committed_in(&self, stream: Stream, partition: i32) -> Vec<(i64, Rc<Owned>)> {
        let (mut records, mut next) = (Vec::new(), None);
        while let Fetched::Record(offset, record) = self.fetch((Topic::Own(stream), partition), next) {
            records.push((offset, record));
            next = Some(offset + 1);
        }
        records
    }

    pub fn trim(&mut self, Trim { stream, partition, before }: Trim) {
        let log = self.logs.entry((Topic::Own(stream), partition)).or_default();
        log.start = log.start.max(before);
    }
}

/// Writes into a transaction, which it begins if need be.
pub struct Sending<'a> {
    pub broker: &'a mut Broker,
    pub transaction: &'a mut Option<TransactionId>,
    pub now: Time,
}

impl Outbox for Sending<'_> {
    fn send(&mut self, stream: Stream, partition: Option<i32>, record: &Record<'_>) {
        let id = *self.transaction.get_or_insert_with(|| self.broker.begin());
        // The producer of a transaction that has timed out is fenced.
        if !self.broker.is_open(id) {
            return;
        }
        let kept = Owned {
            key: record.key.map(<[u8]>::to_vec),
            value: record.value.map(<[u8]>::to_vec),
            timestamp: if record.timestamp == Time(0) { self.now } else { record.timestamp },
            headers: record.headers.into(),
        };
        let partition = partition.unwrap_or(0);
        let offset = self.broker.append((Topic::Own(stream), partition), Some((Rc::new(kept), Some(id))));
        let written =
            self.broker.transactions[id].written.entry((stream, partition)).or_insert(offset..offset);
        written.end = offset + 1;
    }
}
