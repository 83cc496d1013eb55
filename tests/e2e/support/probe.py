"""Questions to a cluster that is being broken. Confluent's client would wait for the broker that is away."""

import random
import struct
from collections.abc import Mapping
from typing import NamedTuple

from . import wire
from .processes import HOST
from .wire import Answer, OpenTransaction

_METADATA, _FIND_COORDINATOR, _DESCRIBE_GROUPS, _LIST_TRANSACTIONS = 3, 10, 15, 66
_TIMEOUT = 3
#: The states in which a transaction has no outcome yet, or its markers are still to be written.
ONGOING, UNFINISHED = ["Ongoing"], ["Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"]


class PartitionState(NamedTuple):
    #: -1 if it has none.
    leader: int
    epoch: int
    replicas: list[int]
    in_sync: list[int]


class Probe:
    """Each question raises `OSError` or `wire.RefusalError` if it cannot be answered now."""

    def __init__(self, ports: Mapping[int, int]) -> None:
        self._ports = ports
        self.nodes = list(ports)
        #: The brokers that are asked.
        self.up = set(ports)

    def address(self, node: int | None = None) -> str:
        """Of that broker, or of any."""
        candidates = [up for up in list(self.up) if node in (None, up)]
        if not candidates:
            raise ConnectionError("the broker is away")
        return f"{HOST}:{self._ports[random.choice(candidates)]}"

    def partitions(self, node: int | None = None) -> dict[tuple[str, int], PartitionState]:
        answer = self._ask(node, _METADATA, 7, struct.pack(">i?", -1, False))
        answer.skip(4)
        for _ in answer.items():
            answer.skip(4, str, 4, str)
        answer.skip(str, 4)
        found = {}
        for _ in answer.items():
            answer.skip(2)
            topic = answer.text()
            answer.skip(1)
            for _ in answer.items():
                number, leader, epoch = answer.numbers("xxiii")
                replicas, in_sync, _ = ([answer.numbers("i")[0] for _ in answer.items()] for _ in range(3))
                found[topic, number] = PartitionState(leader, epoch, replicas, in_sync)
        if not found:
            raise wire.RefusalError("the broker knows no topics yet")
        return found

    def is_whole(self) -> bool:
        """Whether every broker says that every partition is in sync on all of them."""
        states = (state for node in self._ports for state in self.partitions(node).values())
        return all(len(state.in_sync) == len(self._ports) for state in states)

    def coordinator(self, name: str, of_transactions: bool = False) -> int:
        answer = self._ask(None, _FIND_COORDINATOR, 1, wire.string(name) + bytes([of_transactions]))
        answer.require_success(at=4)
        answer.skip(str)
        return answer.numbers("i")[0]

    def members(self, group: str) -> list[str]:
        """Their client ids."""
        answer = self._ask(self.coordinator(group), _DESCRIBE_GROUPS, 0, struct.pack(">i", 1) + wire.string(group))
        answer.require_success(at=4)
        answer.skip(str, str, str, str)
        clients = []
        for _ in answer.items():
            answer.skip(str)
            clients.append(answer.text())
            answer.skip(str, bytes, bytes)
        return clients

    def transactions(self, node: int, states: list[str]) -> dict[str, int]:
        """The producer ids of those that this broker coordinates, by transactional id."""
        request = bytes([0, len(states) + 1]) + b"".join(map(wire.compact, states)) + b"\1\0"
        answer = self._ask(node, _LIST_TRANSACTIONS, 0, request, flexible=True)
        answer.require_success(at=5)
        answer.skip(*(str for _ in answer.items()))
        producers = {}
        for _ in answer.items():
            name = answer.text()
            (producers[name],) = answer.numbers("q")
            answer.skip(str, 1)
        return producers

    def ongoing(self, prefix: str) -> dict[str, int]:
        """The producer ids of all brokers' open transactions whose ids begin so, by transactional id."""
        found = (entry for node in list(self.up) for entry in self.transactions(node, ONGOING).items())
        return {name: producer for name, producer in found if name.startswith(prefix)}

    def is_writing(self, prefix: str, topic: str) -> bool:
        """Whether a producer whose transactional id begins so has uncommitted records in the topic."""
        producers = self.ongoing(prefix).values()
        return bool(producers) and any(found.producer in producers for found in self.open_transactions([topic]))

    def open_transactions(self, topics: list[str]) -> dict[OpenTransaction, tuple[str, int]]:
        """With their partitions. Those whose leader is away are left out."""
        return {
            transaction: (topic, number)
            for (topic, number), state in self.partitions().items()
            if topic in topics and state.leader in self.up
            for transaction in wire.open_transactions(self.address(state.leader), topic, number, _TIMEOUT)
        }

    def _ask(self, node: int | None, api: int, version: int, request: bytes, flexible: bool = False) -> Answer:
        return Answer(wire.call(self.address(node), api, version, request, _TIMEOUT), flexible)
