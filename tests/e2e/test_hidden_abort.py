"""A broker that has copied several transactions in one fetch can show an aborted one to `read_committed` consumers."""

import os
import re
import subprocess
import threading

import pytest

from drills.commands import CORRECT, command_line
from support import wire
from support.broker_proxy import Api
from support.events import good, now
from support.kafka import send
from support.periods import await_closed, reasons
from support.processes import wait_for
from support.two_brokers import two_brokers

pytestmark = pytest.mark.xdist_group("dropped marker")


def abort(producer, topic, batches):
    producer.begin_transaction()
    for _ in range(batches):
        send(producer, topic, [os.urandom(5000)])
    producer.abort_transaction()


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with two_brokers(tmp_path_factory.mktemp("brokers")) as brokers:
        brokers.kafka.await_coordinators()
        yield brokers


@pytest.fixture
def pipeline(brokers, new_pipeline):
    pipeline = new_pipeline(on=brokers.kafka, partitions=1)
    pipeline.config["kafka"]["replication_factor"] = 1
    pipeline.config["instance"] = "always-the-same"
    yield pipeline
    brokers.first.passes = brokers.second.passes = lambda _: True


def move(brokers, topic):
    """The other broker copies all of it in one fetch."""
    abort(brokers.kafka.transactional_producer("other"), topic, 1)
    wait_for(lambda: not brokers.kafka.has_open_transaction(topic), "the last marker")
    node = 3 - brokers.kafka.leaders(topic)[0]
    wire.reassign(brokers.kafka.bootstrap, topic, node)
    brokers.await_leader(topic, node)


def count_in_small_fetches(brokers, topic):
    """Only a fetch that ends before the other producer's transaction is misled."""
    return brokers.kafka.count(topic, max_partition_fetch_bytes=5000)


class HeldCommit:
    """Keeps the next commit that follows a write to the topic from the broker, for good."""

    def __init__(self, brokers, topic, prefix):
        self.is_held, self._has_written, self._topic, self._prefix = threading.Event(), False, topic, prefix
        self.released = threading.Event()
        brokers.first.passes = brokers.second.passes = self._passes

    def _passes(self, request):
        if request.matches(Api.PRODUCE, self._topic) and request.matches(Api.PRODUCE, self._prefix):
            self._has_written = True
        if self._has_written and not self.is_held.is_set() and request.matches(Api.END_TXN, self._prefix):
            self.is_held.set()
            self.released.wait(120)
            return False
        return True


def test_a_gate_that_aborts_again_and_again_has_none_of_it_shown(brokers, pipeline):
    prefix = pipeline.own("gate.")
    # Its successor, and not the timeout, is to end what a killed gate has left open.
    pipeline.config["kafka"]["properties"]["transaction.timeout.ms"] = "300000"
    pipeline.config["kafka"]["properties"]["compression.type"] = "none"
    replica = pipeline.start()
    commit = HeldCommit(brokers, pipeline.clean, prefix)
    pipeline.send(good(100), linger_ms=500)
    for is_killed in (True, False, False):
        wait_for(commit.is_held.is_set, "a commit")
        held, commit = commit, HeldCommit(brokers, pipeline.clean, prefix)
        if is_killed:
            replica.kill()
            replica.launch()
        else:
            assert brokers.fence(prefix) == 1
        held.released.set()
    commit.is_held.set()
    commit.released.set()
    assert pipeline.settle().outcomes() == {"clean": 100}
    assert brokers.kafka.count(pipeline.clean, "read_uncommitted") > 100
    move(brokers, pipeline.clean)
    assert count_in_small_fetches(brokers, pipeline.clean) == 100


def test_replays_that_are_killed_one_after_the_other_have_none_of_it_shown(brokers, pipeline):
    topic, prefix = pipeline.own("replay"), pipeline.own("replay")
    pipeline.config["kafka"]["properties"]["compression.type"] = "none"
    replica = pipeline.start()
    pipeline.judge(*good(100, usage_units=-1))
    assert replica.terminate() == 0
    for _ in range(3):
        commit = HeldCommit(brokers, topic, prefix)
        with subprocess.Popen(command_line(pipeline, *CORRECT)) as command:
            wait_for(commit.is_held.is_set, "a commit")
            command.kill()
        commit.released.set()
    brokers.fence(prefix)
    assert brokers.kafka.count(topic, "read_uncommitted") >= 300
    move(brokers, topic)
    assert count_in_small_fetches(brokers, topic) == 0


def test_another_producers_aborted_records_that_a_new_leader_shows_withhold_the_period(brokers, pipeline):
    kafka = brokers.kafka
    pipeline.contract.options["period"] = {"length": "2s", "grace": "1s"}
    pipeline.config["kafka"]["properties"]["max.partition.fetch.bytes"] = "12000"
    replica = pipeline.start()
    replica.await_above("period_last_sealed_end_timestamp_seconds", 0)
    assert replica.terminate() == 0

    one = kafka.transactional_producer("one")
    for batches in (1, 20):
        abort(one, pipeline.clean, batches)
    assert kafka.count(pipeline.clean) == 0
    move(brokers, pipeline.clean)
    assert count_in_small_fetches(brokers, pipeline.clean) > 0

    replica.restart()
    time = now()
    pipeline.send(good(1, occurred_at=time))
    status = await_closed(pipeline, time, clean=1)
    assert status["status"] == "withheld"
    assert re.search(r"0 published, [1-9]\d* read back", reasons(status)["clean_mismatch"])
