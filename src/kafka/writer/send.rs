//! Puts records in a writer's queue.

use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};

use rdkafka::bindings as native;
use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::types::RDKafkaRespErr;

use super::{Failure, REPORT_PATIENCE, Writer};
use crate::kafka::connection::failed;
use crate::stored::{Outbox, Stream};
use crate::value::Record;

const ANY_PARTITION: i32 = -1;

impl Writer {
    /// Spread over many partitions, a full queue may hold no full batch, and then needs a push.
    fn make_room(&mut self) {
        if !self.serve(REPORT_PATIENCE) {
            // SAFETY: the client is alive.
            unsafe { native::rd_kafka_flush(self.producer.as_ptr(), 10) };
        }
    }

    fn topic(&mut self, stream: Stream) -> *mut native::rd_kafka_topic_t {
        let handle = self.topics[stream as usize].get_or_insert_with(|| {
            let name = CString::new(&*self.names[stream as usize]).expect("the settings checked the name");
            // SAFETY: the client is alive, and `Drop` releases the topic before it. The name is copied.
            let handle =
                unsafe { native::rd_kafka_topic_new(self.producer.as_ptr(), name.as_ptr(), ptr::null_mut()) };
            NonNull::new(handle).expect("the settings checked the name")
        });
        handle.as_ptr()
    }

    fn produce(&mut self, stream: Stream, partition: i32, record: &Record<'_>) -> RDKafkaRespErr {
        let raw =
            |bytes: Option<&[u8]>| bytes.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr(), bytes.len()));
        let ((key, key_len), (value, value_len)) = (raw(record.key), raw(record.value));
        let topic = self.topic(stream);
        // SAFETY: each tag is followed by arguments of the types that librdkafka reads for it. It copies
        // key, value and header bytes, and takes over the header list only if it succeeds.
        unsafe {
            let headers =
                if record.headers.is_empty() { ptr::null_mut() } else { native::rd_kafka_headers_new(8) };
            for (name, value) in record.headers.iter() {
                let (value, size) = raw(value);
                native::rd_kafka_header_add(
                    headers,
                    name.as_ptr().cast(),
                    name.len() as isize,
                    value.cast(),
                    size as isize,
                );
            }
            #[rustfmt::skip]
            let error = native::rd_kafka_producev(
                self.producer.as_ptr(),
                RD_KAFKA_VTYPE_RKT, topic,
                RD_KAFKA_VTYPE_PARTITION, partition,
                RD_KAFKA_VTYPE_MSGFLAGS, native::RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_VALUE, value, value_len,
                RD_KAFKA_VTYPE_KEY, key, key_len,
                RD_KAFKA_VTYPE_TIMESTAMP, record.timestamp.0,
                RD_KAFKA_VTYPE_OPAQUE, ptr::without_provenance_mut::<c_void>(stream as usize),
                RD_KAFKA_VTYPE_HEADERS, headers,
                RD_KAFKA_VTYPE_END,
            );
            if failed(error) && !headers.is_null() {
                native::rd_kafka_headers_destroy(headers);
            }
            error
        }
    }
}

impl Outbox for Writer {
    fn send(&mut self, stream: Stream, partition: Option<i32>, record: &Record<'_>) {
        if let Some(spacer) = self.spacer.as_mut().filter(|_| self.failure.is_none()) {
            self.failure =
                spacer.precede(stream, record).err().map(|error| Failure::new(format!("{error:#}")));
        }
        self.begin();
        // A full queue drains, or else its records time out and fail the transaction.
        while self.failure.is_none() {
            match self.produce(stream, partition.unwrap_or(ANY_PARTITION), record) {
                RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => {
                    return self.sent_bytes += record.value.map_or(0, <[u8]>::len);
                }
                RDKafkaRespErr::RD_KAFKA_RESP_ERR__QUEUE_FULL => self.make_room(),
                error => {
                    self.producer.deliveries().refuse(stream, error.into());
                    self.failure = Some(Failure::new("a record could not be sent"));
                }
            }
        }
    }
}
