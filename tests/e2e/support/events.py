"""Usage events for the example contract, and the ways producers write them."""

import json
import re
import secrets
from datetime import UTC, datetime, timedelta
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from .downloads import TESTS

Event = dict[str, Any]

EXAMPLE = TESTS.parent / "config"
AVRO_SCHEMA = json.loads((EXAMPLE / "usage-event.avsc").read_text())
JSON_SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "UsageEvent",
    "type": "object",
    "properties": {"event_id": {"type": "string"}, "usage_units": {"type": "integer"}, "region": {"type": "string"}},
    "required": ["event_id"],
}

_EVENT_ID = re.compile(rb"ev-[0-9a-f]{16}")


def event(**changes: Any) -> Event:
    """A valid event that happened just now, with a new id. A field set to `...` is left out."""
    fields = {
        "event_id": f"ev-{secrets.token_hex(8)}",
        "customer_id": "C021",
        "occurred_at": now(),
        "usage_units": 1200,
        "unit": "token",
        "model": "m-large",
    }
    return {name: value for name, value in (fields | changes).items() if value is not ...}


def event_id(value: bytes | None) -> bytes | None:
    """Finds an id made by `event` in any encoding, with no decoder that could share the gate's mistakes."""
    found = _EVENT_ID.search(value or b"")
    return found[0] if found else None


def now(**shift: float) -> datetime:
    return datetime.now(UTC) + timedelta(**shift)


def rfc3339(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def plain(fields: Event) -> bytes:
    return json.dumps(fields, default=rfc3339).encode()


def good(count: int, **changes: Any) -> list[bytes]:
    return [plain(event(**changes)) for _ in range(count)]


def framed(schema_id: int, body: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big") + body


def schema_id_of(value: bytes) -> int:
    return int.from_bytes(value[1:5], "big")


class Serializers:
    """Confluent's serializers, registering their schemas under subjects that begin with `name`."""

    def __init__(self, registry_url: str, name: str) -> None:
        self.registry = SchemaRegistryClient({"url": registry_url, "timeout": 60})
        self._name = name
        self._made: dict[str, Any] = {}

    def avro(self, fields: Any, schema: Any = AVRO_SCHEMA) -> bytes:
        return self._serialize(AvroSerializer, fields, schema, {})

    def json(self, fields: Event, schema: Any = JSON_SCHEMA) -> bytes:
        """Like Java's serializer, it does not validate."""
        return self._serialize(JSONSerializer, json.loads(plain(fields)), schema, {"validate": False})

    def register(self, subject: str, schema: Schema) -> int:
        return int(self.registry.register_schema(subject, schema))

    def _serialize(self, kind: Any, fields: Any, schema: Any, conf: dict[str, Any]) -> bytes:
        text = json.dumps(schema)
        if text not in self._made:
            conf = conf | {"subject.name.strategy.type": "TOPIC"}
            serializer = kind(schema_registry_client=self.registry, schema_str=text, conf=conf)
            self._made[text] = serializer, SerializationContext(f"{self._name}-{len(self._made)}", MessageField.VALUE)
        serializer, context = self._made[text]
        return bytes(serializer(fields, context))
