//! The ledger as the transactional loop drives it.

use std::ops::Range;
use std::time::Duration;

use super::status::Party;
use super::store::{Silence, Snapshot, Stored, send_cursor, send_snapshot};
use crate::contract::Terms;
use crate::model::notices::REPORT_KEY;
use crate::model::stage::{Lane, Outbox, Recovery, Stage, Stream, Trim, Written};
use crate::model::stored::{self, Unreadable};
use crate::model::{Hold, HoldReason, Record, Time};

/// The least time between reports, with news and without.
const REPORT_SPACING: Duration = Duration::from_secs(1);
const IDLE_REPORT_SPACING: Duration = Duration::from_secs(10);
const MIN_SNAPSHOT_SPACING: Duration = Duration::from_secs(30);
const MAX_SNAPSHOT_SPACING: Duration = Duration::from_secs(3600);
/// A snapshot waits for this many times its size in entries, so its cost per entry is constant.
const ENTRY_BYTES_PER_SNAPSHOT_BYTE: usize = 4;
/// What reading an entry costs beside its bytes.
const ENTRY_OVERHEAD: usize = 256;
const MIN_SNAPSHOT_BYTES: usize = 64 * 1024;

pub struct Ledger {
    terms: Terms,
    party: Party,
    lane: Option<Assignment>,
}

#[derive(Default)]
struct Assignment {
    stored: Stored,
    is_restored: bool,
    /// The books have the ledger's terms.
    has_terms: bool,
    /// The books have changed in a way that no entry records.
    needs_snapshot: bool,
    entry_bytes_since_snapshot: usize,
    /// The open transaction holds a snapshot, which follows one at this position.
    superseded: Option<i64>,
    has_news: bool,
    reported: Option<Time>,
}

impl Ledger {
    pub fn new(terms: Terms, party: Party) -> Ledger {
        Ledger { terms, party, lane: None }
    }

    /// Objectives keep their history unless their name, kind, field or window changes.
    pub fn set_terms(&mut self, terms: Terms, party: Party) {
        (self.terms, self.party) = (terms, party);
        self.lane.iter_mut().for_each(|lane| lane.has_terms = false);
    }
}

impl Assignment {
    fn is_replaying(&self) -> bool {
        self.stored.books.position < self.stored.cursor
    }

    /// Old entries are read again under the terms that first judged them, so new terms wait for that.
    fn adopt(&mut self, terms: &Terms, party: &Party, now: Time) -> Result<(), Hold> {
        if self.has_terms || self.is_replaying() {
            return Ok(());
        }
        let books = &mut self.stored.books;
        if !books.can_adopt(terms) {
            let detail = "the period's length, time zone or `per` differs from that of the books; \
                          put it back, or use a new gate";
            return Err(Hold::new(HoldReason::StoredState, detail));
        }
        if !books.has_adopted(terms, party) || self.stored.snapshot.is_none() {
            books.adopt(terms.clone(), party.clone(), now);
            self.needs_snapshot = true;
        }
        (self.has_terms, self.has_news) = (true, true);
        Ok(())
    }

    fn is_report_due(&self, now: Time) -> bool {
        let spacing = if self.has_news { REPORT_SPACING } else { IDLE_REPORT_SPACING };
        self.reported.is_none_or(|reported| !(reported..reported + spacing).contains(&now))
    }

    fn is_snapshot_due(&self, last: Snapshot, now: Time) -> bool {
        let paid_for = last.bytes.max(MIN_SNAPSHOT_BYTES) * ENTRY_BYTES_PER_SNAPSHOT_BYTE;
        let spacing = if self.entry_bytes_since_snapshot < paid_for {
            MAX_SNAPSHOT_SPACING
        } else {
            MIN_SNAPSHOT_SPACING
        };
        now.since(last.taken) >= spacing
    }
}

impl Stage for Ledger {
    type Counts = ();

    fn state_of(&self, _: Lane) -> (Stream, i32) {
        (Stream::Books, 0)
    }

    fn assign(&mut self, _: Lane) {
        self.lane = Some(Assignment::default());
    }

    fn restore(&mut self, _: Lane, _: i64, record: &Record<'_>) -> Result<(), Unreadable> {
        self.lane.as_mut().map_or(Ok(()), |lane| lane.stored.read(record))
    }

    /// Empty books need every entry, whatever the group's offset says.
    fn restored(&mut self, _: Lane) -> Option<i64> {
        let lane = self.lane.as_mut()?;
        lane.is_restored = true;
        Some(lane.stored.books.position)
    }

    fn revoke(&mut self, _: Lane) {
        self.lane = None;
    }

    fn accept(
        &mut self,
        _: Lane,
        offset: i64,
        record: &Record<'_>,
        now: Time,
        out: &mut impl Outbox,
    ) -> Result<(), Hold> {
        let Some(lane) = &mut self.lane else { return Err(Hold::new(HoldReason::Restore, "no books")) };
        lane.adopt(&self.terms, &self.party, now)?;
        let entry = stored::decode(record.value.unwrap_or_default()).map_err(|cause| {
            Hold::new(HoldReason::StoredState, format!("the tally at offset {offset} is unreadable: {cause}"))
        })?;
        lane.entry_bytes_since_snapshot += record.size() + ENTRY_OVERHEAD;
        lane.has_news |= if offset < lane.stored.cursor {
            lane.stored.books.apply(offset, entry, &mut Silence)
        } else {
            lane.stored.books.apply(offset, entry, out)
        };
        Ok(())
    }

    fn gap(&mut self, _: Lane, extent: Range<i64>, _: &mut impl Outbox) -> Result<i64, Hold> {
        let position = self.lane.as_ref().map_or(0, |lane| lane.stored.books.position);
        let detail = format!("the books are at offset {position}, but the tallies hold only {extent:?}");
        Err(Hold::new(HoldReason::StoredState, detail))
    }

    fn tick(&mut self, now: Time, _: &mut impl Outbox) -> bool {
        let Some(lane) = self.lane.as_mut().filter(|lane| lane.is_restored) else { return false };
        lane.adopt(&self.terms, &self.party, now).is_ok()
            && lane.has_terms
            && (lane.needs_snapshot || lane.is_report_due(now))
    }

    fn seal(&mut self, _: &Written, now: Time, out: &mut impl Outbox) {
        let Some(lane) = self.lane.as_mut().filter(|lane| lane.is_restored && !lane.is_replaying()) else {
            return;
        };
        let position = lane.stored.books.position;
        if lane.needs_snapshot || lane.stored.snapshot.is_some_and(|last| lane.is_snapshot_due(last, now)) {
            let last = lane.stored.snapshot.replace(send_snapshot(&lane.stored.books, now, out));
            lane.superseded = last.map(|last| last.position);
            (lane.needs_snapshot, lane.entry_bytes_since_snapshot) = (false, 0);
        } else if position > lane.stored.cursor {
            send_cursor(position, out);
        }
        lane.stored.cursor = position;
        if lane.has_terms && lane.is_report_due(now) {
            let report = lane.stored.books.report(now).encode();
            out.send(Stream::Board, Some(0), &Record { key: Some(REPORT_KEY), ..Record::of(&report) });
            (lane.has_news, lane.reported) = (false, Some(now));
        }
    }

    /// The tallies are kept from the snapshot before the last, for commands that have just read that one.
    fn committed(&mut self, written: &Written, trims: &mut Vec<Trim>) {
        let Some(superseded) = self.lane.as_mut().and_then(|lane| lane.superseded.take()) else { return };
        if let Some(pages) = written.get(&(Stream::Books, 0)) {
            trims.push(Trim { stream: Stream::Books, partition: 0, before: pages.start });
            trims.push(Trim { stream: Stream::Tallies, partition: 0, before: superseded });
        }
    }

    fn aborted(&mut self) -> Recovery {
        Recovery::Restore
    }
}
