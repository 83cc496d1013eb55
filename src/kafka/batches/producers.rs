//! Tells who wrote a transactional batch, and which producer id a client has. librdkafka keeps both to itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;

use super::Header;

const NONE: i64 = -1;

/// Held for the length of a search.
static SEARCH: Mutex<()> = Mutex::new(());
static WANTED_OFFSET: AtomicI64 = AtomicI64::new(NONE);
static SEEN: Mutex<BTreeSet<i64>> = Mutex::new(BTreeSet::new());
/// By the address of their clients.
static OWN_IDS: Mutex<BTreeMap<usize, i64>> = Mutex::new(BTreeMap::new());

pub fn own_producer_id(client: usize) -> Option<i64> {
    OWN_IDS.lock().get(&client).copied()
}

pub(super) fn note_own(client: usize, producer_id: i64) {
    OWN_IDS.lock().insert(client, producer_id);
}

pub fn forget_client(client: usize) {
    OWN_IDS.lock().remove(&client);
}

/// The producer id of the batch that begins at `offset`. `fetch` must read it, with its checksum checked, and
/// return whether it has.
pub fn producer_of(offset: i64, fetch: impl FnOnce() -> bool) -> Option<i64> {
    let _search = SEARCH.lock();
    SEEN.lock().clear();
    WANTED_OFFSET.store(offset, Ordering::SeqCst);
    let is_fetched = fetch();
    WANTED_OFFSET.store(NONE, Ordering::SeqCst);
    // A header names no partition, so another reader may have added a batch that has the same offset.
    let seen = SEEN.lock();
    seen.first().copied().filter(|_| is_fetched && seen.len() == 1)
}

pub(super) fn is_searching() -> bool {
    WANTED_OFFSET.load(Ordering::SeqCst) != NONE
}

pub(super) fn note(header: &Header) {
    if header.is_transactional() && header.base_offset() == WANTED_OFFSET.load(Ordering::SeqCst) {
        SEEN.lock().insert(header.producer_id());
    }
}
