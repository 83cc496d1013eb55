//! Contract files as people save them, and files past a limit.

use super::EXAMPLE;
use crate::contract::testing::{assert_all, document};
use crate::contract::{Contract, LoadError, from_text, load};

fn saved(bytes: &[u8]) -> Result<Contract, LoadError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    load(file.path(), None)
}

#[test]
fn the_example_loads_without_a_doubt() {
    let contract = saved(EXAMPLE.as_bytes()).unwrap();
    assert!(contract.warnings.is_empty() && contract.not_enforced.is_empty());
    assert_eq!(contract.identity, ["event_id".into()]);
    assert_eq!((contract.owner.as_deref(), contract.terms.objectives.len()), (Some("metering"), 2));
    assert_eq!(from_text("c", EXAMPLE, Some("customers")).unwrap().identity, ["customer_id".into()]);
    assert!(from_text("c", EXAMPLE, Some("customer")).unwrap_err().to_string().contains("mean `customers`"));
}

#[test]
fn how_a_file_is_saved_makes_no_difference() {
    let clean = saved(EXAMPLE.as_bytes()).unwrap().digest;
    let utf16 = format!("\u{feff}{EXAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [(&str, Vec<u8>); 6] = [
        ("BOM", format!("\u{feff}{EXAMPLE}").into()),
        ("CRLF", EXAMPLE.replace('\n', "\r\n").into()),
        ("blank lines and trailing spaces", EXAMPLE.replace('\n', "  \n\n").into()),
        ("document marks", format!("# Usage\n---\n{EXAMPLE}...\n---\n").into()),
        ("quotes and capitals", EXAMPLE.replace("required: true", "required: \"True\"").into()),
        ("UTF-16", utf16),
    ];
    for (form, bytes) in forms {
        assert_eq!(saved(&bytes).unwrap().digest, clean, "{form}");
    }
}

#[test]
fn anchors_and_merges_are_followed() {
    let text = document("properties: [&a {name: a, required: true}, {<<: *a, name: b}]");
    assert!(from_text("c", &text, None).unwrap().field("b").unwrap().is_required());
}

#[test]
fn a_file_that_cannot_be_a_contract_is_told_why() {
    let doubling = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let deepening = (1..200).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1));
    let files: [(Vec<u8>, &str); 15] = [
        (EXAMPLE.replace("kind: ", "kind:\u{a0}").into(), "line 2 has a no-break space"),
        (document(&format!("W{{identity: [{}]}}", "'@key', ".repeat(33))).into(), "more than 32 fields"),
        (b"# nothing\n".into(), "the file is empty"),
        (b"id: a\nname: caf\xe9\n".into(), ":2:1: error: this is not UTF-8"),
        (b"id: a\nschema:\n\t- name: o\n".into(), "this is not YAML"),
        (b"id: a\nid: b\n".into(), ":2:1: error: the key `id` is given twice"),
        (format!("{EXAMPLE}---\n{EXAMPLE}").into(), "a second document"),
        (br#"{"type": "record", "fields": []}"#.into(), "this is an Avro schema"),
        (b"dataContractSpecification: 1.1.0".into(), "convert it to ODCS"),
        (EXAMPLE.replace("v3.2.0", "v2.2.2").into(), "ODCS v2.2.2 is not supported"),
        (vec![b'#'; (4 << 20) + 1], "over 4 MiB"),
        ("- ".repeat(100_000).into(), "nested more than 100 deep"),
        (format!("a0: &a0 x\n{}", doubling.collect::<String>()).into(), "with aliases expanded"),
        (format!("a0: &a0 x\n{}", deepening.collect::<String>()).into(), "nested more than 100 deep"),
        (document(&format!("quality: [{}]", "{}, ".repeat(1001))).into(), "more than 1000 entries"),
    ];
    assert_all(files.into_iter().map(|(bytes, expected)| {
        let found = saved(&bytes).map(|_| ()).unwrap_err().to_string();
        (expected, found.clone(), found.contains(expected))
    }));
}

#[test]
fn no_damage_to_a_contract_causes_a_panic() {
    let (mut random, lines) = (fastrand::Rng::with_seed(4), EXAMPLE.lines().collect::<Vec<_>>());
    let values = ["", "[]", "{}", "[[]]", "[{}]", "-1", "1e999", "é.é", "'@key'", "a/b", "."];
    let refused = (0..300).filter(|_| {
        let mut damaged: Vec<String> = lines.iter().map(ToString::to_string).collect();
        let line = &mut damaged[random.usize(..lines.len())];
        *line = format!("{}: {}", line.split(':').next().unwrap(), random.choice(values).unwrap());
        from_text("c", &damaged.join("\n"), None).is_err()
    });
    assert!(refused.count() > 150);
}
