//! A transactional producer for the topics of one gate.
//!
//! It uses librdkafka directly. rdkafka's producer takes only UTF-8 header names, looks the topic up
//! for each record, and flushes in steps of 100 ms.

#![expect(unsafe_code, reason = "see above")]

mod callbacks;
mod endings;
mod offsets;
mod producer;
mod send;
mod spacer;

use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::bindings as native;
use rdkafka::error::RDKafkaErrorCode;

use self::callbacks::{Deliveries, is_consequence};
use self::producer::Producer;
use self::spacer::Spacer;
use super::batches;
use super::connection::{Connection, failed};
use crate::settings::GateSettings;
use crate::stored::{Stream, Written};
use crate::value::HoldReason;
use crate::worker::Failure;

/// How long one call waits for the cluster before it is tried again or given up.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// Well below the smallest batch limit that is common for a topic.
pub const BATCH_BYTES: usize = 256 * 1024;
/// With more than this unacknowledged, some batch is probably full and on its way.
const BACKLOG_BYTES: usize = 6 * BATCH_BYTES;
/// With no report for this long, what is queued is taken to be waiting for its linger.
const REPORT_PATIENCE: Duration = Duration::from_millis(40);
/// A slow output fills the producer's queue, and then stops the input.
const QUEUE_BYTES: usize = 16 << 20;

pub(super) const TUNING: [(&str, &str); 6] = [
    // A dead owner's transaction blocks readers for this long.
    ("transaction.timeout.ms", "10000"),
    // Every commit flushes. librdkafka spins while records past their linger wait for an earlier request.
    ("linger.ms", "1000"),
    // The coordinator often asks for a retry at the start of a transaction, while it ends the last.
    ("retry.backoff.ms", "5"),
    ("retry.backoff.max.ms", "250"),
    // The default is twice the linger, which would give keyless records to one partition for seconds.
    ("sticky.partitioning.linger.ms", "20"),
    ("queue.buffering.max.messages", "100000"),
];

pub struct Writer {
    names: [String; Stream::ALL.len()],
    /// Made on first use, so that a writer needs no permission for topics that it leaves alone.
    topics: [Option<NonNull<native::rd_kafka_topic_t>>; Stream::ALL.len()],
    open: bool,
    /// Of the values in the open transaction.
    sent_bytes: usize,
    failure: Option<Failure>,
    /// See [`Writer::is_spent`].
    has_dropped_records: bool,
    /// `None` for a worker's.
    spacer: Option<Spacer>,
    /// Shared only with a call that may never return.
    producer: Arc<Producer>,
}

impl Writer {
    /// `name` completes the transactional id. No record is batched with others beyond `batch_bytes`.
    pub fn new(
        connection: &Connection,
        gate: &GateSettings,
        name: &str,
        batch_bytes: usize,
    ) -> anyhow::Result<Writer> {
        let id = gate.prefix() + name;
        let largest = super::topics::largest_record(gate);
        // A record that is larger than the queue would wait for room for ever.
        let queue = QUEUE_BYTES.max(largest).div_ceil(1024).to_string();
        let (largest, batch) = (largest.to_string(), batch_bytes.to_string());
        let config = connection.config(
            &[&TUNING[..], &[("queue.buffering.max.kbytes", &queue)]].concat(),
            &[("transactional.id", &id), ("message.max.bytes", &largest), ("batch.size", &batch)],
        );
        let producer = Arc::new(Producer::new(connection, &config)?);
        let names = Stream::ALL.map(|stream| gate.topic(stream));
        Ok(Writer {
            names,
            topics: Default::default(),
            open: false,
            sent_bytes: 0,
            failure: None,
            has_dropped_records: false,
            spacer: None,
            producer,
        })
    }

    /// Runs one transaction outside any group. `write` is called once earlier writers of `name` are
    /// fenced and their transactions have ended. After an error it may or may not have been committed.
    pub fn once<T>(
        connection: &Connection,
        gate: &GateSettings,
        name: &str,
        write: impl FnOnce(&mut Writer) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut writer = Writer::ready(connection, gate, name)?;
        let outcome = write(&mut writer).and_then(|value| writer.finish().map(|()| value));
        if outcome.is_err() {
            // Spares readers the wait for its timeout, if it can.
            let _ = writer.abort();
        }
        outcome
    }

    /// A writer for transactions outside any group, each of which [`Writer::finish`] commits.
    pub fn ready(connection: &Connection, gate: &GateSettings, name: &str) -> anyhow::Result<Writer> {
        let mut writer = Writer::initialised(connection, gate, name)?;
        writer.spacer = Some(Spacer::new(connection, gate, true));
        Ok(writer)
    }

    /// The same, with a name that begins with `stem` and that no other writer has, so it fences none.
    pub fn unique(connection: &Connection, gate: &GateSettings, stem: &str) -> anyhow::Result<Writer> {
        let mut writer = Writer::initialised(connection, gate, &unique_name(stem))?;
        writer.spacer = Some(Spacer::new(connection, gate, false));
        Ok(writer)
    }

    fn initialised(connection: &Connection, gate: &GateSettings, name: &str) -> anyhow::Result<Writer> {
        let mut writer = Writer::new(connection, gate, name, BATCH_BYTES)?;
        persist(|| writer.init())?;
        Ok(writer)
    }

    pub fn finish(&mut self) -> anyhow::Result<()> {
        self.flush()?;
        Ok(persist(|| self.commit())?)
    }

    /// Fences earlier writers of this name, and ends the transaction that they left open.
    pub fn init(&mut self) -> Result<(), Failure> {
        self.serve(Duration::ZERO);
        // SAFETY: the client is alive.
        self.producer.outcome(unsafe {
            native::rd_kafka_init_transactions(self.producer.as_ptr(), millis(CALL_TIMEOUT))
        })
    }

    /// Known after [`Writer::init`], in a build that has the hooks.
    pub fn producer_id(&self) -> Option<i64> {
        batches::own_producer_id(self.producer.as_ptr().addr())
    }

    pub fn serve(&mut self, patience: Duration) -> bool {
        self.producer.serve(patience)
    }

    /// Whether the open transaction can only be aborted.
    pub fn has_failed(&self) -> bool {
        self.failure.is_some() || self.producer.deliveries().refused.is_some()
    }

    /// Between transactions: whether a request of an earlier one could pass for part of the next. Only a new
    /// writer, with its new epoch, rules that out, so this one begins no more.
    ///
    /// Besides [`endings`], there are the records that an abort drops. One may have been written without an
    /// acknowledgement, and yet librdkafka reuses its sequence number. The broker would then take the next
    /// batch for a repeat, and acknowledge it unwritten.
    pub fn is_spent(&self) -> bool {
        self.has_dropped_records || self.producer.has_unanswered_ending()
    }

    /// Waits until the brokers have all that was sent, and returns where it lies.
    pub fn flush(&mut self) -> Result<Written, Failure> {
        self.begin();
        let deadline = Instant::now() + 2 * CALL_TIMEOUT;
        // A flush ends every linger, so librdkafka would spin for as long as a backlog takes.
        while self.has_backlog() && Instant::now() < deadline && self.serve(REPORT_PATIENCE) {}
        // SAFETY: the client is alive.
        while failed(unsafe { native::rd_kafka_flush(self.producer.as_ptr(), 100) }) && !self.has_failed() {
            if Instant::now() > deadline {
                let message = self.producer.explain("the brokers do not acknowledge writes");
                self.failure = Some(Failure::new(message));
            }
        }
        if let Some(failure) = self.cause_of_purge() {
            return Err(failure);
        }
        let mut deliveries = self.producer.deliveries();
        deliveries.end_run();
        match (deliveries.refused, &self.failure) {
            (Some((stream, code)), _) => {
                let message = format!("{} did not take a record: {code}", self.names[stream as usize]);
                let is_topics_doing = matches!(
                    code,
                    RDKafkaErrorCode::TopicAuthorizationFailed
                        | RDKafkaErrorCode::UnknownTopic
                        | RDKafkaErrorCode::UnknownTopicOrPartition
                        | RDKafkaErrorCode::UnknownPartition
                        | RDKafkaErrorCode::MessageSizeTooLarge
                        | RDKafkaErrorCode::MessageBatchTooLarge
                        | RDKafkaErrorCode::InvalidTimestamp
                        | RDKafkaErrorCode::InvalidRecord
                        | RDKafkaErrorCode::NotEnoughReplicas
                        | RDKafkaErrorCode::PolicyViolation
                );
                let reason = if is_topics_doing { HoldReason::Output } else { HoldReason::Broker };
                Err(Failure { reason, ..Failure::new(message) })
            }
            (None, Some(failure)) => Err(failure.clone()),
            (None, None) => Ok(deliveries.written.clone()),
        }
    }

    fn has_backlog(&self) -> bool {
        !self.has_failed() && self.sent_bytes > self.producer.deliveries().bytes + BACKLOG_BYTES
    }

    /// When the coordinator refuses a topic, every record is purged, those of other topics too, and
    /// only the transaction's own error says why.
    fn cause_of_purge(&self) -> Option<Failure> {
        let refused = self.producer.deliveries().refused;
        refused.filter(|(_, code)| self.open && is_consequence(*code))?;
        // SAFETY: the client is alive. Inside a transaction this call changes nothing, and returns its error.
        self.producer.outcome(unsafe { native::rd_kafka_begin_transaction(self.producer.as_ptr()) }).err()
    }

    /// After a retriable failure the commit goes on in the background: call this again, never `abort`.
    pub fn commit(&mut self) -> Result<(), Failure> {
        // A caller that only repeats this call would otherwise never get its brokers back.
        self.serve(Duration::ZERO);
        // SAFETY: the client is alive.
        self.producer.outcome(unsafe {
            native::rd_kafka_commit_transaction(self.producer.as_ptr(), millis(CALL_TIMEOUT))
        })?;
        self.reset();
        Ok(())
    }

    /// If this fails, the writer must be replaced.
    pub fn abort(&mut self) -> Result<(), Failure> {
        self.spacer.iter_mut().for_each(Spacer::note_abort);
        if self.open {
            // SAFETY: the client is alive.
            self.producer.outcome(unsafe {
                native::rd_kafka_abort_transaction(self.producer.as_ptr(), millis(CALL_TIMEOUT))
            })?;
            self.has_dropped_records |= self.has_failed();
        } else if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        self.reset();
        Ok(())
    }

    fn reset(&mut self) {
        (self.open, self.sent_bytes, self.failure) = (false, 0, None);
        *self.producer.deliveries() = Deliveries::default();
    }

    fn begin(&mut self) {
        if self.open || self.failure.is_some() {
            return;
        }
        self.failure = if self.is_spent() {
            Some(Failure::new("a broker left a request of the last transaction unanswered"))
        } else {
            // SAFETY: the client is alive.
            self.producer.outcome(unsafe { native::rd_kafka_begin_transaction(self.producer.as_ptr()) }).err()
        };
        self.open = self.failure.is_none();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let client = self.producer.as_ptr();
        batches::forget_client(client.addr());
        // SAFETY: the client is alive, and each topic handle is ours and is released once.
        unsafe {
            native::rd_kafka_purge(
                client,
                native::RD_KAFKA_PURGE_F_QUEUE | native::RD_KAFKA_PURGE_F_INFLIGHT,
            );
            native::rd_kafka_poll(client, 0);
            self.topics.iter().flatten().for_each(|topic| native::rd_kafka_topic_destroy(topic.as_ptr()));
        }
    }
}

fn unique_name(stem: &str) -> String {
    format!("{stem}.{:016x}", fastrand::u64(..))
}

fn persist(mut call: impl FnMut() -> Result<(), Failure>) -> Result<(), Failure> {
    (1..4).fold(call(), |outcome, _| {
        outcome.or_else(|failure| if failure.retriable { call() } else { Err(failure) })
    })
}

fn millis(duration: Duration) -> c_int {
    duration.as_millis() as c_int
}
