//! The outline of an Avro schema.

use std::collections::HashMap;

use serde_json::Value;

use super::{Expansion, Form, Outline, list, parse};

impl Outline {
    /// `references` define the types that `text` names. The schema must be one that the decoder accepts.
    pub fn of_avro(text: &str, references: &[(String, String)]) -> Result<Outline, String> {
        let texts = references.iter().map(|(_, text)| text.as_str()).chain([text]);
        let documents: Vec<_> = texts.map(parse).collect::<Result<_, _>>()?;
        let mut walker = Walker::default();
        documents.iter().for_each(|document| walker.define(document, ""));
        walker.outline(&documents[references.len()], "")
    }
}

#[derive(Default)]
struct Walker<'s> {
    /// By full name: the definition, and the namespace around it.
    named: HashMap<String, (&'s Value, String)>,
    expansion: Expansion<'s>,
}

impl<'s> Walker<'s> {
    fn define(&mut self, schema: &'s Value, around: &str) {
        list(schema).iter().for_each(|branch| self.define(branch, around));
        let Some(parts) = schema.as_object() else { return };
        let (name, namespace) = name_of(schema, around);
        self.named.extend(name.map(|name| (name, (schema, around.to_owned()))));
        let inner = ["type", "items", "values"].into_iter().filter_map(|key| parts.get(key));
        let fields = list(&schema["fields"]).iter().map(|field| &field["type"]);
        inner.chain(fields).for_each(|inner| self.define(inner, &namespace));
    }

    fn outline(&mut self, schema: &'s Value, around: &str) -> Result<Outline, String> {
        if !self.expansion.enter(schema)? {
            return Ok(Outline::of(Form::Unknown));
        }
        let outline = match schema.as_str().or(schema["type"].as_str()) {
            Some(kind) => self.typed(kind, schema, around)?,
            None if schema.is_object() => self.outline(&schema["type"], around)?,
            None => Outline::either(
                list(schema).iter().map(|branch| self.outline(branch, around)).collect::<Result<_, _>>()?,
            ),
        };
        self.expansion.leave();
        Ok(outline.annotated(schema, "doc"))
    }

    fn typed(&mut self, kind: &str, schema: &'s Value, around: &str) -> Result<Outline, String> {
        let form = match (kind, schema["logicalType"].as_str().unwrap_or_default()) {
            ("null", _) => return Ok(Outline::null()),
            ("boolean", _) => Form::Boolean,
            ("int", "date") => Form::Date,
            ("int", "time-millis") | ("long", "time-micros") => Form::Time,
            ("long", logical)
                if matches!(
                    logical.trim_start_matches("local-"),
                    "timestamp-millis" | "timestamp-micros" | "timestamp-nanos"
                ) =>
            {
                Form::Timestamp { zoned: Some(!logical.starts_with("local-")) }
            }
            ("int" | "long", _) => Form::Integer,
            ("float" | "double", _) | ("bytes", "big-decimal") => Form::Number,
            ("bytes" | "fixed", "decimal") if is_sound_decimal(schema) => Form::Number,
            ("string" | "fixed", "uuid") if kind == "string" || schema["size"] == 16 => {
                let options = [("format".to_owned(), "uuid".into())].into_iter().collect();
                return Ok(Outline { options, ..Outline::of(Form::String) });
            }
            ("string", _) => Form::String,
            ("bytes" | "fixed", _) => Form::Bytes,
            ("enum", _) => {
                return Ok(Outline {
                    values: Some(list(&schema["symbols"]).to_vec()),
                    ..Outline::of(Form::String)
                });
            }
            ("array", _) => Form::Array(Box::new(self.outline(&schema["items"], around)?)),
            ("map", _) => Form::Map(Box::new(self.outline(&schema["values"], around)?)),
            ("record" | "error", _) => return self.record(schema, around),
            (name, _) => {
                let found = self
                    .named
                    .get(&format!("{around}.{name}"))
                    .or(self.named.get(name.trim_start_matches('.')));
                let (definition, around) =
                    found.cloned().ok_or(format!("the type {name:?} is not defined"))?;
                return self.outline(definition, &around);
            }
        };
        Ok(Outline::of(form))
    }

    fn record(&mut self, schema: &'s Value, around: &str) -> Result<Outline, String> {
        let (_, namespace) = name_of(schema, around);
        let mut members = Vec::new();
        for field in list(&schema["fields"]) {
            let outline = self.outline(&field["type"], &namespace)?.annotated(field, "doc");
            members.push((field["name"].as_str().unwrap_or_default().to_owned(), outline));
        }
        Ok(Outline::of(Form::Object { members, open: false }))
    }
}

/// Avro ignores a logical type that makes no sense, and so does the decoder.
fn is_sound_decimal(schema: &Value) -> bool {
    let scale = schema.get("scale").map_or(Some(0), Value::as_u64);
    schema["precision"].as_u64().zip(scale).is_some_and(|(precision, scale)| precision >= scale.max(1))
}

/// The full name that `schema` defines, if any, and the namespace inside it.
fn name_of(schema: &Value, around: &str) -> (Option<String>, String) {
    let Some(name) = schema["name"].as_str() else { return (None, around.to_owned()) };
    let (namespace, short) =
        name.rsplit_once('.').unwrap_or((schema["namespace"].as_str().unwrap_or(around), name));
    let full = if namespace.is_empty() { short.to_owned() } else { format!("{namespace}.{short}") };
    (Some(full), namespace.to_owned())
}
