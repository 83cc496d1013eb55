"""The checker that every other test relies on must notice each way of breaking a promise."""

import subprocess
import sys

import pytest

from support.checker import Replays, audit
from support.events import good
from support.kafka import Record

FIRST, SECOND = (Record(value, b"k", (("h", b"1"),), 1000, 0, "raw", at) for at, value in enumerate(good(2)))


def quarantined(record, verdict="quarantine", violations='[{"code":"range"}]'):
    ours = {"verdict": verdict, "violations": violations, "source": record.source, "contract": "c@1", "owner": "o"}
    return record._replace(headers=record.headers + tuple((f"weirgate.{k}", v.encode()) for k, v in ours.items()))


@pytest.mark.parametrize(
    ("clean", "quarantine", "faults"),
    [
        ([FIRST, SECOND], [], set()),
        ([FIRST], [], {"lost"}),
        ([FIRST, SECOND, SECOND], [], {"twice"}),
        ([FIRST, SECOND._replace(key=None)], [], {"lost", "altered"}),
        ([FIRST, SECOND._replace(timestamp=1001)], [], {"lost", "altered"}),
        ([FIRST, SECOND._replace(headers=())], [], {"lost", "altered"}),
        ([FIRST], [quarantined(SECOND)], {"misjudged"}),
        ([FIRST], [quarantined(SECOND, "duplicate", "[]")], {"misjudged"}),
        ([FIRST], [quarantined(SECOND), quarantined(SECOND)], {"misjudged", "twice"}),
        ([FIRST, SECOND], [quarantined(SECOND)], {"misjudged", "twice"}),
    ],
)
def test_each_kind_of_fault_is_found(clean, quarantine, faults):
    assert set(audit([FIRST, SECOND], clean, quarantine, deserves=lambda _: "clean").faults()) == faults


THIRD, FOURTH = (FIRST._replace(value=value, offset=at) for at, value in enumerate(good(2), 2))
TOMBSTONE = FIRST._replace(value=None, offset=4)
OTHER_KEY, KEYLESS = SECOND._replace(key=b"other"), [FIRST._replace(key=None), SECOND._replace(key=None)]
ELSEWHERE = SECOND._replace(partition=1)
REPLAYED = FIRST._replace(headers=(*FIRST.headers, ("weirgate.replay", b"raw:0:0")))


def published(*records):
    return [record._replace(topic="clean", partition=0, offset=at) for at, record in enumerate(records)]


@pytest.mark.parametrize(
    ("inputs", "clean", "late"),
    [
        ([FIRST, SECOND, TOMBSTONE], published(FIRST, SECOND, TOMBSTONE), []),
        ([FIRST, SECOND], published(SECOND, FIRST), ["clean:0:1"]),
        ([FIRST, TOMBSTONE], published(TOMBSTONE, FIRST), ["clean:0:1"]),
        ([FIRST, SECOND, THIRD, FOURTH], published(THIRD, FIRST, SECOND, FOURTH), ["clean:0:1", "clean:0:2"]),
        ([FIRST, SECOND], [*published(FIRST), SECOND._replace(topic="clean", partition=1)], ["clean:1:1"]),
        ([TOMBSTONE._replace(offset=0), SECOND, TOMBSTONE], published(TOMBSTONE, SECOND, TOMBSTONE), []),
        ([TOMBSTONE._replace(offset=0), SECOND, TOMBSTONE], published(TOMBSTONE, TOMBSTONE, SECOND), ["clean:0:2"]),
        ([SECOND, TOMBSTONE, TOMBSTONE._replace(partition=1)], published(TOMBSTONE, SECOND, TOMBSTONE), []),
        ([FIRST, OTHER_KEY], published(OTHER_KEY, FIRST), []),
        ([FIRST, ELSEWHERE], published(ELSEWHERE, FIRST), []),
        (KEYLESS, published(*reversed(KEYLESS)), []),
        ([FIRST, SECOND], published(SECOND, REPLAYED), []),
    ],
)
def test_each_key_must_keep_its_order_within_an_input_partition(inputs, clean, late):
    assert audit(inputs, clean, [], ordered=True).faults() == ({"out of order": late} if late else {})


@pytest.mark.parametrize(("second", "kind"), [(TOMBSTONE, "twice"), (TOMBSTONE._replace(key=b"other"), "altered")])
def test_a_repeated_tombstone_is_told_from_a_changed_one(second, kind):
    assert audit([TOMBSTONE], published(TOMBSTONE, second), []).faults() == {kind: ["clean:0:1"]}


MENDED = FIRST._replace(value=FIRST.value.replace(b"1200", b"1201"), headers=REPLAYED.headers)
REPLAYS = Replays(
    mend=lambda record: record._replace(value=MENDED.value), is_due=lambda _: True, excuses=lambda _: False
)
REPLAYED_AGAIN = MENDED._replace(topic="replay", offset=1)


@pytest.mark.parametrize(
    ("clean", "turned_away", "faults"),
    [
        ([MENDED], [], set()),
        ([MENDED], [quarantined(REPLAYED_AGAIN, "duplicate", "[]")], set()),
        ([MENDED], [quarantined(REPLAYED_AGAIN)], {"misjudged"}),
        ([], [], {"lost"}),
        ([MENDED, MENDED], [], {"twice"}),
        ([REPLAYED], [], {"altered"}),
        ([MENDED._replace(headers=FIRST.headers)], [], {"altered"}),
    ],
)
def test_a_correction_must_pass_once_and_as_it_was_meant(clean, turned_away, faults):
    assert set(audit([FIRST], clean, [quarantined(FIRST), *turned_away], replays=REPLAYS).faults()) == faults


#: Copies one partition without transactions, and may die between writing a batch and committing it.
COPIER = """
import os, signal, sys
from confluent_kafka import Consumer, Producer, TopicPartition

bootstrap, source, target, order, fate = sys.argv[1:]
consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": source, "enable.auto.commit": False,
                     "auto.offset.reset": "earliest"})
producer = Producer({"bootstrap.servers": bootstrap})
consumer.assign([TopicPartition(source, 0)])
batch = consumer.consume(10, timeout=60)

def write():
    for m in batch:
        producer.produce(target, m.value(), timestamp=m.timestamp()[1])
    producer.flush()

def commit():
    consumer.commit(asynchronous=False)

first, second = (write, commit) if order == "write-first" else (commit, write)
first()
if fate == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
second()
"""


@pytest.mark.parametrize(
    ("order", "fates", "found"),
    [
        ("write-first", ["spared", "spared"], {}),
        ("write-first", ["killed", "spared", "spared"], {"twice": 10}),
        ("commit-first", ["killed", "spared"], {"lost": 10}),
    ],
)
def test_a_copier_without_transactions_fails_once_it_is_killed(new_pipeline, order, fates, found):
    pipeline = new_pipeline(partitions=1)
    pipeline.kafka.create(pipeline.clean)
    pipeline.send(good(20))
    for fate in fates:
        command = [sys.executable, "-c", COPIER, pipeline.kafka.bootstrap, pipeline.input, pipeline.clean, order, fate]
        assert subprocess.run(command, check=False).returncode == (-9 if fate == "killed" else 0)

    faults = audit(pipeline.read_inputs(), pipeline.read_clean(), []).faults()
    assert {kind: len(places) for kind, places in faults.items()} == found
