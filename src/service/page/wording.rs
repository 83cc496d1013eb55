//! A rule in a few words.

use crate::contract::{Check, Literal, Zone};

const MAX_LISTED: usize = 8;

/// The values that a sensitive field may take are counted, not shown.
pub fn in_words(check: &Check, is_sensitive: bool) -> String {
    let list = |values: &[Literal]| match values.len() {
        count if is_sensitive || count > MAX_LISTED => format!("the listed values ({count})"),
        _ => values.iter().map(Literal::to_string).collect::<Vec<_>>().join(", "),
    };
    match check {
        Check::Required => "required".into(),
        Check::Minimum { limit, exclusive: true } => format!("above {limit}"),
        Check::Minimum { limit, .. } => format!("at least {limit}"),
        Check::Maximum { limit, exclusive: true } => format!("below {limit}"),
        Check::Maximum { limit, .. } => format!("at most {limit}"),
        Check::Fits { format, .. } => format!("fits {format}"),
        Check::MultipleOf(step) => format!("a multiple of {step}"),
        Check::MinLength(length) => format!("length at least {length}"),
        Check::MaxLength(length) => format!("length at most {length}"),
        Check::Pattern(pattern) => format!("matches {pattern}"),
        Check::Format(format) => format!("format {}", format.name()),
        Check::OneOf(values) => format!("one of {}", list(values)),
        Check::NoneOf(values) => format!("none of {}", list(values)),
        Check::UniqueItems => "no repeated items".into(),
        Check::Zone(Zone::Present) => "has a zone".into(),
        Check::Zone(Zone::Absent) => "has no zone".into(),
        Check::Zone(Zone::Utc) => "in UTC".into(),
        Check::Declared => "no undeclared fields".into(),
        Check::Reference { name, .. } => format!("a key of {name}"),
        Check::Expression(_) if is_sensitive => "an expression".into(),
        Check::Expression(source) => source.clone(),
    }
}
