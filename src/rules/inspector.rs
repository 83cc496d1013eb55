//! From a Kafka record to its facts and the rules that it breaks.

use std::fmt::Write;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::expression::Input;
use super::findings::{Breach, Findings};
use super::plan::Plan;
use super::reference::Key;
use super::values::spelling;
use super::walk::Walk;
use super::{References, Rulebook, canonical, message, version};
use crate::contract::{Contract, Response};
use crate::decode::{Decoder, Fields, Format, NoSchema, Schemas, Value, frame};
use crate::model::{
    Amount, Code, EventId, Facts, Fingerprint, Hold, Record, Time, Violation, format_duration,
};

/// When a record is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub now: Time,
    /// When the record reached its topic. Verdicts go by this, so that a backlog is judged as it would
    /// have been at once. It must not grow when a held record is offered again.
    pub arrival: Time,
}

/// What is known of a record on its own. Repeats and lateness are for the admit stage to find.
#[derive(Debug)]
pub struct Inspection<'a> {
    /// The position among the rulebook's versions of the one that the record was judged by.
    pub version: usize,
    /// There is an event time only if the contract names a field for it.
    pub facts: Facts<'a>,
    /// `None` for a tombstone, and for a record that could not be decoded or has no version in force.
    pub fields: Option<Fields<'a>>,
    /// Each of these quarantines the record.
    pub violations: Vec<Violation>,
    pub warnings: Vec<Violation>,
    /// With the id of the waiver that lets each pass.
    pub waived: Vec<(String, Violation)>,
    /// The rules among `violations` that can stop the feed.
    pub stops: Vec<(Arc<str>, Response)>,
}

/// Keeps the buffers of one thread, so that a good record allocates nothing.
#[derive(Debug)]
pub struct Inspector {
    rulebook: Arc<Rulebook>,
    format: Format,
    /// One for each version.
    decoders: Vec<Decoder>,
    buffers: Buffers,
}

#[derive(Debug, Default)]
struct Buffers {
    findings: Findings,
    canonical: Vec<u8>,
    scratch: Vec<u8>,
    customer: String,
}

impl Inspector {
    pub fn new(rulebook: Arc<Rulebook>, format: Format) -> Inspector {
        let decoders = rulebook.versions().all().iter().map(|contract| Decoder::new(contract)).collect();
        Inspector { rulebook, format, decoders, buffers: Buffers::default() }
    }

    pub fn inspect(
        &mut self,
        record: &Record<'_>,
        moment: Moment,
        schemas: &mut (impl Schemas + ?Sized),
        references: &References,
    ) -> Result<Inspection<'_>, Hold> {
        let all = self.rulebook.versions().all();
        let asked = version::by_header(all, record.headers);
        let choose = |schema| match asked {
            Ok(Some(position)) => position,
            _ => version::by_schema(all, schema, moment.arrival),
        };
        let undecoded = |violation| Ok(Inspection::undecoded(choose(None), violation));
        let Some(value) = record.value else {
            return undecoded((!all[choose(None)].allows_tombstones).then(tombstone));
        };
        let frame = match frame(self.format, value, record.headers) {
            Ok(frame) => frame,
            Err(violation) => return undecoded(Some(violation)),
        };
        let schema = match frame.schema.map(|key| schemas.get(key, moment.arrival)).transpose() {
            Ok(schema) => schema,
            Err(NoSchema::Unknown(violation)) => return undecoded(Some(violation)),
            Err(NoSchema::Hold(hold)) => return Err(hold),
        };
        let version = choose(frame.schema.zip(schema));
        let fields = match self.decoders[version].decode(record, frame.body, schema) {
            Ok(fields) => fields,
            Err(violation) => return Ok(Inspection::undecoded(version, Some(violation))),
        };

        let (contract, plan) = (&all[version], &self.rulebook.plans[version]);
        let input = Input { record, fields, nodes: &plan.nodes, arrival: moment.arrival };
        let (facts, breaches) = self.buffers.judge(contract, plan, &input, moment, references)?;
        let mut inspection = Inspection { facts, ..Inspection::undecoded(version, asked.err()) };
        // The rules of a version that the record is not meant for would only mislead.
        if inspection.violations.is_empty() {
            inspection.fields = Some(fields);
            inspection.violations.extend(version::retirement(contract, moment.arrival));
            if !breaches.is_empty() {
                inspection.classify(breaches, plan, fields, moment.arrival)?;
            }
        }
        Ok(inspection)
    }
}

impl Buffers {
    fn judge<'a>(
        &'a mut self,
        contract: &Contract,
        plan: &Plan,
        input: &Input<'_, 'a>,
        moment: Moment,
        references: &References,
    ) -> Result<(Facts<'a>, &'a mut Vec<Breach>), Hold> {
        let fields = input.fields;
        self.findings.clear();
        self.canonical.clear();
        let mut walk = Walk {
            references,
            moment,
            findings: &mut self.findings,
            canonical: &mut self.canonical,
            scratch: &mut self.scratch,
            event_time: None,
            hold: None,
        };
        visit_fields(&mut walk, plan, fields);
        visit_record(&mut walk, plan, fields);
        let event_time = walk.hold.map_or(Ok(walk.event_time), Err)?;
        for expression in &plan.expressions {
            expression.judge(input, &mut self.findings);
        }

        let facts = Facts {
            id: identify(plan, fields, &mut self.scratch),
            fingerprint: Fingerprint::new(&contract.version, xxh3_64(&self.canonical)),
            event_time,
            measure: measure(plan, fields, &mut self.findings),
            customer: customer(plan, fields, &mut self.customer),
        };
        if event_time.is_some_and(|time| time > moment.arrival + contract.max_future_skew) {
            from_the_future(contract, &mut self.findings);
        }
        Ok((facts, &mut self.findings.breaches))
    }
}

#[inline]
fn visit_fields(walk: &mut Walk<'_>, plan: &Plan, fields: Fields<'_>) {
    for &(slot, is_fingerprinted) in &plan.order {
        let length = walk.canonical.len();
        walk.visit(&plan.nodes[slot], fields.get(slot));
        if !is_fingerprinted {
            walk.canonical.truncate(length);
        }
    }
}

#[inline]
fn visit_record(walk: &mut Walk<'_>, plan: &Plan, fields: Fields<'_>) {
    if let Some(rule) = plan.strict.as_ref().filter(|_| fields.undeclared().next().is_some()) {
        walk.findings.broken(rule, None, || message::undeclared(Value::Object(fields), false));
    }
    for reference in &plan.composite_references {
        let parts = || reference.parts.iter().filter_map(|part| Some((part, part.value(fields)?)));
        if parts().count() == reference.parts.len() {
            let key = Key::of(parts().map(|(_, value)| value), walk.scratch);
            walk.look_up(&reference.rule, &reference.name, key, None, || {
                let shown: Vec<_> =
                    parts().map(|(part, value)| message::shown(value, part.node.sensitive)).collect();
                format!("({}) is not in the reference {}", shown.join(", "), reference.name)
            });
        }
    }
}

#[inline]
fn identify(plan: &Plan, fields: Fields<'_>, framed: &mut Vec<u8>) -> Option<EventId> {
    framed.clear();
    for part in &plan.identity {
        canonical::write_head(&part.node, part.value(fields)?, framed);
    }
    (!framed.is_empty()).then(|| EventId::of(framed))
}

/// A measure that cannot be added up is refused, since the books would not show it.
#[inline]
fn measure(plan: &Plan, fields: Fields<'_>, findings: &mut Findings) -> Option<Amount> {
    let route = plan.measure.as_ref()?;
    let Value::Number(number) = route.raw(fields) else { return None };
    let amount = number.to_amount();
    if amount.is_none() {
        let (path, rule) = (&route.node.path, format!("{}.measure", route.node.path).into());
        let words = || "the measure is too large to be added up".to_owned();
        findings.add(Code::Range, &rule, Response::Quarantine, Some(path), words);
    }
    amount
}

#[inline]
fn customer<'a>(plan: &Plan, fields: Fields<'a>, text: &'a mut String) -> Option<&'a str> {
    text.clear();
    match plan.customer.as_ref()?.raw(fields) {
        Value::Text(text) => return Some(text),
        Value::Bytes(bytes) => return str::from_utf8(bytes).ok(),
        Value::Number(number) => write!(text, "{number}").ok()?,
        other => *text = spelling(other)?,
    }
    Some(text)
}

#[cold]
fn from_the_future(contract: &Contract, findings: &mut Findings) {
    let skew = format_duration(contract.max_future_skew);
    let words = || format!("the event time is more than {skew} after the record's arrival");
    let rule = "eventTime.maxFutureSkew".into();
    findings.add(Code::Future, &rule, Response::Quarantine, contract.event_time.as_ref(), words);
}

#[cold]
fn tombstone() -> Violation {
    Violation::of_record(Code::Required, "record.tombstones", "the contract forbids records without a value")
}

impl<'a> Inspection<'a> {
    /// Of a record that has no fields to judge.
    pub fn undecoded(version: usize, violation: Option<Violation>) -> Inspection<'a> {
        Inspection {
            version,
            facts: Facts::NONE,
            fields: None,
            violations: Vec::from_iter(violation),
            warnings: Vec::new(),
            waived: Vec::new(),
            stops: Vec::new(),
        }
    }

    /// Files each breach by its response and the waivers, or finds that it is too early to.
    #[cold]
    fn classify(
        &mut self,
        breaches: &mut Vec<Breach>,
        plan: &Plan,
        fields: Fields<'_>,
        arrival: Time,
    ) -> Result<(), Hold> {
        let (mut is_lost, mut awaited) = (!self.violations.is_empty(), None);
        for Breach { mut violation, response, more, doubt } in breaches.drain(..) {
            if more > 0 {
                violation.message += &format!(" (and {more} more)");
            }
            let waiver = plan.waivers.iter().find(|waiver| waiver.covers(&violation.rule, fields, arrival));
            match (waiver, response) {
                (Some(waiver), _) => self.waived.push((waiver.id.to_string(), violation)),
                (None, Response::Warn) => self.warnings.push(violation),
                (None, Response::Quarantine) => {
                    is_lost |= doubt.is_none();
                    self.violations.push(violation);
                }
                (None, Response::Stop | Response::StopAbove { .. }) => {
                    // The feed is never stopped for a key that may still come.
                    if let Some(hold) = doubt {
                        return Err(hold);
                    }
                    is_lost = true;
                    self.stops.push((violation.rule.clone(), response));
                    self.violations.push(violation);
                }
            }
            awaited = awaited.or(doubt);
        }
        awaited.filter(|_| !is_lost).map_or(Ok(()), Err)
    }
}
