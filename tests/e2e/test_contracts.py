"""`lint` and `init` against a registry, and our contracts against an independent reader of ODCS."""

import json
import re
import subprocess
from contextlib import closing

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from support.downloads import TESTS, datacontract_cli
from support.events import AVRO_SCHEMA, EXAMPLE, event
from support.replica import binary
from support.web import Response, WebServer

PROJECT = TESTS.parent
CONTRACT = EXAMPLE / "usage-events.odcs.yaml"
OUR_CONTRACTS = sorted(
    path for folder in ("config", "deploy", "examples", "benches") for path in (PROJECT / folder).rglob("*.odcs.yaml")
)
ROLES = ("--identity", "event_id", "--event-time", "occurred_at", "--measure", "usage_units")


def run(*command, expect=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout


def passes_both_linters(contract):
    run(datacontract_cli(), "lint", contract)
    return json.loads(run(binary(), "lint", contract, "--format", "json", "--deny-warnings"))


@pytest.mark.parametrize("contract", OUR_CONTRACTS, ids=lambda path: str(path.relative_to(PROJECT)))
def test_our_contracts_are_valid_for_other_tools(contract):
    assert passes_both_linters(contract)["not_enforced"] == []


def test_the_contract_in_the_manual_is_valid(tmp_path):
    contract = tmp_path / "manual.yaml"
    contract.write_text(re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs/contracts.md").read_text(), re.DOTALL)[0])
    assert passes_both_linters(contract)["contract"]["identity"] == ["order_id"]


def test_the_other_linter_can_fail(tmp_path):
    contract = tmp_path / "broken.yaml"
    contract.write_text(CONTRACT.read_text().replace("logicalType: boolean", "logicalType: truth"))
    run(datacontract_cli(), "lint", contract, expect=1)


def test_lint_fails_a_subject_that_has_dropped_a_required_field(pipeline):
    fields = [field for field in AVRO_SCHEMA["fields"] if field["name"] != "usage_units"]
    for subject, schema, status in (("good", AVRO_SCHEMA, 0), ("bad", AVRO_SCHEMA | {"fields": fields}, 1)):
        subject = f"{pipeline.name}.{subject}-value"
        pipeline.serializers.register(subject, Schema(json.dumps(schema), "AVRO"))
        report = pipeline.command("lint", str(CONTRACT), "--subject", subject, expect=status).stdout
    assert "lacks the required field `usage_units`" in report
    absent = pipeline.command("lint", str(CONTRACT), "--subject", f"{pipeline.name}.absent", expect=2)
    assert "has no subject" in absent.stderr


def test_a_gate_runs_on_the_draft_of_a_subject_with_references(pipeline):
    site = {"type": "record", "name": f"{pipeline.name}.Site", "fields": [{"name": "zone", "type": "string"}]}
    pipeline.serializers.register(f"{pipeline.name}.site", Schema(json.dumps(site), "AVRO"))
    schema = AVRO_SCHEMA | {"fields": [*AVRO_SCHEMA["fields"], {"name": "site", "type": ["null", site["name"]]}]}
    references = [SchemaReference(site["name"], f"{pipeline.name}.site", 1)]
    pipeline.serializers.register(f"{pipeline.name}.draft-value", Schema(json.dumps(schema), "AVRO", references))

    draft = pipeline.folder / "draft.yaml"
    pipeline.command("init", "--subject", f"{pipeline.name}.draft-value", "--output", str(draft), *ROLES)
    assert "site.zone.required" in [rule["name"] for rule in passes_both_linters(draft)["contract"]["rules"]]

    pipeline.gate |= {"contract": str(draft), "references": {}}
    pipeline.start()
    record = pipeline.serializers.avro(event(is_test=False, region="eu", tags={}))
    assert sorted(pipeline.judge(record, record)) == ["clean", "duplicate"]


def test_a_rule_set_is_carried_into_the_draft(tmp_path):
    # Only Confluent's commercial registry keeps a ruleSet, so a stand-in serves this one.
    conditions = {
        "capped": "message.unit == 'token' ; message.usage_units < 100",
        "foreign": "message.usage_units.madeUp()",
    }
    rules = [{"name": name, "kind": "CONDITION", "type": "CEL", "expr": expr} for name, expr in conditions.items()]
    answer = Response.json({"schema": json.dumps(AVRO_SCHEMA), "ruleSet": {"domainRules": rules}})
    draft, records = tmp_path / "draft.yaml", tmp_path / "records.jsonl"
    with closing(WebServer(lambda _: answer)) as registry:
        run(binary(), "init", "--subject", "usage-value", "--registry", registry.url, "--output", draft)
    assert [rule["name"] for rule in passes_both_linters(draft)["not_enforced"]] == ["foreign"]

    base = {"occurred_at": "2026-03-10T12:00:00Z", "is_test": False, "region": "eu", "tags": {}}
    changes = [{"usage_units": 99}, {"usage_units": 100}, {"usage_units": 100, "unit": "byte"}]
    records.write_text("\n".join(json.dumps(event(**base, **change)) for change in changes))
    report = run(binary(), "check", "--contract", draft, "--format", "json", records, expect=1)
    assert [json.loads(line)["verdict"] for line in report.splitlines()] == ["clean", "quarantine", "clean"]


@pytest.mark.parametrize("option", ["--json-schema", "--samples"])
def test_awkward_names_and_values_give_a_valid_draft(tmp_path, option):
    properties = {
        "on": {"enum": ["no", "1e3", "a: b", "~"], "description": "Two\nlines\u2028# and more"},
        "@first name": {"type": "array", "items": {}},
        "größe": {"type": "number", "exclusiveMinimum": 1e-7},
        "1": {"type": "object", "additionalProperties": {"type": "string", "format": "date-time"}},
    }
    source, draft = tmp_path / "2026.json", tmp_path / "draft.yaml"
    source.write_text(json.dumps({"properties": properties} if option == "--json-schema" else properties))
    run(binary(), "init", option, source, "--output", draft)
    assert passes_both_linters(draft)["contract"]["id"] == "2026"
