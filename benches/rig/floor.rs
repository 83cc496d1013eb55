//! The least that an exactly-once Kafka job can do: read each record, write it, and commit the offsets.
//!
//! It has the properties of `the gate's reader and writer` and makes the same librdkafka calls, which cost
//! much less than rdkafka's wrappers. Unlike the gate it joins no group and looks at no header.

#![expect(unsafe_code, reason = "see above")]

use std::ffi::{CStr, CString};
use std::ptr;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use rdkafka::bindings as native;
use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::types::RDKafkaRespErr::{RD_KAFKA_RESP_ERR__QUEUE_FULL, RD_KAFKA_RESP_ERR_NO_ERROR};
use rdkafka::types::RDKafkaType;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::Value;

const BATCH: usize = 512;
const BACKLOG: i32 = 10_000;
const COMMIT_INTERVAL: Duration = Duration::from_millis(300);
const TIMEOUT_MS: i32 = 60_000;

const READING: [(&str, &str); 9] = [
    ("isolation.level", "read_committed"),
    ("enable.auto.offset.store", "false"),
    ("auto.commit.enable", "false"),
    ("check.crcs", "true"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "250"),
    ("fetch.max.bytes", "2097152"),
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "30000"),
];

const WRITING: [(&str, &str); 7] = [
    ("partitioner", "murmur2_random"),
    ("linger.ms", "1000"),
    ("batch.size", "262144"),
    ("retry.backoff.ms", "5"),
    ("retry.backoff.max.ms", "250"),
    ("queue.buffering.max.kbytes", "16384"),
    ("queue.buffering.max.messages", "100000"),
];

#[derive(clap::Args)]
pub struct Floor {
    brokers: String,
    input: String,
    output: String,
    /// A librdkafka property for both clients, as NAME=VALUE.
    #[arg(long)]
    property: Vec<String>,
}

impl Floor {
    fn config(&self, tuning: &[(&str, &str)]) -> ClientConfig {
        let common = [("bootstrap.servers", &*self.brokers), ("socket.nagle.disable", "true")];
        let chosen = self.property.iter().filter_map(|property| property.split_once('='));
        let all = common.into_iter().chain(tuning.iter().copied()).chain(chosen);
        all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    pub fn run(self) -> anyhow::Result<Value> {
        let consumer: BaseConsumer = self.config(&READING).create()?;
        let mut config = self.config(&WRITING);
        config.set("transactional.id", &self.output);
        let native_config = config.create_native_config()?;
        // SAFETY: the configuration is alive, and the callback has the type that librdkafka expects.
        unsafe { native::rd_kafka_conf_set_dr_msg_cb(native_config.ptr(), Some(on_delivery)) };
        let client =
            Client::new(&config, native_config, RDKafkaType::RD_KAFKA_PRODUCER, DefaultClientContext)?;
        let (reader, writer) = (consumer.client().native_ptr(), client.native_ptr());
        let (input, output) = (CString::new(&*self.input)?, CString::new(&*self.output)?);
        let mut positions = vec![0; crate::tally::partitions(&consumer, &self.input)? as usize];
        // SAFETY: both clients outlive the block, whose handles are never released. A batch has room for
        // the messages that are asked for, and each message is destroyed once, after its last use.
        unsafe {
            let queue = native::rd_kafka_queue_new(reader);
            let source = native::rd_kafka_topic_new(reader, input.as_ptr(), ptr::null_mut());
            let sink = native::rd_kafka_topic_new(writer, output.as_ptr(), ptr::null_mut());
            let group = native::rd_kafka_consumer_group_metadata_new(output.as_ptr());
            check(native::rd_kafka_init_transactions(writer, TIMEOUT_MS))?;
            for partition in 0..positions.len() as i32 {
                ensure!(native::rd_kafka_consume_start_queue(source, partition, 0, queue) == 0);
            }
            let mut batch = [ptr::null_mut(); BATCH];
            let mut opened: Option<Instant> = None;
            loop {
                let count = native::rd_kafka_consume_batch_queue(queue, 100, batch.as_mut_ptr(), BATCH);
                if count > 0 && opened.is_none() {
                    check(native::rd_kafka_begin_transaction(writer))?;
                    opened = Some(Instant::now());
                }
                for &message in &batch[..count.max(0) as usize] {
                    forward(&*message, writer, sink)?;
                    positions[(*message).partition as usize] = (*message).offset + 1;
                    native::rd_kafka_message_destroy(message);
                }
                native::rd_kafka_poll(writer, 0);
                if opened.take_if(|opened| opened.elapsed() >= COMMIT_INTERVAL).is_some() {
                    // As in the gate: librdkafka would spin while it flushes a backlog.
                    while native::rd_kafka_outq_len(writer) > BACKLOG && native::rd_kafka_poll(writer, 40) > 0
                    {
                    }
                    let offsets = self.offsets(&positions)?;
                    check(native::rd_kafka_send_offsets_to_transaction(
                        writer,
                        offsets.ptr(),
                        group,
                        TIMEOUT_MS,
                    ))?;
                    check(native::rd_kafka_commit_transaction(writer, TIMEOUT_MS))?;
                }
            }
        }
    }

    fn offsets(&self, positions: &[i64]) -> anyhow::Result<TopicPartitionList> {
        let mut offsets = TopicPartitionList::new();
        for (partition, position) in (0..).zip(positions) {
            offsets.add_partition_offset(&self.input, partition, Offset::Offset(*position))?;
        }
        Ok(offsets)
    }
}

/// # Safety
/// `sink` is a topic of `writer`, and both are alive.
unsafe fn forward(
    message: &native::rd_kafka_message_t,
    writer: *mut native::rd_kafka_t,
    sink: *mut native::rd_kafka_topic_t,
) -> anyhow::Result<()> {
    ensure!(message.err == RD_KAFKA_RESP_ERR_NO_ERROR, "the input cannot be read: {:?}", message.err);
    // SAFETY: by the caller's promise. Each tag is followed by arguments of the types that librdkafka reads.
    unsafe {
        loop {
            #[rustfmt::skip]
            let outcome = native::rd_kafka_producev(
                writer,
                RD_KAFKA_VTYPE_RKT, sink,
                RD_KAFKA_VTYPE_MSGFLAGS, native::RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_VALUE, message.payload, message.len,
                RD_KAFKA_VTYPE_KEY, message.key, message.key_len,
                RD_KAFKA_VTYPE_TIMESTAMP, native::rd_kafka_message_timestamp(message, ptr::null_mut()),
                RD_KAFKA_VTYPE_END,
            );
            match outcome {
                RD_KAFKA_RESP_ERR_NO_ERROR => return Ok(()),
                RD_KAFKA_RESP_ERR__QUEUE_FULL => native::rd_kafka_poll(writer, 10),
                error => bail!("a record cannot be sent: {error:?}"),
            };
        }
    }
}

/// # Safety
/// `error` is null, or what a transactional call has just returned.
unsafe fn check(error: *mut native::rd_kafka_error_t) -> anyhow::Result<()> {
    // SAFETY: by the caller's promise.
    ensure!(error.is_null(), "{:?}", unsafe { CStr::from_ptr(native::rd_kafka_error_string(error)) });
    Ok(())
}

/// A failed delivery fails the commit. With a callback, a record is freed by the thread that allocated it.
extern "C" fn on_delivery(
    _: *mut native::rd_kafka_t,
    _: *const native::rd_kafka_message_t,
    _: *mut std::ffi::c_void,
) {
}
