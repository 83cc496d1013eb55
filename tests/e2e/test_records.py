"""Odd and hostile records in a running gate. `settle` also compares every copy with its input, byte for byte."""

import json

import pytest

from support import wire
from support.checker import outcome_of, violations
from support.events import AVRO_SCHEMA, event, framed, good, now, plain, rfc3339, schema_id_of
from support.kafka import Record

pytestmark = pytest.mark.xdist_group("records")


@pytest.fixture(scope="module")
def gate(module_pipeline):
    module_pipeline.start()
    return module_pipeline


def test_a_tombstone_stays_null_and_an_empty_value_stays_empty(gate):
    assert gate.passed(Record(None, key=b"gone")).value is None
    empty = gate.quarantined(Record(b"", key=b""))
    assert (outcome_of(empty), empty.value, empty.key) == ("malformed", b"", b"")


def test_garbage_between_good_records_is_quarantined_and_the_partition_goes_on(gate):
    avro = gate.serializers.avro(event())
    schema_id = schema_id_of(avro)
    garbage = {
        b"\0\0\0": "malformed",
        avro[5:]: "malformed",
        avro[:12]: "malformed",
        avro + b"\0": "malformed",
        framed(schema_id, wire.varint(400_000_000)): "malformed",
        gate.serializers.avro("text", "string"): "malformed",
        gate.serializers.avro("text", ["null", "string"]): "malformed",
        b'{"a":' + b"[" * 400_000: "too_large",
        b'{"event_id":"\xff"}': "malformed",
    }
    values = [value for bad in garbage for value in (bad, *good(1))]
    outcomes = gate.judge(*(Record(value, partition=0) for value in values))
    assert outcomes == [garbage.get(value, "clean") for value in values]


def test_keys_are_opaque(gate):
    keys = [b"C021", b"\0\0\0\0\x07not avro", b"\xff", b""]
    assert set(gate.judge(*(Record(gate.serializers.avro(event()), key) for key in keys))) == {"clean"}


def test_a_schema_id_in_a_header_is_used_and_forwarded(gate):
    value = gate.serializers.avro(event())
    headers = (("__value_schema_id", framed(999_999, b"")), ("__value_schema_id", value[:5]))
    assert gate.passed(Record(value[5:], headers=headers)).headers == headers


def test_an_eight_byte_schema_id_gets_a_hint(gate):
    value = gate.serializers.avro(event())
    (violation,) = violations(gate.quarantined(b"\0" + schema_id_of(value).to_bytes(8, "big") + value[5:]))
    assert "Apicurio" in violation["message"]


def test_a_writer_with_other_field_order_and_extra_fields_is_checked_by_name(gate):
    extra = {"name": "trace", "type": {"type": "array", "items": "double"}, "default": [0.5]}
    schema = AVRO_SCHEMA | {"fields": [extra, *reversed(AVRO_SCHEMA["fields"])]}
    first = event()
    values = [gate.serializers.avro(first), *(gate.serializers.avro(e, schema) for e in (event(), event(unit="x")))]
    assert gate.judge(*values) == ["clean", "clean", "enum"]
    assert gate.judge(gate.serializers.avro(first, schema)) == ["duplicate"]


def test_framed_json_is_validated_against_its_writers_schema(gate):
    assert gate.judge(gate.serializers.json(event(region=7)), plain(event(region=7))) == ["malformed", "clean"]


def test_a_retry_is_a_duplicate_a_reused_id_a_conflict_and_a_correction_passes(gate):
    first, wrong = event(), event(usage_units=-1)
    assert gate.judge(plain(first), plain(wrong)) == ["clean", "range"]
    respelled = json.dumps(dict(reversed(first.items()), sent_at="later"), default=rfc3339, indent=2).encode()
    later = [respelled, plain(first | {"usage_units": 1}), plain(wrong | {"usage_units": 1})]
    assert gate.judge(*later) == ["duplicate", "conflict", "clean"]


def test_an_event_from_the_future_or_from_before_the_window_is_quarantined(gate):
    gate.replicas[0].await_above("dedupe_horizon_timestamp_seconds", now(hours=-25).timestamp())
    times = [now(hours=1), now(hours=-23), now(hours=-25), "9999-12-31T23:59:59Z"]
    assert gate.judge(*(plain(event(occurred_at=time)) for time in times)) == ["future", "clean", "too_late", "future"]
    assert 0 <= gate.replicas[0].metric("newest_clean_event_age_seconds") < 24 * 3600


def test_null_empty_repeated_and_binary_headers_keep_their_order_and_bytes(gate):
    headers = (("b", None), ("a", b""), ("b", b"\xff\x00"), ("", b"nameless"), ("a", b"again"))
    assert gate.passed(Record(plain(event()), headers=headers)).headers == headers
    assert gate.quarantined(Record(b"{", headers=headers)).headers[: len(headers)] == headers


def test_a_quarantined_record_says_why_with_all_of_its_violations(gate):
    copy = gate.quarantined(plain(event(usage_units=-5, unit="kilotoken", customer_id=...)))
    assert copy.header("weirgate.verdict") == "quarantine"
    assert copy.header("weirgate.contract") == "usage-events@1.0.0"
    assert copy.header("weirgate.owner") == "metering"
    assert outcome_of(copy) == "enum+range+required"
    message = "-5 is below the minimum 0"
    assert {"code": "range", "field": "usage_units", "rule": "usage_units.minimum", "message": message} in violations(
        copy
    )


def test_a_clean_record_gets_a_header_only_for_a_warning(gate):
    forged = (("weirgate.verdict", b"clean"), ("weirgate.replay", b"raw:0:0"))
    assert gate.passed(Record(plain(event()), headers=forged)).headers == ()
    ((name, warnings),) = gate.passed(plain(event(usage_units=20_000_000))).headers
    assert (name, [warning["rule"] for warning in json.loads(warnings)]) == ("weirgate.warnings", ["plausible-size"])


def test_our_headers_are_replaced_however_often_a_record_comes_back(gate):
    first = gate.quarantined(Record(plain(event(usage_units=-1)), headers=(("theirs", b"1"),)))
    second = gate.quarantined(Record(first.value, headers=first.headers))
    hundredth = gate.quarantined(Record(first.value, headers=first.headers + second.headers[1:] * 99))
    names = [[name for name, _ in copy.headers] for copy in (first, second, hundredth)]
    assert names[0] == names[1] == names[2]
