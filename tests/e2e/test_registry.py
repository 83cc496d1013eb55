"""A failing registry is never a record's fault."""

import json
import time
import uuid

from confluent_kafka.schema_registry import Schema, SchemaReference

from support.events import AVRO_SCHEMA, event, framed, good, plain, schema_id_of
from support.kafka import Record
from support.processes import wait_for
from support.web import Response

FAILURES = [
    Response.json({"error_code": 401, "message": "Unauthorized"}, 401),
    Response.json({"error_code": 42901, "message": "Too many requests"}, 429),
    Response.json({"error_code": 50001, "message": "Error in the backend data store"}, 500),
    Response(504, b"Gateway Timeout", "text/plain"),
    Response(404, b"<html>Not Found</html>", "text/html"),
    Response(200, b"<html>Please sign in</html>", "text/html"),
]
UNUSED_ID = 2_000_000_000


def test_a_failing_registry_holds_only_the_partition_that_needs_it(pipeline, proxy):
    replica = pipeline.start()
    body = pipeline.serializers.avro(event())
    for index, failure in enumerate(FAILURES):
        schema_id = UNUSED_ID + index
        proxy.aliases[f"/schemas/ids/{schema_id}"] = f"/schemas/ids/{schema_id_of(body)}"
        settled, failed = pipeline.read_inputs(), proxy.failed
        with proxy.failing(failure):
            held = [framed(schema_id, pipeline.serializers.avro(event())[5:]), *good(1)]
            pipeline.send(Record(value, partition=0) for value in held)
            wait_for(lambda failed=failed: proxy.failed >= failed + 2, "the gate to ask again")
            replica.await_hold("registry")
            if index == 0:
                wait_for(lambda: "HTTP 401" in replica.log(), "the log to give the cause")
            pipeline.settle(settled + pipeline.send([Record(plain(event()), partition=1)]))
        pipeline.await_published(3 * (index + 1))

    assert pipeline.settle().outcomes() == {"clean": 3 * len(FAILURES)}
    replica.await_metric("holding", 0, reason="registry")


def test_an_outage_longer_than_the_poll_interval_costs_no_rebalance(pipeline, proxy):
    pipeline.config["kafka"]["properties"] |= {"session.timeout.ms": "8000", "max.poll.interval.ms": "8000"}
    with proxy.failing():
        pipeline.send(pipeline.serializers.avro(event()) for _ in range(10))
        replica = pipeline.start()
        replica.await_hold("registry")
        member = pipeline.kafka.group(pipeline.own("screen")).members[0].id
        time.sleep(10)
        assert (pipeline.published(), replica.status("/healthz")) == (0, 200)
        assert [found.id for found in pipeline.kafka.group(pipeline.own("screen")).members] == [member]
        assert 2 <= proxy.failed < 30

    assert pipeline.settle().outcomes() == {"clean": 10}


def test_an_unregistered_id_costs_few_requests_and_works_once_registered(pipeline, proxy):
    pipeline.start()
    path, value = f"/schemas/ids/{UNUSED_ID}", pipeline.serializers.avro(event())
    pipeline.send([framed(UNUSED_ID, value[5:])] * 10_000)
    assert pipeline.settle().outcomes() == {"unknown_schema": 10_000}
    assert 1 <= sum(request.path.startswith(path) for request in proxy.requests) < 50

    proxy.aliases[path] = f"/schemas/ids/{schema_id_of(value)}"
    assert pipeline.judge(framed(UNUSED_ID, value[5:])) == ["clean"]


def test_guids_and_nested_shared_and_soft_deleted_references_are_resolved(pipeline, proxy):
    def register(name, fields, *uses):
        # The registry would give a schema that it has from an earlier run that run's references.
        schema = {"type": "record", "name": name, "doc": pipeline.name, "fields": fields}
        references = [SchemaReference(used, f"{pipeline.name}-{used}", 1) for used in uses]
        return pipeline.serializers.register(f"{pipeline.name}-{name}", Schema(json.dumps(schema), "AVRO", references))

    register("Place", [{"name": "zone", "type": "int"}])
    register("Client", [{"name": "at", "type": "Place"}], "Place")
    register("Server", [{"name": "at", "type": "Place"}], "Place")
    ends = [{"name": "client", "type": "Client"}, {"name": "server", "type": "Server"}]
    routed = register("Routed", AVRO_SCHEMA["fields"] + ends, "Client", "Server")
    place = f"/subjects/{pipeline.name}-Place/versions/1"
    proxy.soft_deleted.add(place)

    guid, (first, second, third) = uuid.uuid4(), (pipeline.serializers.avro(event()) for _ in range(3))
    proxy.aliases[f"/schemas/guids/{guid}"] = f"/schemas/ids/{schema_id_of(first)}"
    pipeline.start()
    outcomes = pipeline.judge(
        framed(routed, first[5:] + b"\x02\x04"),
        b"\x01" + guid.bytes + second[5:],
        Record(third[5:], headers=(("__value_schema_id", b"\x01" + guid.bytes),)),
        b"\x01" + uuid.uuid4().bytes + third[5:],
    )
    assert outcomes == ["clean", "clean", "clean", "unknown_schema"]
    assert sum(request.path.startswith(place) for request in proxy.requests) == 1
