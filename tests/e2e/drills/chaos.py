"""Faults under load on three brokers and three replicas, judged by a checker that shares no code with the gate."""

import argparse
import math
import random
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from support.checker import audit
from support.downloads import KAFKA_THAT_KEEPS_MARKERS
from support.pipeline import Pipeline
from support.registry_proxy import RegistryProxy
from support.services import Services

from . import markers
from .faults import Fault, MissedError
from .faults.brokers import ROLES, BrokerFaults, Brokers, topic_of
from .faults.data import REPLAYS, DataFaults, follow_customers_topic
from .faults.replicas import ReplicaFaults
from .fleet import AbandonedError, Fleet
from .judgement import (
    PERIOD,
    SESSION_TIMEOUT,
    TRANSACTION_TIMEOUT,
    Ending,
    dedupe_memory,
    require_faultless,
    shorten_waits,
)
from .stage import Figures, perform, require, say
from .traffic import Traffic

#: Where the brokers drop markers, these are their only faults.
_LEADERLESS_IN_A_ROUND = 4


@dataclass(frozen=True)
class Plan:
    #: The run goes on, in whole rounds, until it has had this many of each.
    faults: int
    records: int
    rate: int
    seed: int
    kafka: str = KAFKA_THAT_KEEPS_MARKERS
    #: The kinds of fault to leave out.
    without: Sequence[str] = ()
    leaderless: Sequence[str] = tuple(ROLES)
    dropped_markers: bool = False
    #: Whether to judge the topics a second time, as a consumer without `read_committed` sees them.
    control: bool = False


def run(plan: Plan, shared: Services, folder: Path, figures: Figures) -> None:
    figures |= {"seed": plan.seed, "Kafka": plan.kafka}
    say("starting three brokers")
    brokers = Brokers(folder, plan.kafka)
    with ExitStack() as cleanup:
        kafka = cleanup.enter_context(brokers.started())
        proxy = cleanup.enter_context(closing(RegistryProxy(shared.registry_url)))
        pipeline = cleanup.enter_context(closing(Pipeline(kafka, shared.registry_url, folder, partitions=3)))
        _configure(pipeline, proxy, plan)
        # They would be too late for that run's short window.
        late = 0 if plan.dropped_markers else 0.1
        traffic = Traffic(pipeline, plan.rate, plan.seed, PERIOD, keyed=0.5, strays=0.5, late=late)
        background = cleanup.enter_context(ThreadPoolExecutor(2))
        fleet = cleanup.enter_context(closing(Fleet(pipeline, brokers.probe, 3)))
        fleet.await_recovery()
        brokers.shorten_segments(pipeline)
        sharing = background.submit(brokers.share_classes)

        data = DataFaults(pipeline, fleet, brokers.probe, proxy, traffic)
        around = BrokerFaults(pipeline, fleet, brokers, list(plan.leaderless), plan.seed)
        ids_last = markers.WINDOW if plan.dropped_markers else math.inf
        lanes = [*ReplicaFaults(pipeline, fleet, brokers.probe, plan.seed, ids_last).lanes(), *data.lanes()]
        lanes.append([around.leaderless_partition] * _LEADERLESS_IN_A_ROUND if plan.dropped_markers else around.lane())
        operator = markers.Operator(pipeline, fleet, brokers.probe)
        work = background.submit(operator.work) if plan.dropped_markers else None
        try:
            with traffic.flowing():
                inflict(lanes, plan, fleet, traffic, figures)
        finally:
            figures |= {f"no leader for {role}": count for role, count in Counter(around.leaderless).items()}
            figures |= {"records sent": traffic.sent, "restarts for failed liveness": fleet.liveness_restarts}
            figures["most ids on disk, MiB"] = round(fleet.most_disk_bytes / 2**20, 1)
            dropped = _count_dropped(pipeline, brokers, figures)

        sharing.result()
        ending = Ending(pipeline, traffic, fleet.require_alive)
        if work:
            operator.finish(ending, data.is_all_mended)
            fleet.close()
            work.result()
            evidence = ending.examine(figures, replays=operator.replays(data.removed_customers))
            markers.require_reported(pipeline, evidence, operator, dropped, figures)
        else:
            ending.wait(data.is_all_mended, "corrections and self-healing")
            ending.seal_all()
            fleet.close()
            require_faultless(ending.examine(figures, replays=REPLAYS), figures)
        require(fleet.most_disk_bytes, "no ids have gone to disk")
        if plan.control:
            _judge_without_isolation(pipeline, figures)


def _configure(pipeline: Pipeline, proxy: RegistryProxy, plan: Plan) -> None:
    # Each partition of a transaction costs the brokers about a dozen requests.
    for topic, partitions in ((pipeline.clean, 2), (pipeline.quarantine, 1)):
        pipeline.kafka.create(topic, partitions)
    follow_customers_topic(pipeline)
    shorten_waits(pipeline)
    if plan.dropped_markers:
        markers.limit_withholding(pipeline)
    pipeline.config["registry"]["url"] = proxy.url
    pipeline.gate["dedupe_memory"] = dedupe_memory(plan.rate)
    pipeline.config["kafka"]["properties"] |= {
        "session.timeout.ms": str(1000 * SESSION_TIMEOUT),
        "heartbeat.interval.ms": "500",
        "transaction.timeout.ms": str(1000 * TRANSACTION_TIMEOUT),
    }


def inflict(lanes: list[list[Fault]], plan: Plan, fleet: Fleet, traffic: Traffic, figures: Figures) -> None:
    """A round has each fault once. Its lanes run side by side, so that a replica may die while a broker is away."""
    fired: list[str] = []
    missed: list[str] = []
    order, began = random.Random(plan.seed), time.monotonic()
    unknown = set(plan.without) - {fault.__name__ for lane in lanes for fault in lane}
    require(not unknown, f"this run has no such faults: {sorted(unknown)}")
    lanes = [[fault for fault in lane if fault.__name__ not in plan.without] for lane in lanes]

    def go_through(faults: list[Fault]) -> None:
        try:
            for fault in faults:
                name, started = fault.__name__.replace("_", " "), time.monotonic()
                try:
                    fault()
                except MissedError as error:
                    # To end here would leave all earlier faults unjudged.
                    missed.append(name)
                    say(f"not counted: {error}")
                    continue
                fired.append(name)
                say(f"fault {len(fired)}: {name}, in {time.monotonic() - started:.0f} s; {traffic.sent} records")
        except AbandonedError:
            pass
        except BaseException:
            fleet.is_over.set()
            raise

    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            while len(fired) < plan.faults or not traffic.has_sent(plan.records):
                list(pool.map(go_through, [order.sample(lane, len(lane)) for lane in lanes]))
                # Or the next fault might end a stall, which would have needed a person.
                fleet.await_recovery()
                say("the gate has recovered")
        except BaseException:
            fleet.is_over.set()
            raise
        finally:
            figures |= {"seconds under load": round(time.monotonic() - began), "faults": len(fired)}
            figures |= {f"  {name}": count for name, count in sorted(Counter(fired).items())}
            figures["strikes that missed"] = len(missed)
    require(not (never := set(missed) - set(fired)), f"these faults never hit their moment: {sorted(never)}")


def _count_dropped(pipeline: Pipeline, brokers: Brokers, figures: Figures) -> list[str]:
    roles = {topic_of(pipeline, role): role for role in ROLES}
    dropped = [roles.get(partition.rpartition("-")[0], "others") for partition in brokers.dropped_markers()]
    figures |= {"dropped markers": len(dropped)} | {f"  dropped in {role}": n for role, n in Counter(dropped).items()}
    return dropped


def _judge_without_isolation(pipeline: Pipeline, figures: Figures) -> None:
    say("judging the same topics with read_uncommitted")
    read = partial(pipeline.kafka.read, isolation="read_uncommitted")
    result = audit(read(pipeline.input), read(pipeline.clean), read(pipeline.quarantine), replays=REPLAYS)
    figures["twice, with read_uncommitted"] = len(result.twice)
    require(result.twice, "the checker found nothing wrong with aborted transactions left in")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/chaos", description=__doc__)
    option = parser.add_argument
    option("--faults", type=int, default=200, help="at least this many (%(default)s)")
    option("--records", type=int, default=0, help="at least this many")
    option("--rate", type=int, default=14_000, help="records a second (%(default)s)")
    option("--seed", type=int, default=random.randrange(1_000_000), help="of the traffic and the faults' order")
    option("--kafka", default=KAFKA_THAT_KEEPS_MARKERS, metavar="VERSION", help="of the brokers (%(default)s)")
    option("--without", nargs="+", default=[], metavar="KIND", help="such as pause_of_all_brokers")
    option("--leaderless", nargs="+", choices=ROLES, default=ROLES, help="the topics that lose a leader in turn (all)")
    option("--dropped-markers", action="store_true", help="expect harm from the brokers, and require its report")
    option("--control", action="store_true", help="also require that the checker fails with read_uncommitted")
    perform(partial(run, Plan(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
