"""A steady stream of usage events, each of which says what outcome it deserves."""

import random
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from support.checker import CLEAN
from support.events import event, rfc3339, schema_id_of
from support.kafka import Record
from support.pipeline import Pipeline
from support.wire import varint

_TICK = 0.05
_RETRIED = 0.02
#: Of the events in a faulty period.
_FAULTY = 0.004
#: Of the keyed records.
_TOMBSTONES = 0.02
#: Few enough that one key often has several records in a transaction.
_KEYS = [b"key-%d" % number for number in range(40)]
CUSTOMERS = [b"C%03d" % number for number in range(1, 51)]
_REMEMBERED = 20_000
#: Late retries are of the first period and of one in so many, so that the others can show when they closed.
_ARCHIVED_PERIODS = 8
_MODEL = b"m-large"
#: The model of an event that may come before its customer.
EARLY = b"m-early"
_NEGATIVE = -70
_DESERVES = re.compile(rb"deserves-([a-z_]+)!")
_JSON = b'{"event_id":"%b","customer_id":"%b","occurred_at":"%b","usage_units":%d,"unit":"%b","model":"%b"}'
_AVRO = b"\0%b\x26%b\2\x08%b%b%b%c%b\2%c%b\0\0\0"
_varint = cache(varint)

_Sent = tuple[bytes, bytes | None, int]


def model_for(code: str) -> bytes:
    return b"deserves-%b!" % code.encode()


def deserves(record: Record) -> str:
    found = _DESERVES.search(record.value or b"")
    return found[1].decode() if found else CLEAN


def with_positive_units(record: Record) -> Record:
    """What a correction must make of a record that deserves `range`."""
    value = record.value or b""
    if value.startswith(b"{"):
        return record._replace(value=value.replace(b":%d," % _NEGATIVE, b":%d," % -_NEGATIVE))
    return record._replace(value=value.replace(varint(_NEGATIVE) + b"\x0atoken", varint(-_NEGATIVE) + b"\x0atoken"))


class Traffic:
    """Avro and JSON with retries. Given a `period` in seconds, every other one has bad records too.

    `keyed` is the share of records with a key, `strays` that of retries which take a new key and partition, and
    `late` that of retries which may be of an event from any earlier time, whose id has therefore gone to disk.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        rate: float,
        seed: int,
        period: int | None = None,
        keyed: float = 0,
        strays: float = 0,
        late: float = 0,
    ) -> None:
        #: Records a second. It, the schema id and the guest may be changed while the traffic flows.
        self.rate = rate
        self.schema_id = schema_id_of(pipeline.serializers.avro(event()))
        #: A customer of four characters and a model, for one more event in each batch.
        self.guest: tuple[bytes, bytes] | None = None
        self.sent = 0
        self.distinct = 0
        self.tombstones = 0
        self.stray_retries = 0
        self.late_retries = 0
        #: Events of guests, and how many of those the brokers have yet to acknowledge.
        self.visits, self.unacknowledged_visits = 0, 0
        #: By the start of a period, a time by which the brokers had acknowledged all of its records.
        self.acknowledged: dict[int, float] = {}
        self._period = period
        self._keyed = keyed
        self._strays = strays
        self._late = late
        self._topic = pipeline.input
        self._partitions = pipeline.kafka.partitions(pipeline.input)
        self._random = random.Random(seed)
        self._recent: list[_Sent] = []
        self._archive: list[_Sent] = []
        self._on_delivery = cache(lambda start: partial(self._note_delivery, start))
        settings = pipeline.kafka.settings(
            enable_idempotence=True,
            # Fewer and larger requests leave the brokers' processors to the faults.
            linger_ms=180 if period else 10,
            queue_buffering_max_messages=1_000_000,
            topic_metadata_refresh_interval_ms=2000,
            retry_backoff_max_ms=250,
            reconnect_backoff_max_ms=500,
        )
        self._producer = Producer(settings)

    @contextmanager
    def flowing(self) -> Iterator[None]:
        done = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            self._flow = pool.submit(self._run, done)
            try:
                yield
            finally:
                done.set()
            self._flow.result()

    def has_sent(self, count: int) -> bool:
        if self._flow.done():
            self._flow.result()
        return self.sent >= count

    def _run(self, done: threading.Event) -> None:
        last, owed = time.time(), 0.0
        while not done.wait(_TICK):
            now = time.time()
            owed, last = owed + min(now - last, 0.5) * self.rate, now
            owed -= self._send_batch(int(owed), int(now * 1000))
            self._producer.poll(0)
        if self._producer.flush(120):
            raise TimeoutError("the traffic was not delivered")

    def _send_batch(self, count: int, millis: int) -> int:
        number = millis // 1000 // self._period if self._period else 0
        start, faulty = number * (self._period or 0), _FAULTY * (number % 2)
        when = rfc3339(datetime.fromtimestamp(millis / 1000, UTC)).encode(), varint(millis * 1000)
        before, chance_of = self.sent, self._random.random
        self._visit(when, start)
        while self.sent < before + count:
            chance, key = chance_of(), self._any_key()
            if chance < faulty:
                self._send_bad(when, key, start)
            elif chance > 1 - _RETRIED and self._recent:
                self._retry()
            elif key and chance_of() < _TOMBSTONES:
                self._send(None, key, start)
                self.tombstones += 1
            else:
                value = self._event(self._new_id(), when)
                self._send(value, key, start)
                self._recent.append((value, key, start))
        if self._late and (number % _ARCHIVED_PERIODS == 0 or not self._archive or self._archive[0][2] == start):
            self._archive += [sent for sent in self._recent[-20:] if sent[2] == start]
        del self._recent[: -int(2 * self.rate if self._period else _REMEMBERED)]
        return self.sent - before

    def _visit(self, when: tuple[bytes, bytes], start: int) -> None:
        def delivered(error: KafkaError | None, message: Any) -> None:
            self._note_delivery(start, error, message)
            self.unacknowledged_visits -= 1

        # Counted first, so that whoever has sent the guest away and sees none is not overtaken.
        self.unacknowledged_visits += 1
        if guest := self.guest:
            value = self._event(self._new_id(), when, customer=guest[0], model=guest[1])
            self._send(value, self._any_key(), start, delivered=delivered)
            self.visits += 1
        else:
            self.unacknowledged_visits -= 1

    def _any_key(self) -> bytes | None:
        chance = self._random.random()
        return _KEYS[int(chance / self._keyed * len(_KEYS))] if chance < self._keyed else None

    def _retry(self) -> None:
        is_late = bool(self._archive) and self._random.random() < self._late
        value, key, start = self._random.choice(self._archive if is_late else self._recent)
        self.late_retries += is_late
        if self._random.random() < self._strays:
            other_key = self._random.choice([other for other in (None, *_KEYS) if other != key])
            self._send(value, other_key, start, self._random.randrange(self._partitions))
            self.stray_retries += 1
        else:
            self._send(value, key, start)

    def _send_bad(self, when: tuple[bytes, bytes], key: bytes | None, start: int) -> None:
        faults: dict[str, dict[str, Any]] = {
            "range": {"units": _NEGATIVE},
            "enum": {"unit": b"kilotoken"},
            "unknown_reference": {"customer": b"C999"},
            "conflict": {},
        }
        code, event_id = self._random.choice(list(faults)), self._new_id()
        # Only for one key in one partition is it certain which of two records comes first.
        if code == "conflict":
            key = key or _KEYS[0]
            self._send(self._event(event_id, when), key, start, partition=0)
        value = self._event(event_id, when, model=model_for(code), **faults[code])
        self._send(value, key, start, partition=0 if code == "conflict" else -1)

    def _new_id(self) -> bytes:
        self.distinct += 1
        return b"ev-%016x" % self._random.getrandbits(64)

    def _event(
        self,
        event_id: bytes,
        when: tuple[bytes, bytes],
        customer: bytes = b"",
        units: int = 0,
        unit: bytes = b"token",
        model: bytes = _MODEL,
    ) -> bytes:
        """Encoded by hand, since a serializer would take the processor that the gate needs."""
        bits = self._random.getrandbits(20)
        customer, units = customer or CUSTOMERS[bits % 50], units or bits >> 7
        if bits & 64:
            return _JSON % (event_id, customer, when[0], units, unit, model)
        schema = self.schema_id.to_bytes(4)
        return _AVRO % (schema, event_id, customer, when[1], _varint(units), 2 * len(unit), unit, 2 * len(model), model)

    def _send(
        self, value: bytes | None, key: bytes | None, start: int, partition: int = -1, delivered: Any = None
    ) -> None:
        while True:
            try:
                self._producer.produce(self._topic, value, key, partition, delivered or self._on_delivery(start))
                self.sent += 1
                return
            except BufferError:
                self._producer.poll(0.1)

    def _note_delivery(self, start: int, error: KafkaError | None, _: Any) -> None:
        if error:
            raise KafkaException(error)
        self.acknowledged[start] = time.time()
