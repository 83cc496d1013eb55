"""Child processes that cannot outlive their purpose, and waiting for things to happen."""

import itertools
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

HOST = "127.0.0.1"
HOUR = 3600

# A port is free while its server starts or is down. So each pytest worker has a range of its own, other programs share
# the first, and all lie below the ephemeral ports of outgoing connections.
_SHARE = int(os.environ.get("PYTEST_XDIST_WORKER", "gw-1").removeprefix("gw")) + 1
_PORTS = itertools.cycle(random.sample(range(10_000 + 1000 * _SHARE, 11_000 + 1000 * _SHARE), 1000))


def spawn(
    command: Sequence[str | Path], log: Path, lifetime: int = HOUR, env: Mapping[str, str] | None = None
) -> "subprocess.Popen[bytes]":
    """Starts a process that ends after `lifetime` seconds even if nobody stops it."""
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            start_new_session=True,
            # A pending alarm survives exec, so no wrapper stands between us and the process we signal.
            preexec_fn=lambda: signal.alarm(lifetime),
        )


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, preferred or next(_PORTS)))
        except OSError:
            return free_port()
        return int(probe.getsockname()[1])


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 90, interval: float = 0.2) -> T:
    """Returns the condition's first true result. Timeouts are generous: they only end a failed test."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        time.sleep(interval)
    return result


def await_log(process: "subprocess.Popen[bytes]", log: Path, text: str, since: int = 0) -> None:
    """Waits until a starting server has written `text` after byte `since` of its log."""

    def written() -> bool:
        logged = log.read_bytes()[since:].decode(errors="replace")
        if process.poll() is not None:
            raise RuntimeError(f"the server ended with status {process.returncode}; {log} ends:\n{logged[-3000:]}")
        return text in logged

    wait_for(written, f"'{text}' in {log}", timeout=240)


def output_of(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    """Runs a command that must succeed, and returns its standard output."""
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=180, check=False)
    if done.returncode:
        raise AssertionError(f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout
