//! Writes YAML in block style, with text quoted wherever YAML 1.1 or 1.2 could take it for something else.

use serde_json::Value;

/// Appends the lines of a mapping or a list.
pub fn write(value: &Value, indent: usize, out: &mut String) {
    let margin = " ".repeat(indent);
    for (key, inner) in value.as_object().into_iter().flatten() {
        match scalar(inner) {
            Some(text) => out.push_str(&format!("{margin}{key}: {text}\n")),
            None => {
                out.push_str(&format!("{margin}{key}:\n"));
                write(inner, indent + 2, out);
            }
        }
    }
    for item in super::list(value) {
        let start = out.len();
        match scalar(item) {
            Some(text) => out.push_str(&format!("{margin}  {text}\n")),
            None => write(item, indent + 2, out),
        }
        out.replace_range(start + indent..=start + indent, "-");
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(if is_plain(text) { text.clone() } else { quoted(text) }),
        Value::Array(items) if !items.is_empty() => None,
        Value::Object(entries) if !entries.is_empty() => None,
        // YAML 1.1 reads `1e-7` as text.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|float| float.to_string()),
        other => Some(other.to_string()),
    }
}

fn is_plain(text: &str) -> bool {
    let reserved = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " _-.,()".contains(c))
        && !text.ends_with(' ')
        && !reserved.contains(&text.to_lowercase().as_str())
}

fn quoted(text: &str) -> String {
    let is_unseen = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let escaped = Value::from(text).to_string();
    escaped
        .chars()
        .map(|c| if is_unseen(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}
