"""A real Prometheus on loopback, and promtool."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from .downloads import prometheus_tool
from .processes import HOST, await_log, free_port, output_of, spawn


def promtool(*arguments: str | Path) -> str:
    return output_of(prometheus_tool("promtool"), *arguments)


class Prometheus:
    def __init__(self, address: str) -> None:
        self._address = address

    def api(self, path: str, **parameters: Any) -> Any:
        try:
            with urlopen(f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}", timeout=30) as response:
                return json.load(response)["data"]
        except HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None


@contextmanager
def running_prometheus(config: Path) -> Iterator[Prometheus]:
    address, log = f"{HOST}:{free_port()}", config.with_suffix(".log")
    flags = {"config.file": config, "storage.tsdb.path": config.with_suffix(".data"), "web.listen-address": address}
    process = spawn([prometheus_tool("prometheus"), *(f"--{name}={value}" for name, value in flags.items())], log)
    try:
        await_log(process, log, "Server is ready to receive web requests")
        yield Prometheus(address)
    finally:
        process.kill()
        process.wait()
