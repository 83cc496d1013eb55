//! Small contracts for tests.

use super::{Contract, Problems};

/// A contract whose one object, `o`, has the keys in `object`, as YAML in flow style. `W{...}` is short
/// for the `weirgate` custom property, and what follows ` ;; ` is added at the top level.
pub fn document(object: &str) -> String {
    let mut expanded = object.to_owned();
    while let Some(start) = expanded.rfind("W{") {
        let mut depth = 0;
        let length = expanded[start + 1..].find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        });
        expanded.insert_str(start + 2 + length.unwrap(), "}]");
        expanded.replace_range(start..=start, "customProperties: [{property: weirgate, value: ");
    }
    let (object, top) = expanded.split_once(" ;; ").unwrap_or((&expanded, ""));
    format!(
        "apiVersion: v3.2.0\nkind: DataContract\nid: c\nversion: 1.0.0\nschema: [{{name: o, {object}}}]\n{top}\n"
    )
}

pub fn try_compile(object: &str) -> Result<Contract, Problems> {
    super::from_text("c.yaml", &document(object), None)
}

pub fn compile(object: &str) -> Contract {
    try_compile(object).unwrap_or_else(|problems| panic!("{object}\n{problems}"))
}

/// The keys of an object whose one property, `f`, has the keys in `property`.
pub fn with_field(property: &str) -> String {
    format!("properties: [{{name: f, {property}}}]")
}

/// The cells of a table with one row a line and ` | ` between cells.
pub fn rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    table.trim().lines().map(|row| {
        let cells: Vec<_> = row.split(" | ").map(str::trim).collect();
        cells.try_into().unwrap_or_else(|_| panic!("not {N} cells: {row}"))
    })
}

/// Runs every row before it fails, so that one run shows all that differ.
pub fn assert_all<'r>(outcomes: impl Iterator<Item = (&'r str, String, bool)>) {
    let outcomes: Vec<_> = outcomes.collect();
    let failed = outcomes.iter().filter(|(_, _, passed)| !passed);
    let failed: Vec<_> = failed.map(|(row, found, _)| format!("{row}\n    gave: {found}")).collect();
    assert!(!outcomes.is_empty() && failed.is_empty(), "\n{}", failed.join("\n"));
}
