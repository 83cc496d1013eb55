"""The faults of a chaos run. Each returns only once it has seen its effect, and has been repaired."""

from collections.abc import Callable

Fault = Callable[[], None]
#: Tries at a fault that must hit a moment. A deadline would also count the waits for other faults to pass.
STRIKES = 60


class MissedError(Exception):
    """No try has hit the moment, and nothing is left to repair."""
