//! The real loop and both stages under seeded schedules of faults, checked against a simple model.
//!
//! `WEIRGATE_SEED=N cargo test simulation` runs one schedule again. `WEIRGATE_SCHEDULES=N` sets how many run, and
//! `WEIRGATE_FIRST_SEED=N` where they start.

mod broker;
mod clients;
mod cluster;
mod disks;
mod model;
mod scenarios;
mod traffic;
mod world;
mod writer;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use self::cluster::Cluster;
use self::world::{World, options};
use crate::gate::GateOptions;

const SCHEDULES: u64 = 240;

/// How often each fault fired and each outcome was seen.
type Seen = BTreeMap<&'static str, u64>;

/// A part of the protocol that a run leaves out, to show that the model notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sabotage {
    NoFencing,
    AsksForStableOffset,
    AsksForEnd,
    AbortsBookmarks,
    KeepsItsEpoch,
    KeepsItsId,
    BlindToOpenClaims,
    TrimsLongLivedIds,
    KeysDoNotQueue,
    ForgetsWaitingOffsets,
    WatermarksAheadOfRecords,
}

fn simulate(seed: u64, sabotage: Option<Sabotage>) -> Result<Seen, String> {
    let replicas = 1 + seed as usize % 3;
    // Hot tables of 6 and 24 ids, and one that never fills.
    let dedupe_memory = [800, 3000, usize::MAX][seed as usize / 3 % 3];
    let options = GateOptions { dedupe_memory: dedupe_memory.into(), ..options() };
    let run = || World::new(Cluster::new(seed, sabotage), &options, replicas).run();
    let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err("it panicked".into()));
    outcome.map_err(|failure| format!("WEIRGATE_SEED={seed}: {failure}"))
}

/// On all cores. A failure does not end it, so that the totals are of all seeds.
fn simulate_all(seeds: Range<u64>) -> (Seen, Vec<String>) {
    let (next, totals) = (AtomicU64::new(seeds.start), Mutex::new((Seen::new(), Vec::new())));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| *seed < seeds.end)
        {
            let outcome = simulate(seed, None);
            let (seen, failures) = &mut *totals.lock();
            match outcome {
                Ok(counts) => {
                    counts.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count)
                }
                Err(failure) => failures.push(failure),
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    totals.into_inner()
}

#[test]
fn a_schedule_that_ends_in_a_long_rebuild_has_time_to_close_its_periods() {
    assert!(simulate(5_095_900, None).unwrap().contains_key("rebuilt"));
}

#[test]
fn the_promises_hold_under_every_schedule() {
    if let Ok(seed) = std::env::var("WEIRGATE_SEED") {
        return println!("{:#?}", simulate(seed.parse().unwrap(), None).unwrap());
    }
    let setting = |name, default| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let (first, schedules) = (setting("WEIRGATE_FIRST_SEED", 0), setting("WEIRGATE_SCHEDULES", SCHEDULES));
    let (seen, failures) = simulate_all(first..first + schedules);
    println!("{seen:#?}\n{schedules} schedules from seed {first}: {} failed", failures.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let expected = [
        // The phases in which a worker crashed.
        "idle",
        "reading",
        "claimed",
        "published",
        "stored",
        "prepared",
        "write refused",
        "bookmark refused",
        "transaction timed out",
        "claims collided",
        "dropped marker",
        "marker repeated",
        "marker settled by an operator",
        "late request",
        "late write",
        "writer rested",
        "name not inherited",
        "deposed leader",
        "seeming truncation checked",
        "record waited",
        "held for the disk",
        "ids on disk",
        "started from its disk",
        "rebuilt",
        "filter dropped",
        "killed in a disk job",
        "folder deleted",
        "file deleted",
        "file truncated",
        "bit flipped",
        "stale or foreign folder",
        "unknown_reference",
        "ambiguous commit, kept",
        "ambiguous commit, lost",
        "rebalance",
        "zombie fenced",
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
    use Sabotage::*;
    for sabotage in [
        NoFencing,
        AsksForStableOffset,
        AsksForEnd,
        AbortsBookmarks,
        KeepsItsEpoch,
        KeepsItsId,
        BlindToOpenClaims,
        TrimsLongLivedIds,
        KeysDoNotQueue,
        ForgetsWaitingOffsets,
        WatermarksAheadOfRecords,
    ] {
        let failure = (0..SCHEDULES).find_map(|seed| simulate(seed, Some(sabotage)).err());
        println!("{sabotage:?}: {}", failure.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed")));
    }
}
