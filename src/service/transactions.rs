//! Names the open transactions that keep a gate, or the readers of its topics, from reading on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::gate::{Gate, Offsets};
use super::holds::READERS;
use super::threads::Threads;
use crate::kafka::{Cluster, Point, producer_at};
use crate::stored::Stream;
use crate::value::{Hold, HoldReason};

/// Shorter transactions are routine.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Between looks at the gate's topics while none has an open transaction.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);

/// Watches all that the gate writes. A transaction that hangs there may be of a replica that is gone, and may hold up
/// only users' readers, so nothing else would name it.
pub fn watch_outputs(gate: Arc<Gate>, cluster: Cluster) -> impl FnMut(&Threads) -> Duration {
    let mut open = OpenTransactions::default();
    move |_| {
        // A failed look says nothing of the transactions, so a hold stands until one succeeds.
        let Ok((ends, stable)) = ends_and_stable(&gate, &cluster, |stream| !stream.is_retired()) else {
            return PATIENCE;
        };
        open.note(&ends, &stable, Instant::now());
        let producer =
            |topic: &str, partition, offset| producer_at(cluster.connection(), topic, partition, offset);
        gate.holds.set(READERS, open.hold(Instant::now(), producer));
        if open.0.is_empty() { IDLE_INTERVAL } else { PATIENCE }
    }
}

/// The high watermarks of these streams' partitions, and then their last stable offsets.
pub fn ends_and_stable(
    gate: &Gate,
    cluster: &Cluster,
    is_wanted: impl Fn(Stream) -> bool,
) -> anyhow::Result<(Offsets, Offsets)> {
    let (topics, mut partitions) = (gate.topics.get(), Vec::new());
    for topic in topics.iter().filter(|topic| topic.stream.is_some_and(&is_wanted)) {
        partitions.extend((0..cluster.partitions(&topic.name)?).map(|partition| (&*topic.name, partition)));
    }
    let ends = |cluster: &Cluster| {
        let named = partitions.iter().map(|(topic, partition)| (topic.to_string(), *partition));
        anyhow::Ok(named.zip(cluster.offsets(&partitions, Point::End)?).collect())
    };
    Ok((ends(cluster)?, ends(&cluster.committed()?)?))
}

struct Open {
    first_offset: i64,
    since: Instant,
    producer: Option<i64>,
}

/// Where an open transaction begins, and whose it is.
pub struct Begun {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub producer_id: i64,
}

/// The oldest open transaction of each partition.
#[derive(Default)]
pub struct OpenTransactions(BTreeMap<(String, i32), Open>);

impl OpenTransactions {
    /// `ends` must have been asked for before `stable`, or new records would look like a transaction.
    pub fn note(&mut self, ends: &Offsets, stable: &Offsets, now: Instant) {
        let mut before = std::mem::take(&mut self.0);
        for (partition, &first_offset) in stable {
            if ends.get(partition).is_some_and(|end| first_offset < *end) {
                let known = before.remove(partition).filter(|open| open.first_offset == first_offset);
                let open = known.unwrap_or(Open { first_offset, since: now, producer: None });
                self.0.insert(partition.clone(), open);
            }
        }
    }

    /// Those that have been open for `age`, as far as `producer_at` tells who began them.
    pub fn older_than(
        &mut self,
        age: Duration,
        now: Instant,
        producer_at: impl Fn(&str, i32, i64) -> Option<i64>,
    ) -> Vec<Begun> {
        let old = self.0.iter_mut().filter(|(_, open)| now - open.since >= age);
        let begun = |((topic, partition), open): (&(String, i32), &mut Open)| {
            let (partition, offset) = (*partition, open.first_offset);
            open.producer = open.producer.or_else(|| producer_at(topic, partition, offset));
            Some(Begun { topic: topic.clone(), partition, offset, producer_id: open.producer? })
        };
        old.filter_map(begun).collect()
    }

    /// For the oldest of all. `producer_at` is asked until it has told who wrote an offset of a partition.
    pub fn hold(
        &mut self,
        now: Instant,
        producer_at: impl FnOnce(&str, i32, i64) -> Option<i64>,
    ) -> Option<Hold> {
        let overdue = self.0.iter_mut().filter(|(_, open)| now - open.since >= PATIENCE);
        let ((topic, partition), open) = overdue.min_by_key(|(_, open)| open.since)?;
        let offset = open.first_offset;
        open.producer = open.producer.or_else(|| producer_at(topic, *partition, offset));
        Some(hold(topic, *partition, offset, open.producer))
    }
}

impl Begun {
    pub fn hold(&self) -> Hold {
        hold(&self.topic, self.partition, self.offset, Some(self.producer_id))
    }
}

fn hold(topic: &str, partition: i32, offset: i64, producer_id: Option<i64>) -> Hold {
    let producer = producer_id.map_or("a producer".into(), |id| format!("producer id {id}"));
    let detail = format!(
        "{topic}:{partition} cannot be read from offset {offset} on, where {producer} began a transaction that is \
         still open"
    );
    Hold::new(HoldReason::OpenTransaction, detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_transaction_that_stays_open_is_named() {
        let (mut open, start) = (OpenTransactions::default(), Instant::now());
        let mut detail_at = |seconds, stable, end| {
            let [ends, stable] = [end, stable].map(|offset| Offsets::from([(("raw".into(), 3), offset)]));
            let now = start + Duration::from_secs(seconds);
            open.note(&ends, &stable, now);
            open.hold(now, |_, _, offset| Some(offset + 1000)).map(|hold| hold.detail)
        };
        assert_eq!(detail_at(0, 5, 5), None);
        assert_eq!(detail_at(20, 5, 9), None, "the partition was idle, and the transaction is new");
        assert_eq!(detail_at(40, 9, 12), None, "this is another");
        let detail = detail_at(50, 9, 60).unwrap();
        assert!(
            detail.starts_with("raw:3 cannot be read from offset 9 on, where producer id 1009"),
            "{detail}"
        );
        assert_eq!(detail_at(52, 61, 61), None);
        assert_eq!(detail_at(60, 61, 70), None);
        assert_eq!(detail_at(80, 61, 61), None, "the partition was truncated");
    }
}
