"""Faults and changes of what the gate reads: the registry, the input, the reference and the quarantine."""

import itertools
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from support.checker import CLEAN, Replays, outcome_of
from support.kafka import Record
from support.pipeline import Pipeline
from support.probe import Probe
from support.registry_proxy import RegistryProxy

from ..commands import CORRECT, NEGATIVE, command_line, unresolved, weirgate
from ..fleet import Fleet
from ..stage import attempt
from ..traffic import CUSTOMERS, EARLY, Traffic, deserves, model_for, with_positive_units
from . import STRIKES, Fault, MissedError


def follow_customers_topic(pipeline: Pipeline) -> None:
    """Unlike a file, it has brokers' faults of its own, and tells every replica when a key was removed."""
    topic = f"{pipeline.name}.customers"
    pipeline.kafka.create(topic, 1, {"cleanup.policy": "compact"})
    pipeline.kafka.send(topic, [Record(b"{}", customer) for customer in CUSTOMERS])
    pipeline.gate["references"]["customers"] = {"topic": topic}


def _is_early(record: Record) -> bool:
    return EARLY in (record.value or b"") and outcome_of(record) == "unknown_reference"


#: Negative units are corrected, and a record that came before its customer heals.
REPLAYS = Replays(
    mend=lambda record: with_positive_units(record) if deserves(record) == "range" else record,
    is_due=lambda record: outcome_of(record) == "range" or deserves(record) == CLEAN,
    excuses=_is_early,
)


class DataFaults:
    def __init__(self, pipeline: Pipeline, fleet: Fleet, probe: Probe, proxy: RegistryProxy, traffic: Traffic) -> None:
        self._pipeline, self._kafka, self._fleet, self._probe = pipeline, pipeline.kafka, fleet, probe
        self._proxy, self._traffic = proxy, traffic
        self._schema_path = f"/schemas/ids/{traffic.schema_id}"
        self._new_schema_ids = itertools.count(2_000_000_000)
        self._new_customers = (b"N%03d" % number for number in range(1000))
        self._late_customers: list[bytes] = []
        self.removed_customers: list[bytes] = []

    def lanes(self) -> list[list[Fault]]:
        return [
            [self.registry_outage, self.added_partition],
            [self.late_customer, self.removed_customer],
            [self.correction, self.killed_correction],
        ]

    def registry_outage(self) -> None:
        """The producer changes its schema meanwhile, or the gate would not miss the registry."""
        self._fleet.await_busy()
        proxy, schema_id, failed = self._proxy, next(self._new_schema_ids), self._proxy.failed
        proxy.aliases[f"/schemas/ids/{schema_id}"] = self._schema_path

        def is_missed() -> bool:
            holds = (member.metric("holding", reason="registry") for member in self._fleet.members)
            return proxy.failed > failed and any(hold > 0 for hold in holds)

        with proxy.failing():
            self._traffic.schema_id = schema_id
            self._fleet.wait(is_missed, "the gate to hold for the registry")

    def added_partition(self) -> None:
        topic, group, wait = self._pipeline.input, self._pipeline.own("gate"), self._fleet.wait
        self._fleet.await_busy()
        added = wait(lambda: self._kafka.partitions(topic), "the input's partitions")

        def has_grown() -> bool:
            if self._kafka.partitions(topic) == added:
                # Kafka would take the number of replicas from a partition that another fault may have left with one.
                nodes = self._probe.nodes
                self._kafka.grow(topic, added + 1, random.sample(nodes, len(nodes)))
            return True

        wait(has_grown, "a partition to be added")
        wait(lambda: max(self._kafka.group_offsets(group, topic)[added:], default=0) > 0, "it to be read", interval=2)

    def late_customer(self) -> None:
        """Its first records are quarantined and must heal, the next wait for it, and the last find it."""
        self._late_customers.append(customer := next(self._new_customers))
        self._fleet.await_busy()
        with self._visiting(customer, EARLY):
            self._fleet.wait(lambda: unresolved(self._pipeline, "--customer", customer.decode()), "its verdicts", 3)
            self._write(Record(b"{}", customer))
            self._await_keys()

    def removed_customer(self) -> None:
        """Its records pass from the moment that it is written, and none once all replicas know that it is gone."""
        self.removed_customers.append(customer := next(self._new_customers))
        self._fleet.await_busy()
        self._write(Record(b"{}", customer))
        with self._visiting(customer, b"m-large"):
            self._await_keys(guests=1)
        self._await_clock()
        self._write(Record(None, customer))
        self._await_keys()
        # A replica takes new keys between two transactions.
        self._await_clock()
        with self._visiting(customer, model_for("unknown_reference")):
            self._fleet.await_busy()

    def correction(self) -> None:
        def has_sent() -> bool:
            return "sent:" in weirgate(self._pipeline, *CORRECT).stdout

        self._fleet.await_busy()
        self._fleet.wait(has_sent, "a correction to be sent", interval=2)

    def killed_correction(self) -> None:
        """The command is killed inside its transaction, and run again."""
        self._fleet.await_busy()
        for _ in range(STRIKES):
            if attempt(self._is_killed_in_transaction):
                break
            time.sleep(2)
        else:
            raise MissedError("no correction was caught inside its transaction")
        self._fleet.wait(lambda: "sent:" in weirgate(self._pipeline, *CORRECT).stdout, "its repeat", interval=1)

    def is_all_mended(self) -> bool:
        """Corrects what is left."""
        if unresolved(self._pipeline, *NEGATIVE) != []:
            weirgate(self._pipeline, *CORRECT)
            return False
        filters = [word for customer in self._late_customers for word in ("--customer", customer.decode())]
        return not filters or unresolved(self._pipeline, *filters) == []

    def _is_killed_in_transaction(self) -> bool:
        # The command's spacer and self-healing write decisions too, under other ids.
        is_open = partial(self._probe.is_writing, self._pipeline.own("replay"), self._pipeline.own("decisions"))
        line = command_line(self._pipeline, *CORRECT)
        with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as command:
            try:
                self._fleet.wait(lambda: command.poll() is not None or is_open(), "its transaction", interval=0.02)
            finally:
                command.kill()
        return command.returncode == -9 and is_open()

    @contextmanager
    def _visiting(self, customer: bytes, model: bytes) -> Iterator[None]:
        traffic = self._traffic
        traffic.guest = (customer, model)
        yield
        enough = traffic.visits + 10
        self._fleet.wait(lambda: traffic.visits >= enough, "the customer's records to be sent")
        traffic.guest = None
        self._fleet.wait(lambda: not traffic.unacknowledged_visits, "the customer's records to arrive")

    def _write(self, record: Record) -> None:
        topic = self._pipeline.gate["references"]["customers"]["topic"]
        self._fleet.wait(lambda: self._kafka.send(topic, [record]), "the reference to be written")

    def _await_clock(self) -> None:
        now = time.time()
        self._fleet.wait(lambda: any(member.clock() > now for member in self._fleet.members), "the gate's clock")

    def _await_keys(self, guests: int = 0) -> None:
        """Until every replica has them."""
        keys, now = len(CUSTOMERS) + len(self._late_customers) + guests, time.time()

        def are_loaded() -> bool:
            return all(member.metric("reference_keys", since=now) == keys for member in self._fleet.members)

        self._fleet.wait(are_loaded, f"all replicas to have {keys} customers")
