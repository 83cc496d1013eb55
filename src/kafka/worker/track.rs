//! How far one owned lane has been read, and what it waits for.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::super::cluster::{Cluster, Point};
use super::super::reader::{Event, Reader};
use crate::model::stage::{Lane, Outbox, Stage};
use crate::model::{HeaderBuffer, Hold, HoldReason, Time};

/// A held record is offered again after a quarter of the time that it has waited, within these bounds.
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(100));
const GAP_PAUSE: Duration = Duration::from_secs(1);
/// What librdkafka keeps for a fetched record, apart from its bytes.
const RECORD_OVERHEAD: usize = 400;

/// What offering a record takes.
pub struct Intake<'a, S, O> {
    pub stage: &'a mut S,
    pub out: &'a mut O,
    pub cluster: &'a Cluster,
    pub topics: &'a [String],
    pub headers: &'a mut HeaderBuffer,
    pub now: Time,
    /// Whether the stage has taken anything.
    pub took: bool,
}

struct Wait {
    hold: Hold,
    since: Instant,
    retry_at: Instant,
}

pub struct Track {
    lane: Lane,
    /// The next offset, or `None` for the partition's first.
    pub position: Option<i64>,
    pub committed: Option<i64>,
    /// Fetched but not taken, behind a hold. Other lanes flow meanwhile.
    parked: VecDeque<Event>,
    parked_bytes: usize,
    wait: Option<Wait>,
    is_fetching: bool,
    /// Why fetching fails, until it next succeeds.
    trouble: Option<Hold>,
}

impl Track {
    pub fn new(lane: Lane, position: Option<i64>) -> Track {
        let parked = VecDeque::new();
        Track {
            lane,
            position,
            committed: position,
            parked,
            parked_bytes: 0,
            wait: None,
            is_fetching: false,
            trouble: None,
        }
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.wait.as_ref().map(|wait| &wait.hold).or(self.trouble.as_ref())
    }

    /// When it next has something to do that does not come from the reader.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        (!self.parked.is_empty()).then(|| self.wait.as_ref().map_or(now, |wait| wait.retry_at))
    }

    pub fn rewind(&mut self, reader: &mut Reader) {
        reader.stop(self.lane);
        *self = Track::new(self.lane, self.committed);
    }

    /// Fetches as long as no more than about `room` bytes are parked.
    pub fn regulate(&mut self, reader: &mut Reader, room: usize) {
        if self.is_fetching && self.parked_bytes > room {
            reader.stop(self.lane);
            self.is_fetching = false;
        } else if !self.is_fetching && self.parked_bytes <= room / 2 {
            let next = match self.parked.back() {
                None => self.position,
                Some(Event::Record(message)) => Some(message.offset() + 1),
                Some(Event::End(offset)) => Some(*offset),
                Some(Event::OutOfRange | Event::Trouble(_)) => return,
            };
            reader.start(self.lane, next);
            self.is_fetching = true;
        }
    }

    #[inline]
    pub fn receive<S: Stage, O: Outbox>(&mut self, event: Event, intake: &mut Intake<'_, S, O>) {
        match event {
            Event::Trouble(code) => {
                let detail = format!(
                    "{}:{} cannot be read: {code}",
                    intake.topics[self.lane.topic], self.lane.partition
                );
                self.trouble = Some(Hold::new(HoldReason::Broker, detail));
                return;
            }
            Event::OutOfRange => self.is_fetching = false,
            Event::Record(_) | Event::End(_) => self.trouble = None,
        }
        if !self.parked.is_empty() || !self.offer(&event, intake) {
            self.parked_bytes += weight(&event);
            self.parked.push_back(event);
        }
    }

    /// Offers up to `most` parked records again, if it is time to.
    pub fn retry<S: Stage, O: Outbox>(&mut self, most: usize, intake: &mut Intake<'_, S, O>) {
        if self.wait.as_ref().is_some_and(|wait| Instant::now() < wait.retry_at) {
            return;
        }
        for _ in 0..most {
            let Some(event) = self.parked.pop_front() else { return };
            if !self.offer(&event, intake) {
                return self.parked.push_front(event);
            }
            self.parked_bytes -= weight(&event);
            self.wait = None;
        }
    }

    /// Returns whether the event is dealt with.
    #[inline]
    fn offer<S: Stage, O: Outbox>(&mut self, event: &Event, intake: &mut Intake<'_, S, O>) -> bool {
        match event {
            Event::Record(message) => {
                let (offset, record) = (message.offset(), message.record(intake.headers));
                if let Err(hold) = intake.stage.accept(self.lane, offset, &record, intake.now, intake.out) {
                    self.reach(offset, intake.stage);
                    let waited = self.wait.as_ref().map_or(Duration::ZERO, |wait| wait.since.elapsed());
                    self.wait_for(hold, (waited / 4).clamp(RETRY_PAUSES.0, RETRY_PAUSES.1));
                    return false;
                }
                (self.position, intake.took) = (Some(offset + 1), true);
            }
            Event::End(offset) => self.reach(*offset, intake.stage),
            Event::OutOfRange => {
                if let Err(hold) = self.cross_gap(intake) {
                    self.wait_for(hold, GAP_PAUSE);
                    return false;
                }
            }
            Event::Trouble(_) => {}
        }
        true
    }

    fn reach(&mut self, offset: i64, stage: &mut impl Stage) {
        if Some(offset) > self.position {
            self.position = Some(offset);
            stage.reached(self.lane, offset);
        }
    }

    fn wait_for(&mut self, hold: Hold, pause: Duration) {
        let now = Instant::now();
        let since = self.wait.as_ref().map_or(now, |wait| wait.since);
        self.wait = Some(Wait { hold, since, retry_at: now + pause });
    }

    #[cold]
    fn cross_gap<S: Stage, O: Outbox>(&mut self, intake: &mut Intake<'_, S, O>) -> Result<(), Hold> {
        let Some(position) = self.position else { return Ok(()) };
        let partition = [(&*intake.topics[self.lane.topic], self.lane.partition)];
        let offset_of = |point| match intake.cluster.offsets(&partition, point) {
            Ok(offsets) => Ok(offsets[0]),
            Err(error) => Err(Hold::new(HoldReason::Broker, format!("{error:#}"))),
        };
        let (earliest, end) = (offset_of(Point::Beginning)?, offset_of(Point::End)?);
        if !(earliest..=end).contains(&position) {
            intake.stage.gap(self.lane, position, earliest, intake.out)?;
            (self.position, intake.took) = (Some(earliest), true);
        }
        Ok(())
    }
}

fn weight(event: &Event) -> usize {
    RECORD_OVERHEAD + if let Event::Record(message) = event { message.size() } else { 0 }
}
