//! Notes, every few seconds, where the partitions that a gate reads end, and what keeps it from there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::gate::{Gate, Offsets};
use super::pace::Pace;
use super::stall::Standstill;
use super::threads::Threads;
use super::transactions::OpenTransactions;
use super::{inventory, stall};
use crate::gate::Observation;
use crate::kafka::{Cluster, Point, producer_at};
use crate::stored::Stream;
use crate::stored::claim::Inputs;
use crate::value::{Hold, HoldReason, Time, TopicPartition};

pub fn watch(gate: Arc<Gate>, cluster: Cluster) -> impl FnMut(&Threads) -> Duration {
    let (mut pace, mut obstacles) = (Pace::new(), Obstacles::default());
    move |workers| {
        let holds =
            observe(&gate, &cluster, &mut pace).and_then(|ends| obstacles.look(&gate, &cluster, &ends));
        let holds = gate.holds.settle("watcher", HoldReason::Broker, holds);
        if holds.is_none() {
            obstacles.standstill = None;
            pace.note_movement();
        }
        gate.holds.set("progress", holds.flatten());
        workers.wake();
        pace.interval()
    }
}

/// Returns the high watermark of every partition that a stage reads.
fn observe(gate: &Gate, cluster: &Cluster, pace: &mut Pace) -> anyhow::Result<Offsets> {
    // Taken first, so that a partition that is missed below has only later records.
    let as_of = Time::now();
    let known = gate.observation.get();
    let mut topics = Vec::new();
    for (index, topic) in gate.settings.producers_topics().into_iter().enumerate() {
        // One broker may not yet know of partitions that another has told us of.
        let at_least = known.inputs.topics.get(index).map_or(0, |(_, partitions)| *partitions);
        let partitions = cluster.partitions(&topic)?.max(at_least);
        topics.push((topic, partitions));
    }
    let own = [(Stream::Replay, 1), (Stream::Tallies, 1)];
    let own = own.map(|(stream, partitions)| (gate.settings.topic(stream), partitions));
    let all = topics.iter().chain(&own).enumerate().flat_map(|(topic, (name, partitions))| {
        (0..*partitions)
            .map(move |partition| (TopicPartition { topic, partition }, (name.as_str(), partition)))
    });
    let (inputs, partitions): (Vec<_>, Vec<_>) = all.unzip();
    let ends = cluster.offsets(&partitions, Point::End)?;
    let named = partitions.iter().map(|(topic, partition)| (topic.to_string(), *partition));
    let named: Offsets = named.zip(ends.iter().copied()).collect();
    let ends: Vec<_> = inputs.into_iter().zip(ends).filter(|(input, _)| input.topic < topics.len()).collect();
    // The clock follows these ends, so no period closes on those of a topic that was created again.
    inventory::confirm(gate, cluster)?;
    let replay = (gate.settings.topic(Stream::Replay), 0);
    if ends != known.ends || named.get(&replay) != gate.ends.get().get(&replay) {
        pace.note_movement();
    }
    let report = gate.report.lock().clone();
    let slack = pace.slack(&gate.rulebook.get().versions().newest().terms, report.as_deref(), as_of);
    gate.observation.set(Observation {
        inputs: Inputs { as_of, topics },
        answered: Time::now(),
        ends,
        slack,
    });
    Ok(named)
}

#[derive(Default)]
struct Obstacles {
    transactions: OpenTransactions,
    standstill: Option<Standstill>,
}

impl Obstacles {
    /// Notes how far the partitions can be read, and returns what holds the gate up that no worker can see.
    fn look(&mut self, gate: &Gate, cluster: &Cluster, ends: &Offsets) -> anyhow::Result<Option<Hold>> {
        // No transaction was open at the last look, and nothing has been written since.
        let stable = if *gate.ends.get() == *ends {
            ends.clone()
        } else {
            let partitions: Vec<_> = ends.keys().map(|(topic, partition)| (&**topic, *partition)).collect();
            ends.keys().cloned().zip(cluster.committed()?.offsets(&partitions, Point::End)?).collect()
        };
        let now = Instant::now();
        self.transactions.note(ends, &stable, now);
        gate.ends.set(stable);

        let clock = gate.report.lock().as_ref().and_then(|report| report.clock);
        self.standstill.take_if(|standstill| standstill.is_over(clock));
        let standstill = self.standstill.get_or_insert_with(|| Standstill::new(clock, gate.ends.get(), now));

        let producer =
            |topic: &str, partition, offset| producer_at(cluster.connection(), topic, partition, offset);
        if let Some(hold) = self.transactions.hold(now, producer) {
            return Ok(Some(hold));
        }
        let workers = gate.workers.lock().clone();
        Ok(standstill.hold(&workers, now).filter(|_| !stall::is_explained(&gate.holds.own(), Time::now())))
    }
}
