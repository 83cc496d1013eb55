"""The faults of the experiment. Each gets an hour of usage to itself."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from support.events import Event, event

EVENTS = 100
CUSTOMERS = ["C001", "C002", "C003", "C004", "C005"]
#: A fault that does not hit every event hits this many.
HIT = 5

Remedy = Literal["", "resend", "resend, release", "correct", "replay", "dismiss"]


@dataclass
class Delivery:
    """What the producer sends, in time and after the first invoices."""

    on_time: list[Event]
    later: list[Event] = field(default_factory=list)
    #: What its control total counts, if that is not simply each event that it sends.
    counted: list[Event] | None = None


@dataclass
class Fault:
    name: str
    deliver: Callable[[list[Event]], Delivery]
    remedy: Remedy = ""
    is_behind_horizon: bool = False


def usage(start: datetime) -> list[Event]:
    """The same requests in every hour, under new ids."""
    sizes = random.Random(6)
    return [
        event(
            customer_id=CUSTOMERS[n % len(CUSTOMERS)],
            occurred_at=start + timedelta(seconds=30 * n),
            usage_units=round(sizes.lognormvariate(7.5, 0.6)),
        )
        for n in range(EVENTS)
    ]


def changed(count: int, change: Callable[[Event], Event]) -> Callable[[list[Event]], Delivery]:
    """A bug in the producer. `...` removes a field."""

    def apply(fields: Event) -> Event:
        return {name: value for name, value in (fields | change(fields)).items() if value is not ...}

    return lambda true: Delivery([*map(apply, true[:count]), *true[count:]])


def misspelt(change: Callable[[Event], Event], count: int = HIT) -> Callable[[list[Event]], Delivery]:
    """A bug in how events are written, after the producer has counted them."""
    return lambda true: Delivery(changed(count, change)(true).on_time, counted=true)


def in_thousands(fields: Event) -> Event:
    return {"usage_units": round(fields["usage_units"] / 1000)}


def reusing_ids(true: list[Event]) -> Delivery:
    reusers = [fields | {"event_id": other["event_id"]} for fields, other in zip(true[:HIT], true[-HIT:], strict=True)]
    return Delivery(true[HIT:], later=reusers, counted=true)


def with_test_traffic(true: list[Event]) -> Delivery:
    tests = [fields | {"event_id": event()["event_id"], "is_test": True} for fields in true[:HIT]]
    return Delivery(true + tests, counted=true)


def late(true: list[Event]) -> Delivery:
    return Delivery(true[HIT:], later=true[:HIT])


FAULTS = [
    Fault("none", Delivery),
    Fault("missing field", misspelt(lambda _: {"customer_id": ...}), "resend"),
    Fault("rename (all)", misspelt(lambda e: {"usage_units": ..., "units": e["usage_units"]}, EVENTS), "resend"),
    Fault("wrong type", misspelt(lambda e: {"usage_units": str(e["usage_units"])}), "correct"),
    Fault("negative usage", misspelt(lambda e: {"usage_units": -e["usage_units"]}), "resend"),
    Fault(
        "changed unit label (all)",
        misspelt(lambda e: in_thousands(e) | {"unit": "kilotoken"}, EVENTS),
        "resend, release",
    ),
    Fault("silent change to thousands (all)", changed(EVENTS, in_thousands)),
    Fault("silent change to thousands", changed(HIT, in_thousands)),
    Fault("unknown customer", changed(HIT, lambda e: {"customer_id": e["customer_id"].lower()}), "correct"),
    Fault("retry", lambda true: Delivery(true + true[:HIT], counted=true)),
    Fault("replay in a later period (all)", lambda true: Delivery(true, later=true, counted=true)),
    Fault("conflicting id", reusing_ids, "correct"),
    Fault("late event", late),
    Fault("late event, behind the horizon", late, "replay", is_behind_horizon=True),
    Fault("test traffic", with_test_traffic, "dismiss"),
    Fault("missing event", lambda true: Delivery(true[HIT:], counted=true), "resend"),
    Fault("missing delivery (all)", lambda true: Delivery([], counted=true), "resend"),
    Fault("wrong but known customer", changed(HIT, lambda _: {"customer_id": "C006"})),
]
