//! Producers of events: all at once, or at a steady rate.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message as _};
use serde_json::{Value, json};

use crate::events::{Events, Message, Mix};
use crate::tally::{self, PATIENCE};

/// A backlog is older than a reference's grace, so that no record of it is held.
const BACKLOG_AGE_MS: i64 = 30_000;

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn producer(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("enable.idempotence", "true");
    config.set("partitioner", "murmur2_random").set("delivery.report.only.error", "true");
    config
}

fn send(producer: &BaseProducer, topic: &str, message: &Message, timestamp: i64) -> anyhow::Result<()> {
    loop {
        match producer
            .send(BaseRecord::to(topic).key(&message.key).payload(&message.value).timestamp(timestamp))
        {
            Ok(()) => return Ok(()),
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                producer.poll(Duration::from_millis(5));
            }
            Err((error, _)) => return Err(error.into()),
        }
    }
}

#[derive(clap::Args)]
pub struct Load {
    brokers: String,
    topic: String,
    #[arg(long)]
    records: u64,
    #[command(flatten)]
    mix: Mix,
}

impl Load {
    /// In one transaction, so that even a reader that is already running meets a backlog.
    pub fn run(self) -> anyhow::Result<Value> {
        let producer: BaseProducer = producer(&self.brokers)
            .set("transactional.id", "rig")
            .set("transaction.timeout.ms", "900000")
            .set("linger.ms", "50")
            .set("batch.size", "131072")
            .create()?;
        producer.init_transactions(PATIENCE)?;
        producer.begin_transaction()?;
        let mut events = Events::new(self.mix);
        for _ in 0..self.records {
            let time = now_ms() - BACKLOG_AGE_MS;
            send(&producer, &self.topic, events.next(time), time)?;
        }
        producer.commit_transaction(PATIENCE)?;
        Ok(json!({"expected": events.expected}))
    }
}

#[derive(clap::Args)]
pub struct Latency {
    brokers: String,
    topic: String,
    clean: String,
    /// Records a second.
    #[arg(long)]
    rate: u64,
    /// The records of these first seconds are not timed.
    #[arg(long)]
    warm_up: u64,
    #[arg(long)]
    seconds: u64,
    /// The records that the clean topic holds already.
    #[arg(long)]
    earlier: u64,
    #[command(flatten)]
    mix: Mix,
}

impl Latency {
    /// A record's timestamp is the time at which it was due, so a producer that stalls hides no delay.
    pub fn run(self) -> anyhow::Result<Value> {
        let consumer = tally::reader(&self.brokers, &self.clean, false)?;
        let producer: BaseProducer = producer(&self.brokers).set("socket.nagle.disable", "true").create()?;
        let (mut events, clean_records, start) = (Events::new(self.mix), OnceLock::new(), now_ms());
        let mut delays = thread::scope(|scope| {
            let watcher =
                scope.spawn(|| watch(&consumer, start + self.warm_up as i64 * 1000, &clean_records));
            for number in 0..self.rate * (self.warm_up + self.seconds) {
                let due = start + (number * 1000 / self.rate) as i64;
                thread::sleep(Duration::from_millis((due - now_ms()).max(0) as u64));
                send(&producer, &self.topic, events.next(due), due)?;
            }
            clean_records.get_or_init(|| self.earlier + events.expected.clean.records);
            producer.flush(PATIENCE)?;
            watcher.join().expect("a panic ends the process")
        })?;
        delays.sort_unstable();
        let percentile =
            |percent: usize| delays.get(delays.len() * percent / 100).context("nothing was timed");
        Ok(json!({"expected": events.expected, "p50_ms": percentile(50)?, "p99_ms": percentile(99)?}))
    }
}

/// The delay in milliseconds of each record that was due at `from` or later, once `total` have come.
fn watch(consumer: &BaseConsumer, from: i64, total: &OnceLock<u64>) -> anyhow::Result<Vec<i64>> {
    let (mut delays, mut seen, mut last_seen) = (Vec::new(), 0, Instant::now());
    while total.get().is_none_or(|total| seen < *total) {
        let Some(record) = consumer.poll(Duration::from_millis(100)) else {
            ensure!(last_seen.elapsed() < PATIENCE, "the clean topic stops after {seen} records");
            continue;
        };
        let due = record?.timestamp().to_millis().context("a record has no timestamp")?;
        (seen, last_seen) = (seen + 1, Instant::now());
        if due >= from {
            delays.push(now_ms() - due);
        }
    }
    Ok(delays)
}
