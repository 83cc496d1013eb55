"""Faults of the brokers, and a cluster that is quick to fail over and to start again."""

import itertools
import random
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from support import wire
from support.cluster import Cluster
from support.kafka import Kafka
from support.pipeline import Pipeline
from support.probe import Probe
from support.processes import HOST, HOUR, free_port

from ..fleet import Fleet
from ..judgement import SESSION_TIMEOUT, TRANSACTION_TIMEOUT
from . import Fault

#: The gate's topics that a run leaves without a leader.
ROLES = ["input", "clean", "claims", "tallies", "positions", "quarantine", "status", "books", "board"]
_CONTROLLER = 9
#: A killed broker checks all of each partition's last segment.
_SEGMENT_BYTES = str(8 << 20)
_SETTINGS = {
    "broker.heartbeat.interval.ms": "400",
    "broker.session.timeout.ms": "2000",
    "group.min.session.timeout.ms": str(1000 * SESSION_TIMEOUT),
    "min.insync.replicas": "2",
    "log.retention.ms": "-1",
    "message.max.bytes": str(4 << 20),
    "log.segment.bytes": _SEGMENT_BYTES,
    "log.flush.offset.checkpoint.interval.ms": "1000",
    "log.index.size.max.bytes": str(64 << 10),
    "replica.fetch.backoff.ms": "100",
    "replica.fetch.max.bytes": str(8 << 20),
    "replica.fetch.wait.max.ms": "200",
    "replica.socket.receive.buffer.bytes": "-1",
    "socket.send.buffer.bytes": "-1",
    "socket.receive.buffer.bytes": "-1",
    "auto.leader.rebalance.enable": "false",
}
_JVM = ["-Xms400m", "-XX:-UsePerfData"]


class Brokers(Cluster):
    """Three, and a controller apart, so that no failover waits for an election."""

    def __init__(self, folder: Path, version: str) -> None:
        super().__init__(folder, 3, version)
        address = f"{HOST}:{free_port()}"
        common = _SETTINGS | {"controller.quorum.voters": f"{_CONTROLLER}@{address}"}
        for node, port in self.ports.items():
            self.settings[node] |= common | {"process.roles": "broker", "listeners": f"PLAINTEXT://{HOST}:{port}"}
        own = {"node.id": str(_CONTROLLER), "process.roles": "controller", "listeners": f"CONTROLLER://{address}"}
        self.settings = {_CONTROLLER: self.settings[1] | own, **self.settings}
        # With them, a partition whose only replica was killed may wait for an operator to elect it again.
        self.format_options = ["--feature", "eligible.leader.replicas.version=0"]
        self.probe = Probe(self.ports)

    @contextmanager
    def started(self) -> Iterator[Kafka]:
        with self.running([*_JVM, f"-XX:DumpLoadedClassList={self._folder}/classes-%p"]) as kafka:
            self._first_pid = self.nodes[1].process.pid
            yield kafka

    def shorten_segments(self, pipeline: Pipeline) -> None:
        for role in ("claims", "tallies", "books"):
            pipeline.kafka.configure(pipeline.own(role), "segment.bytes", _SEGMENT_BYTES)

    def share_classes(self) -> None:
        """For quicker restarts. Call it when the gate has run, as that has loaded the classes that a broker needs."""
        archive, first = self._folder / "classes.jsa", self.nodes[1]
        first.archive_classes(self._folder / f"classes-pid{self._first_pid}", archive)
        for node in self.nodes.values():
            node.next_jvm = [f"-XX:SharedArchiveFile={archive}", "-XX:DumpLoadedClassList=/dev/null"]

    def dropped_markers(self) -> list[str]:
        """The partitions for which a coordinator has said that it drops a marker, each as `topic-partition`."""
        logs = (self.nodes[node].log.read_text(errors="replace") for node in self.ports)
        found = re.findall(r"Couldn't find leader endpoint for partitions \w*[(\[](.*?)[)\]]", "".join(logs))
        return [partition for partitions in found for partition in partitions.split(", ")]


def topic_of(pipeline: Pipeline, role: str) -> str:
    users = {"input": pipeline.input, "clean": pipeline.clean, "quarantine": pipeline.quarantine}
    return users.get(role) or pipeline.own(role)


class BrokerFaults:
    def __init__(self, pipeline: Pipeline, fleet: Fleet, brokers: Brokers, leaderless: list[str], seed: int) -> None:
        self._pipeline, self._fleet, self._brokers, self._probe = pipeline, fleet, brokers, brokers.probe
        self._random = random.Random(seed)
        self._roles = itertools.cycle(self._random.sample(leaderless, len(leaderless)))
        #: The roles of the partitions that were left without a leader.
        self.leaderless: list[str] = []

    def lane(self) -> list[Fault]:
        return [
            self.broker_loss,
            self.claims_leader_loss,
            self.group_coordinator_loss,
            self.transaction_coordinator_loss,
            self.pause_of_all_brokers,
            self.leaderless_partition,
        ]

    def broker_loss(self) -> None:
        topic = self._random.choice([self._pipeline.input, self._pipeline.clean])
        self._lose(partial(self._leader, topic, self._random.randrange(2)))

    def claims_leader_loss(self) -> None:
        """Every replica writes and follows this one partition."""
        self._lose(partial(self._leader, self._pipeline.own("claims"), 0))

    def group_coordinator_loss(self) -> None:
        self._lose(partial(self._probe.coordinator, self._pipeline.own(self._random.choice(["gate", "ledger"]))))

    def transaction_coordinator_loss(self) -> None:
        self._fleet.await_busy()
        in_use = self._fleet.wait(partial(self._probe.ongoing, self._pipeline.own("gate.")), "an open transaction")
        name = self._random.choice(sorted(in_use))
        self._lose(partial(self._probe.coordinator, name, of_transactions=True))

    def pause_of_all_brokers(self) -> None:
        """Until the controller has fenced them, and often until sessions and transactions have timed out."""

        def epoch(node: int | None = None) -> int:
            return self._probe.partitions(node)[self._pipeline.own("claims"), 0].epoch

        self._fleet.await_busy()
        before = self._fleet.wait(lambda: [epoch()], "the leader of the claims")[0]
        with self._paused(*self._brokers.ports):
            time.sleep(self._random.uniform(SESSION_TIMEOUT, TRANSACTION_TIMEOUT + 2))
        self._fleet.wait(lambda: min(map(epoch, self._brokers.ports)) > before, "the brokers to learn of their fencing")
        self._await_whole()

    def leaderless_partition(self) -> None:
        """It is moved to one broker, which is killed or paused until the transactions of that moment have ended."""
        wait, role = self._fleet.wait, next(self._roles)
        topic = topic_of(self._pipeline, role)
        partitions = wait(self._probe.partitions, "the partitions")
        number = self._random.choice([number for name, number in partitions if name == topic])
        node, replicas = partitions[topic, number].in_sync[0], partitions[topic, number].replicas

        def is_moved(*nodes: int) -> bool:
            if set(self._probe.partitions()[topic, number].replicas) == set(nodes):
                return True
            wire.reassign(self._probe.address(), topic, *nodes, partition=number)
            return False

        wait(partial(is_moved, node), "the partition to have one replica")
        self._fleet.await_busy()
        ended = time.monotonic() + TRANSACTION_TIMEOUT + 1.5
        with self._paused(node) if self._random.random() < 0.5 else self._killed(node):
            wait(lambda: self._leader(topic, number) == -1, "the partition to have no leader")
            time.sleep(max(ended - time.monotonic(), 1))
        wait(lambda: self._leader(topic, number) == node, "the partition to have its leader again")
        wait(partial(is_moved, *replicas), "the partition to have three replicas")
        self._await_whole()
        self.leaderless.append(role)

    def _leader(self, topic: str, partition: int) -> int:
        return self._probe.partitions()[topic, partition].leader

    def _lose(self, role: Callable[[], int]) -> None:
        """Kills the broker that has a role, and starts it again at once, as Kubernetes would."""
        self._fleet.await_busy()
        node = self._fleet.wait(lambda: max(role(), 0), "a broker to have the role")
        server = self._brokers.nodes[node]
        self._probe.up.remove(node)
        server.kill()
        server.start(6 * HOUR)
        self._fleet.wait(lambda: role() in self._probe.up, "another broker to take over")
        server.await_ready()
        self._probe.up.add(node)
        self._await_whole()

    @contextmanager
    def _killed(self, node: int) -> Iterator[None]:
        self._probe.up.remove(node)
        self._brokers.nodes[node].kill()
        yield
        self._brokers.nodes[node].start(6 * HOUR)
        self._brokers.nodes[node].await_ready()
        self._probe.up.add(node)

    @contextmanager
    def _paused(self, *nodes: int) -> Iterator[None]:
        self._probe.up.difference_update(nodes)
        for node in nodes:
            self._brokers.nodes[node].process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for node in nodes:
                self._brokers.nodes[node].process.send_signal(signal.SIGCONT)
            self._probe.up.update(nodes)

    def _await_whole(self) -> None:
        """So that the next fault costs no record that a broker has acknowledged."""
        self._fleet.wait(self._probe.is_whole, "all replicas to be in sync", interval=0.2)
