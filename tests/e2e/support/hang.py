"""Makes librdkafka hang inside a replica, by pausing some of its threads as a debugger would. Linux only."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .replica import Replica

_DETACH, _SEIZE, _INTERRUPT = 17, 0x4206, 0x4207
_WAIT_FOR_THREADS = 0x40000000


@contextmanager
def hung_clients(replica: Replica) -> Iterator[None]:
    """A client's main thread also keeps the timeouts of its transaction calls, so without it they never return."""
    paused = 0
    with ExitStack() as resume:
        for task in Path(f"/proc/{replica.process.pid}/task").iterdir():
            # Some threads are short-lived.
            with suppress(FileNotFoundError, ProcessLookupError):
                if (task / "comm").read_text() == "rdk:main\n":
                    thread = int(task.name)
                    _ptrace(_SEIZE, thread)
                    _ptrace(_INTERRUPT, thread)
                    if os.WIFSTOPPED(os.waitpid(thread, _WAIT_FOR_THREADS)[1]):
                        resume.callback(_ptrace, _DETACH, thread)
                        paused += 1
        if not paused:
            raise AssertionError("the replica has no librdkafka threads")
        yield


def _ptrace(request: int, thread: int) -> None:
    if ctypes.CDLL(None, use_errno=True).ptrace(request, thread, None, None):
        raise OSError(ctypes.get_errno(), f"ptrace: {os.strerror(ctypes.get_errno())}")
