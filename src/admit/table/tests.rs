use std::collections::HashMap;

use super::*;

fn id(number: u32) -> EventId {
    EventId::of(&number.to_le_bytes())
}

#[test]
fn it_agrees_with_a_hash_map_while_entries_expire() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut table, mut model) = (Table::default(), HashMap::new());
    for step in 1..100_000 {
        let now = step / 100 + 1;
        table.forget_before(Time((i64::from(now) - 600) * 1000));
        let id = if step % 997 == 0 { EventId([0; 12]) } else { id(random.u32(..80_000)) };
        let entry = Entry { id, fingerprint: Fingerprint(step), expiry: Expiry(now) };
        let expected = model.insert(id, entry).filter(|old: &Entry| old.expiry >= table.oldest_live);
        table.update(id, |known| {
            assert_eq!(known, expected, "step {step}");
            Some(entry)
        });
        if step % 1000 == 0 {
            table.sweep(0);
        }
    }
}

#[test]
fn a_loaded_log_gives_each_id_its_last_live_entry() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut table, mut model) = (Table::default(), HashMap::new());
    for now in 1..=300 {
        table.forget_before(Time((i64::from(now) - 200) * 1000));
        let entry = |_| Entry {
            id: id(random.u32(..200_000)),
            fingerprint: Fingerprint(random.u32(..)),
            expiry: Expiry(now),
        };
        let entries: Vec<_> = (0..700).map(entry).collect();
        model.extend(entries.iter().map(|entry| (entry.id, *entry)));
        table.load(&Vec::from_iter(entries.iter().map(|entry| entry.to_bytes())));
        if now % 20 == 0 {
            table.sweep(0);
        }
    }
    while table.settle() {}
    assert_eq!(table.bytes(), table.segments.iter().map(Segment::bytes).sum::<usize>());
    for id in (0..200_000).map(id) {
        let expected = model.get(&id).copied().filter(|entry| entry.expiry >= Expiry(100));
        table.update(id, |known| {
            assert_eq!(known, expected);
            None
        });
    }
}

#[test]
fn an_id_that_is_in_the_log_twice_takes_room_once() {
    let entry = |number| Entry { id: id(number), fingerprint: Fingerprint(1), expiry: Expiry(5) };
    let (log, mut table) = (Vec::from_iter((0..60_000).map(|n| entry(n).to_bytes())), Table::default());
    log.chunks(1000).chain(log.chunks(1000)).for_each(|record| table.load(record));
    while table.settle() {}
    assert_eq!(table.len(), log.len());
    assert!(table.bytes() < 27 * log.len(), "{}", table.bytes());
}

#[test]
fn sweeping_gives_the_memory_back() {
    let mut table = Table::default();
    for number in 0..100_000 {
        table.set(Entry { id: id(number), fingerprint: Fingerprint(1), expiry: Expiry(5) });
    }
    assert_eq!(table.len(), 100_000);
    let full = table.bytes();
    table.forget_before(Time(5_999));
    assert!(!table.sweep(0), "an entry lives through its last second");
    table.forget_before(Time(6_000));
    while table.sweep(0) {}
    assert_eq!(table.len(), 0);
    assert!(table.bytes() < full / 100);
}
