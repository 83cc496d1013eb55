//! Counts the requests to end a transaction that the coordinator has not answered.
//!
//! librdkafka repeats such a request without a word, and the first may still arrive. It names no
//! transaction, only the producer's epoch, so it would end whichever one is then open (KAFKA-17754).

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering;

use rdkafka::bindings as native;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use super::callbacks::Callbacks;
use crate::kafka::connection::failed;

const NAME: &CStr = c"endings";
/// `EndTxn` in Kafka's protocol.
const END_TRANSACTION: i16 = 26;

/// # Safety
/// `config` must become that of a client whose context is a [`Callbacks`].
pub unsafe fn register(config: &NativeClientConfig) {
    // SAFETY: the configuration is alive, and the callback has the type that librdkafka expects.
    let error = unsafe {
        native::rd_kafka_conf_interceptor_add_on_new(
            config.ptr(),
            NAME.as_ptr(),
            Some(on_new),
            ptr::null_mut(),
        )
    };
    assert!(!failed(error), "librdkafka refuses only a name that is taken");
}

unsafe extern "C" fn on_new(
    client: *mut native::rd_kafka_t,
    _: *const native::rd_kafka_conf_t,
    _: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> RDKafkaRespErr {
    // SAFETY: the client is being set up, which is when it takes interceptors. Its opaque outlives it.
    unsafe {
        let (name, callbacks) = (NAME.as_ptr(), native::rd_kafka_opaque(client));
        match native::rd_kafka_interceptor_add_on_request_sent(client, name, Some(on_request), callbacks) {
            NO_ERROR => native::rd_kafka_interceptor_add_on_response_received(
                client,
                name,
                Some(on_response),
                callbacks,
            ),
            error => error,
        }
    }
}

unsafe extern "C" fn on_request(
    _: *mut native::rd_kafka_t,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker: i32,
    api: i16,
    _version: i16,
    _correlation: i32,
    _size: usize,
    callbacks: *mut c_void,
) -> RDKafkaRespErr {
    if api == END_TRANSACTION {
        // SAFETY: `on_new` gave the client's context as the opaque.
        unsafe { &*callbacks.cast::<Callbacks>() }.unanswered_endings.fetch_add(1, Ordering::SeqCst);
    }
    NO_ERROR
}

/// `error` is librdkafka's reason for having no answer. A refusal by the broker is an answer.
unsafe extern "C" fn on_response(
    _: *mut native::rd_kafka_t,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker: i32,
    api: i16,
    _version: i16,
    _correlation: i32,
    _size: usize,
    _round_trip: i64,
    error: RDKafkaRespErr,
    callbacks: *mut c_void,
) -> RDKafkaRespErr {
    if api == END_TRANSACTION && !failed(error) {
        // SAFETY: `on_new` gave the client's context as the opaque.
        let unanswered = &unsafe { &*callbacks.cast::<Callbacks>() }.unanswered_endings;
        // Each answer is reported twice, so it cannot be subtracted. Above one, a request is lost for good.
        let _ = unanswered.compare_exchange(1, 0, Ordering::SeqCst, Ordering::SeqCst);
    }
    NO_ERROR
}
