"""The example contract as data that a test can change."""

from typing import Any

import yaml

from .events import EXAMPLE


class Contract:
    def __init__(self, version: str = "1.0.0") -> None:
        self.document: dict[str, Any] = yaml.safe_load((EXAMPLE / "usage-events.odcs.yaml").read_text())
        self.document["version"] = version

    @property
    def gated(self) -> dict[str, Any]:
        """The object that records are checked against."""
        schema: dict[str, Any] = self.document["schema"][0]
        return schema

    @property
    def options(self) -> dict[str, Any]:
        """The gated object's `weirgate` property."""
        return options_of(self.gated)

    def field(self, name: str) -> dict[str, Any]:
        return next(field for field in self.gated["properties"] if field["name"] == name)

    def rule(self, rule_id: str) -> dict[str, Any]:
        return next(rule for rule in self.gated["quality"] if rule["id"] == rule_id)

    def text(self) -> str:
        return yaml.safe_dump(self.document, sort_keys=False)


def options_of(element: dict[str, Any]) -> dict[str, Any]:
    """The `weirgate` custom property of any part of a contract, added if it is missing."""
    properties = element.setdefault("customProperties", [{"property": "weirgate", "value": {}}])
    return next(entry["value"] for entry in properties if entry["property"] == "weirgate")
