//! Foreign keys, which become references.

use std::sync::Arc;

use super::keys::{self, Keys};
use super::literal;
use super::lookup::SCALAR;
use super::property::Draft;
use super::reader::Reader;
use super::yaml::Node;
use crate::contract::{Check, Contract, Reference, Response, Rule};

const EXTENSION: Keys = Keys::binding("a relationship's `weirgate` property", &["reference response"]);

/// One end of a relationship, by names.
struct End {
    object: String,
    property: String,
    column: String,
}

impl Reader<'_> {
    pub fn property_relationships(&mut self, property: &Node, draft: &mut Draft) {
        for node in self.list(property, "relationships") {
            if !self.mapping(node, &keys::RELATIONSHIP) {
                continue;
            }
            if let Some(from) = node.get("from") {
                self.error(from, "a property's relationship starts at that property; leave out `from`");
            }
            let path = draft.field.path.clone();
            if !draft.field.kind.is_scalar() {
                let name = self.name_for(node, &path, "relationship");
                self.cannot_enforce(
                    name,
                    node,
                    "only a single value can be looked up; for an array, put this on its `items`",
                );
                continue;
            }
            draft.field.rules.extend(self.relationship(node, &path, vec![path.clone()], draft.response));
        }
    }

    pub fn object_relationships(&mut self, object: &Node, contract: &mut Contract) {
        for node in self.list(object, "relationships") {
            if !self.mapping(node, &keys::RELATIONSHIP) || self.present(node, "from").is_none() {
                continue;
            }
            let starts = self.one_or_more(node, "from");
            let fields: Vec<_> = starts.iter().filter_map(|start| self.start(start, contract)).collect();
            if fields.len() == starts.len() {
                contract.rules.extend(self.relationship(node, "", fields, Response::Quarantine));
            }
        }
    }

    fn start(&mut self, node: &Node, contract: &mut Contract) -> Option<Arc<str>> {
        let text = self.value(node, literal::text)?;
        let name = if text.contains('/') {
            self.end(node).map(|end| format!("{}.{}", end.object, end.property))?
        } else {
            text
        };
        self.field_named(&name, node, contract, SCALAR)
    }

    fn relationship(
        &mut self,
        node: &Node,
        path: &str,
        fields: Vec<Arc<str>>,
        response: Response,
    ) -> Option<Rule> {
        self.choice(node, "type", &[("foreignKey", ())]);
        let settings = self.extension(node, &EXTENSION);
        let to = self.present(node, "to")?;
        let ends: Vec<_> =
            self.one_or_more(node, "to").iter().map(|end| self.end(end)).collect::<Option<_>>()?;
        if ends.is_empty()
            || ends.len() != fields.len()
            || ends.iter().any(|end| end.object != ends[0].object)
        {
            self.error(
                to,
                format!(
                    "`to` must name one object's properties, as many as the {} it starts from",
                    fields.len()
                ),
            );
            return None;
        }
        let name = self.reference(&settings, &ends);
        let response = settings.get("response").and_then(|node| self.response(node)).unwrap_or(response);
        let keyword =
            if path.is_empty() { format!("{name}.relationship") } else { "relationship".to_owned() };
        let rule_name = self.name_for(node, path, &keyword);
        Some(self.rule(rule_name, Check::Reference { name, fields }, response, &node.place))
    }

    /// The name under which the configuration provides these keys.
    fn reference(&mut self, settings: &Node, ends: &[End]) -> Arc<str> {
        let columns: Vec<_> = ends.iter().map(|end| end.column.clone()).collect();
        let clashes = |known: &[Reference], name: &str| {
            known.iter().any(|other| &*other.name == name && other.columns != columns)
        };
        let name = match self.optional(settings, "reference", literal::name) {
            Some(name) => name,
            None if clashes(&self.references, &ends[0].object) => {
                format!("{}_{}", ends[0].object, columns.join("_"))
            }
            None => ends[0].object.clone(),
        };
        if clashes(&self.references, &name) {
            self.error(settings, format!("the reference `{name}` is also used with other columns"));
        } else if !self.references.iter().any(|known| *known.name == name) {
            self.references.push(Reference { name: name.as_str().into(), columns });
        }
        name.into()
    }

    /// Reads `object.property` or `[file#]/schema/ID/properties/ID`. Names that this contract does not
    /// declare are taken as written.
    fn end(&mut self, node: &Node) -> Option<End> {
        let text = self.value(node, literal::text)?;
        let (file, local) = text.rsplit_once('#').unwrap_or(("", &text));
        let steps: Vec<_> = match local.contains('/') {
            true => local.trim_start_matches('/').split('/').skip(1).step_by(2).collect(),
            false => local.split('.').collect(),
        };
        let [object, properties @ ..] = steps.as_slice() else { return self.bad_end(node) };
        if properties.is_empty() || steps.contains(&"") {
            return self.bad_end(node);
        }
        let Some(mut current) = find(self.document, "schema", object).filter(|_| file.is_empty()) else {
            return Some(End {
                object: object.to_string(),
                property: properties.join("."),
                column: properties.join("."),
            });
        };
        let object = current.text_at("name").unwrap_or(object).to_owned();
        let (mut names, mut columns) = (Vec::new(), Vec::new());
        for step in properties {
            let Some(found) = find(current, "properties", step) else {
                let known =
                    current.items_at("properties").iter().filter_map(|property| property.text_at("name"));
                self.unknown(node, format!("`{object}` has no property `{step}`"), step, known);
                return None;
            };
            names.push(found.text_at("name").unwrap_or(step));
            columns.push(found.text_at("physicalName").or(found.text_at("name")).unwrap_or(step));
            current = found;
        }
        Some(End { object, property: names.join("."), column: columns.join(".") })
    }

    fn bad_end(&mut self, node: &Node) -> Option<End> {
        self.error(node, "this must be `object.property` or `schema/ID/properties/ID`");
        None
    }
}

/// The element of the list under `key` that is called `wanted`.
pub fn find<'n>(parent: &'n Node, key: &str, wanted: &str) -> Option<&'n Node> {
    let having = |name| parent.items_at(key).iter().find(|element| element.text_at(name) == Some(wanted));
    ["name", "id", "physicalName"].into_iter().find_map(having)
}
