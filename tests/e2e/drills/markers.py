"""A chaos run on brokers that drop transaction markers (KAFKA-20734): its operator, and its judgement."""

import re
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from support import wire
from support.checker import CLEAN, Replays, outcome_of
from support.events import event_id, rfc3339
from support.kafka import Record
from support.pipeline import Pipeline
from support.probe import UNFINISHED, Probe
from support.processes import wait_for
from support.wire import OpenTransaction

from .books import reasons_of, usage_of
from .commands import SIGNED, weirgate
from .faults.brokers import ROLES, topic_of
from .faults.data import REPLAYS
from .fleet import Fleet
from .judgement import PERIOD, TRANSACTION_TIMEOUT, Ending, Evidence, describe
from .stage import Figures, attempt, require, say
from .traffic import deserves

#: In seconds. A failed check withholds the periods up to that far ahead, and `ids_lost` those of one window.
_SKEW, WINDOW = 1, 60
#: The gate takes up to half of that to name a transaction.
_UNNAMED_AFTER = 45
#: Outside the claims, a replica first gets this long with all leaders in place to end the transaction itself.
_RECALL_PATIENCE = 75
_CHECKS = {"clean_mismatch", "input_mismatch", "ids_lost"}


def limit_withholding(pipeline: Pipeline) -> None:
    """Or the first harm would withhold the rest of the run, and no seal could be wrong."""
    pipeline.contract.options.update(maxFutureSkew=f"{_SKEW}s", dedupeWindow=f"{WINDOW}s")


class Operator:
    """Finds hanging transactions as `kafka-transactions.sh` does, and follows the runbook when a hold names one."""

    def __init__(self, pipeline: Pipeline, fleet: Fleet, probe: Probe) -> None:
        self._pipeline, self._fleet, self._probe = pipeline, fleet, probe
        self._roles = {topic_of(pipeline, role): role for role in [*ROLES, "decisions", "replay"]}
        self._first_seen: dict[OpenTransaction, float] = {}
        self._led_since = time.monotonic()
        #: Where it has advanced the horizon to.
        self.horizon = 0
        #: By the role of their topic, the transactions that it has aborted.
        self.named: Counter[str] = Counter()
        self.unnamed: Counter[str] = Counter()

    def work(self) -> None:
        while not self._fleet.is_over.wait(1):
            attempt(self._look)

    def finish(self, ending: Ending, is_all_mended: Callable[[], bool]) -> None:
        """Seals what can be sealed. A record that the quarantine topic has lost stays unresolved."""
        replay = ("quarantine", "replay", "--code", "too_late", *SIGNED)
        # Bad records among them make it exit with 1.
        ending.wait(lambda: weirgate(self._pipeline, *replay).returncode in (0, 1), "the replay of what was too late")
        ending.wait(self._is_idle, "the last hanging transaction to end")
        for step in (is_all_mended, ending.dismiss_the_rest, ending.is_resolved):
            with suppress(TimeoutError):
                wait_for(partial(attempt, step), "what may not come", timeout=15, interval=1)
        # Its status follows those of all that was done so far.
        ending.await_present_period()

    def replays(self, removed_customers: Container[bytes]) -> Replays:
        def is_late(record: Record) -> bool:
            return "too_late" in outcome_of(record) and usage_of(record.value or b"")[1] <= self.horizon

        def is_due(record: Record) -> bool:
            # A replay goes by today's reference, so it refuses these, and they are dismissed with the rest.
            is_refused = is_late(record) and usage_of(record.value or b"")[0] in removed_customers
            return REPLAYS.is_due(record) and not is_refused

        return replace(REPLAYS, is_due=is_due, excuses=lambda record: is_late(record) or REPLAYS.excuses(record))

    def _is_idle(self) -> bool:
        return all(time.monotonic() - since < 2 for since in self._first_seen.values())

    def _look(self) -> None:
        now = time.monotonic()
        if not attempt(self._is_all_led):
            self._led_since = now
            return
        found = self._probe.open_transactions(list(self._roles))
        self._first_seen = {transaction: self._first_seen.get(transaction, now) for transaction in found}
        for transaction, (topic, partition) in found.items():
            age = now - self._first_seen[transaction]
            if age < TRANSACTION_TIMEOUT + 2 or self._is_coordinated(transaction):
                continue
            overdue = age if self._roles[topic] == "claims" else min(age, now - self._led_since) - _RECALL_PATIENCE
            is_named = overdue > 0 and self._is_named(topic, partition)
            if is_named or overdue > _UNNAMED_AFTER:
                self._abort(transaction, topic, partition)
                (self.named if is_named else self.unnamed)[self._roles[topic]] += 1
                say(f"aborted {topic}:{partition}:{transaction.first_offset}, {'named' if is_named else 'UNNAMED'}")

    def _is_all_led(self) -> bool:
        """Not in sync: the next fault may have taken a partition's replicas away, and wait for the gate to publish."""
        return all(state.leader in self._probe.up for state in self._probe.partitions().values())

    def _is_coordinated(self, transaction: OpenTransaction) -> bool:
        known = (self._probe.transactions(node, UNFINISHED).values() for node in list(self._probe.up))
        return any(transaction.producer in producers for producers in known)

    def _is_named(self, topic: str, partition: int) -> bool:
        for member in self._fleet.members:
            # It is raised while the process is down.
            with suppress(RuntimeError):
                status = member.replica.request("/api/v1/status")[1] if member.metric("holding") > 0 else ""
                if re.search(rf'{re.escape(topic)}:{partition} [^"]*transaction', status):
                    return True
        return False

    def _abort(self, transaction: OpenTransaction, topic: str, partition: int) -> None:
        if self._roles[topic] == "claims":
            horizon = transaction.last_timestamp // 1000 + 1 + _SKEW
            self.horizon = max(self.horizon, horizon)
            to = ("--to", rfc3339(datetime.fromtimestamp(horizon, UTC)))
            if weirgate(self._pipeline, "override", "advance-horizon", *to, *SIGNED).returncode:
                raise ConnectionError("the horizon is not advanced")
        leader = self._probe.address(self._probe.partitions()[topic, partition].leader)
        # Its producer may have gone on meanwhile.
        if transaction not in wire.open_transactions(leader, topic, partition):
            raise ConnectionError("the transaction has changed")
        wire.abort_transaction(leader, topic, transaction.first_offset, partition)


def require_reported(
    pipeline: Pipeline, evidence: Evidence, operator: Operator, dropped: list[str], figures: Figures
) -> None:
    """Harm is what the checker and the books find. None may lie in a sealed period, or pass in silence."""
    revisions = evidence.revisions
    checked = {start for start, of in revisions.items() if reasons_of(of[-1]) & _CHECKS}
    wrong = evidence.books.differences(revisions, evidence.punctual)
    harmed, silent = set(wrong), Counter[str]()
    for kind, record in _harmed_records(pipeline, evidence):
        sent = record.timestamp // 1000 // PERIOD * PERIOD
        start = usage_of(record.value)[1] // PERIOD * PERIOD if record.value else sent
        harmed.add(start)
        is_missing = deserves(record) == CLEAN and event_id(record.value) not in evidence.audit.passed
        if record.value and (is_missing or (record.topic == pipeline.clean and kind != "out of order")):
            wrong.setdefault(start, []).append(f"{record.source} is {kind}")
        # The gate withholds what was open when it read the record, which is later if the producer was held up.
        reach = 1 if sent in evidence.punctual else WINDOW
        is_named = record.topic != pipeline.clean and operator.named["quarantine"]
        if checked.isdisjoint({start, *range(sent, sent + reach)}) and not is_named:
            silent[f"{kind} ({record.topic.rpartition('.')[2]}) in the period at {start}"] += 1

    def was_sealed(start: int) -> bool:
        standings = [status["status"] for status in revisions.get(start, [])]
        return "sealed" in (standings if start in evidence.punctual else standings[-1:])

    sealed_wrongly = {start: faults[:3] for start, faults in wrong.items() if was_sealed(start)}
    figures |= {"hanging transactions that a hold named": operator.named.total()}
    figures |= {f"  named in {role}": count for role, count in operator.named.items()}
    figures |= {"hanging transactions that none named": operator.unnamed.total()}
    figures |= {f"  unnamed in {role}": count for role, count in operator.unnamed.items()}
    figures["recalls"] = sum(log.read_text().count("is used again") for log in pipeline.folder.glob("replica-*.log"))
    figures |= {"periods with harm": len(harmed), "periods that a check withholds": len(checked)}
    figures |= {"periods sealed wrongly": len(sealed_wrongly), "records harmed in silence": silent.total()}
    failures = [
        *describe(sealed_wrongly)[:20],
        *evidence.unverified,
        *(f"nothing reports {count} records {what}" for what, count in silent.most_common(20)),
        *(f"no hold named {count} hanging transactions in {role}" for role, count in operator.unnamed.items()),
        *(f"the period at {start} never closed" for start in wrong if start not in revisions),
        *([f"a stall: {evidence.stall}"] if evidence.stall else []),
    ]
    require(not failures, "\n".join(failures))
    require(dropped, "no broker has dropped a marker")
    require(any(map(was_sealed, evidence.punctual)), "no period has sealed whose records all came in time")


def _harmed_records(pipeline: Pipeline, evidence: Evidence) -> Iterator[tuple[str, Record]]:
    kinds = {source: kind for kind, sources in evidence.audit.findings().items() for source in sources}
    for topic in {source.partition(":")[0] for source in kinds} - {pipeline.own("replay")}:
        yield from ((kinds[record.source], record) for record in pipeline.kafka.read(topic) if record.source in kinds)
    # That topic is trimmed.
    for source, kind in kinds.items():
        if source.startswith(pipeline.own("replay")):
            yield kind, evidence.audit.quarantined[source]
