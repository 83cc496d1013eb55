"""One broker and one registry that outlive the command which started them."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict, dataclass

from . import downloads
from .processes import HOST, HOUR, free_port, wait_for
from .servers import KafkaNode, Registry, new_cluster_id, node_settings

_FOLDER = downloads.CACHE / "services"
_STATE = _FOLDER / "state.json"
_LIFETIME = 6 * HOUR


@dataclass(frozen=True)
class Services:
    bootstrap: str
    registry_url: str
    pids: list[int]


def running() -> Services | None:
    services = _recorded()
    return services if services and all(map(_is_ours, services.pids)) else None


def up() -> Services:
    with downloads.locked("services"):
        return running() or _start()


def down() -> None:
    with downloads.locked("services"):
        _stop()


def _recorded() -> Services | None:
    return Services(**json.loads(_STATE.read_text())) if _STATE.exists() else None


def _is_ours(pid: int) -> bool:
    """A recorded pid may have gone to another process since."""
    listed = subprocess.run(["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True, text=True, check=False)
    return str(downloads.CACHE) in listed.stdout and "-XX:" in listed.stdout


def _start() -> Services:
    _stop()
    downloads.registry_jar()
    port = free_port(9092)
    broker = KafkaNode(_FOLDER / "kafka", node_settings(1, port, {1: free_port()}))
    broker.format(new_cluster_id())
    broker.start(_LIFETIME)
    registry = Registry(_FOLDER, free_port(8081), _LIFETIME)
    try:
        broker.await_ready()
        registry.await_ready()
    except BaseException:
        broker.kill()
        registry.process.kill()
        raise
    services = Services(f"{HOST}:{port}", registry.url, [broker.process.pid, registry.process.pid])
    _STATE.write_text(json.dumps(asdict(services)))
    return services


def _stop() -> None:
    services = _recorded()
    pids = [pid for pid in services.pids if _is_ours(pid)] if services else []
    for pid in pids:
        os.kill(pid, signal.SIGKILL)  # Their data is deleted next, so a clean shutdown would save nothing.
    wait_for(lambda: not any(map(_is_ours, pids)), "the servers to end")
    shutil.rmtree(_FOLDER, ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Starts or stops Apache Kafka and a schema registry on loopback.")
    parser.add_argument("action", choices=["up", "down", "status"])
    action = parser.parse_args().action
    try:
        downloads.require("ps", "ps (Debian: procps)")
        if action == "down":
            down()
            return
        services = up() if action == "up" else running()
    except (downloads.MissingPrerequisiteError, subprocess.CalledProcessError, RuntimeError, TimeoutError) as error:
        sys.exit(f"tests/services: {error}")
    if services is None:
        sys.exit("tests/services: not running")
    print(f"KAFKA_BOOTSTRAP={services.bootstrap}")
    print(f"SCHEMA_REGISTRY_URL={services.registry_url}")
