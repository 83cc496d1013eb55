//! Notes, every few seconds, where the partitions that a gate reads end.

use std::time::Duration;

use super::gate::Gate;
use super::threads::Threads;
use crate::kafka::{Cluster, Point};
use crate::model::handover::Inputs;
use crate::model::stage::{Lane, Stream};
use crate::model::{HoldReason, Time};
use crate::screen::Observation;

const INTERVAL: Duration = Duration::from_secs(2);
/// Each note costs every stage a transaction, which is most of what an idle gate does.
const IDLE_INTERVAL: Duration = Duration::from_secs(6);
const NOTES_UNTIL_IDLE: u32 = 3;

pub fn watch(gate: &Gate, cluster: &Cluster, threads: &Threads) {
    let mut unchanged = 0;
    loop {
        let before = gate.observation.get();
        let is_noted = gate.holds.settle("watcher", HoldReason::Broker, observe(gate, cluster)).is_some();
        let is_same = is_noted && before.ends == gate.observation.get().ends;
        unchanged = if is_same { NOTES_UNTIL_IDLE.min(unchanged + 1) } else { 0 };
        if !threads.pause(if unchanged == NOTES_UNTIL_IDLE { IDLE_INTERVAL } else { INTERVAL }) {
            return;
        }
    }
}

fn observe(gate: &Gate, cluster: &Cluster) -> anyhow::Result<()> {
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
    let own = [(Stream::Replay, 1), (Stream::Handover, gate.settings.shards), (Stream::Tallies, 1)];
    let own = own.map(|(stream, partitions)| (gate.settings.topic(stream), partitions));
    let all = topics.iter().chain(&own).enumerate().flat_map(|(topic, (name, partitions))| {
        (0..*partitions).map(move |partition| (Lane { topic, partition }, (name.as_str(), partition)))
    });
    let (lanes, partitions): (Vec<_>, Vec<_>) = all.unzip();
    let ends = cluster.offsets(&partitions, Point::End)?;
    let named = partitions.iter().map(|(topic, partition)| (topic.to_string(), *partition));
    gate.ends.set(named.zip(ends.iter().copied()).collect());
    let ends = lanes.into_iter().zip(ends).filter(|(lane, _)| lane.topic < topics.len()).collect();
    gate.observation.set(Observation { inputs: Inputs { as_of, topics }, answered: Time::now(), ends });
    Ok(())
}
