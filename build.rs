//! Has the linker send some of librdkafka's own calls through `src/kafka/batches/hooks.rs`, and one to OpenSSL
//! through `src/kafka/login/handshake.rs`.

const WRAPPED: [&str; 11] = [
    "SSL_CTX_set_cert_cb",
    "rd_gz_decompress",
    "rd_kafka_broker_fetch_toppars",
    "rd_kafka_buf_new_shadow",
    "rd_kafka_idemp_pid_update",
    "rd_kafka_interceptors_on_broker_state_change",
    "rd_kafka_interceptors_on_thread_start",
    "rd_kafka_lz4_decompress",
    "rd_kafka_transport_io_serve",
    "rd_kafka_zstd_decompress",
    "rd_slice_crc32c",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(hooks)");
    // Apple's linker cannot wrap, and the fuzzers are linked by another package, without these arguments.
    let is_linux = std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux");
    if is_linux && std::env::var_os("CARGO_CFG_FUZZING").is_none() {
        println!("cargo::rustc-cfg=hooks");
        for function in WRAPPED {
            println!("cargo::rustc-link-arg=-Wl,--wrap={function}");
        }
    }
}
