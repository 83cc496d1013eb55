//! Writers' schemas, and how a decoder comes by them.

use std::sync::atomic::{AtomicU64, Ordering};

use hashbrown::HashMap;

use super::fault::malformed;
use super::json_schema::JsonSchema;
use super::{SchemaKey, avro};
use crate::model::{Code, Hold, Time, Violation};

/// The schema that a record was written with, ready for use.
#[derive(Debug)]
pub struct WriterSchema {
    /// Unique in the process, so that decoders can file their plans under it.
    pub(super) serial: u64,
    pub(super) language: Language,
    names: Vec<String>,
}

#[derive(Debug)]
pub(super) enum Language {
    Avro(avro::Schema),
    Json(Box<JsonSchema>),
}

impl WriterSchema {
    /// `references` define the types that `text` names, each before those that use it.
    pub fn avro(text: &str, references: &[String]) -> Result<WriterSchema, String> {
        let schema = avro::Schema::parse(text, references)?;
        Ok(WriterSchema::new(schema.name().into_iter().collect(), Language::Avro(schema)))
    }

    /// `references` are the documents that `$ref` may point to, as name and text.
    pub fn json(text: &str, references: &[(String, String)]) -> Result<WriterSchema, String> {
        let schema = JsonSchema::parse(text, references)?;
        Ok(WriterSchema::new(schema.names.clone(), Language::Json(Box::new(schema))))
    }

    fn new(names: Vec<String>, language: Language) -> WriterSchema {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        WriterSchema { serial: SERIALS.fetch_add(1, Ordering::Relaxed), language, names }
    }

    /// The Avro record's full name, or the JSON Schema's `$id` and `title`.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn is_json(&self) -> bool {
        matches!(self.language, Language::Json(_))
    }

    /// The length of the first of several Avro values that lie back to back, as in a container file.
    pub fn datum_length(&self, bytes: &[u8]) -> Result<usize, Violation> {
        match &self.language {
            Language::Avro(schema) => avro::datum_length(schema, bytes).map_err(|fault| *fault),
            Language::Json(_) => Err(*malformed("the schema is not an Avro schema")),
        }
    }
}

/// Looks up writers' schemas without blocking.
pub trait Schemas {
    /// `arrived_by` is a wall time by which the record was in its topic. A schema is registered before
    /// it is used, so only a later answer can show that the record is at fault. It must not grow when a
    /// held record is offered again.
    fn get(&mut self, key: SchemaKey, arrived_by: Time) -> Result<&WriterSchema, NoSchema>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoSchema {
    Unknown(Violation),
    Hold(Hold),
}

impl NoSchema {
    pub fn unknown(message: impl Into<String>) -> NoSchema {
        NoSchema::Unknown(Violation::of_record(Code::UnknownSchema, "record.schema", message))
    }
}

/// Schemas that are all known beforehand.
#[derive(Debug, Default)]
pub struct FixedSchemas(HashMap<SchemaKey, WriterSchema>);

impl FixedSchemas {
    pub fn insert(&mut self, key: SchemaKey, schema: WriterSchema) {
        self.0.insert(key, schema);
    }
}

impl Schemas for FixedSchemas {
    fn get(&mut self, key: SchemaKey, _arrived_by: Time) -> Result<&WriterSchema, NoSchema> {
        self.0.get(&key).ok_or_else(|| NoSchema::unknown(format!("{key} is not known")))
    }
}
