//! What happens to a record that breaks a rule: responses and waivers.

use std::sync::Arc;

use super::keys::Keys;
use super::literal;
use super::lookup::SCALAR;
use super::reader::Reader;
use super::yaml::{Node, Value};
use crate::contract::{Check, Contract, Field, Literal, Response, Rule, Waiver};

const BREAKER: Keys = Keys::binding("a response", &["stopAbove records"]);
const WAIVER: Keys = Keys::binding("a waiver", &["id rule scope approver reason expires"]);
const DEFAULT_BREAKER_WINDOW: u32 = 1000;
const MAX_BREAKER_WINDOW: u32 = 1_000_000;

impl Reader<'_> {
    pub fn response(&mut self, node: &Node) -> Option<Response> {
        if !matches!(node.value, Value::Map(_)) {
            return self.word(
                node,
                &[("warn", Response::Warn), ("quarantine", Response::Quarantine), ("stop", Response::Stop)],
            );
        }
        self.mapping(node, &BREAKER);
        let window = self.optional(node, "records", |text| match literal::count(text)? {
            records @ 1..=MAX_BREAKER_WINDOW => Ok(records),
            _ => Err(format!("`records` must be from 1 to {MAX_BREAKER_WINDOW}")),
        });
        let ratio = self.required(node, "stopAbove", |text| {
            // The sign is required, since 0.05 could mean either 5% or 0.05%.
            let percent = text.trim().strip_suffix('%').and_then(|percent| literal::float(percent).ok());
            let percent = percent.filter(|percent| (0.0..100.0).contains(percent));
            percent
                .map(|percent| percent / 100.0)
                .ok_or(format!("{text:?} is not a percentage below 100, such as 5%"))
        })?;
        Some(Response::StopAbove { ratio, window: window.unwrap_or(DEFAULT_BREAKER_WINDOW) })
    }

    /// Applies `responses`, which maps the names of rules to responses.
    pub fn responses(&mut self, settings: &Node, contract: &mut Contract) {
        let Some(responses) = settings.get("responses") else { return };
        if !matches!(responses.value, Value::Map(_) | Value::Null) {
            self.error(responses, "`responses` must map the names of rules to responses");
        }
        for entry in self.entries(responses) {
            let Some(response) = self.response(&entry.node) else { continue };
            if self.known_rule(&entry.key, &entry.node, response == Response::Warn, contract) {
                let set = |rules: &mut [Rule]| {
                    rules
                        .iter_mut()
                        .filter(|rule| *rule.name == *entry.key)
                        .for_each(|rule| rule.response = response)
                };
                set(&mut contract.rules);
                Field::visit_mut(&mut contract.fields, &mut |field| set(&mut field.rules));
            }
        }
    }

    /// Whether there is such a rule and, if records are to `pass` it, whether the gate can do without it.
    fn known_rule(&mut self, name: &str, node: &Node, pass: bool, contract: &Contract) -> bool {
        if !contract.all_rules().any(|rule| &*rule.name == name) {
            let known = contract.all_rules().map(|rule| &*rule.name);
            let message =
                format!("there is no per-record rule `{name}` (`weirgate lint --rules` lists them)");
            self.unknown(node, message, name, known);
            return false;
        }
        let demands = |field: &&Field| {
            field.rules.iter().any(|rule| &*rule.name == name && rule.check == Check::Required)
        };
        let needed = |field: &Field| {
            contract.identity.iter().chain(&contract.event_time).any(|path| field.leads_to(path))
        };
        let indispensable = pass && contract.all_fields().into_iter().find(demands).is_some_and(needed);
        if indispensable {
            self.error(
                node,
                format!("`{name}` cannot be relaxed: repeats are found by the identity and the event time"),
            );
        }
        !indispensable
    }

    pub fn waivers(&mut self, settings: &Node, contract: &mut Contract) {
        for node in self.list(settings, "waivers") {
            let Some(mut waiver) = self.waiver(node, contract) else { continue };
            let same_rule = contract.waivers.iter().filter(|other| other.rule == waiver.rule).count();
            if node.get("id").is_none() && same_rule > 0 {
                waiver.id = format!("{}.{}", waiver.rule, same_rule + 1).into();
            }
            if contract.waivers.iter().any(|other| other.id == waiver.id) {
                self.error(node, format!("another waiver has the id `{}`", waiver.id));
            }
            contract.waivers.push(waiver);
        }
    }

    fn waiver(&mut self, node: &Node, contract: &mut Contract) -> Option<Waiver> {
        self.mapping(node, &WAIVER).then_some(())?;
        let id = self.optional(node, "id", literal::name);
        let scope = node.get("scope").map(|scope| self.scope(scope, contract)).unwrap_or_default();
        let approver = self.required(node, "approver", literal::name);
        let reason = self.required(node, "reason", literal::text);
        let expires = self.required(node, "expires", literal::instant);
        let rule = self.required(node, "rule", literal::text)?;
        self.known_rule(&rule, node.get("rule")?, true, contract).then_some(())?;
        let (id, place) = (id.as_ref().unwrap_or(&rule).as_str().into(), node.place.clone());
        Some(Waiver {
            id,
            rule: rule.into(),
            scope,
            approver: approver?,
            reason: reason?,
            expires: expires?,
            place,
        })
    }

    fn scope(&mut self, scope: &Node, contract: &mut Contract) -> Vec<(Arc<str>, Vec<Literal>)> {
        if scope.entries().is_empty() && scope.text() != Some("all") {
            self.error(
                scope,
                "`scope` must be `all`, or map properties to values, as in `{customer_id: [c1, c2]}`",
            );
        }
        let mut conditions = Vec::new();
        for entry in self.entries(scope) {
            let Some(path) = self.field_named(&entry.key, &entry.node, contract, SCALAR) else { continue };
            let nodes = self.one_or_more(scope, &entry.key);
            if nodes.is_empty() || nodes.iter().any(Node::is_null) {
                self.error(&entry.node, "a value is missing here");
            }
            conditions.extend(contract.field(&path).map(|field| (path.clone(), self.literals(nodes, field))));
        }
        conditions
    }
}
