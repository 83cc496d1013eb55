"""Faults of the replicas and their disks."""

import random
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from support.pipeline import Pipeline
from support.probe import Probe
from support.replica import Replica

from ..fleet import Fleet, Member
from ..stage import attempt, patiently, require
from . import STRIKES, Fault, MissedError

_PAGE = 4096


def stop(replica: Replica) -> None:
    # Before it listens, a process may not have set up its signal handler either.
    patiently(lambda: replica.status("/healthz"), "the replica to listen")
    require(replica.terminate() == 0, f"a replica did not stop cleanly:\n{replica.log()[-2000:]}")


class ReplicaFaults:
    def __init__(self, pipeline: Pipeline, fleet: Fleet, probe: Probe, seed: int, ids_last: float) -> None:
        """The ids on disk expire after `ids_last` seconds."""
        self._pipeline, self._kafka, self._fleet, self._probe = pipeline, pipeline.kafka, fleet, probe
        self._ids_last = ids_last
        self._random = random.Random(seed)

    def lanes(self) -> list[list[Fault]]:
        return [
            [self.kill_in_transaction, self.zombie, self.kill_of_all_replicas, self.reset_group_offsets],
            [self.kill, self.kill_of_the_ledger, self.leave_and_join, self.lost_state_dir, self.damaged_state_dir],
        ]

    def kill(self) -> None:
        with self._fleet.lent() as victim:
            self._kill(victim)

    def kill_of_the_ledger(self) -> None:
        """That replica also reads back and heals."""
        with self._fleet.lent(lambda member: member.metric("assigned_partitions", stage="ledger") > 0) as victim:
            self._kill(victim)

    def kill_of_all_replicas(self) -> None:
        with self._fleet.all_lent() as victims:
            self._kill(*victims)

    def kill_in_transaction(self) -> None:
        self._strike_in_transaction(self._kill)

    def zombie(self) -> None:
        self._strike_in_transaction(self._thaw_once_expelled)

    def leave_and_join(self) -> None:
        fleet = self._fleet
        with fleet.lent() as victim:
            stop(victim.replica)
            fleet.wait(lambda: victim not in fleet.in_group(), "the replica to leave its group")
            # In this order, or a fault for all replicas could begin in between and miss the new one.
            newcomer = fleet.add()
            fleet.remove(victim)
        fleet.wait(lambda: newcomer.metric("assigned_partitions", stage="gate") > 0, "the new replica to get work")

    def reset_group_offsets(self) -> None:
        own = self._pipeline.own
        with self._fleet.all_lent() as members, ThreadPoolExecutor(len(members)) as pool:
            list(pool.map(stop, [member.replica for member in members]))
            list(pool.map(self._reset, [own("gate"), own("ledger")], [self._pipeline.input, own("tallies")]))
            for member in members:
                member.replica.launch()

    def lost_state_dir(self) -> None:
        with self._fleet.lent(self._has_spilled) as victim:
            rebuilds = victim.metric("dedupe_rebuilds_total")
            shutil.rmtree(victim.state_dir, ignore_errors=True)
            self._await_rebuild(victim, rebuilds)

    def damaged_state_dir(self) -> None:
        """Of a running replica, or of one that is down."""
        with self._fleet.lent(self._has_spilled) as victim:
            rebuilds, is_down = victim.metric("dedupe_rebuilds_total"), self._random.random() < 0.5
            if is_down:
                self._fleet.kill(victim)
            damage = self._random.choice([self._flip_bits, self._truncate])
            for file in self._files(victim):
                attempt(partial(damage, file))
            if is_down:
                victim.replica.launch()
            self._await_rebuild(victim, 0 if is_down else rebuilds)

    def _files(self, member: Member) -> list[Path]:
        return list((member.state_dir / self._pipeline.name).glob("*.ids"))

    def _has_spilled(self, member: Member) -> bool:
        return member.metric("dedupe_disk_bytes") > 0 and any("catalog" in file.name for file in self._files(member))

    def _flip_bits(self, file: Path) -> None:
        """One in each page, or in some hundreds of a large file's."""
        pages = range(0, size := file.stat().st_size, _PAGE)
        with file.open("r+b") as opened:
            for page in self._random.sample(pages, min(len(pages), 300)):
                opened.seek(at := self._random.randrange(page, min(page + _PAGE, size)))
                flipped = bytes(byte ^ 1 << self._random.randrange(8) for byte in opened.read(1))
                opened.seek(at)
                opened.write(flipped)

    def _truncate(self, file: Path) -> None:
        with file.open("r+b") as opened:
            opened.truncate(file.stat().st_size // 2)

    def _await_rebuild(self, member: Member, before: float) -> None:
        """A replica notices only when it reads a file, and may have no cause to before its ids expire."""
        struck = time.time()
        rebuilds = partial(member.metric, "dedupe_rebuilds_total", since=struck)
        expired = struck + self._ids_last
        self._fleet.wait(lambda: rebuilds() > before or time.time() > expired, "the replica to give up its folder")
        if not rebuilds() > before:
            raise MissedError("the ids on disk have expired unread")

    def _reset(self, group: str, topic: str) -> None:
        """Some partitions go back to the beginning, and the others skip what is unread."""

        def is_reset() -> bool:
            offsets = [self._random.choice([0, end]) for end in self._kafka.end_offsets(topic)]
            self._kafka.set_group_offsets(group, topic, offsets)
            return self._kafka.group_offsets(group, topic)[: len(offsets)] == offsets

        self._fleet.wait(is_reset, f"the offsets of {group} to be reset")

    def _kill(self, *victims: Member) -> None:
        for victim in victims:
            self._fleet.kill(victim)
        time.sleep(self._random.uniform(0, 2))
        for victim in victims:
            victim.replica.launch()

    def _thaw_once_expelled(self, victim: Member) -> None:
        self._fleet.wait(lambda: victim not in self._fleet.in_group(), "the frozen replica to be expelled")
        time.sleep(self._random.uniform(0, 3))
        victim.replica.thaw()
        self._fleet.wait(lambda: victim in self._fleet.in_group(), "the zombie to join again")

    def _strike_in_transaction(self, strike: Callable[[Member], None]) -> None:
        """`strike` gets a replica that is frozen with uncommitted records in the clean topic."""

        def has_struck() -> bool:
            with self._fleet.lent() as victim:
                for _ in range(10):
                    time.sleep(self._random.uniform(0.02, 0.15))
                    victim.replica.freeze()
                    # A commit that is under way ends within this time.
                    time.sleep(0.1)
                    if attempt(partial(self._probe.is_writing, victim.id_prefix, self._pipeline.clean)):
                        strike(victim)
                        return True
                    victim.replica.thaw()
            return False

        if not any(has_struck() for _ in range(STRIKES)):
            raise MissedError("no replica was caught inside a transaction")
