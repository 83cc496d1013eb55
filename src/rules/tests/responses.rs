use super::*;
use crate::contract::Response;

const FIELDS: &str = "{name: who, logicalType: string},
    {name: x, logicalType: integer, logicalTypeOptions: {minimum: 0, multipleOf: 2, format: i8}}";

#[test]
fn each_rule_gets_its_own_response() {
    let responses =
        "responses: {x.minimum: stop, x.multipleOf: warn, x.format: {stopAbove: 5%, records: 100}}";
    let mut bench = Bench::new(&[&contract(FIELDS, responses, "")]);
    let Inspection { violations, warnings, stops, .. } = bench.value(r#"{"x":-201}"#);
    assert_eq!((violations.len(), &*warnings[0].rule, warnings.len()), (2, "x.multipleOf", 1));
    let breaker = Response::StopAbove { ratio: 0.05, window: 100 };
    assert_eq!(stops, [("x.minimum".into(), Response::Stop), ("x.format".into(), breaker)]);
    assert_eq!(bench.value(r#"{"x":"a"}"#).stops, []);
}

#[test]
fn a_waiver_covers_one_rule_in_its_scope_for_records_that_arrive_in_time() {
    let options =
        "responses: {x.minimum: stop}, waivers: [{id: refunds, rule: x.minimum, approver: finance, reason: r,
        scope: {who: [a, b], '@header.app': 7}, expires: '2026-03-10T12:00:00.001Z'}]";
    let mut bench = Bench::new(&[&contract(FIELDS, options, "")]);
    bench.moment.now = Time::MAX;
    let cases = [
        (r#"{"who":"b","x":-2}"#, "7", NOON, ("", 1, 0)),
        (r#"{"who":"b","x":-3}"#, "7", NOON, ("range", 1, 0)),
        (r#"{"who":"c","x":-2}"#, "7", NOON, ("range", 0, 1)),
        (r#"{"x":-2}"#, "7", NOON, ("range", 0, 1)),
        (r#"{"who":"b","x":-2}"#, "8", NOON, ("range", 0, 1)),
        (r#"{"who":"b","x":-2}"#, "7", Time(NOON.0 + 1), ("range", 0, 1)),
    ];
    for (value, app, arrival, expected) in cases {
        bench.moment.arrival = arrival;
        let headers = headers(&[("app", app)]);
        let found =
            bench.inspect(&Record { headers: headers.headers(), ..Record::of(value.as_bytes()) }).unwrap();
        assert_eq!(
            (&*codes(&found.violations), found.waived.len(), found.stops.len()),
            expected,
            "{value} {app}"
        );
        assert!(
            found.waived.iter().all(|(id, violation)| id == "refunds" && &*violation.rule == "x.minimum")
        );
    }
}
