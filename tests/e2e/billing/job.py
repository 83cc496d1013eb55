"""Runs the example billing job."""

import json
import subprocess
import sys
from typing import Any

from support.events import EXAMPLE
from support.pipeline import Pipeline


def invoice(pipeline: Pipeline, topic: str | None = None) -> list[dict[str, Any]]:
    """Returns the lines that this run has added."""
    command = [sys.executable, str(EXAMPLE / "billing" / "invoice.py"), "--brokers", pipeline.kafka.bootstrap]
    command += ["--topic", topic or pipeline.own("status"), "--database", str(pipeline.folder / "invoices.db")]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]
