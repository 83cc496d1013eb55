//! The ids that one shard remembers, at about 26 bytes each.
//!
//! A general hash table doubles, which wastes up to half its memory and pauses for as long as it takes
//! to move everything. This one is split into segments that each grow by a sixth, at different times.
//! Nothing is ever removed in place: an expired entry counts as absent until its segment is rebuilt.

use serde::{Deserialize, Serialize};

use crate::model::{EventId, Fingerprint, Time};

const SEGMENTS: usize = 64;
/// Slots whose tags are compared at once, as the bytes of one word.
const GROUP: usize = 8;
const MAX_LOAD_PERCENT: usize = 91;
/// Below this many entries a segment doubles, since little memory is at stake.
const SMALL: usize = 512;
const LOW_BITS: u64 = u64::from_le_bytes([0x01; GROUP]);
const HIGH_BITS: u64 = u64::from_le_bytes([0x80; GROUP]);

/// The last second in which an entry must be remembered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Expiry(pub u32);

impl Expiry {
    /// Earlier than [`Expiry::of`] any time.
    pub const GONE: Expiry = Expiry(0);

    pub fn of(time: Time) -> Expiry {
        Expiry((time.0 / 1000).clamp(1, u32::MAX.into()) as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: EventId,
    pub fingerprint: Fingerprint,
    pub expiry: Expiry,
}

impl Entry {
    pub const BYTES: usize = 20;

    pub fn absent(id: EventId) -> Entry {
        Entry { id, fingerprint: Fingerprint::NONE, expiry: Expiry::GONE }
    }

    pub fn to_bytes(self) -> [u8; Entry::BYTES] {
        let mut bytes = [0; Entry::BYTES];
        bytes[..12].copy_from_slice(&self.id.0);
        bytes[12..16].copy_from_slice(&self.fingerprint.0.to_le_bytes());
        bytes[16..].copy_from_slice(&self.expiry.0.to_le_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8; Entry::BYTES]) -> Entry {
        let [id @ .., f0, f1, f2, f3, e0, e1, e2, e3] = *bytes;
        Entry {
            id: EventId(id),
            fingerprint: Fingerprint(u32::from_le_bytes([f0, f1, f2, f3])),
            expiry: Expiry(u32::from_le_bytes([e0, e1, e2, e3])),
        }
    }
}

/// An id is a hash already, so its own bytes place it. Its last four bytes have chosen the shard.
struct Place {
    segment: usize,
    position: u32,
    /// Never zero, which marks an empty slot.
    tag: u8,
}

impl Place {
    fn of(id: EventId) -> Place {
        let [a, b, c, d, segment, tag, ..] = id.0;
        Place {
            segment: usize::from(segment) % SEGMENTS,
            position: u32::from_le_bytes([a, b, c, d]),
            tag: tag.max(1),
        }
    }
}

#[derive(Default)]
struct Segment {
    tags: Vec<u64>,
    slots: Vec<[u8; Entry::BYTES]>,
    len: usize,
    /// No entry expires before this.
    earliest: Expiry,
    /// Restored entries that have no slot yet, oldest first.
    loaded: Vec<[u8; Entry::BYTES]>,
}

/// The high bit of each zero byte, and possibly of bytes above the lowest such.
fn zero_bytes(word: u64) -> u64 {
    word.wrapping_sub(LOW_BITS) & !word & HIGH_BITS
}

fn slot_at(group: usize, high_bits: u64) -> usize {
    group * GROUP + high_bits.trailing_zeros() as usize / 8
}

impl Segment {
    fn with_slots(slots: usize) -> Segment {
        let groups = slots.div_ceil(GROUP);
        Segment {
            tags: vec![0; groups],
            slots: vec![[0; Entry::BYTES]; groups * GROUP],
            len: 0,
            earliest: Expiry(u32::MAX),
            loaded: Vec::new(),
        }
    }

    fn bytes(&self) -> usize {
        self.slots.len() * (Entry::BYTES + 1) + self.loaded.len() * Entry::BYTES
    }

    fn is_full(&self) -> bool {
        (self.len + 1) * 100 > self.slots.len() * MAX_LOAD_PERCENT
    }

    fn home(&self, place: &Place) -> usize {
        ((u64::from(place.position) * self.tags.len() as u64) >> 32) as usize
    }

    fn after(&self, group: usize) -> usize {
        if group + 1 == self.tags.len() { 0 } else { group + 1 }
    }

    /// The slot that holds `id`, or else the empty one where it belongs. The segment is never full.
    fn find(&self, id: EventId, place: &Place) -> Result<usize, usize> {
        let mut group = self.home(place);
        loop {
            let tags = self.tags[group];
            let mut candidates = zero_bytes(tags ^ (LOW_BITS * u64::from(place.tag)));
            let empty = zero_bytes(tags);
            while candidates != 0 {
                let slot = slot_at(group, candidates);
                if self.slots[slot][..12] == id.0 && self.is_occupied(slot) {
                    return Ok(slot);
                }
                candidates &= candidates - 1;
            }
            if empty != 0 {
                return Err(slot_at(group, empty));
            }
            group = self.after(group);
        }
    }

    fn is_occupied(&self, slot: usize) -> bool {
        self.tags[slot / GROUP].to_le_bytes()[slot % GROUP] != 0
    }

    fn occupy(&mut self, slot: usize, place: &Place) {
        self.tags[slot / GROUP] |= u64::from(place.tag) << (slot % GROUP * 8);
        self.len += 1;
    }

    fn write(&mut self, slot: usize, entry: Entry) {
        self.slots[slot] = entry.to_bytes();
        self.earliest = self.earliest.min(entry.expiry);
    }

    /// `found` is what [`Segment::find`] has said.
    fn put(&mut self, found: Result<usize, usize>, place: &Place, entry: Entry) {
        let slot = found.unwrap_or_else(|empty| {
            self.occupy(empty, place);
            empty
        });
        self.write(slot, entry);
    }

    /// An empty slot is all zeros, so it has expired too.
    fn live(&self, oldest_live: Expiry) -> impl Iterator<Item = Entry> {
        self.slots.iter().map(Entry::from_bytes).filter(move |entry| entry.expiry >= oldest_live)
    }

    fn rebuilt(&self, index: usize, oldest_live: Expiry) -> Segment {
        // Each segment starts at its own load, so that they do not all fill up together. A restored one
        // starts fuller, as it must fit the memory in which the running ones were at all stages of growth.
        let load_per_mille = index + if self.loaded.is_empty() { 765 } else { 825 };
        let fresh = self.moved(load_per_mille, oldest_live);
        // Loaded entries that replaced others were given room that they did not take.
        let is_too_large =
            !self.loaded.is_empty() && fresh.len >= SMALL && fresh.len * 1000 < fresh.slots.len() * 800;
        if is_too_large { fresh.moved(load_per_mille, oldest_live) } else { fresh }
    }

    fn moved(&self, load_per_mille: usize, oldest_live: Expiry) -> Segment {
        let live = if self.earliest >= oldest_live { self.len } else { self.live(oldest_live).count() };
        let count = live + self.loaded.len();
        let load_per_mille = if count < SMALL { 450 } else { load_per_mille };
        let mut fresh = Segment::with_slots(count * 1000 / load_per_mille + 2);
        for entry in self.live(oldest_live) {
            let place = Place::of(entry.id);
            let mut group = fresh.home(&place);
            while zero_bytes(fresh.tags[group]) == 0 {
                group = fresh.after(group);
            }
            let slot = slot_at(group, zero_bytes(fresh.tags[group]));
            fresh.occupy(slot, &place);
            fresh.write(slot, entry);
        }
        for entry in self.loaded.iter().map(Entry::from_bytes) {
            let place = Place::of(entry.id);
            fresh.put(fresh.find(entry.id, &place), &place, entry);
        }
        fresh
    }
}

pub struct Table {
    segments: Vec<Segment>,
    oldest_live: Expiry,
    bytes: usize,
    next_turn: usize,
}

impl Default for Table {
    fn default() -> Table {
        Table {
            segments: (0..SEGMENTS).map(|_| Segment::default()).collect(),
            oldest_live: Expiry::of(Time::MIN),
            bytes: 0,
            next_turn: 0,
        }
    }
}

impl Table {
    /// Counts expired entries until their segment is rebuilt.
    pub fn len(&self) -> usize {
        self.segments.iter().map(|segment| segment.len + segment.loaded.len()).sum()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// There is no way back from this, so `horizon` must be one that is already stored.
    pub fn forget_before(&mut self, horizon: Time) {
        self.oldest_live = self.oldest_live.max(Expiry::of(horizon));
    }

    /// Shows `change` the live entry for `id`, if any, and stores what it returns.
    pub fn update(&mut self, id: EventId, change: impl FnOnce(Option<Entry>) -> Option<Entry>) {
        let place = Place::of(id);
        assert!(self.segments[place.segment].loaded.is_empty(), "a restore ends before the first update");
        if self.segments[place.segment].is_full() {
            self.rebuild(place.segment);
        }
        let segment = &mut self.segments[place.segment];
        let found = segment.find(id, &place);
        let known = found.ok().map(|slot| Entry::from_bytes(&segment.slots[slot]));
        let Some(entry) = change(known.filter(|entry| entry.expiry >= self.oldest_live)) else { return };
        segment.put(found, &place, entry);
    }

    /// Brings the places of `ids` into the cache. These reads overlap, as those of updates cannot.
    pub fn warm_up(&self, ids: impl Iterator<Item = EventId>) {
        let touch = |id| {
            let place = Place::of(id);
            let segment = &self.segments[place.segment];
            let group = segment.home(&place);
            let last_slot = segment.slots.get(group * GROUP + GROUP - 1).map_or(0, |slot| slot[0]);
            segment.tags.get(group).map_or(0, |tags| *tags) ^ u64::from(last_slot)
        };
        std::hint::black_box(ids.map(touch).fold(0, |all, one| all ^ one));
    }

    pub fn set(&mut self, entry: Entry) {
        self.update(entry.id, |_| Some(entry));
    }

    /// Takes stored entries, in the order in which they were written. [`Table::settle`] must follow.
    ///
    /// They wait in their segments and join in bulk, which spares each a cache miss and most moves.
    pub fn load(&mut self, entries: &[[u8; Entry::BYTES]]) {
        for bytes in entries {
            let entry = Entry::from_bytes(bytes);
            if entry.expiry >= self.oldest_live {
                self.segments[Place::of(entry.id).segment].loaded.push(*bytes);
                self.bytes += Entry::BYTES;
            }
        }
        self.rebuild_next(|segment| segment.loaded.len() > SMALL.max(segment.len / 4));
    }

    /// Puts one segment's loaded entries in their places. Returns false once none was left.
    pub fn settle(&mut self) -> bool {
        self.rebuild_next(|segment| !segment.loaded.is_empty())
    }

    /// Rebuilds the next segment that has an entry more than `slack` seconds out of date, if there is one.
    pub fn sweep(&mut self, slack: u32) -> bool {
        let stale = Expiry(self.oldest_live.0.saturating_sub(slack));
        self.rebuild_next(|segment| segment.len > 0 && segment.earliest < stale)
    }

    fn rebuild_next(&mut self, is_due: impl Fn(&Segment) -> bool) -> bool {
        let mut turns = (0..SEGMENTS).map(|step| (self.next_turn + step) % SEGMENTS);
        let Some(index) = turns.find(|&index| is_due(&self.segments[index])) else { return false };
        self.rebuild(index);
        self.next_turn = index + 1;
        true
    }

    fn rebuild(&mut self, index: usize) {
        let fresh = self.segments[index].rebuilt(index, self.oldest_live);
        self.bytes = self.bytes - self.segments[index].bytes() + fresh.bytes();
        self.segments[index] = fresh;
    }
}

#[cfg(test)]
mod tests;
