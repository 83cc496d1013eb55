"""The replicas of a chaos run: watches them as Prometheus and Kubernetes would, and lends them to the faults."""

import itertools
import random
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from support.pipeline import Pipeline
from support.probe import Probe
from support.replica import metric_in

from .faults import MissedError
from .stage import patiently, require

T = TypeVar("T")

_SCRAPE_INTERVAL = 0.3
_SCRAPES_PER_PROBE = 10
#: In seconds. No fault strikes while the gate's clock is further behind, or a restart could hide a stall for good.
_MOST_LAG = 30


class AbandonedError(Exception):
    """Another part of the run has failed."""


class Member:
    def __init__(self, pipeline: Pipeline, name: str) -> None:
        #: Its `instance`, and the client id by which a group lists it.
        self.name = name
        #: What the transactional ids of its gate stage begin with.
        self.id_prefix = f"{pipeline.own('gate')}.{name}."
        self.state_dir = pipeline.folder / name
        identity = {"INSTANCE": name, "KAFKA__PROPERTIES__CLIENT_ID": name, "STATE_DIR": str(self.state_dir)}
        self.replica = pipeline.launch(**{f"WEIRGATE__{key}": value for key, value in identity.items()})
        self.is_lent = False
        #: When its metrics were last asked for, and the answer.
        self._scrape = (0.0, "")
        #: It has published since then.
        self.published_after = 0.0

    def metric(self, name: str, since: float = 0, **labels: str) -> float:
        """As last scraped, and NaN unless that was after `since`."""
        taken, metrics = self._scrape
        return metric_in(metrics if taken > since else "", name, **labels)

    def clock(self) -> float:
        """The ledger's."""
        taken, metrics = self._scrape
        return taken - metric_in(metrics, "ledger_lag_seconds")

    def give_back(self) -> None:
        """It may have been restarted, so the next fault must see it publish anew."""
        self.published_after, self.is_lent = 0, False

    def scrape(self) -> None:
        (taken, _), before = self._scrape, self.metric("records_total")
        self._scrape = (time.time(), self.replica.request("/metrics")[1])
        if self.metric("records_total") > before:
            self.published_after = taken


class Fleet:
    def __init__(self, pipeline: Pipeline, probe: Probe, count: int) -> None:
        self._pipeline, self._probe = pipeline, probe
        self._names = (f"replica-{number}" for number in itertools.count(1))
        self._lending = threading.Lock()
        self._is_all_wanted = False
        self._watchers: list[threading.Thread] = []
        #: Ends every wait.
        self.is_over = threading.Event()
        self.members: list[Member] = []
        self.liveness_restarts = 0
        self.most_disk_bytes = 0.0
        for _ in range(count):
            self.add()

    def close(self) -> None:
        """No replica is started after this."""
        self.is_over.set()
        for watcher in self._watchers:
            watcher.join()

    def add(self) -> Member:
        member = Member(self._pipeline, next(self._names))
        self.members = [*self.members, member]
        self._watchers.append(threading.Thread(target=self._watch, args=[member]))
        self._watchers[-1].start()
        return member

    def remove(self, stopped: Member) -> None:
        self.members = [member for member in self.members if member is not stopped]
        shutil.rmtree(stopped.state_dir, ignore_errors=True)

    def wait(self, condition: Callable[[], T | None], what: str, interval: float = 0.1) -> T:
        def holds() -> T | None:
            if self.is_over.is_set():
                raise AbandonedError
            self.require_alive()
            return condition()

        return patiently(holds, what, interval)

    def require_alive(self) -> None:
        with self._lending:
            for member in self.members:
                if not member.is_lent and not member.replica.running:
                    raise AssertionError(f"a replica has ended by itself:\n{member.replica.log()[-2000:]}")

    def in_group(self) -> list[Member]:
        clients = self._probe.members(self._pipeline.own("gate"))
        return [member for member in self.members if member.name in clients]

    def busy(self) -> list[Member]:
        """Those that are seen to publish, so that no fault strikes a gate that stands still."""
        now = time.time()
        lively = [member for member in self.members if member.published_after > now - 3 * _SCRAPE_INTERVAL]
        return [member for member in lively if member.clock() > now - _MOST_LAG]

    def await_busy(self) -> list[Member]:
        return self.wait(self.busy, "the gate to publish")

    def await_recovery(self) -> None:
        """Until the gate has booked all that was sent so far, and every replica is back."""
        now = time.time()
        self.wait(lambda: all(member.clock() > now for member in self.members), "the gate's clock to catch up")
        self.wait(lambda: len(self.in_group()) == len(self.members), "all replicas to be in their group")

    @contextmanager
    def lent(self, is_fit: Callable[[Member], object] = bool) -> Iterator[Member]:
        """A busy one, which no other fault has."""

        def take() -> Member | None:
            with self._lending:
                fit = [member for member in self.busy() if not member.is_lent and is_fit(member)]
                if self._is_all_wanted or not fit:
                    return None
                member = random.choice(fit)
                member.is_lent = True
                return member

        member = self.wait(take, "a replica that publishes")
        try:
            yield member
        except MissedError:
            member.give_back()
            raise
        member.give_back()

    @contextmanager
    def all_lent(self) -> Iterator[list[Member]]:
        """For one thread only."""

        def take() -> bool:
            with self._lending:
                if not self.busy() or any(member.is_lent for member in self.members):
                    return False
                for member in self.members:
                    member.is_lent = True
                return True

        self._is_all_wanted = True
        self.wait(take, "the gate to publish")
        yield self.members
        for member in self.members:
            member.give_back()
        self._is_all_wanted = False

    def kill(self, member: Member) -> None:
        replica = member.replica
        replica.kill()
        member.published_after = 0
        require(replica.process.returncode == -9, f"the replica had ended by itself:\n{replica.log()[-2000:]}")

    def _watch(self, member: Member) -> None:
        for scrapes in itertools.count():
            if self.is_over.wait(_SCRAPE_INTERVAL) or member not in self.members:
                return
            # It is raised while the process is down.
            with suppress(RuntimeError):
                member.scrape()
                self.most_disk_bytes = max(self.most_disk_bytes, member.metric("dedupe_disk_bytes"))
                if scrapes % _SCRAPES_PER_PROBE == 0 and member.replica.status("/healthz") >= 500:
                    self._restart_hung(member)

    def _restart_hung(self, member: Member) -> None:
        with self._lending:
            if not member.is_lent:
                member.replica.kill()
                member.replica.launch()
                self.liveness_restarts += 1
