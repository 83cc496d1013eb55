//! Fixed stories through the real loop, and the stored formats that they leave.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::broker::{CLAIMS, Topic};
use super::cluster::{Cluster, START};
use super::traffic::{REFERENCE_GRACE, RULEBOOKS, WINDOW};
use super::world::{World, options};
use crate::gate::GateOptions;
use crate::ledger::status::Status;
use crate::stored;
use crate::stored::claim::Claim;
use crate::stored::golden::golden;
use crate::stored::notices::{Notice, Notices, RetiredShard, Upgrade};
use crate::stored::tally::Entry;
use crate::stored::{Action, BOOKMARK_KEY, Decision, Position, Stream, is_bookmark, sharded};
use crate::value::{HeaderBuffer, Owned, Record, Replay, Source, Time, header};

const INPUT: Topic = Topic::Input;
const REPLAY: Topic = Topic::Own(Stream::Replay);

/// One replica, without faults, that restarts before each record.
struct Story {
    world: World,
    told: [usize; 2],
}

impl Story {
    fn new() -> Story {
        Story::with(&options())
    }

    fn with(options: &GateOptions) -> Story {
        let cluster = Cluster { has_faults: false, input_partitions: 1, ..Cluster::new(0, None) };
        Story { world: World::new(cluster, options, 1), told: [0; 2] }
    }

    fn now(&self) -> Time {
        self.world.cluster.borrow().now
    }

    fn committed(&self, stream: Stream) -> Vec<Owned> {
        let all = self.world.cluster.borrow().broker.committed(stream);
        all.into_iter().map(|(_, kept)| (*kept).clone()).filter(|kept| !is_bookmark(&kept.record())).collect()
    }

    fn produce(&mut self, topic: Topic, record: Record<'_>) {
        let record = Owned::copy(&Record { timestamp: self.now(), ..record });
        self.world.cluster.borrow_mut().broker.produce((topic, 0), record);
    }

    /// Returns the outcomes of what is published meanwhile: the clean records' first.
    fn wait(&mut self, time: Duration) -> Vec<String> {
        for _ in 0..10 {
            self.world.turn(time.as_millis() as i64 / 10);
            let board = self.committed(Stream::Board);
            let notices = &mut self.world.around.borrow_mut().notices;
            board.iter().for_each(|kept| Arc::make_mut(notices).read(&kept.record()).unwrap());
        }
        let all = [Stream::Clean, Stream::Quarantine].map(|stream| self.committed(stream));
        let told = std::mem::replace(&mut self.told, [all[0].len(), all[1].len()]);
        let outcome = |kept: &Owned| {
            let Some(violations) = kept.headers.headers().last(header::VIOLATIONS) else {
                return "clean".into();
            };
            let violations: serde_json::Value = serde_json::from_slice(violations).unwrap();
            violations[0]["code"].as_str().unwrap_or("duplicate").to_owned()
        };
        all[0][told[0]..].iter().chain(&all[1][told[1]..]).map(outcome).collect()
    }

    fn send(&mut self, topic: Topic, record: Record<'_>) -> String {
        self.world.restart();
        self.produce(topic, record);
        self.wait(Duration::from_millis(300)).join(" ")
    }

    fn event(&mut self, id: u32, at: Time, units: i32) -> String {
        self.event_of("c1", "key", id, at, units)
    }

    fn event_of(&mut self, customer: &str, key: &str, id: u32, at: Time, units: i32) -> String {
        let value = value(id, at, units, customer);
        self.send(INPUT, Record { key: Some(key.as_bytes()), ..Record::of(value.as_bytes()) })
    }

    fn replay(&mut self, topic: Topic, id: u32, proven_at: Option<Time>) -> String {
        let mut headers = HeaderBuffer::default();
        headers.push(b"trace", None);
        headers.push_text(
            header::REPLAY,
            &serde_json::to_string(&Replay { source: source(), proven_at }).unwrap(),
        );
        self.send(
            topic,
            Record { headers: headers.headers(), ..Record::of(value(id, START, 1, "c1").as_bytes()) },
        )
    }

    fn first_period(&mut self) -> Status {
        self.wait(WINDOW * 2);
        let read = |kept: Owned| serde_json::from_slice::<Status>(&kept.value.unwrap()).unwrap();
        self.committed(Stream::Status).into_iter().map(read).rfind(|status| status.start == START).unwrap()
    }
}

fn value(id: u32, at: Time, units: i32, customer: &str) -> String {
    format!(r#"{{"id":{id},"at":"{at}","units":{units},"customer":"{customer}"}}"#)
}

fn source() -> Source {
    "raw:0:7".parse().unwrap()
}

#[test]
fn a_replay_behind_the_horizon_passes_once_and_only_with_a_recent_proof() {
    let mut story = Story::new();
    story.wait(WINDOW * 5);
    let proven_at = Some(story.now());
    assert_eq!(story.replay(REPLAY, 1, None), "too_late");
    assert_eq!(story.replay(REPLAY, 1, proven_at), "clean");
    assert_eq!(story.replay(REPLAY, 1, proven_at), "duplicate");
    story.wait(WINDOW * 3);
    assert_eq!(story.replay(REPLAY, 1, proven_at), "too_late", "its id is forgotten by now");
}

#[test]
fn a_producer_cannot_forge_a_proof() {
    let mut story = Story::new();
    story.wait(WINDOW * 5);
    assert_eq!(story.replay(INPUT, 1, Some(story.now())), "too_late");
}

#[test]
fn a_record_that_waits_delays_only_its_own_key() {
    let mut story = Story::new();
    assert_eq!(story.event_of("nobody", "a", 1, START, 1), "");
    assert_eq!(story.event_of("c1", "b", 2, START, 1), "clean");
    assert_eq!(story.event_of("c1", "a", 3, START, 1), "");
    assert_eq!(story.event_of("c1", "b", 2, START, 1), "duplicate");
    assert_eq!(story.wait(REFERENCE_GRACE), ["clean", "unknown_reference"]);
}

#[test]
fn an_input_that_shrinks_behind_a_waiting_record_is_held() {
    for refilled in [1, 5] {
        let mut story = Story::new();
        assert_eq!(story.event_of("nobody", "a", 1, START, 1), "");
        assert_eq!([2, 3, 4].map(|id| story.event(id, START, 1)), ["clean"; 3]);
        story.world.restart();
        story.world.cluster.borrow_mut().broker.truncate((INPUT, 0), 1);
        for id in 10..10 + refilled {
            story.produce(INPUT, Record::of(value(id, START, 1, "c1").as_bytes()));
        }
        assert_eq!(story.wait(WINDOW * 3), ["unknown_reference"]);
        let position = story
            .committed(Stream::Positions)
            .into_iter()
            .rfind(|kept| kept.key.as_deref() == Some(b"raw:0"));
        let position: Position = stored::decode(&position.unwrap().value.unwrap()).unwrap();
        assert!(position.is_adrift && position.watermark < START + WINDOW, "{position:?}");
    }
}

#[test]
fn nothing_is_published_into_an_ids_log_that_was_created_anew() {
    let mut story = Story::new();
    assert_eq!([1, 2, 3].map(|id| story.event(id, START, 1)), ["clean"; 3]);
    story.world.cluster.borrow_mut().broker.truncate(CLAIMS, 0);
    story.produce(INPUT, Record::of(value(4, START, 1, "c1").as_bytes()));
    assert!(story.wait(Duration::from_millis(300)).is_empty());
}

#[test]
fn a_bad_record_is_resolved_by_an_earlier_one_only_if_they_agree() {
    for (customer, at, standing) in [("c1", 0, "sealed"), ("c2", 0, "withheld"), ("c1", 1, "withheld")] {
        let mut story = Story::new();
        assert_eq!(story.event(1, START, 5), "clean");
        assert_eq!(story.event_of(customer, "key", 1, Time(START.0 + at), -1_000_000), "range");
        assert_eq!(story.first_period().status.name(), standing, "{customer} {at}");
    }
}

#[test]
fn a_flood_of_repeats_does_not_grow_the_ids_log() {
    let mut story = Story::new();
    for _ in 0..3000 {
        story.produce(INPUT, Record::of(value(1, START, 5, "c1").as_bytes()));
    }
    assert_eq!(story.wait(Duration::from_secs(1)).iter().filter(|outcome| *outcome == "clean").count(), 1);
    assert_eq!(story.event(1, START, 5), "duplicate");
    let entries =
        story.committed(Stream::Claims).into_iter().map(|kept| Claim::read(&kept.record()).unwrap().1.len());
    assert_eq!(entries.sum::<usize>(), 1);
}

#[test]
fn ids_expire_while_a_failing_disk_holds_the_input() {
    let mut story = Story::with(&GateOptions { dedupe_memory: 800.into(), ..options() });
    story.world.cluster.borrow_mut().keeps_disk_faults = true;
    story.world.disk().0.lock().changes_left = Some(0);
    let send = |story: &mut Story, ids: std::ops::Range<u32>| {
        for id in ids {
            story.produce(INPUT, Record::of(value(id, story.now(), 1, "c1").as_bytes()));
        }
        story.wait(Duration::from_secs(1)).len()
    };
    assert_eq!([send(&mut story, 0..20), send(&mut story, 20..40)], [20, 20]);
    story.wait(WINDOW / 2);
    assert_eq!(send(&mut story, 40..45), 0);
    assert_eq!(story.wait(WINDOW), ["clean"; 5]);
}

#[test]
fn a_folder_of_another_gate_is_rebuilt() {
    let [mut ours, mut theirs] =
        [(); 2].map(|()| Story::with(&GateOptions { dedupe_memory: 800.into(), ..options() }));
    for id in 0..15 {
        assert_eq!([ours.event(id, START, 1), theirs.event(100 + id, START, 1)], ["clean"; 2]);
    }
    let files = theirs.world.disk().0.lock().files.clone();
    assert!(files.len() > 2);
    ours.world.disk().0.lock().files = files;
    assert_eq!([ours.event(0, START, 1), ours.event(100, START, 1)], ["duplicate", "clean"]);
}

/// Each sample with its partition.
fn version_1(name: &str) -> Vec<(i32, Vec<u8>)> {
    let (_, kept) = golden(name, std::iter::empty());
    let read =
        |(partition, text): (&str, &str)| (partition.parse().unwrap(), BASE64_STANDARD.decode(text).unwrap());
    kept.lines().map(|line| read(line.split_once(' ').unwrap())).collect()
}

/// A gate whose upgrade has left `packs` in the hand-over.
fn upgraded(packs: Vec<(i32, Vec<u8>)>) -> Story {
    let handover = Topic::Own(Stream::Handover);
    let mut story = Story::with(&GateOptions { handover: Some(handover.name()), ..options() });
    let end = packs.len() as i64;
    packs.iter().for_each(|(_, pack)| story.produce(handover, Record::of(pack)));
    story.produce(handover, Record { key: Some(BOOKMARK_KEY), ..Record::default() });
    let mut notices = Notices::default();
    let shards = vec![RetiredShard { unpublished: 0..end, horizon: START - WINDOW }];
    notices.note(Notice::Upgraded(Upgrade { time: START, topic: handover.name(), shards }));
    story.world.around.borrow_mut().notices = notices.into();
    story
}

#[test]
fn the_hand_over_of_version_1_is_published_before_any_input() {
    let mut story = upgraded(version_1("handover.v1.base64"));
    story.produce(INPUT, Record::of(value(3, START, 2, "c1").as_bytes()));
    let mut outcomes = story.wait(Duration::from_secs(1));
    assert_eq!(outcomes.pop().unwrap(), "conflict", "the input's record came second");
    outcomes.sort();
    assert_eq!(outcomes, ["clean", "clean", "clean", "clean", "conflict", "duplicate", "range", "too_large"]);
}

/// This also pins the hashes of ids and fingerprints.
#[test]
fn the_ids_of_version_1_are_recognised() {
    let mut story = upgraded(Vec::new());
    for (_, value) in version_1("ids.v1.base64") {
        let entries = sharded::read_shard(&value).unwrap().1.flat_map(|entry| entry.to_bytes());
        let value = stored::encode(&Claim::PLAIN).into_iter().chain(entries).collect::<Vec<_>>();
        story.produce(CLAIMS.0, Record::of(&value));
    }
    let outcomes = [(1, 5), (2, 1), (3, 2), (6, 1)].map(|(id, units)| story.event(id, START, units));
    assert_eq!(outcomes, ["duplicate", "duplicate", "conflict", "clean"]);
}

#[test]
fn the_positions_of_version_1_open() {
    let read = |(_, value): (i32, Vec<u8>)| stored::decode::<Position>(&value).unwrap();
    let positions = Vec::from_iter(version_1("positions.v1.base64").into_iter().map(read));
    assert_eq!(positions[7], Position { offset: Some(8), watermark: START, ..Position::START });
}

#[test]
fn a_spent_writer_is_replaced_though_it_is_time_to_rest() {
    let mut story = Story::new();
    assert_eq!(story.event(1, START, 5), "clean");
    let cluster = story.world.cluster.clone();
    let epochs = || {
        let producers = &cluster.borrow().broker.producers;
        Vec::from_iter(producers.iter().map(|(name, producer)| (name.clone(), producer.epoch)))
    };
    let spent = epochs();
    cluster.borrow_mut().spent.extend(spent.clone());
    story.world.turn(20_000);
    story.wait(Duration::from_secs(1));
    assert!(epochs().iter().all(|epoch| !spent.contains(epoch)), "{:?}", epochs());
}

#[test]
fn an_id_whose_new_epoch_has_aborted_a_late_write_makes_no_more_claims() {
    let mut story = Story::new();
    assert_eq!(story.event(1, START, 5), "clean");
    let (cluster, now) = (story.world.cluster.clone(), story.now());
    let name = cluster.borrow().last_names["gate.0"].clone();
    let epoch = cluster.borrow().broker.producers[&name].epoch;
    let late = Owned { key: Some(BOOKMARK_KEY.into()), ..Owned::default() };
    cluster.borrow_mut().broker.produce_in_transaction(&name, CLAIMS, late, now);
    cluster.borrow_mut().spent.insert((name, epoch));
    story.wait(Duration::from_millis(300));

    // As that id's second abort, this one would show as committed, and make the record a duplicate of itself.
    cluster.borrow_mut().refusing = Some(Stream::Clean);
    story.produce(INPUT, Record::of(value(2, now, 1, "c1").as_bytes()));
    let mut outcomes = story.wait(Duration::from_millis(300));
    cluster.borrow_mut().refusing = None;
    outcomes.extend(story.wait(Duration::from_secs(10)));
    assert_eq!(outcomes, ["clean"]);
}

#[test]
fn stored_formats_are_unchanged() {
    let mut story = Story::new();
    assert_eq!([(1, 5), (2, -1)].map(|(id, units)| story.event(id, START, units)), ["clean", "range"]);
    assert_eq!(story.event_of("nobody", "key", 3, START, 1), "");
    let stored_in =
        |stream| story.committed(stream).into_iter().map(|kept| BASE64_STANDARD.encode(kept.value.unwrap()));
    for (name, stream) in [("claims.v1.base64", Stream::Claims), ("positions.v2.base64", Stream::Positions)] {
        let (made, kept) = golden(name, stored_in(stream));
        assert_eq!(made, kept);
    }
}

#[test]
fn the_decisions_of_version_1_open() {
    let actions = [
        Action::Dismiss { sources: vec![source()] },
        Action::Replay { sources: vec![source()], corrected: true },
        Action::Release { start: START, approver: "finance".into(), revision: None },
        Action::AcceptGap { lost: source(), resume_at: 9 },
        Action::AdvanceHorizon { to: START },
        Action::Resume { trips: vec![source()], quiet_until: START },
    ];
    let decision = |action| Decision::new("operator", "a reason", START, action);
    let (_, kept) = golden("decisions.v1.jsonl", std::iter::empty());
    let read: Vec<Decision> = kept.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(read, actions.map(decision));
}

#[test]
fn a_contract_keeps_the_digest_that_version_1_stored() {
    let (_, kept) = golden("board.v1.base64", std::iter::empty());
    let stored = stored::decode(&BASE64_STANDARD.decode(kept.lines().nth(1).unwrap()).unwrap());
    assert_eq!(
        stored,
        Ok(Notice::Version { version: "1.0.0".into(), digest: RULEBOOKS[0].versions().newest().digest })
    );
}

#[test]
fn a_tally_lies_between_the_halves_of_a_span_that_tell_of_its_late_records() {
    let mut story = Story::new();
    assert_eq!(story.event(1, START, 5), "clean");
    story.first_period();
    assert_eq!(story.event(2, START, 5), "too_late");
    let (mut is_within, mut late) = (false, None);
    for kept in story.committed(Stream::Tallies) {
        match stored::decode(kept.value.as_ref().unwrap()).unwrap() {
            Entry::Input { spans, .. } => {
                is_within = spans[0].to.is_halfway;
                late = late.or(spans[0].to.late);
            }
            Entry::ReadBack(_) => {}
            Entry::Watermarks(_) => assert!(!is_within),
            entry => assert!(is_within, "{entry:?}"),
        }
    }
    assert_eq!((is_within, late.map(|late| (late.serial, late.times.first))), (false, Some((1, START))));
}

#[test]
fn a_lasting_refusal_uses_few_transactional_ids_and_their_trails_tell_what_was_aborted() {
    let mut story = Story::new();
    assert_eq!(story.event(1, START, 1), "clean");
    let clean = Topic::Own(Stream::Clean).name();
    for (id, stream) in [(2, Stream::Status), (3, Stream::Clean)] {
        story.world.cluster.borrow_mut().refusing = Some(stream);
        story.produce(INPUT, Record::of(value(id, story.now(), 1, "c1").as_bytes()));
        (0..6000).for_each(|_| story.world.turn(100));
        let trails = std::mem::take(&mut story.world.cluster.borrow_mut().trails);
        assert!((30..100).contains(&trails.len()), "{} for {stream:?} in ten minutes", trails.len());
        if stream == Stream::Clean {
            let last = story.world.cluster.borrow().broker.committed(stream).last().unwrap().0;
            let first = trails.iter().find(|trail| !trail.is_aborted(&clean, 0, last)).unwrap();
            assert!(first.is_aborted(&clean, 0, last + 1));
        }
    }
}
