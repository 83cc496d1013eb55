//! The linker sends librdkafka's calls of `f` to `__wrap_f`, and ours of `__real_f` to `f`. `build.rs` lists them.
//!
//! These functions are no part of librdkafka's interface. A test names the version that they were read in.

#![expect(unsafe_code, reason = "see above")]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::{io, ptr, slice};

use rdkafka::types::{RDKafka, RDKafkaRespErr};

use super::inflate::{self, Buffer, Codec};
use super::{Header, bundle, held, producers};
use crate::kafka::{bootstrap, waits};

type Opaque = *mut c_void;
type Free = Option<unsafe extern "C" fn(Opaque)>;

/// `rd_slice_t`, a reader of part of a buffer.
#[repr(C)]
#[derive(Default)]
struct Slice {
    position: [usize; 3],
    start: usize,
    end: usize,
}

/// `rd_kafka_pid_t`.
#[repr(C)]
struct Pid {
    id: i64,
    epoch: i16,
}

/// Its code among a batch's attributes.
const LZ4: u8 = 3;
/// So many polls in a row that find nothing, and may not wait, are a spin.
const SPIN: u8 = 3;

thread_local! {
    /// The client that this thread belongs to.
    static CLIENT: Cell<*mut RDKafka> = const { Cell::new(ptr::null_mut()) };
    /// Whether the batch that is being parsed only seems to be compressed.
    static IS_DISGUISED: Cell<bool> = const { Cell::new(false) };
    static VAIN_POLLS: Cell<u8> = const { Cell::new(0) };
}

unsafe extern "C" {
    fn __real_rd_kafka_transport_io_serve(transport: Opaque, queue: Opaque, timeout_ms: c_int) -> c_int;
    fn __real_rd_kafka_interceptors_on_broker_state_change(
        client: *mut RDKafka,
        broker: i32,
        protocol: *const c_char,
        host: *const c_char,
        port: c_int,
        state: *const c_char,
    );
    fn __real_rd_kafka_interceptors_on_thread_start(client: *mut RDKafka, kind: c_int);
    fn __real_rd_kafka_idemp_pid_update(broker: Opaque, pid: Pid);
    fn __real_rd_kafka_broker_fetch_toppars(broker: Opaque, now: i64) -> c_int;
    fn __real_rd_kafka_buf_new_shadow(start: Opaque, size: usize, free: Free) -> Opaque;
    fn __real_rd_gz_decompress(input: *const u8, size: c_int, out_size: *mut u64) -> Opaque;
    fn __real_rd_kafka_lz4_decompress(
        broker: Opaque,
        has_proper_checksum: c_int,
        offset: i64,
        input: *mut u8,
        size: usize,
        out: *mut Opaque,
        out_size: *mut usize,
    ) -> RDKafkaRespErr;
    fn __real_rd_kafka_zstd_decompress(
        broker: Opaque,
        input: *mut u8,
        size: usize,
        out: *mut Opaque,
        out_size: *mut usize,
    ) -> RDKafkaRespErr;
    fn __real_rd_slice_crc32c(slice: Opaque) -> u32;
    fn rd_slice_narrow_copy_relative(slice: Opaque, copy: *mut Slice, size: usize) -> c_int;
    fn rd_slice_ensure_contig(slice: *mut Slice, size: usize) -> *mut u8;
}

/// Polls a broker's socket and its thread's queue, and returns whether either had news. A thread with records that
/// are due, and that must wait for the answer to earlier ones, would call this in a tight loop.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_transport_io_serve(
    transport: Opaque,
    queue: Opaque,
    timeout_ms: c_int,
) -> c_int {
    let is_spinning = timeout_ms == 0 && VAIN_POLLS.get() >= SPIN;
    // SAFETY: the arguments are librdkafka's own.
    let news = unsafe {
        __real_rd_kafka_transport_io_serve(transport, queue, if is_spinning { 1 } else { timeout_ms })
    };
    VAIN_POLLS.set(if news == 0 && timeout_ms == 0 { VAIN_POLLS.get().saturating_add(1) } else { 0 });
    news
}

/// Each of a client's threads begins with this.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_interceptors_on_thread_start(client: *mut RDKafka, kind: c_int) {
    CLIENT.set(client);
    // SAFETY: the arguments are librdkafka's own.
    unsafe { __real_rd_kafka_interceptors_on_thread_start(client, kind) }
}

/// Takes a coordinator's answer in, on the client's main thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_idemp_pid_update(broker: Opaque, pid: Pid) {
    producers::note_own(CLIENT.get().addr(), pid.id);
    // SAFETY: the arguments are librdkafka's own.
    unsafe { __real_rd_kafka_idemp_pid_update(broker, pid) }
}

/// Only a listed broker has an id. All its states but the first are told on its own thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_interceptors_on_broker_state_change(
    client: *mut RDKafka,
    broker: i32,
    protocol: *const c_char,
    host: *const c_char,
    port: c_int,
    state: *const c_char,
) {
    // SAFETY: the arguments are librdkafka's own, and the state's name ends with a zero byte.
    unsafe {
        let name = CStr::from_ptr(state);
        if broker >= 0 && name != c"INIT" {
            bootstrap::note_connection(client, name == c"UP" || name == c"REAUTH");
        }
        __real_rd_kafka_interceptors_on_broker_state_change(client, broker, protocol, host, port, state)
    }
}

/// Sends a broker's next fetch, once the last is parsed. Returns for how many partitions.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_broker_fetch_toppars(broker: Opaque, now: i64) -> c_int {
    if !held::has_room() {
        return 0;
    }
    inflate::begin_fetch();
    // SAFETY: the arguments are librdkafka's own, and only a broker's thread fetches.
    unsafe { waits::fetch(CLIENT.get(), || __real_rd_kafka_broker_fetch_toppars(broker, now)) }
}

/// Makes a buffer of bytes that exist. Only an inflated batch is given with a function to free it, which is `free`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_buf_new_shadow(start: Opaque, size: usize, mut free: Free) -> Opaque {
    if free.is_some() {
        held::add(start.addr(), size);
        free = Some(free_inflated);
    }
    // SAFETY: the bytes are librdkafka's own, and are freed as it would free them.
    unsafe { __real_rd_kafka_buf_new_shadow(start, size, free) }
}

unsafe extern "C" fn free_inflated(start: Opaque) {
    held::remove(start.addr());
    // SAFETY: librdkafka calls this once, for memory from `malloc`.
    unsafe { libc::free(start) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_gz_decompress(input: *const u8, size: c_int, out_size: *mut u64) -> Opaque {
    // SAFETY: librdkafka passes a fetched batch's records, and a place for the size.
    unsafe {
        match inflate_at(Codec::Gzip, input, size as usize) {
            None => __real_rd_gz_decompress(input, size, out_size),
            Some(Err(_)) => ptr::null_mut(),
            Some(Ok(buffer)) => {
                let (start, len) = buffer.into_raw();
                *out_size = len as u64;
                start
            }
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_lz4_decompress(
    broker: Opaque,
    has_proper_checksum: c_int,
    offset: i64,
    input: *mut u8,
    size: usize,
    out: *mut Opaque,
    out_size: *mut usize,
) -> RDKafkaRespErr {
    // SAFETY: librdkafka passes a fetched batch's records, and places for the result.
    unsafe {
        match inflate_at(Codec::Lz4, input, size) {
            Some(inflated) => hand_back(inflated, out, out_size),
            None => __real_rd_kafka_lz4_decompress(
                broker,
                has_proper_checksum,
                offset,
                input,
                size,
                out,
                out_size,
            ),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_zstd_decompress(
    broker: Opaque,
    input: *mut u8,
    size: usize,
    out: *mut Opaque,
    out_size: *mut usize,
) -> RDKafkaRespErr {
    // SAFETY: librdkafka passes a fetched batch's records, and places for the result.
    unsafe {
        match inflate_at(Codec::Zstd, input, size) {
            Some(inflated) => hand_back(inflated, out, out_size),
            None => __real_rd_kafka_zstd_decompress(broker, input, size, out, out_size),
        }
    }
}

/// Computes a batch's checksum, before librdkafka reads its attributes.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_slice_crc32c(slice: Opaque) -> u32 {
    IS_DISGUISED.set(false);
    // SAFETY: the slice is librdkafka's own.
    let (batch, checksum) = unsafe { (fetched_batch(slice), __real_rd_slice_crc32c(slice)) };
    let Some((start, size)) = batch else { return checksum };
    // SAFETY: a batch has a header.
    let header = Header(unsafe { *start.cast() });
    if producers::is_searching() {
        producers::note(&header);
    }
    // librdkafka lets us replace the records only of a batch that it takes for compressed.
    if checksum == header.checksum()
        && header.precedes(size - Header::SIZE)
        && !header.is_compressed()
        && size <= inflate::FETCH_BYTES
        && bundle::is_worthwhile(&header)
    {
        // SAFETY: the byte is in the header, and only this thread reads the response yet.
        unsafe { *start.add(Header::ATTRIBUTES + 1) |= LZ4 };
        IS_DISGUISED.set(true);
    }
    checksum
}

/// The start and size of the batch whose checksum covers the rest of `slice`. `None` for one that is being written.
///
/// # Safety
/// `slice` is librdkafka's own. It keeps a response in one piece.
unsafe fn fetched_batch(slice: Opaque) -> Option<(*mut u8, usize)> {
    let mut copy = Slice::default();
    // SAFETY: by the caller's promise. Each call checks its bounds.
    unsafe {
        // A copy that ends at the slice's position tells where that is. A writer's slice begins there.
        if rd_slice_narrow_copy_relative(slice, &mut copy, 0) == 0
            || copy.end - copy.start < Header::ATTRIBUTES
        {
            return None;
        }
        let covered = (*slice.cast::<Slice>()).end - copy.end;
        let size = Header::ATTRIBUTES + covered;
        if size < Header::SIZE || rd_slice_narrow_copy_relative(slice, &mut copy, covered) == 0 {
            return None;
        }
        let attributes = rd_slice_ensure_contig(&mut copy, covered);
        (!attributes.is_null()).then(|| (attributes.sub(Header::ATTRIBUTES), size))
    }
}

/// `None` for the formats before Kafka 0.11, which librdkafka would not fetch again if they were cut short.
///
/// # Safety
/// `input` has `size` bytes, and lies in a fetch response. librdkafka keeps a response in one piece, and in
/// any format more than a header's length of it comes before the first record.
unsafe fn inflate_at(codec: Codec, input: *const u8, size: usize) -> Option<io::Result<Buffer>> {
    // SAFETY: by the caller's promise.
    let (header, compressed) =
        unsafe { (Header(*input.sub(Header::SIZE).cast()), slice::from_raw_parts(input, size)) };
    if IS_DISGUISED.take() {
        return Some(inflate::bundle_of(&header, compressed));
    }
    header.precedes(size).then(|| inflate::inflate(&header, codec, compressed))
}

/// # Safety
/// `out` and `out_size` can be written.
unsafe fn hand_back(inflated: io::Result<Buffer>, out: *mut Opaque, out_size: *mut usize) -> RDKafkaRespErr {
    let Ok(buffer) = inflated else { return RDKafkaRespErr::RD_KAFKA_RESP_ERR__BAD_COMPRESSION };
    // SAFETY: by the caller's promise.
    unsafe { (*out, *out_size) = buffer.into_raw() };
    RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
}

#[cfg(test)]
mod tests {
    #[test]
    fn librdkafka_is_the_version_that_the_hooks_were_written_for() {
        let (_, version) = rdkafka::util::get_rdkafka_version();
        assert!(version.starts_with("2.16."), "compare each hook with the source of {version}");
    }
}
