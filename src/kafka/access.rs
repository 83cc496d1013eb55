//! What the cluster would let this client do, asked without doing it.
//!
//! rdkafka has no call for a resource's authorized operations, so this uses librdkafka directly.

#![expect(unsafe_code, reason = "see above")]

use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use pollster::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::bindings as native;
use rdkafka::error::RDKafkaErrorCode;

use super::connection::{Connection, Context, failed};
use super::topics::Blueprint;

const TIMEOUT: Duration = Duration::from_secs(8);
const COORDINATOR_TRIES: usize = 12;
const COORDINATOR_PAUSE: Duration = Duration::from_millis(250);

/// With its name in `kafka-acls.sh` and its number in the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Describe = 8,
    DescribeConfigs = 10,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rights {
    /// Operations by number.
    Only(Vec<i32>),
    /// The resource does not exist yet, or the cluster does not say.
    Untold,
}

impl Rights {
    pub fn denies(&self, operation: Operation) -> bool {
        matches!(self, Rights::Only(allowed) if !allowed.contains(&(operation as i32)))
    }
}

pub enum Refusal {
    Forbidden,
    Other(String),
}

pub struct Access {
    client: AdminClient<Context>,
    connection: Connection,
}

impl Access {
    pub fn new(connection: &Connection) -> anyhow::Result<Access> {
        let client = connection.config(&[], &[]).create_with_context(connection.context())?;
        Ok(Access { client, connection: connection.clone() })
    }

    /// Why the cluster would refuse to create `topic`, if it would.
    pub fn refusal_to_create(&self, topic: &Blueprint, replicas: i32) -> anyhow::Result<Option<Refusal>> {
        self.client.inner().context().authenticate(self.client.inner());
        let request = NewTopic::new(&topic.name, topic.partitions, TopicReplication::Fixed(replicas));
        let request = topic.settings.iter().fold(request, |request, (name, value)| request.set(name, value));
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT)).validate_only(true);
        let results = block_on(self.client.create_topics([&request], &options));
        let refusal =
            results.map_err(|error| self.connection.explain(error))?.into_iter().find_map(Result::err);
        Ok(refusal.map(|(_, code)| match code {
            RDKafkaErrorCode::TopicAuthorizationFailed => Refusal::Forbidden,
            other => Refusal::Other(other.to_string()),
        }))
    }

    pub fn to_topic(&self, topic: &str) -> anyhow::Result<Rights> {
        let name = CString::new(topic)?;
        // SAFETY: the request copies its arguments. The descriptions are read while their event is alive.
        unsafe {
            let answer = self.ask(|client, options, queue| {
                let topics = native::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
                native::rd_kafka_DescribeTopics(client, topics, options, queue);
                native::rd_kafka_TopicCollection_destroy(topics);
            })?;
            let result = native::rd_kafka_event_DescribeTopics_result(answer.0);
            let Some([topic]) = list(|count| native::rd_kafka_DescribeTopics_result_topics(result, count))
            else {
                return Ok(Rights::Untold);
            };
            let allowed =
                list(|count| native::rd_kafka_TopicDescription_authorized_operations(*topic, count).cast());
            Ok(rights(native::rd_kafka_TopicDescription_error(*topic), allowed))
        }
    }

    /// On a new cluster the first question makes the broker set up its coordinator, which takes a moment.
    pub fn to_group(&self, group: &str) -> anyhow::Result<Rights> {
        for _ in 0..COORDINATOR_TRIES {
            match self.to_group_now(group)? {
                Rights::Untold => std::thread::sleep(COORDINATOR_PAUSE),
                told => return Ok(told),
            }
        }
        Ok(Rights::Untold)
    }

    fn to_group_now(&self, group: &str) -> anyhow::Result<Rights> {
        let name = CString::new(group)?;
        // SAFETY: as for a topic.
        unsafe {
            let answer = self.ask(|client, options, queue| {
                native::rd_kafka_DescribeConsumerGroups(client, &mut name.as_ptr(), 1, options, queue);
            })?;
            let result = native::rd_kafka_event_DescribeConsumerGroups_result(answer.0);
            let Some([group]) =
                list(|count| native::rd_kafka_DescribeConsumerGroups_result_groups(result, count))
            else {
                return Ok(Rights::Untold);
            };
            let allowed = list(|count| {
                native::rd_kafka_ConsumerGroupDescription_authorized_operations(*group, count).cast()
            });
            Ok(rights(native::rd_kafka_ConsumerGroupDescription_error(*group), allowed))
        }
    }

    /// Waits for the answer to the one request that `send` makes.
    fn ask(
        &self,
        send: impl FnOnce(
            *mut native::rd_kafka_t,
            *const native::rd_kafka_AdminOptions_t,
            *mut native::rd_kafka_queue_t,
        ),
    ) -> anyhow::Result<Answer> {
        let client = self.client.inner();
        client.context().authenticate(client);
        // SAFETY: the client is alive, and the options and the queue are destroyed after their last use.
        // Every request is answered, if only by its timeout, so the event is not null.
        unsafe {
            let queue = native::rd_kafka_queue_new(client.native_ptr());
            let options = native::rd_kafka_AdminOptions_new(
                client.native_ptr(),
                native::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY,
            );
            native::rd_kafka_AdminOptions_set_request_timeout(
                options,
                TIMEOUT.as_millis() as i32,
                ptr::null_mut(),
                0,
            );
            native::rd_kafka_error_destroy(native::rd_kafka_AdminOptions_set_include_authorized_operations(
                options, 1,
            ));
            send(client.native_ptr(), options, queue);
            let answer = Answer(native::rd_kafka_queue_poll(queue, -1));
            native::rd_kafka_AdminOptions_destroy(options);
            native::rd_kafka_queue_destroy(queue);
            if failed(native::rd_kafka_event_error(answer.0)) {
                let why = CStr::from_ptr(native::rd_kafka_event_error_string(answer.0));
                return Err(self.connection.explain(why.to_string_lossy()));
            }
            Ok(answer)
        }
    }
}

struct Answer(*mut native::rd_kafka_event_t);

impl Drop for Answer {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and nothing that points into it outlives it.
        unsafe { native::rd_kafka_event_destroy(self.0) }
    }
}

/// # Safety
/// `get` returns null, or as many items as it counts, which stay alive while the slice is used.
unsafe fn list<'a, T>(get: impl FnOnce(*mut usize) -> *const T) -> Option<&'a [T]> {
    let mut count = 0;
    let items = get(&mut count);
    // SAFETY: the caller's promise.
    (!items.is_null()).then(|| unsafe { std::slice::from_raw_parts(items, count) })
}

/// # Safety
/// `error` is null or alive.
unsafe fn rights(error: *const native::rd_kafka_error_t, allowed: Option<&[i32]>) -> Rights {
    // SAFETY: the caller's promise. librdkafka reads null as no error.
    match (unsafe { native::rd_kafka_error_code(error) }.into(), allowed) {
        (RDKafkaErrorCode::TopicAuthorizationFailed | RDKafkaErrorCode::GroupAuthorizationFailed, _) => {
            Rights::Only(Vec::new())
        }
        // Whoever gets an answer may describe, so an empty list is a broker that does not say.
        (RDKafkaErrorCode::NoError, Some(allowed @ [_, ..])) => Rights::Only(allowed.to_vec()),
        _ => Rights::Untold,
    }
}
