//! One version of a contract, with every name resolved to a position.

use std::sync::Arc;

use super::expression::Expression;
use super::literals::Literals;
use super::node::{Node, Route, by_name};
use crate::contract::{Check, Contract, Problems, Rule};
use crate::decode::Fields;
use crate::model::Time;

#[derive(Debug)]
pub struct Plan {
    pub nodes: Vec<Node>,
    /// The slot of each node in the order of visiting, and whether its value is part of the fingerprint.
    pub order: Vec<(usize, bool)>,
    pub identity: Vec<Route>,
    pub measure: Option<Route>,
    pub customer: Option<Route>,
    pub strict: Option<Rule>,
    pub composite_references: Vec<CompositeReference>,
    pub expressions: Vec<Expression>,
    pub waivers: Vec<Waiver>,
}

#[derive(Debug)]
pub struct CompositeReference {
    pub rule: Rule,
    pub name: Arc<str>,
    pub parts: Vec<Route>,
}

#[derive(Debug)]
pub struct Waiver {
    pub id: Arc<str>,
    rule: Arc<str>,
    expires: Time,
    scope: Vec<(Route, Literals)>,
}

impl Plan {
    /// The plan is whole only if neither the contract nor `problems` has an error.
    pub fn new(contract: &Contract, problems: &mut Problems) -> Plan {
        let nodes: Vec<_> = contract.fields.iter().map(|field| Node::new(field, contract)).collect();
        let route = |path: &str| Route::to(path, &nodes);
        let routes = |paths: &[Arc<str>]| paths.iter().filter_map(|path| route(path)).collect();
        let composite = |rule: &Rule| match &rule.check {
            Check::Reference { name, fields } => {
                Some(CompositeReference { rule: rule.clone(), name: name.clone(), parts: routes(fields) })
            }
            _ => None,
        };
        let waivers = contract.waivers.iter().map(|waiver| Waiver {
            id: waiver.id.clone(),
            rule: waiver.rule.clone(),
            expires: waiver.expires,
            scope: (waiver.scope.iter())
                .filter_map(|(path, values)| Some((route(path)?, Literals::new(values))))
                .collect(),
        });
        // A waiver that reads a header can be added under one version, and must not change fingerprints.
        let is_declared = |node: &Node| !node.path.starts_with('@') || node.is_event_time;
        Plan {
            order: by_name(&contract.fields)
                .into_iter()
                .map(|slot| (slot, is_declared(&nodes[slot])))
                .collect(),
            identity: routes(&contract.identity),
            measure: contract.measure.as_ref().and_then(|measure| route(&measure.field)),
            customer: contract.terms.period.as_ref().and_then(|period| route(period.per.as_ref()?)),
            strict: contract.rules.iter().find(|rule| rule.check == Check::Declared).cloned(),
            composite_references: contract.rules.iter().filter_map(composite).collect(),
            expressions: Expression::all_of(contract, &nodes, problems),
            waivers: waivers.collect(),
            nodes,
        }
    }
}

impl Waiver {
    pub fn covers(&self, rule: &str, fields: Fields<'_>, arrival: Time) -> bool {
        let holds = |(route, values): &(Route, Literals)| {
            route.value(fields).is_some_and(|value| values.contains(value))
        };
        *self.rule == *rule && arrival < self.expires && self.scope.iter().all(holds)
    }
}
