//! What a topic holds, in a form that does not depend on order or partitioning.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Context;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde::Serialize;
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default, Serialize)]
pub struct Tally {
    pub records: u64,
    value_bytes: u64,
    /// The sum of the records' hashes, so that a lost record and a repeated one do not cancel out.
    checksum: u64,
}

impl Tally {
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        self.records += 1;
        self.value_bytes += value.len() as u64;
        self.checksum = self.checksum.wrapping_add(xxh3_64_with_seed(value, xxh3_64(key)));
    }
}

pub fn partitions(consumer: &BaseConsumer, topic: &str) -> anyhow::Result<i32> {
    Ok(consumer.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions().len() as i32)
}

/// Reads the committed records of all partitions from their start.
pub fn reader(brokers: &str, topic: &str, reports_ends: bool) -> anyhow::Result<BaseConsumer> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "rig")
        .set("enable.auto.commit", "false")
        .set("isolation.level", "read_committed")
        .set("enable.partition.eof", reports_ends.to_string())
        .set("fetch.queue.backoff.ms", "5")
        .set("fetch.wait.max.ms", "50")
        .create()?;
    let mut all = TopicPartitionList::new();
    for partition in 0..partitions(&consumer, topic)? {
        all.add_partition_offset(topic, partition, Offset::Beginning)?;
    }
    consumer.assign(&all)?;
    Ok(consumer)
}

#[derive(clap::Args)]
pub struct Count {
    brokers: String,
    topic: String,
}

impl Count {
    pub fn run(self) -> anyhow::Result<Value> {
        let consumer = reader(&self.brokers, &self.topic, true)?;
        let mut unfinished: HashSet<_> = (0..partitions(&consumer, &self.topic)?).collect();
        let mut tally = Tally::default();
        while !unfinished.is_empty() {
            match consumer.poll(PATIENCE).context("the broker sends nothing")? {
                Ok(record) => {
                    tally.add(record.key().unwrap_or_default(), record.payload().unwrap_or_default())
                }
                Err(KafkaError::PartitionEOF(partition)) => drop(unfinished.remove(&partition)),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(serde_json::to_value(tally)?)
    }
}
