//! What each part of a gate waits for, and since when.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::monitoring::metrics::Holding;
use crate::value::{Hold, HoldReason, Time};

/// Shorter holds, such as the first fetch of a schema, are routine.
const LOG_AFTER: Duration = Duration::from_secs(2);
const LOG_AGAIN_AFTER: Duration = Duration::from_secs(60);
/// The part that stands for whoever reads the gate's topics. The gate itself may go on meanwhile.
pub const READERS: &str = "readers";

struct LoggedHold {
    holding: Holding,
    logged: Option<Time>,
}

#[derive(Default)]
pub struct Holds(Mutex<BTreeMap<String, BTreeMap<HoldReason, LoggedHold>>>);

impl Holds {
    /// Replaces the holds of `part`. Of several with one reason, the first stands for all.
    pub fn set(&self, part: &str, holds: impl IntoIterator<Item = Hold>) {
        let (now, mut parts) = (Time::now(), self.0.lock());
        let mut before = parts.remove(part).unwrap_or_default();
        let mut after = BTreeMap::new();
        for hold in holds {
            after.entry(hold.reason).or_insert_with(|| {
                let known = before.remove(&hold.reason);
                let (since, mut logged) =
                    known.map_or((now, None), |entry| (entry.holding.since, entry.logged));
                if now >= logged.map_or(since + LOG_AFTER, |logged| logged + LOG_AGAIN_AFTER) {
                    tracing::warn!(part, reason = hold.reason.name(), detail = hold.detail, "holding");
                    logged = Some(now);
                }
                LoggedHold { holding: Holding { hold, since }, logged }
            });
        }
        for (reason, entry) in before.into_iter().filter(|(_, entry)| entry.logged.is_some()) {
            let seconds = now.since(entry.holding.since).as_secs();
            tracing::info!(part, reason = reason.name(), seconds, "no longer holding");
        }
        if !after.is_empty() {
            parts.insert(part.to_owned(), after);
        }
    }

    /// Holds `part` if `outcome` is an error, and releases it if not.
    pub fn settle<T>(&self, part: &str, reason: HoldReason, outcome: anyhow::Result<T>) -> Option<T> {
        self.set(part, outcome.as_ref().err().map(|error| Hold::new(reason, format!("{error:#}"))));
        outcome.ok()
    }

    pub fn retain(&self, keeps: impl Fn(HoldReason) -> bool) {
        for holds in self.0.lock().values_mut() {
            holds.retain(|reason, _| keeps(*reason));
        }
    }

    pub fn all(&self) -> Vec<Holding> {
        self.0.lock().values().flat_map(BTreeMap::values).map(|entry| entry.holding.clone()).collect()
    }

    /// All but those of the [`READERS`].
    pub fn own(&self) -> Vec<Holding> {
        let parts = self.0.lock();
        let own = parts.iter().filter(|(part, _)| *part != READERS);
        own.flat_map(|(_, holds)| holds.values()).map(|entry| entry.holding.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_holds_up_the_readers_is_shown_but_is_not_the_gates_own() {
        let holds = Holds::default();
        holds.set(READERS, [Hold::new(HoldReason::OpenTransaction, "")]);
        holds.set("gate", [Hold::new(HoldReason::Registry, "")]);
        let reasons = |held: Vec<Holding>| Vec::from_iter(held.iter().map(|holding| holding.hold.reason));
        assert_eq!(reasons(holds.all()), [HoldReason::Registry, HoldReason::OpenTransaction]);
        assert_eq!(reasons(holds.own()), [HoldReason::Registry]);
    }
}
