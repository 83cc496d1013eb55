"""Input that inflates to far more than it takes on the wire, and input behind an open transaction."""

import json
import re
import sys
from pathlib import Path

import pytest
from confluent_kafka import Producer

from support.checker import outcome_of
from support.events import event, good, plain
from support.kafka import Record, send
from support.processes import wait_for

MEMORY_LIMIT = 400_000_000
LARGE_BATCHES = {"message_max_bytes": 200_000_000, "linger_ms": 200}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux builds bound what batches inflate to")


def peak_memory(replica):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{replica.process.pid}/status").read_text())[1]) * 1024


def oversized(size=110_000_000):
    return Record(plain(event()) + b" " * size, partition=0)


@linux_only
def test_a_backlog_that_compresses_well_is_inflated_a_little_at_a_time(pipeline):
    # Above the size of a record, so that the padding is not published. One fetch holds all 600 MB.
    pipeline.gate["max_record_size"] = "64KiB"
    padded = b" " * 100_000
    pipeline.send([padded] * 6_000, compression_type="zstd")
    for codec in ("gzip", "lz4", "snappy", "zstd"):
        pipeline.send([padded] * 200 + good(50), compression_type=codec)
    replica = pipeline.start()
    replica.await_metric("records_total", 7_000)
    assert peak_memory(replica) < MEMORY_LIMIT
    # The brokers write a commit's markers after they have answered it.
    pipeline.await_published(7_000)
    sources = {record.header("weirgate.source") for record in pipeline.kafka.read(pipeline.quarantine)}
    assert (len(sources), len(pipeline.read_clean())) == (6_800, 200)


@linux_only
def test_padded_headers_are_not_fetched_ahead_without_end(pipeline):
    padded = [Record(value, headers=(("padding", b" " * 100_000),)) for value in good(8_000)]
    pipeline.send(padded, compression_type="zstd")
    replica = pipeline.start()
    replica.await_above("records_total", 2_000)
    assert peak_memory(replica) < MEMORY_LIMIT


@linux_only
def test_an_aborted_batch_that_inflates_too_far_is_passed_over(pipeline):
    producer = pipeline.kafka.producer(transactional_id=pipeline.name, compression_type="zstd", **LARGE_BATCHES)
    producer.init_transactions(60)
    producer.begin_transaction()
    send(producer, pipeline.input, [oversized()])
    producer.abort_transaction()
    sent = pipeline.send([Record(value, partition=0) for value in good(3)])
    replica = pipeline.start()
    assert pipeline.settle(sent).outcomes() == {"clean": 3}
    assert peak_memory(replica) < MEMORY_LIMIT


@linux_only
def test_a_batch_that_inflates_too_far_becomes_stubs_and_its_partition_goes_on(new_pipeline):
    pipeline = new_pipeline(partitions=1)
    pipeline.send(good(2))
    batch = [*good(1), oversized(), *good(1)]
    whole = {"batch_size": 200_000_000, "batch_num_messages": len(batch), "linger_ms": 30_000}
    sent = pipeline.send(batch, compression_type="zstd", **LARGE_BATCHES | whole)
    pipeline.send(good(2))
    replica = pipeline.start()
    pipeline.await_published(7)
    stubs = list(pipeline.kafka.read(pipeline.quarantine))
    assert sorted(stub.header("weirgate.source") for stub in stubs) == [record.source for record in sent]
    assert all(outcome_of(stub) == "too_large" and stub.header("weirgate.stub") for stub in stubs)
    assert len(pipeline.read_clean()) == 4
    assert peak_memory(replica) < MEMORY_LIMIT


def test_an_open_transaction_is_named_and_is_no_lag(new_pipeline):
    pipeline = new_pipeline(partitions=1)
    replica = pipeline.start()
    pipeline.judge(*good(7))
    ids = []
    settings = pipeline.kafka.settings(
        transactional_id=pipeline.name, transaction_timeout_ms=600_000, statistics_interval_ms=100
    )
    producer = Producer(settings, stats_cb=lambda text: ids.append(json.loads(text)["eos"]["producer_id"]))
    producer.init_transactions(60)
    producer.begin_transaction()
    send(producer, pipeline.input, good(1))
    pipeline.send(good(50))

    replica.await_hold("open_transaction")
    replica.await_metric("lag_records", 0)
    producer.poll(0)
    cause = f"{pipeline.input}:0 cannot be read from offset 7 on"
    if sys.platform == "linux":
        cause += f", where producer id {ids[-1]} began"
    wait_for(lambda: cause in replica.log(), "the log to name the transaction")
    assert cause in replica.request("/api/v1/status")[1]

    producer.commit_transaction()
    # Until the marker is written, `settle` would find only the first 7 inputs.
    pipeline.await_published(58)
    assert pipeline.settle().outcomes() == {"clean": 58}
    replica.await_metric("holding", 0, reason="open_transaction")


def test_a_start_that_waits_for_a_transaction_on_the_board_names_its_offset(pipeline):
    replica, board = pipeline.start(), pipeline.own("board")
    assert replica.terminate() == 0
    wait_for(lambda: not pipeline.kafka.has_open_transaction(board), "the last marker")
    (offset,) = pipeline.kafka.end_offsets(board)
    producer = pipeline.kafka.transactional_producer(pipeline.name)
    producer.begin_transaction()
    send(producer, board, [Record(b"{}", b"report")])

    replica.launch()
    cause = f"{board}:0 cannot be read from offset {offset} on"
    wait_for(lambda: cause in replica.request("/api/v1/status")[1], "a hold to name the transaction")
    producer.abort_transaction()
    replica.await_ready()


def test_a_transaction_that_holds_up_only_the_readers_of_an_output_is_named(pipeline):
    replica, producers = pipeline.start(), {}
    assert replica.terminate() == 0
    for topic in (pipeline.quarantine, pipeline.own("status"), pipeline.clean):
        settings = {"transactional_id": topic, "transaction_timeout_ms": 600_000}
        producer = producers[f"{topic}:0 cannot be read from offset"] = pipeline.kafka.producer(**settings)
        producer.init_transactions(60)
        producer.begin_transaction()
        send(producer, topic, [Record(b"{}", b"key", partition=0)])

    def named():
        status = replica.request("/api/v1/status")[1]
        return next((cause for cause in producers if cause in status), None)

    replica.launch()
    replica.await_hold("open_transaction")
    while producers:
        producers.pop(wait_for(named, f"a hold to name one of {list(producers)}")).abort_transaction()
    replica.await_metric("holding", 0, reason="open_transaction")


def test_batches_keep_the_brokers_timestamps_and_lose_their_deleted_and_aborted_records(pipeline):
    topic = f"{pipeline.name}.stamped"
    pipeline.kafka.create(topic, 2, {"message.timestamp.type": "LogAppendTime"})
    pipeline.gate["input"] = [topic]
    for partition, codec in enumerate(["none", "zstd"]):
        batch = [Record(value, timestamp=1000 + at, partition=partition) for at, value in enumerate(good(120))]
        settings = {"compression_type": codec, "linger_ms": 60_000}
        pipeline.kafka.send(topic, batch[:40], **settings)
        pipeline.kafka.delete_before(topic, partition, 25)
        producer = pipeline.kafka.producer(transactional_id=topic, transaction_timeout_ms=120_000, **settings)
        producer.init_transactions(60)
        for records, end in ((batch[40:80], producer.abort_transaction), (batch[80:], producer.commit_transaction)):
            producer.begin_transaction()
            send(producer, topic, records)
            end(60)
    pipeline.start()
    pipeline.await_published(2 * (15 + 40))
    assert pipeline.settle().outcomes() == {"clean": 110}
