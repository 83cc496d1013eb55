//! Writes replays and dismissals, in transactions that also hold their decisions.
//!
//! Operators and the gate may decide on one record at the same moment, and the decision log settles it. A
//! transaction writes its decision first, and reads the log up to there. If an earlier decision names one of its
//! records, it aborts and goes on without that record. Waits point only to lower offsets, so they cannot deadlock.

use anyhow::{Context as _, Result};
use hashbrown::HashMap;

use super::history::key_of;
use crate::kafka::{Point, Scan, Writer};
use crate::operator::Target;
use crate::operator::decide::log;
use crate::stored::tally::Entry;
use crate::stored::{Action, Decision, Outbox, Stream};
use crate::value::{EventId, Owned, Replay, Source, header};

/// With the longest topic names, a decision about this many records still fits one Kafka record.
pub const SOURCES_PER_DECISION: usize = 3000;
/// One transaction, which a slow client quota must carry within its timeout.
pub const BATCH_BYTES: usize = 1 << 20;

/// What someone else has done with a record meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    Dismissed,
    Replayed,
    Corrected,
}

pub struct Sender<'t> {
    target: &'t Target,
    writer: Writer,
    /// All decisions of one command have the same time, by which the ledger shows them as one.
    pub template: Decision,
    /// Where the decision log is read to.
    position: i64,
    rivals: HashMap<EventId, Rival>,
}

impl<'t> Sender<'t> {
    /// Read the books and the history after this. They then know of every decision that the sender will not see.
    pub fn new(target: &'t Target, writer: Writer, template: Decision) -> Result<Sender<'t>> {
        let topic = target.gate.topic(Stream::Decisions);
        let end = target.cluster.offsets(&[(&topic, 0)], Point::End)?[0];
        // Waits for the transactions that are open.
        Scan::of_ranges(&target.cluster, &topic, [(0, (end - 1).max(0)..end)]).each(|_, _, _| Ok(()))?;
        Ok(Sender { target, writer, template, position: end, rivals: HashMap::new() })
    }

    /// Such a record is left out of all that is sent.
    pub fn rival(&self, source: &Source) -> Option<Rival> {
        if self.rivals.is_empty() { None } else { self.rivals.get(&key_of(source)).copied() }
    }

    /// `decide` makes the decision on the records that are left. `after` goes into the same transaction.
    pub fn commit(
        &mut self,
        mut sources: Vec<Source>,
        decide: impl Fn(Vec<Source>, &Sender<'t>) -> Decision,
        after: impl FnOnce(Vec<Source>, &mut Writer),
    ) -> Result<()> {
        loop {
            sources.retain(|source| self.rival(source).is_none());
            if sources.is_empty() {
                return Ok(());
            }
            let decision = decide(sources.clone(), self);
            let read = self.read_up_to(&decision);
            if read.is_ok() && sources.iter().all(|source| self.rival(source).is_none()) {
                match decision.correction.as_ref().and_then(|note| note.approver.clone()) {
                    Some(approver) => {
                        Entry::Approved { decision, approver: &approver }.send(&mut self.writer)
                    }
                    None => Entry::Decision(decision).send(&mut self.writer),
                }
                after(sources, &mut self.writer);
                return self.writer.finish();
            }
            let aborted = self.writer.abort();
            read?;
            aborted?;
            // The writer's spacer must come after that marker, which is written only after the answer.
            let (topic, own) = (self.target.gate.topic(Stream::Decisions), self.position - 1..self.position);
            Scan::of_ranges(&self.target.cluster, &topic, [(0, own)]).each(|_, _, _| Ok(()))?;
        }
    }

    /// Sends the records as they are.
    pub fn replay(&mut self, replays: Vec<(Replay, Owned)>) -> Result<()> {
        self.replay_as(replays, |sources, sender| Decision {
            action: Action::Replay { sources, corrected: false },
            ..sender.template.clone()
        })
    }

    pub fn replay_as(
        &mut self,
        replays: Vec<(Replay, Owned)>,
        decide: impl Fn(Vec<Source>, &Sender<'t>) -> Decision,
    ) -> Result<()> {
        let sources = replays.iter().map(|(replay, _)| replay.source.clone()).collect();
        self.commit(sources, decide, |kept, writer| {
            let mut kept = kept.iter().peekable();
            for (replay, mut owned) in replays {
                if kept.next_if_eq(&&replay.source).is_some() {
                    let link = serde_json::to_string(&replay).expect("it has only text keys");
                    owned.headers.push_text(header::REPLAY, &link);
                    writer.send(Stream::Replay, Some(0), &owned.record());
                }
            }
        })
    }

    /// Writes the decision to the log, and takes in all that were made before it.
    fn read_up_to(&mut self, decision: &Decision) -> Result<()> {
        log(decision, &mut self.writer)?;
        let written = self.writer.flush()?;
        let own =
            written.get(&(Stream::Decisions, 0)).context("the decision was not written")?.offsets().start;
        let topic = self.target.gate.topic(Stream::Decisions);
        Scan::of_ranges(&self.target.cluster, &topic, [(0, self.position..own)]).each(
            |_, offset, record| {
                let earlier: Decision = serde_json::from_slice(record.value.unwrap_or_default())
                    .with_context(|| format!("{topic}:0:{offset} is not a decision"))?;
                let (sources, rival) = match earlier.action {
                    Action::Dismiss { sources } => (sources, Rival::Dismissed),
                    Action::Replay { sources, corrected: false } => (sources, Rival::Replayed),
                    Action::Replay { sources, corrected: true } => (sources, Rival::Corrected),
                    _ => return Ok(()),
                };
                self.rivals.extend(sources.iter().map(|source| (key_of(source), rival)));
                Ok(())
            },
        )?;
        self.position = own + 1;
        Ok(())
    }
}
