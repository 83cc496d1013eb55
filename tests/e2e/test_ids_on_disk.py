"""Ids beyond `dedupe_memory` go to a folder, which is only a cache of the ids log."""

import json
import shutil

import pytest

from support.checker import CLEAN
from support.events import good, now, rfc3339
from support.processes import wait_for

BUDGET = 256 * 1024
#: Their table alone would take twice the budget.
IDS = 18_000


@pytest.fixture
def small(pipeline):
    pipeline.gate["dedupe_memory"] = "256KiB"
    pipeline.config["state_dir"] = str(pipeline.folder / "state")
    return pipeline


def folder_of(pipeline):
    return pipeline.folder / "state" / pipeline.name


def spill(pipeline, replica, count=IDS):
    events = good(count)
    pipeline.send(events)
    pipeline.settle()
    replica.await_above("dedupe_disk_bytes", 0)
    wait_for((folder_of(pipeline) / "weirgate-catalog.ids").exists, "the catalog")
    return events


def require_exact(pipeline, passed):
    repeats = passed[:: len(passed) // 200]
    assert pipeline.judge(*repeats, *good(50)) == ["duplicate"] * len(repeats) + [CLEAN] * 50


def test_a_small_gate_writes_only_the_memos_of_its_producers(small):
    replica = small.start()
    assert small.judge(*good(200)) == [CLEAN] * 200
    assert replica.terminate() == 0
    assert [file.suffix for file in (small.folder / "state").iterdir()] == [".weirgate-producer"] * 2


def test_a_backlog_beyond_the_budget_flows_and_a_restart_reads_only_the_tail(small):
    small.send(events := good(IDS))
    replica = small.start()
    small.settle()
    wait_for(lambda: replica.metric("dedupe_bytes") <= BUDGET, "the last spill")
    replica.await_metric("dedupe_ids", IDS)
    assert folder_of(small).stat().st_mode & 0o777 == 0o700
    require_exact(small, events)

    replica.kill()
    replica.restart()
    assert "the ids on disk go up to this offset of the log" in replica.log()
    require_exact(small, events)
    assert replica.metric("dedupe_rebuilds_total") == 0


def test_a_damaged_deleted_or_foreign_folder_is_rebuilt(small, new_pipeline):
    replica = small.start()
    events = spill(small, replica, 6000)
    folder = folder_of(small)

    # While it runs, so only the read of a repeat can find it out.
    replica.freeze()
    for run in folder.glob("weirgate-" + "?" * 16 + ".ids"):
        with run.open("r+b") as opened:
            opened.write(b"\xff" * 8)
    replica.thaw()
    require_exact(small, events)
    assert replica.metric("dedupe_rebuilds_total") == 1
    assert "rebuilt from Kafka" in replica.log()

    replica.await_above("dedupe_disk_bytes", 0)
    shutil.rmtree(folder, ignore_errors=True)
    require_exact(small, events)
    assert replica.metric("dedupe_rebuilds_total") >= 2

    other = new_pipeline()
    other.gate["dedupe_memory"] = "256KiB"
    other.config["state_dir"] = str(other.folder / "state")
    foreign = spill(other, other.start(), 3000)
    other.replicas[0].kill()
    replica.kill()
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(folder_of(other), folder)
    replica.restart()
    assert replica.metric("dedupe_rebuilds_total") == 1
    assert small.judge(*foreign[:50]) == [CLEAN] * 50
    require_exact(small, events)


def test_a_folder_that_cannot_be_written_is_a_hold_that_ends_by_itself(small):
    (blocker := small.folder / "state").write_text("not a directory")
    replica = small.start()
    small.send(events := good(IDS))
    replica.await_hold("disk")
    small.send(good(10))
    wait_for(lambda: replica.metric("lag_records", stage="gate") > 0 and str(blocker) in replica.log(), "the cause")
    assert small.published() < IDS + 10

    blocker.unlink()
    # Or a repeat in another partition could pass before its first copy, which still waits.
    small.settle()
    require_exact(small, events)
    replica.await_metric("holding", 0, reason="disk")


def test_an_operator_can_move_the_horizon_to_free_ids(small):
    replica = small.start()
    events = spill(small, replica, 3000)
    wait_for(lambda: replica.metric("dedupe_horizon_timestamp_seconds") > 0, "a horizon")
    later = now(seconds=2)
    wait_for(lambda: now() > later, "a later second")
    small.command("override", "advance-horizon", "--to", rfc3339(later), "--reason", "no disk to add")
    replica.await_metric("dedupe_disk_bytes", 0)
    assert small.judge(events[0], *good(1)) == ["too_late", CLEAN]
    (decision,) = map(json.loads, small.command("decisions", "--format", "json").stdout.splitlines())
    assert (decision["reason"], list(decision["action"])) == ("no disk to add", ["advance_horizon"])


def test_with_no_room_for_filters_repeats_are_still_caught_and_the_shorter_window_shows(small):
    small.gate["dedupe_memory"] = "16KiB"
    replica = small.start()
    events = spill(small, replica, 6000)
    replica.await_above("dedupe_shortened_timestamp_seconds", 0)
    require_exact(small, events)
