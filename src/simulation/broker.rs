//! As much of Kafka's logs as the promises rest on: transactions, their markers, epochs and trimming.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use crate::stored::Stream;
use crate::value::{Owned, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Input,
    Own(Stream),
}

impl Topic {
    pub fn name(self) -> String {
        match self {
            Topic::Input => "raw".into(),
            Topic::Own(stream) => format!("{stream:?}"),
        }
    }

    pub fn named(name: &str) -> Topic {
        Stream::ALL.map(Topic::Own).into_iter().find(|topic| topic.name() == name).unwrap_or(Topic::Input)
    }
}

pub type Place = (Topic, i32);

pub const CLAIMS: Place = (Topic::Own(Stream::Claims), 0);

#[derive(Default)]
struct Log {
    start: i64,
    /// `None` is a transaction marker. The flag says that the record is aborted.
    slots: Vec<Option<(Rc<Owned>, bool)>>,
    /// By producer, the offsets that its next marker decides.
    open: BTreeMap<String, Vec<i64>>,
    /// The producer that has aborted since any other began. As on a broker at its worst, its next abort hides nothing.
    misindexed: Option<String>,
}

#[derive(Default)]
pub struct Producer {
    pub epoch: u32,
    /// When the open transaction began, and where it has written.
    pub transaction: Option<(Time, BTreeSet<Place>)>,
}

#[derive(Default)]
pub struct Broker {
    logs: BTreeMap<Place, Log>,
    pub producers: BTreeMap<String, Producer>,
}

impl Broker {
    pub fn produce(&mut self, place: Place, record: Owned) -> i64 {
        let log = self.logs.entry(place).or_default();
        log.slots.push(Some((Rc::new(record), false)));
        log.slots.len() as i64 - 1
    }

    pub fn produce_in_transaction(&mut self, producer: &str, place: Place, record: Owned, now: Time) -> i64 {
        let transaction = &mut self.producers.entry(producer.into()).or_default().transaction;
        transaction.get_or_insert((now, BTreeSet::new())).1.insert(place);
        let offset = self.produce(place, record);
        let log = self.logs.entry(place).or_default();
        log.misindexed.take_if(|other| other != producer);
        log.open.entry(producer.into()).or_default().push(offset);
        offset
    }

    /// Ends the open transaction, if there is one. No marker reaches `dropped`.
    pub fn end(&mut self, producer: &str, commit: bool, dropped: Option<Place>) {
        let transaction = self.producers.entry(producer.into()).or_default().transaction.take();
        for place in
            transaction.into_iter().flat_map(|(_, places)| places).filter(|place| Some(*place) != dropped)
        {
            self.write_marker(producer, place, commit);
        }
    }

    /// Aborts the open transaction, and returns the new epoch.
    pub fn fence(&mut self, producer: &str) -> u32 {
        self.end(producer, false, None);
        let epoch = &mut self.producers.entry(producer.into()).or_default().epoch;
        *epoch += 1;
        *epoch
    }

    pub fn write_marker(&mut self, producer: &str, place: Place, commit: bool) {
        let log = self.logs.entry(place).or_default();
        let is_hidden = !commit && log.misindexed.as_deref() != Some(producer);
        for offset in log.open.remove(producer).unwrap_or_default() {
            log.slots[offset as usize].as_mut().unwrap().1 = is_hidden;
        }
        if !commit {
            log.misindexed = Some(producer.into());
        }
        log.slots.push(None);
    }

    pub fn open_records(&self, place: Place) -> impl Iterator<Item = (&str, &Owned)> {
        self.logs.get(&place).into_iter().flat_map(|log| {
            log.open.iter().flat_map(move |(producer, offsets)| {
                offsets
                    .iter()
                    .map(move |offset| (&**producer, &*log.slots[*offset as usize].as_ref().unwrap().0))
            })
        })
    }

    pub fn extent(&self, place: Place) -> Range<i64> {
        self.logs.get(&place).map_or(0..0, |log| log.start..log.slots.len() as i64)
    }

    pub fn last_stable_offset(&self, place: Place) -> i64 {
        let first_open =
            self.logs.get(&place).and_then(|log| log.open.values().map(|offsets| offsets[0]).min());
        first_open.unwrap_or(self.extent(place).end)
    }

    pub fn records(
        &self,
        place: Place,
        offsets: Range<i64>,
        with_aborted: bool,
    ) -> impl Iterator<Item = (i64, Rc<Owned>)> {
        let log = self.logs.get(&place);
        offsets.filter_map(move |offset| {
            let (record, is_aborted) = log?.slots[offset as usize].as_ref()?;
            (with_aborted || !is_aborted).then(|| (offset, record.clone()))
        })
    }

    pub fn committed(&self, stream: Stream) -> Vec<(i64, Rc<Owned>)> {
        let place = (Topic::Own(stream), 0);
        self.records(place, self.extent(place).start..self.last_stable_offset(place), false).collect()
    }

    pub fn truncate(&mut self, place: Place, end: usize) {
        self.logs.entry(place).or_default().slots.truncate(end);
    }

    pub fn trim(&mut self, place: Place, before: i64) {
        let log = self.logs.entry(place).or_default();
        log.start = log.start.max(before);
    }
}
