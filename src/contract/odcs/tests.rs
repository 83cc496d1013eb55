use super::*;

#[test]
fn the_example_loads() {
    let contract = load(Path::new("config/usage-events.odcs.yaml"), None).unwrap();
    assert_eq!(contract.warnings, Problems::default());
    assert_eq!(contract.identity, ["event_id".into()]);
    assert_eq!(contract.terms.objectives.len(), 2);
    assert_eq!(contract.not_enforced, []);
}
