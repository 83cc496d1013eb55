"""The short form of `tests/chaos`: one round, without the faults that are most like others or take longest."""

import json
import random
from unittest.mock import Mock

import pytest

from drills import chaos, markers
from drills.faults import MissedError
from drills.faults.replicas import ReplicaFaults
from drills.fleet import Fleet
from support.kafka import Record

LEFT_OUT = ["kill", "kill_of_the_ledger", "broker_loss", "claims_leader_loss", "removed_customer", "correction"]


@pytest.mark.xdist_group("three brokers")
@pytest.mark.timeout(900)
def test_no_fault_loses_repeats_or_misjudges_a_record_or_unbalances_the_books(shared, tmp_path):
    figures, seed = {}, random.randrange(1_000_000)
    try:
        plan = chaos.Plan(
            faults=1, records=0, rate=400, seed=seed, without=LEFT_OUT, leaderless=["clean"], control=True
        )
        chaos.run(plan, shared, tmp_path, figures)
    finally:
        print(figures)
    assert figures["records"] > 1000
    assert figures["  verified"] == figures["periods"]


def figures_of_strikes(hits, faults):
    def kill():
        pass

    def zombie():
        if not hits.pop(0):
            raise MissedError

    figures = {}
    chaos.inflict([[zombie, kill]], chaos.Plan(faults, records=0, rate=1, seed=1), Mock(), Mock(), figures)
    return figures


def test_a_strike_that_misses_is_not_counted_and_the_run_goes_on():
    figures = figures_of_strikes([False, True], faults=3)
    assert [figures[name] for name in ("faults", "  kill", "  zombie", "strikes that missed")] == [3, 2, 1, 1]


def test_a_run_fails_if_a_kind_of_fault_never_hits():
    with pytest.raises(AssertionError, match=r"never hit their moment.*zombie"):
        figures_of_strikes([False, False], faults=2)


def test_a_lost_folder_whose_ids_expire_unread_is_a_miss_and_frees_its_replica(tmp_path):
    (tmp_path / "gate").mkdir()
    (tmp_path / "gate/catalog.ids").touch()
    pipeline, member = Mock(), Mock(is_lent=False, state_dir=tmp_path, metric=Mock(return_value=1))
    pipeline.name = "gate"
    fleet = Fleet(pipeline, Mock(), count=0)
    fleet.busy = lambda: [member]
    with pytest.raises(MissedError, match="expired unread"):
        ReplicaFaults(pipeline, fleet, Mock(), seed=1, ids_last=0).lost_state_dir()
    member.give_back.assert_called_once()


def test_a_replica_that_leaves_stays_lent_until_its_successor_is_a_member(tmp_path):
    victim = Mock(is_lent=False, state_dir=tmp_path, **{"replica.terminate.return_value": 0, "replica.log": str})
    fleet, lent_meanwhile = Fleet(Mock(), Mock(**{"members.return_value": []}), count=0), []

    def add():
        lent_meanwhile.extend(member for member in fleet.members if member.is_lent)
        return Mock(metric=Mock(return_value=1))

    fleet.members, fleet.busy, fleet.add = [victim], lambda: [victim], add
    ReplicaFaults(Mock(), fleet, Mock(), seed=1, ids_last=0).leave_and_join()
    assert (lent_meanwhile, fleet.members) == ([victim], [])


def test_no_replay_is_due_of_what_the_operator_made_too_late_if_its_customer_is_gone():
    operator = markers.Operator(Mock(), Mock(), Mock())
    operator.horizon = 60

    def is_due(customer, code):
        fields = {
            "customer_id": customer,
            "occurred_at": "1970-01-01T00:00:30.000000Z",
            "usage_units": 1,
            "unit": "token",
        }
        value = json.dumps({"event_id": "ev-0000000000000001"} | fields, separators=(",", ":")).encode()
        headers = [("weirgate.violations", b'[{"code": "%b"}]' % code)]
        return operator.replays(removed_customers=[b"N001"]).is_due(Record(value, headers=headers))

    assert not is_due("N001", b"too_late")
    assert is_due("C001", b"too_late")
    assert is_due("N001", b"unknown_reference")
