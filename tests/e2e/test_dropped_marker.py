"""Kafka 4.4 drops the marker of a transaction that commits while a partition has no leader (KAFKA-20734)."""

import threading
import time

import pytest
from confluent_kafka import IsolationLevel

from support import wire
from support.broker_proxy import Api
from support.events import good, now
from support.kafka import send
from support.periods import await_closed, contains, reasons, statuses
from support.processes import wait_for
from support.two_brokers import two_brokers

#: After so many seconds, a gate repeats its last marker.
STALL = 4


class HeldCommits:
    """Keeps each gate's first commit that writes to its topic from the broker, until it is released."""

    def __init__(self, topics):
        self.requests, self.released = {}, threading.Event()
        self._topics, self._writing = topics, set()

    def passes(self, request):
        for pipeline, topic in self._topics.items():
            if request.matches(Api.PRODUCE, topic) and request.matches(Api.PRODUCE, pipeline.own("gate")):
                self._writing.add(pipeline)
            if pipeline in self._writing and request.matches(Api.END_TXN, pipeline.own("gate")):
                self.requests.setdefault(pipeline, request)
                return self.released.wait(120)
        return True


def kill(victims, pipelines, brokers):
    for victim in victims:
        victim.kill()
    # A transaction that the ledger leaves open would keep its successor from the board until the long timeout.
    for pipeline in pipelines:
        brokers.fence(pipeline.own("ledger."))


def never_sealed(pipeline, time):
    return all(status["status"] != "sealed" for status in statuses(pipeline) if contains(status, time))


@pytest.mark.xdist_group("dropped marker")
def test_no_period_seals_wrongly_wherever_a_marker_is_dropped(new_pipeline, tmp_path):
    with two_brokers(tmp_path) as brokers:
        with brokers.without_second() as kafka:
            pipelines = living, on_claims, on_tallies, on_clean, recalled = [
                new_pipeline(on=kafka, partitions=1) for _ in range(5)
            ]
            for pipeline in pipelines:
                pipeline.contract.options["period"] = {"length": "2s", "grace": "10s"}
                pipeline.config["instance"] = "always-the-same"
                pipeline.config["kafka"]["replication_factor"] = 1
                # No timeout may overtake the commit.
                pipeline.config["kafka"]["properties"]["transaction.timeout.ms"] = "120000"
            survivor, *victims = [replica.await_ready() for replica in [pipeline.launch() for pipeline in pipelines]]
        leaderless = [living.own("claims"), on_claims.own("claims"), on_tallies.own("tallies"), on_clean.clean]
        leaderless.append(recalled.clean)
        for topic in leaderless:
            wire.reassign(kafka.bootstrap, topic, 2)
        # It sends only when it is flushed. Of two batches, the commit that is held might have only the first.
        producer = kafka.producer(linger_ms=10_000)
        for pipeline, topic in zip(pipelines, leaderless, strict=True):
            brokers.await_leader(topic, 2)
            pipeline.settle(send(producer, pipeline.input, good(5)))

        commits = hold_commits(brokers, {pipeline: pipeline.clean for pipeline in pipelines})
        # Apart from the first records, whose period may seal.
        harmed = now(seconds=2)
        events = good(5, occurred_at=harmed)
        for pipeline in pipelines:
            send(producer, pipeline.input, events)
        wait_for(lambda: len(commits.requests) == len(pipelines), "all gates to commit")
        kill(victims, pipelines[1:], brokers)
        with brokers.without_second() as kafka:
            commits.released.set()
            for pipeline in pipelines:
                brokers.first.deliver(commits.requests[pipeline])
            positions = [pipeline.own("positions") for pipeline in pipelines[1:]]
            wait_for(lambda: not any(map(kafka.has_open_transaction, positions)), "the other markers")
            living.await_published(10)

        # An operator can only abort, although these two were committed.
        for topic in (on_tallies.own("tallies"), on_clean.clean):
            brokers.await_leader(topic, 2)
            (offset,) = kafka.end_offsets(topic, IsolationLevel.READ_COMMITTED)
            wire.abort_transaction(brokers.second.address, topic, offset)
        for pipeline in pipelines:
            pipeline.send(events + good(5))
        for victim in victims:
            victim.launch()

        # A gate that lives repeats its marker on the claims.
        assert living.settle().outcomes() == {"clean": 15, "duplicate": 5}
        assert await_closed(living, harmed)["status"] == "sealed"
        survivor.await_metric("holding", 0)

        # One that was killed cannot know it, and holds.
        claims, victim = on_claims.own("claims"), victims[0]
        (offset,) = kafka.end_offsets(claims, IsolationLevel.READ_COMMITTED)
        cause = f"{claims}:0 has an open transaction at offset {offset}"
        wait_for(lambda: cause in victim.request("/api/v1/status")[1], "the status to name the transaction")
        # Long enough for a gate to end a transaction of its own, if it would.
        time.sleep(2 * STALL)
        assert kafka.end_offsets(claims, IsolationLevel.READ_COMMITTED) == [offset]
        assert (victim.metric("holding", reason="restore"), victim.status("/healthz")) == (1, 200)
        assert on_claims.published() == 10
        # An operator who aborts it without the runbook's first step lets the repeats pass.
        wire.abort_transaction(brokers.second.address, claims, offset)
        on_claims.await_published(20)
        assert kafka.count(on_claims.clean) == 20
        assert list(reasons(await_closed(on_claims, harmed))) == ["ids_lost"]

        found = reasons(await_closed(on_tallies, harmed))
        assert found["input_mismatch"] == f"no tally covers {on_tallies.input}:0:5..10"
        assert found["clean_mismatch"].endswith("0 published, 5 read back")

        assert reasons(await_closed(on_clean, harmed))["clean_mismatch"].endswith("5 published, 0 read back")
        assert all(never_sealed(pipeline, harmed) for pipeline in (on_claims, on_tallies, on_clean))

        # Left alone, a gate goes back to the producer that it has retired, whose next commit ends that one too.
        wait_for(lambda: "is used again" in victims[3].log(), "the gate to recall its producer", timeout=180)
        assert f"{recalled.clean}:0 cannot be read from offset" in victims[3].request("/api/v1/status")[1]
        recalled.send(good(1))
        assert recalled.settle().outcomes() == {"clean": 16, "duplicate": 5}
        assert await_closed(recalled, harmed)["status"] == "sealed"
        victims[3].await_metric("holding", 0)


def hold_commits(brokers, topics):
    commits = HeldCommits(topics)
    brokers.first.passes = brokers.second.passes = commits.passes
    return commits
