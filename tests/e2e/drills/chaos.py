"""Faults under load on three brokers and three replicas, judged by a checker that shares no code with the gate."""

import argparse
import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from support.checker import DUPLICATE, Audit, audit, outcome_of
from support.cluster import Cluster
from support.pipeline import Pipeline
from support.processes import wait_for
from support.registry_proxy import RegistryProxy
from support.services import Services

from .books import Books, closed_revisions
from .faults import Fault, ReplicaFaults, SurroundingFaults, patiently
from .stage import Figures, perform, require, say
from .traffic import Traffic, deserves

_PERIOD, _GRACE = 5, 3


@dataclass(frozen=True)
class Plan:
    #: The run goes on until it has had this many of each, and every kind of fault.
    faults: int
    records: int
    rate: int
    seed: int
    #: Whether to judge the topics a second time, as a consumer without `read_committed` sees them.
    control: bool


def run(plan: Plan, shared: Services, folder: Path, figures: Figures) -> None:
    figures["seed"] = plan.seed
    say("starting three brokers")
    cluster = Cluster(folder, 3)
    with (
        cluster.running() as kafka,
        closing(RegistryProxy(shared.registry_url)) as proxy,
        closing(Pipeline(kafka, shared.registry_url, folder, partitions=6, shards=6)) as pipeline,
    ):
        pipeline.config["registry"]["url"] = proxy.url
        pipeline.config["kafka"]["properties"]["session.timeout.ms"] = "6000"
        pipeline.gate["references"]["customers"]["grace"] = "1s"
        pipeline.contract.options["period"] = {"length": f"{_PERIOD}s", "grace": f"{_GRACE}s", "per": "customer_id"}
        traffic = Traffic(pipeline, plan.rate, plan.seed, _PERIOD)
        fleet = ReplicaFaults(pipeline, 3, plan.seed)
        for replica in fleet.replicas:
            replica.await_ready()

        began = time.monotonic()
        with traffic.flowing():
            surroundings = SurroundingFaults(pipeline, cluster, proxy, traffic, plan.seed)
            fired = _inflict([fleet.all(), surroundings.all()], plan, traffic)
        figures["seconds under load"] = round(time.monotonic() - began)
        figures |= {"faults": fired.total()} | {f"  {name}": count for name, count in sorted(fired.items())}

        say(f"waiting for the last of {traffic.sent} records")
        _await_ledger(pipeline, fleet, traffic.sent)
        figures["restarts for failed liveness"] = fleet.liveness_restarts
        require(all(replica.running for replica in fleet.replicas), "a replica has ended by itself")
        pipeline.close()
        _judge(pipeline, traffic, figures)
        if plan.control:
            _judge_without_isolation(pipeline, figures)


def _inflict(lanes: list[list[Fault]], plan: Plan, traffic: Traffic) -> Counter[str]:
    """The lanes run side by side, so that a replica may die while a broker is away."""
    fired: list[str] = []
    failed = threading.Event()

    def go_through(faults: list[Fault]) -> None:
        try:
            for done, fault in enumerate(itertools.cycle(faults)):
                enough = done >= len(faults) and len(fired) >= plan.faults and traffic.has_sent(plan.records)
                if enough or failed.is_set():
                    return
                fault()
                fired.append(fault.__name__.replace("_", " "))
                say(f"fault {len(fired)}: {fired[-1]}; {traffic.sent} records")
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            list(pool.map(go_through, lanes))
        finally:
            failed.set()
    return Counter(fired)


def _await_ledger(pipeline: Pipeline, fleet: ReplicaFaults, sent: int) -> None:
    def received() -> int:
        fleet.probe_liveness()
        periods = closed_revisions(pipeline.kafka.read(pipeline.own("status")))
        return sum(revisions[-1]["received"]["records"] for revisions in periods.values())

    patiently(received, "a closed period")
    # If records are lost, the checker says which.
    with suppress(TimeoutError):
        wait_for(lambda: patiently(received, "the statuses") >= sent, "all periods to close", timeout=240, interval=1)


def _judge(pipeline: Pipeline, traffic: Traffic, figures: Figures) -> None:
    say("accounting for every record")
    read, books = pipeline.kafka.read, Books(_PERIOD)
    result = audit(
        read(pipeline.input), books.summing(read(pipeline.clean)), read(pipeline.quarantine), deserves=deserves
    )
    figures |= {"records": result.inputs} | {f"  {name}": count for name, count in sorted(result.outcomes().items())}
    figures |= _faults_found(result)
    result.require_faultless()
    require(result.inputs == traffic.sent, f"the input has {result.inputs} of the {traffic.sent} records sent")

    for record in result.quarantined.values():
        if outcome_of(record) != DUPLICATE:
            books.note_unresolved(record)
    periods = closed_revisions(read(pipeline.own("status")))
    punctual = {start for start, by in traffic.acknowledged.items() if by < start + _PERIOD + _GRACE}
    differences = books.differences(periods, punctual)
    standings = Counter(revisions[-1]["status"] for revisions in periods.values())
    figures |= {f"periods {standing}": standings[standing] for standing in ("sealed", "withheld")}
    figures["periods revised by late records"] = sum(len(revisions) > 1 for revisions in periods.values())
    figures["differences between ledger and clean topic"] = len(differences)
    require(not differences, "\n".join(differences[:10]))
    require(standings["sealed"] and standings["withheld"], "the run must have sealed and withheld periods")


def _judge_without_isolation(pipeline: Pipeline, figures: Figures) -> None:
    say("judging the same topics with read_uncommitted")
    read = partial(pipeline.kafka.read, isolation="read_uncommitted")
    result = audit(read(pipeline.input), read(pipeline.clean), read(pipeline.quarantine))
    figures["twice, with read_uncommitted"] = len(result.twice)
    require(result.twice, "the checker found nothing wrong with aborted transactions left in")


def _faults_found(result: Audit) -> Figures:
    found = {"lost": result.lost, "twice": result.twice, "altered": result.altered, "misjudged": result.misjudged}
    return {kind: len(places) for kind, places in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=100, help="at least this many (%(default)s)")
    parser.add_argument("--records", type=int, default=5_000_000, help="at least this many (%(default)s)")
    parser.add_argument("--rate", type=int, default=8000, help="records a second (%(default)s)")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), help="of the traffic and the victims")
    parser.add_argument("--no-control", dest="control", action="store_false", help="skip the read_uncommitted check")
    perform(partial(run, Plan(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
