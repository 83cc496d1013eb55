//! Changes to per-record rules, judged by what they let through and not by how they are spelled.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::mem::discriminant;

use super::Class::{Breaking, Compatible, Review};
use super::{Changes, Pairing, Shift};
use crate::contract::wording::some_of;
use crate::contract::{Check, Literal, Rule, Zone, digest};

impl Changes {
    /// Compares the rules of one field, or those of the record.
    pub(super) fn rules(&mut self, olds: &[Rule], news: &[Rule]) {
        let mut rules = Pairing::new(olds, news);
        rules.by(|rule| Some((digest::check(&rule.check).to_string(), rule.response.blocks())));
        rules.by(|rule| Some(digest::check(&rule.check).to_string()));
        rules.by(|rule| Some((&rule.name, discriminant(&rule.check))));
        rules.by(|rule| (!matches!(rule.check, Check::Expression(_))).then(|| discriminant(&rule.check)));
        rules.pairs.iter().for_each(|(old, new)| self.rule(old, new));

        let matters = |rule: &Rule, others: &[Rule]| {
            let covers = |other: &Rule| other.response.blocks() && implies(&other.check, &rule.check);
            rule.response.blocks() && !others.iter().any(covers)
        };
        for old in rules.removed {
            let class = if matters(old, news) { Breaking } else { Compatible };
            self.add(class, &old.name, format!("{} removed: {}", noun(old), old.check));
        }
        for new in rules.added {
            let class = if matters(new, olds) { Review } else { Compatible };
            self.add(class, &new.name, format!("{} added: {}", noun(new), new.check));
        }
    }

    fn rule(&mut self, old: &Rule, new: &Rule) {
        let blocks = [old, new].map(|rule| rule.response.blocks());
        if old.response != new.response {
            let class = if blocks == [true, false] { Breaking } else { Review };
            self.add(class, &new.name, format!("response changed from {} to {}", old.response, new.response));
        }
        if old.name != new.name {
            self.add(Compatible, &old.name, format!("rule renamed to {}", new.name));
        }
        if digest::check(&old.check) == digest::check(&new.check) {
            return;
        }
        let shift = match (&old.check, &new.check) {
            (Check::Pattern(_) | Check::Expression(_) | Check::Reference { .. }, _) => Shift::Unknown,
            (old, new) => Shift::of(implies(new, old), implies(old, new)),
        };
        let class = if blocks == [true, true] { shift.class() } else { Compatible };
        let message = match (&old.check, &new.check) {
            (Check::OneOf(old), Check::OneOf(new)) => {
                let sides = [("now allows", beyond(new, old)), ("no longer allows", beyond(old, new))];
                let told = sides.into_iter().filter(|(_, values)| !values.is_empty());
                told.map(|(verb, values)| format!("{verb} {}", some_of(values)))
                    .collect::<Vec<_>>()
                    .join("; ")
            }
            (old, new) => shift.tell(old, new),
        };
        self.add(class, &new.name, message);
    }
}

fn noun(rule: &Rule) -> &'static str {
    if rule.response.blocks() { "rule" } else { "warning" }
}

/// Those of `values` that are not among `others`.
fn beyond<'l>(values: &'l [Literal], others: &[Literal]) -> Vec<&'l Literal> {
    let others: HashSet<_> = others.iter().map(Literal::canonical).collect();
    values.iter().filter(|value| !others.contains(&value.canonical())).collect()
}

/// Whether every value that passes `strong` is known to pass `weak`.
fn implies(strong: &Check, weak: &Check) -> bool {
    let within = |inner: &Literal, outer: &Literal, inward: Ordering, edge_is_covered: bool| {
        inner.compare(outer).is_some_and(|order| order == inward || (order.is_eq() && edge_is_covered))
    };
    match (strong, weak) {
        (Check::Minimum { limit, exclusive }, Check::Minimum { limit: outer, exclusive: open }) => {
            within(limit, outer, Ordering::Greater, *exclusive || !open)
        }
        (Check::Maximum { limit, exclusive }, Check::Maximum { limit: outer, exclusive: open }) => {
            within(limit, outer, Ordering::Less, *exclusive || !open)
        }
        (Check::Fits { least, most, .. }, Check::Fits { least: floor, most: ceiling, .. }) => {
            least >= floor && most <= ceiling
        }
        (Check::MultipleOf(step), Check::MultipleOf(finer)) => step.is_multiple_of(finer),
        (Check::MinLength(strong), Check::MinLength(weak)) => strong >= weak,
        (Check::MaxLength(strong), Check::MaxLength(weak)) => strong <= weak,
        (Check::OneOf(few), Check::OneOf(many)) | (Check::NoneOf(many), Check::NoneOf(few)) => {
            beyond(few, many).is_empty()
        }
        (Check::Zone(Zone::Utc), Check::Zone(Zone::Present)) => true,
        _ => strong == weak,
    }
}
