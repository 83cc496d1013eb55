//! Decides whether a valid record is new, and can take its decisions back until they are committed.

use super::table::{Entry, Expiry, Table};
use crate::model::{Code, EventId, Fingerprint, Time, Verdict, Violation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The record now owns its id. `awaited` says that a quarantined record had the same one.
    New {
        awaited: bool,
    },
    Duplicate,
    Conflict,
    TooLate {
        horizon: Time,
    },
}

impl Admission {
    pub fn verdict(self) -> Verdict {
        match self {
            Admission::New { .. } => Verdict::Clean,
            Admission::Duplicate => Verdict::Duplicate,
            Admission::Conflict | Admission::TooLate { .. } => Verdict::Quarantine,
        }
    }

    pub fn violation(self) -> Option<Violation> {
        let (code, rule, message) = match self {
            Admission::New { .. } | Admission::Duplicate => return None,
            Admission::Conflict => (
                Code::Conflict,
                "identity.unique",
                "a record with this id and other values has passed".into(),
            ),
            Admission::TooLate { horizon } => (
                Code::TooLate,
                "identity.dedupeWindow",
                format!("ids from before {horizon} are forgotten, so this event cannot be proved new"),
            ),
        };
        Some(Violation::of_record(code, rule, message))
    }
}

/// A valid record that asks for its id.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub id: EventId,
    pub fingerprint: Fingerprint,
    pub event_time: Option<Time>,
    /// Had the id passed before, it would be remembered until this time at least. That is the event
    /// time, unless a replay brings a proof.
    pub provable_until: Time,
}

impl Claim {
    /// Without an event time nothing is late: repeats are caught for one window after the first.
    pub fn new(id: EventId, fingerprint: Fingerprint, event_time: Option<Time>) -> Claim {
        Claim { id, fingerprint, event_time, provable_until: event_time.unwrap_or(Time::MAX) }
    }
}

#[derive(Default)]
pub struct Dedupe {
    table: Table,
    /// Entries written since the last commit, in their stored form.
    changes: Vec<[u8; Entry::BYTES]>,
    /// What each of them replaced.
    replaced: Vec<Entry>,
}

impl Dedupe {
    pub fn admit(&mut self, claim: Claim, horizon: Time, now: Time) -> Admission {
        let mut admission = Admission::TooLate { horizon };
        self.change(claim.id, |known| match known {
            Some(first) if first.fingerprint != Fingerprint::NONE => {
                let conflict = first.fingerprint.conflicts_with(claim.fingerprint);
                admission = if conflict { Admission::Conflict } else { Admission::Duplicate };
                None
            }
            _ if claim.provable_until < horizon => None,
            _ => {
                admission = Admission::New { awaited: known.is_some() };
                let expiry = Expiry::of(claim.event_time.map_or(now, |time| time.max(now)));
                Some(Entry { id: claim.id, fingerprint: claim.fingerprint, expiry })
            }
        });
        admission
    }

    /// Notes the id of a rejected record, without claiming it, so that its correction is recognised.
    /// Returns whether a record with this id has passed already.
    pub fn await_correction(&mut self, id: EventId, now: Time) -> bool {
        let mut passed = false;
        self.change(id, |known| {
            passed = known.is_some_and(|entry| entry.fingerprint != Fingerprint::NONE);
            (!passed).then(|| Entry { id, fingerprint: Fingerprint::NONE, expiry: Expiry::of(now) })
        });
        passed
    }

    fn change(&mut self, id: EventId, decide: impl FnOnce(Option<Entry>) -> Option<Entry>) {
        self.table.update(id, |known| {
            let entry = decide(known)?;
            self.changes.push(entry.to_bytes());
            self.replaced.push(known.unwrap_or(Entry::absent(id)));
            Some(entry)
        });
    }

    pub(super) fn changes(&self) -> &[[u8; Entry::BYTES]] {
        &self.changes
    }

    pub fn commit(&mut self) {
        self.changes.clear();
        self.replaced.clear();
    }

    pub(super) fn undo(&mut self) {
        self.changes.clear();
        for entry in self.replaced.drain(..).rev() {
            self.table.set(entry);
        }
    }

    pub(super) fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn table_mut(&mut self) -> &mut Table {
        &mut self.table
    }
}
