//! The outline of a JSON Schema. What it cannot follow, such as `if` and `not`, says nothing.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Expansion, Form, Outline, list, parse};

const OPTIONS: &str = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern \
    format minItems maxItems uniqueItems minProperties maxProperties";

impl Outline {
    /// `references` are the documents that `$ref` may point to, as name and text.
    pub fn of_json_schema(text: &str, references: &[(String, String)]) -> Result<Outline, String> {
        let root = parse(text)?;
        let documents = references.iter().map(|(name, text)| Ok((name.as_str(), parse(text)?)));
        let documents: Vec<_> = documents.collect::<Result<_, String>>()?;
        let outline =
            Walker { documents: &documents, expansion: Expansion::default() }.outline(&root, &root)?;
        Ok(Outline { times_are_text: true, ..outline })
    }
}

struct Walker<'s> {
    documents: &'s [(&'s str, Value)],
    expansion: Expansion<'s>,
}

impl<'s> Walker<'s> {
    fn outline(&mut self, schema: &'s Value, document: &'s Value) -> Result<Outline, String> {
        if !self.expansion.enter(schema)? {
            return Ok(anything());
        }
        let mut outline = self.own(schema, document)?;
        if let Some((target, document)) = schema["$ref"].as_str().and_then(|to| self.resolve(to, document)) {
            outline = both(outline, self.outline(target, document)?);
        }
        for part in list(&schema["allOf"]) {
            outline = both(outline, self.outline(part, document)?);
        }
        for branches in
            ["anyOf", "oneOf"].map(|key| list(&schema[key])).into_iter().filter(|all| !all.is_empty())
        {
            let branches = branches.iter().map(|branch| self.outline(branch, document));
            outline = both(outline, Outline::either(branches.collect::<Result<_, _>>()?));
        }
        self.expansion.leave();
        Ok(outline.annotated(schema, "description"))
    }

    fn resolve(&self, reference: &str, current: &'s Value) -> Option<(&'s Value, &'s Value)> {
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let is_meant = |(known, document): &&(&str, Value)| {
            known.trim_start_matches("./") == name.trim_start_matches("./") || document["$id"] == name
        };
        let is_local = name.is_empty() || current["$id"] == name;
        let document = if is_local { current } else { &self.documents.iter().find(is_meant)?.1 };
        Some((document.pointer(pointer)?, document))
    }

    /// What `schema` says without its references and combinations.
    fn own(&mut self, schema: &'s Value, document: &'s Value) -> Result<Outline, String> {
        let listed =
            schema["enum"].as_array().cloned().or(schema.get("const").map(|only| vec![only.clone()]));
        let mut types: Vec<_> = match (&schema["type"], &listed) {
            (Value::String(kind), _) => vec![kind.as_str()],
            (Value::Array(kinds), _) => kinds.iter().filter_map(Value::as_str).collect(),
            (_, Some(values)) => values.iter().map(type_of).collect(),
            _ if schema.get("properties").is_some() => vec!["object"],
            _ => Vec::new(),
        };
        types.sort_unstable();
        types.dedup();
        let mut outline = if types.is_empty() { anything() } else { Outline::default() };
        for kind in types {
            match kind {
                "null" => outline.optional = true,
                kind => outline.forms.push(self.form(kind, schema, document)?),
            }
        }
        outline.values = listed.map(|values| values.into_iter().filter(|value| !value.is_null()).collect());
        let options = OPTIONS.split(' ').filter_map(|key| Some((key.to_owned(), schema.get(key)?.clone())));
        outline.options = options.collect();
        // Draft 4 makes a bound exclusive with a flag beside it.
        for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if let Some(is_exclusive) = schema[flag].as_bool() {
                outline.options.shift_remove(flag);
                let moved = is_exclusive.then(|| outline.options.shift_remove(bound)).flatten();
                outline.options.extend(moved.map(|limit| (flag.to_owned(), limit)));
            }
        }
        Ok(outline)
    }

    fn form(&mut self, kind: &str, schema: &'s Value, document: &'s Value) -> Result<Form, String> {
        Ok(match (kind, schema["format"].as_str()) {
            ("string", Some("date-time")) => Form::Timestamp { zoned: Some(true) },
            ("string", Some("date")) => Form::Date,
            ("string", Some("time")) => Form::Time,
            ("string", _) => Form::String,
            ("integer", _) => Form::Integer,
            ("number", _) => Form::Number,
            ("boolean", _) => Form::Boolean,
            ("array", _) if schema.get("prefixItems").is_some() => Form::Array(Box::new(anything())),
            ("array", _) => Form::Array(Box::new(self.outline(&schema["items"], document)?)),
            ("object", _) => self.object(schema, document)?,
            _ => Form::Unknown,
        })
    }

    fn object(&mut self, schema: &'s Value, document: &'s Value) -> Result<Form, String> {
        let others = &schema["additionalProperties"];
        if others.is_object() && schema.get("properties").is_none() {
            return Ok(Form::Map(Box::new(self.outline(others, document)?)));
        }
        let required: HashSet<_> = list(&schema["required"]).iter().filter_map(Value::as_str).collect();
        let mut members = Vec::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let mut outline = self.outline(property, document)?;
            outline.optional |= !required.contains(name.as_str());
            members.push((name.clone(), outline));
        }
        Ok(Form::Object { members, open: *others != false || schema.get("patternProperties").is_some() })
    }
}

fn anything() -> Outline {
    Outline { optional: true, ..Outline::of(Form::Unknown) }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) | Value::Object(_) => "any",
    }
}

/// A value that fits both. Where they cannot be merged, the first one's type stands.
fn both(mut first: Outline, mut second: Outline) -> Outline {
    match (&mut first.forms[..], &mut second.forms[..]) {
        ([Form::Unknown], _) => first.forms = second.forms,
        ([Form::Object { members, open }], [Form::Object { members: more, open: also_open }]) => {
            *open &= *also_open;
            let known: HashMap<_, _> =
                members.iter().enumerate().map(|(index, (name, _))| (name.clone(), index)).collect();
            for (name, outline) in more.drain(..) {
                match known.get(&name) {
                    Some(&index) => members[index].1 = both(std::mem::take(&mut members[index].1), outline),
                    None => members.push((name, outline)),
                }
            }
        }
        _ => {}
    }
    second.options.extend(first.options);
    Outline {
        optional: first.optional && second.optional,
        values: first.values.or(second.values),
        options: second.options,
        description: first.description.or(second.description),
        tags: [first.tags, second.tags].concat(),
        ..first
    }
}
