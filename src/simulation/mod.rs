//! The three stages under seeded schedules of faults, checked against a simple model.
//!
//! `WEIRGATE_SEED=N cargo test simulation` runs one schedule again.

mod broker;
mod model;
mod scenarios;
mod traffic;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use self::world::World;

const SCHEDULES: u64 = 1000;

/// How often each fault fired and each outcome was seen.
type Seen = BTreeMap<&'static str, u64>;

/// A part of the protocol that a run leaves out, to show that the model notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sabotage {
    NoFencing,
    RestoreToStableOffset,
    MarksAheadOfRecords,
}

fn simulate(seed: u64, sabotage: Option<Sabotage>) -> Result<Seen, String> {
    let outcome =
        catch_unwind(|| World::new(seed, sabotage).run()).unwrap_or_else(|_| Err("it panicked".into()));
    outcome.map_err(|failure| format!("WEIRGATE_SEED={seed}: {failure}"))
}

#[test]
fn the_promises_hold_under_every_schedule() {
    if let Ok(seed) = std::env::var("WEIRGATE_SEED") {
        return println!("{:#?}", simulate(seed.parse().unwrap(), None).unwrap());
    }
    let mut seen = Seen::new();
    std::thread::scope(|scope| {
        let half = |first| {
            scope.spawn(move || (first..SCHEDULES).step_by(2).map(|seed| simulate(seed, None)).collect())
        };
        for half in [half(0), half(1)] {
            let runs: Result<Vec<Seen>, String> = half.join().unwrap();
            runs.unwrap()
                .into_iter()
                .flatten()
                .for_each(|(what, count)| *seen.entry(what).or_default() += count);
        }
    });
    println!("{seen:#?}");
    let expected = [
        "crash while restoring",
        "crash while reading",
        "crash after flush",
        "crash after seal",
        "crash after offsets",
        "crash after commit",
        "abort",
        "ambiguous commit, kept",
        "ambiguous commit, lost",
        "rebalance",
        "zombie fenced",
        "restore waited",
        "backlog",
        "added partition",
        "wrong producer clock",
        "widened window",
        "reference outage",
        "ids trimmed",
        "clean",
        "duplicate",
        "conflict",
        "too_late",
        "range",
        "sealed",
        "withheld",
        "revised",
    ];
    for what in expected {
        assert!(seen.get(what) >= Some(&20), "`{what}` hardly happened: {seen:#?}");
    }
}

#[test]
fn the_model_notices_a_broken_protocol() {
    for sabotage in [Sabotage::NoFencing, Sabotage::RestoreToStableOffset, Sabotage::MarksAheadOfRecords] {
        let failure = (0..SCHEDULES).find_map(|seed| simulate(seed, Some(sabotage)).err());
        println!("{sabotage:?}: {}", failure.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed")));
    }
}
