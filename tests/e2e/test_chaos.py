"""The short form of `tests/chaos`: every kind of fault once."""

import random

import pytest

from drills import chaos


@pytest.mark.xdist_group("three brokers")
@pytest.mark.timeout(900)
def test_no_fault_loses_repeats_or_misjudges_a_record_or_unbalances_the_books(shared, tmp_path):
    figures = {}
    try:
        plan = chaos.Plan(faults=10, records=0, rate=200, seed=random.randrange(1_000_000), control=True)
        chaos.run(plan, shared, tmp_path, figures)
    finally:
        print(figures)
    assert figures["records"] > 1000
