// A gate's contracts, and the lineage of the chosen field.

import { card, el, facts, table } from "./dom.js";
import { moment } from "./format.js";

/** A link that changes the page's choices. They are encoded, and follow a `#`. */
function link(choices, change, isCurrent, ...children) {
  const query = new URLSearchParams(Object.entries({ ...choices, ...change }).filter(([, value]) => value));
  return el("a", { href: `#${query}`, "aria-current": isCurrent || null }, children);
}

const tags = (names, kind = "tag") => names.filter(Boolean).map((name) => el(`span.${kind}`, name));

/** With a field chosen, whatever does not depend on it fades. */
function lineage({ name, lineage: flow }, contract, field) {
  const node = (kind, title, isAffected = true) =>
    el("li", { "data-affected": field && String(isAffected) }, el("span.muted", kind), el("strong", title));
  const uses = (list, item) => field?.affects[list].includes(item);
  const billed = field?.roles.length > 0;
  const columns = {
    Sources: [
      flow.inputs.map((topic) => node("producer topic", topic)),
      flow.control_totals && node("control totals", flow.control_totals, billed),
      flow.references.map((one) => node(`reference ${one.name}`, one.source, one.fields.includes(field?.path))),
    ],
    Gate: [node(`${contract.id}@${contract.version}`, name)],
    Topics: [
      node("clean", flow.clean),
      flow.status && node("period status", flow.status, billed),
      node("quarantine", flow.quarantine),
    ],
    Consumers: [
      flow.consumers.map((consumer) => node("consumer", consumer, uses("consumers", consumer))),
      flow.downstream.map((next) => [
        node(next.reference ? `gate, by its reference ${next.reference}` : "gate", next.gate, uses("gates", next.gate)),
        next.consumers.map((consumer) => node(`consumer of ${next.gate}`, consumer, uses("gates", next.gate))),
      ]),
      !flow.consumers.length && !flow.downstream.length && node("the contract names none", "unknown", false),
    ],
  };
  const note = field ? `what ${field.path} depends on and affects` : "choose a field below to trace it";
  const lists = Object.entries(columns).map(([label, nodes]) => el("ul", { "aria-label": label }, nodes));
  return card("Lineage", note, el("div.lineage", lists));
}

const rule = ({ name, check, response, description }) =>
  el("span.tag", { title: [name, description].filter(Boolean).join(": ") }, check, response !== "quarantine" && ` (${response})`);

function fieldRow(field, choices) {
  const isChosen = field.path === choices.field;
  const { consumers, gates, objectives, rules } = field.affects;
  const named = (kind, names) => names.length > 0 && el("div", el("span.muted", `${kind} `), names.join(", "));
  return [
    [
      link(choices, { field: isChosen ? null : field.path }, isChosen, el("code", field.path)),
      el("div.detail", field.type, field.unit && ` in ${field.unit}`),
    ],
    [
      field.description && el("div", field.description),
      tags([...field.roles, field.sensitive && "sensitive", field.deprecated && "deprecated"], "tag.role"),
    ],
    field.rules.map(rule),
    [named("consumers", consumers), named("gates", gates), named("objectives", objectives), named("rules", rules)],
  ];
}

function lists({ rules, waivers, not_enforced: ignored }) {
  const list = (title, headings, rows) => rows.length > 0 && card(title, null, table(headings, rows));
  const scope = ({ scoped_by: fields }) => fields.length > 0 && el("div.detail", `for some values of ${fields.join(", ")}`);
  return [
    list(
      "Rules on the whole record",
      ["Rule", "Check", "Response"],
      rules.map((one) => [[el("code", one.name), el("div.detail", one.description)], el("code", one.check), one.response]),
    ),
    list(
      "Waivers",
      ["Rule", "Reason", "Approver", "Ends (UTC)"],
      waivers.map((one) => [[el("code", one.rule), scope(one)], one.reason, one.approver, moment(one.expires)]),
    ),
    list("Not enforced", ["Rule", "Why"], ignored.map((one) => [el("code", one.name), one.reason])),
  ];
}

export function catalog(gate, choices) {
  const contract = gate.versions.find(({ version }) => version === choices.version) ?? gate.versions[0];
  const versions = gate.versions.map(({ version }) => link(choices, { version }, version === contract.version, version));
  return el(
    "div.stack.catalog",
    el("div.split", el("h2", "Catalog"), el("nav", { "aria-label": "Versions" }, versions)),
    card(
      contract.name ?? contract.id,
      contract.object,
      facts([
        ["Purpose", contract.description],
        ["Grain", contract.grain],
        ["Owner", contract.owner],
        ["Support", contract.support],
        ["Ids are kept for", contract.dedupe_window],
        ["End of life", contract.end_of_life && `${moment(contract.end_of_life)} UTC`],
      ]),
    ),
    lineage(gate, contract, contract.fields.find(({ path }) => path === choices.field)),
    card("Fields", null, table(["Field", "Meaning", "Rules", "Affects"], contract.fields.map((one) => fieldRow(one, choices)))),
    lists(contract),
  );
}
