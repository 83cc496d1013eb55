//! Reads a fixed stretch of a topic once, as a command does. It joins no group.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use anyhow::bail;
use rdkafka::error::RDKafkaErrorCode;

use super::batches;
use super::cluster::{Cluster, Point};
use super::connection::Connection;
use super::reader::{Fetched, Pace, Reader, skips_records, too_large};
use crate::value::{HeaderBuffer, Record, TopicPartition};

/// Longer than a dead gate's transaction can block a reader.
const MAX_STALL: Duration = Duration::from_secs(40);
/// The gate's watcher waits this long at most for a producer's id.
const PRODUCER_PATIENCE: Duration = Duration::from_secs(2);

pub struct Scan<'a> {
    cluster: &'a Cluster,
    topic: &'a str,
    /// What is left to read, by partition.
    ranges: BTreeMap<i32, Range<i64>>,
    awaits_transactions: bool,
    reads_uncommitted: bool,
}

impl<'a> Scan<'a> {
    /// From `from` to where the topic ends now. Transactions that are open by then are waited for.
    pub fn new(cluster: &'a Cluster, topic: &'a str, from: Point) -> anyhow::Result<Scan<'a>> {
        Ok(Scan::of_ranges(cluster, topic, (0..).zip(cluster.extent(topic, from)?)))
    }

    pub fn of_ranges(
        cluster: &'a Cluster,
        topic: &'a str,
        ranges: impl IntoIterator<Item = (i32, Range<i64>)>,
    ) -> Scan<'a> {
        let ranges = ranges.into_iter().filter(|(_, range)| !range.is_empty()).collect();
        Scan { cluster, topic, ranges, awaits_transactions: true, reads_uncommitted: false }
    }

    /// Ends each partition at its first open transaction, for producers whose transactions are long.
    pub fn without_waiting(self) -> Scan<'a> {
        Scan { awaits_transactions: false, ..self }
    }

    pub fn with_uncommitted(self) -> Scan<'a> {
        Scan { reads_uncommitted: true, ..self }
    }

    /// At least the number of records, for a progress bar.
    pub fn offsets(&self) -> u64 {
        self.ranges.values().map(|range| (range.end - range.start) as u64).sum()
    }

    /// Shows `visit` each committed record with its partition and offset.
    pub fn each(
        self,
        mut visit: impl FnMut(i32, i64, &Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.until(|partition, offset, record| visit(partition, offset, record).map(ControlFlow::Continue))
    }

    /// The same, until `visit` breaks. It fails if records are deleted before they are read.
    pub fn until(
        mut self,
        mut visit: impl FnMut(i32, i64, &Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        if self.ranges.is_empty() {
            return Ok(());
        }
        let topic = self.topic;
        let open = if self.reads_uncommitted { Reader::uncommitted } else { Reader::new };
        let mut reader = open(self.cluster.connection(), &[topic.to_owned()], Pace::Brisk)?;
        for (&partition, range) in &self.ranges {
            reader.start(TopicPartition { topic: 0, partition }, Some(range.start));
        }
        let (mut events, mut headers, mut last_progress) =
            (Vec::new(), HeaderBuffer::default(), Instant::now());
        while !self.ranges.is_empty() {
            reader.poll(Duration::from_millis(200), &mut events);
            if events.iter().any(|(_, event)| matches!(event, Fetched::Record(_))) {
                last_progress = Instant::now();
            } else if last_progress.elapsed() > MAX_STALL {
                let (partition, range) = self.ranges.iter().next().expect("one is left");
                let stalled = format!(
                    "{topic}:{partition} cannot be read from offset {} on: a broker is away or a transaction stays open",
                    range.start
                );
                return Err(self.cluster.connection().explain(stalled));
            }
            for (part, event) in events.drain(..) {
                let Some(range) = self.ranges.get_mut(&part.partition) else { continue };
                range.start = match event {
                    Fetched::Record(message) => {
                        let offset = message.offset();
                        if offset < range.end
                            && visit(part.partition, offset, &message.record(&mut headers))?.is_break()
                        {
                            return Ok(());
                        }
                        offset + 1
                    }
                    Fetched::End(offset) if self.awaits_transactions => offset.max(range.start),
                    Fetched::End(_) => range.end,
                    Fetched::TooLarge(offsets) if offsets.start >= range.end => range.end,
                    Fetched::TooLarge(offsets) => bail!(too_large(topic, part.partition, &offsets)),
                    Fetched::OutOfRange => {
                        bail!("{topic}:{}:{} was deleted before it was read", part.partition, range.start)
                    }
                    Fetched::Trouble(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                        bail!("this client may not read {topic}")
                    }
                    Fetched::Trouble(code) if skips_records(code) => {
                        bail!("{topic}:{}:{} cannot be read: {code}", part.partition, range.start)
                    }
                    Fetched::Trouble(_) => continue,
                };
                if range.is_empty() {
                    self.ranges.remove(&part.partition);
                    reader.stop(part);
                }
            }
        }
        Ok(())
    }
}

/// The id of the producer whose transaction begins at `offset`, if that can be read soon.
pub fn producer_at(connection: &Connection, topic: &str, partition: i32, offset: i64) -> Option<i64> {
    let mut reader = Reader::of_producers(connection, &[topic.to_owned()], Pace::Brisk).ok()?;
    batches::producer_of(offset, || {
        reader.start(TopicPartition { topic: 0, partition }, Some(offset));
        let (mut events, began) = (Vec::new(), Instant::now());
        while events.is_empty() && began.elapsed() < PRODUCER_PATIENCE {
            reader.poll(Duration::from_millis(200), &mut events);
        }
        matches!(events.first(), Some((_, Fetched::Record(_) | Fetched::TooLarge(_))))
    })
}
