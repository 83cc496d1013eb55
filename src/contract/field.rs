//! The fields that a contract declares.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{Check, Place, Rule};

#[derive(Clone, Debug)]
pub struct Field {
    /// What the contract and its CEL expressions call it. Empty for items, map keys and map values.
    pub name: String,
    /// What the record calls it: the member of the value, the header or the CloudEvents attribute.
    pub physical_name: String,
    /// Unique in the contract: `amount`, `address.city`, `lines[].sku`, `tags{}` for a map's values
    /// and `tags{key}` for its keys. A part of the record that the contract reads without declaring a
    /// field for it is `@key`, `@header.NAME` or `@ce.NAME`, which is also its `name`.
    pub path: Arc<str>,
    pub origin: Origin,
    /// A value of another type breaks the implicit rule `PATH.type`, which always quarantines.
    pub kind: Kind,
    /// Messages must not show its values. Inherited by what it contains.
    pub sensitive: bool,
    pub deprecated: bool,
    pub description: Option<String>,
    /// What a number counts, such as `token`.
    pub unit: Option<String>,
    /// How a timestamp, date or time is written when it is a plain integer.
    pub time_unit: Option<TimeUnit>,
    /// How a timestamp, date or time is written when it is text in a form other than ISO 8601, as a
    /// pattern for `jiff::fmt::strtime`.
    pub time_format: Option<String>,
    /// The zone of a timestamp that is written without one. UTC if `None`.
    pub default_zone: Option<TimeZone>,
    /// `required` comes first. The others apply to values that are present, not null and of the right type.
    pub rules: Vec<Rule>,
    pub place: Place,
}

/// Where in a Kafka record a field is found. Only top-level scalar fields lie outside the value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Value,
    /// The whole key: opaque bytes for [`Kind::Any`], otherwise UTF-8 text read as the field's type.
    Key,
    /// The last header named `physical_name`, read like the key.
    Header,
    /// The CloudEvents attribute named `physical_name`, in either mode.
    Attribute,
}

/// A field's logical type.
#[derive(Clone, Debug)]
pub enum Kind {
    /// The contract gives no type.
    Any,
    String,
    Integer,
    Number,
    Boolean,
    Date,
    Time,
    Timestamp,
    Object(Vec<Field>),
    /// An ODCS vector is an array of numbers with a fixed length.
    Array(Box<Field>),
    Map {
        key: Box<Field>,
        value: Box<Field>,
    },
}

/// The unit of an integer that counts from the Unix epoch, or from midnight for [`Kind::Time`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    pub fn nanos(self) -> i128 {
        match self {
            TimeUnit::Days => 86_400_000_000_000,
            TimeUnit::Seconds => 1_000_000_000,
            TimeUnit::Millis => 1_000_000,
            TimeUnit::Micros => 1_000,
            TimeUnit::Nanos => 1,
        }
    }
}

impl Kind {
    /// The ODCS name of the type.
    pub fn name(&self) -> &'static str {
        match self {
            Kind::Any => "any",
            Kind::String => "string",
            Kind::Integer => "integer",
            Kind::Number => "number",
            Kind::Boolean => "boolean",
            Kind::Date => "date",
            Kind::Time => "time",
            Kind::Timestamp => "timestamp",
            Kind::Object(_) => "object",
            Kind::Array(_) => "array",
            Kind::Map { .. } => "map",
        }
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Kind::Object(_) | Kind::Array(_) | Kind::Map { .. })
    }
}

impl Field {
    /// The fields directly inside this one.
    pub fn children(&self) -> Vec<&Field> {
        match &self.kind {
            Kind::Object(children) => children.iter().collect(),
            Kind::Array(items) => vec![items],
            Kind::Map { key, value } => vec![key, value],
            _ => Vec::new(),
        }
    }

    pub fn is_required(&self) -> bool {
        self.rules.iter().any(|rule| rule.check == Check::Required)
    }

    pub(super) fn collect<'a>(&'a self, all: &mut Vec<&'a Field>) {
        all.push(self);
        self.children().into_iter().for_each(|child| child.collect(all));
    }
}
