"""How a drill under load ends: every record is accounted for, and every period agrees with the clean topic."""

import gc
import itertools
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from support.checker import DUPLICATE, Audit, Replays, audit, is_replay, outcome_of
from support.events import event_id
from support.pipeline import Pipeline

from .books import Books, Status, closed_revisions, events_received, reasons_of
from .commands import SIGNED, weirgate
from .stage import Figures, patiently, require, say
from .traffic import Traffic, deserves

#: In seconds.
PERIOD, GRACE, SESSION_TIMEOUT, TRANSACTION_TIMEOUT = 5, 3, 3, 5


def shorten_waits(pipeline: Pipeline) -> None:
    pipeline.gate["references"]["customers"]["grace"] = "1s"
    pipeline.contract.options["period"] = {"length": f"{PERIOD}s", "grace": f"{GRACE}s", "per": "customer_id"}


def dedupe_memory(rate: int) -> str:
    """So little that the ids go to disk every ten seconds or so, and kills meet spills and merges."""
    return f"{max(rate, 128)}KiB"


@dataclass
class Evidence:
    audit: Audit
    books: Books
    revisions: dict[int, list[Status]]
    #: The periods whose records all reached the input within the grace.
    punctual: set[int]
    #: What `verify` has found in sealed periods.
    unverified: list[str]
    #: What the gate was waited for in vain.
    stall: str | None


class Ending:
    """Begins when the traffic has stopped. `meanwhile` is called during every wait."""

    def __init__(self, pipeline: Pipeline, traffic: Traffic, meanwhile: Callable[[], None]) -> None:
        self._pipeline, self._traffic, self._meanwhile = pipeline, traffic, meanwhile
        self._stall: str | None = None
        say(f"waiting for the last of {traffic.sent} records")
        self.await_present_period()

    def await_present_period(self) -> None:
        start = int(time.time()) // PERIOD * PERIOD
        self.wait(lambda: start in self._revisions(), "the last period to close")

    def wait(self, condition: Callable[[], object], what: str) -> None:
        """A stall fails the run only later, since the checker can say which records are missing."""

        def holds() -> object:
            self._meanwhile()
            return condition()

        try:
            if not self._stall:
                patiently(holds, what, interval=1)
        except TimeoutError as error:
            self._stall = str(error)

    def seal_all(self) -> None:
        """So that one statement covers the run."""

        def received() -> int:
            return sum(events_received(revisions[-1]) for revisions in self._revisions().values())

        self.wait(lambda: received() >= self._traffic.sent - self._traffic.tombstones, "all events to be booked")
        self.wait(self.dismiss_the_rest, "a dismissal")
        self.wait(self.is_resolved, "the dismissal to be booked")

    def dismiss_the_rest(self) -> bool:
        return weirgate(self._pipeline, "quarantine", "dismiss", "--all", *SIGNED).returncode == 0

    def is_resolved(self) -> bool:
        return not any("unresolved_quarantine" in reasons_of(of[-1]) for of in self._revisions().values())

    def examine(self, figures: Figures, ordered: bool = True, replays: Replays | None = None) -> Evidence:
        """Ends the replicas first."""
        pipeline, traffic, read = self._pipeline, self._traffic, self._pipeline.kafka.read
        pipeline.close()
        say("accounting for every record, and verifying the sealed periods")
        began, revisions, books = time.monotonic(), self._revisions(), Books(PERIOD)
        with ThreadPoolExecutor(1) as pool, _without_collector():
            verified = pool.submit(_verify, pipeline, revisions)
            topics = read(pipeline.input), books.summing(read(pipeline.clean)), read(pipeline.quarantine)
            result = audit(*topics, deserves=deserves, ordered=ordered, replays=replays)
        for record in result.quarantined.values():
            outcome = outcome_of(record)
            has_passed = outcome != "conflict" and event_id(record.value) in result.passed
            if outcome != DUPLICATE and not has_passed and not is_replay(record):
                books.note_unresolved(record)
        punctual = {start for start, by in traffic.acknowledged.items() if by < start + PERIOD + GRACE}
        periods, unverified = verified.result()

        figures |= {"records": result.inputs} | {f"  {name}": n for name, n in sorted(result.outcomes().items())}
        figures |= {"clean by a replay": result.replayed, "tombstones": traffic.tombstones}
        figures |= {"retries with another key": traffic.stray_retries, "late retries": traffic.late_retries}
        # After a broker's loss, librdkafka may take a new epoch and write a batch again. The gate must catch those too.
        figures["written twice by the producer"] = result.inputs - traffic.sent
        figures |= {kind: len(places) for kind, places in result.findings().items() if ordered or "order" not in kind}
        figures["stalls"] = int(bool(self._stall))
        figures |= {"periods": len(revisions), "  with all records in time": len(punctual)}
        figures["  withheld at some time"] = sum(any(map(reasons_of, of)) for of in revisions.values())
        figures["  sealed in the end"] = sum(of[-1]["status"] == "sealed" for of in revisions.values())
        figures |= {"  verified": periods, "seconds for judging": round(time.monotonic() - began)}
        require(result.inputs >= traffic.sent, f"the input has {result.inputs} of the {traffic.sent} records sent")
        return Evidence(result, books, revisions, punctual, unverified, self._stall)

    def _revisions(self) -> dict[int, list[Status]]:
        return closed_revisions(self._pipeline.kafka.read(self._pipeline.own("status")))


@contextmanager
def _without_collector() -> Iterator[None]:
    """Python would search millions of ids for cycles again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _verify(pipeline: Pipeline, revisions: Mapping[int, list[Status]]) -> tuple[int, list[str]]:
    """Runs once for each stretch of sealed periods. Returns how many have passed, and what is wrong with the others."""
    passed, failures = 0, []
    for stretch in _stretches(start for start in sorted(revisions) if revisions[start][-1]["status"] == "sealed"):
        bounds = ("--from", revisions[stretch[0]][-1]["start"], "--to", revisions[stretch[-1]][-1]["end"])
        done = weirgate(pipeline, "statement", *bounds, "--format", "json")
        if done.returncode == 0:
            (file := pipeline.folder / f"statement-{stretch[0]}.json").write_text(done.stdout)
            done = weirgate(pipeline, "verify", str(file), "--format", "json", timeout=3600)
        if done.returncode == 0:
            passed += json.loads(done.stdout)["periods"]
        else:
            failures.append(f"{' '.join(bounds)}: {done.stdout[:1000]}{done.stderr[:1000]}")
    return passed, failures


def _stretches(starts: Iterable[int]) -> list[list[int]]:
    neighbours = itertools.groupby(enumerate(starts), lambda pair: pair[1] - pair[0] * PERIOD)
    return [[start for _, start in stretch] for _, stretch in neighbours]


def describe(by_period: Mapping[int, list[str]]) -> list[str]:
    return [f"the period at {start}: {fault}" for start, faults in by_period.items() for fault in faults]


def require_faultless(evidence: Evidence, figures: Figures) -> None:
    books, revisions = evidence.books, evidence.revisions
    differences = describe(books.differences(revisions, evidence.punctual)) + describe(books.wrong_reasons(revisions))
    figures["differences between ledger and clean topic"] = len(differences)
    evidence.audit.require_faultless()
    require(not evidence.stall, f"a stall: {evidence.stall}")
    require(not differences + evidence.unverified, "\n".join(differences[:10] + evidence.unverified))
    withheld = [any(map(reasons_of, of)) for of in revisions.values()]
    require(any(withheld) and not all(withheld), "the run must have periods that were withheld, and others")
