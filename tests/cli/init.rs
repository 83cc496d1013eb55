use crate::support::{Dir, weirgate, weirgate_reading};

const AVSC: &str = "config/usage-event.avsc";

#[test]
fn a_draft_agrees_with_its_schema_and_has_the_roles_given() {
    let dir = Dir::new();
    let draft = dir.path("draft.yaml");
    let roles = ["--identity", "event_id", "--event-time", "occurred_at", "--measure", "usage_units"];
    weirgate(&[&["init", "--avsc", AVSC, "--output", &draft], &roles[..]].concat()).expect(0, &[]);
    weirgate(&["lint", &draft, "--avsc", AVSC, "--deny-warnings"])
        .expect(0, &["usage-event@0.1.0", "event_id, remembered for 24h", "occurred_at", "usage_units"]);
}

#[test]
fn roles_are_suggested_and_never_guessed() {
    let draft = weirgate(&["init", "--avsc", AVSC]).expect(0, &["Candidates: event_id, customer_id."]).stdout;
    assert!(!draft.contains("identity:"), "{draft}");
    weirgate(&["init", "--avsc", AVSC, "--identity", "eventId"]).expect(2, &["did you mean `event_id`?"]);
}

#[test]
fn samples_pass_their_draft_however_they_are_saved() {
    let lines = "{\"id\":\"secret\",\"n\":1,\"at\":\"2026-03-10T12:00:00Z\"}\n{\"id\":\"b\",\"n\":2.5,\"x\":[{\"y\":1}]}";
    let draft = |samples: &str| {
        weirgate_reading(&["init", "--samples", "-"], samples.as_bytes()).expect(0, &[]).stdout
    };
    for saved in [
        format!("\u{feff}{}\r\n", lines.replace('\n', "\r\n\r\n")),
        format!("[{}]", lines.replace('\n', ",\n")),
    ] {
        assert_eq!(draft(&saved), draft(lines));
    }
    assert!(!draft(lines).contains("secret"));
    let dir = Dir::new();
    let contract = dir.write("draft.yaml", draft(lines));
    weirgate_reading(&["check", "--contract", &contract], lines.as_bytes()).expect(0, &[]);
    weirgate_reading(&["check", "--contract", &contract], b"{\"id\":7,\"n\":1}").expect(1, &["id.type"]);
}

#[test]
fn an_avro_container_gives_its_schema() {
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"day","type":{"type":"int","logicalType":"date"}}]}"#;
    let schema = apache_avro::Schema::parse_str(schema).unwrap();
    let container = apache_avro::Writer::new(&schema, Vec::new()).unwrap().into_inner().unwrap();
    weirgate_reading(&["init", "--samples", "-"], &container).expect(0, &["name: day", "logicalType: date"]);
}

#[test]
fn what_cannot_be_drafted_is_told_why() {
    for (samples, cause) in
        [("", "no records"), ("{}\n{\"a\":", "line 2 is not a JSON object"), ("a,b\n1,2", "line 1 is not")]
    {
        weirgate_reading(&["init", "--samples", "-"], samples.as_bytes()).expect(2, &[cause]);
    }
    let dir = Dir::new();
    weirgate(&["init", "--avsc", &dir.write("s.avsc", "\"string\"")]).expect(2, &["not one record"]);
    weirgate(&["init"]).expect(2, &["--avsc"]);
}

#[test]
fn an_existing_file_is_never_overwritten() {
    let dir = Dir::new();
    let file = dir.write("mine.yaml", "mine");
    weirgate(&["init", "--avsc", AVSC, "--output", &file]).expect(2, &["cannot write"]);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "mine");
}
