//! Keeps a worker in a writer whose epoch and transactional id are safe to use.
//!
//! A broker that catches up can show a producer's aborted records as committed, if that producer has aborted before
//! and no other has written since. So an id that may have aborted publishes nothing more.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::follower::Follower;
use super::{Clients, Failure, Host, Worker, Writer};
use crate::stage::Stage;
use crate::stored::{Stream, Written};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renaming {
    /// To a name that no producer has had.
    Fresh,
    /// To a retired one, since only its next marker can end a transaction that hangs.
    Recall,
}

/// What a name has left in the brokers' logs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trail {
    pub producer_id: i64,
    /// By topic and partition, where its committed records end. `None` if the outcome of some is not known.
    pub committed: Option<Vec<(String, i32, i64)>>,
}

impl Trail {
    /// Adds what it has done after a recall.
    pub fn extend(&mut self, later: Trail) {
        let both = self.committed.take().zip(later.committed);
        self.committed = both.map(|(mut ends, later)| {
            ends.retain(|(topic, partition, _)| {
                !later.iter().any(|(of, at, _)| (of, at) == (topic, partition))
            });
            [ends, later].concat()
        });
    }

    /// Of a transaction of this producer that begins there.
    pub fn is_aborted(&self, topic: &str, partition: i32, offset: i64) -> bool {
        let covers = |(of, at, end): &(String, i32, i64)| of == topic && *at == partition && offset < *end;
        self.committed.as_ref().is_some_and(|ends| !ends.iter().any(covers))
    }
}

/// Completes a worker's transactional ids.
pub trait ProducerNames {
    /// The last name of the worker that this one replaces, if that is known. Asked once, before the others.
    fn inherited(&mut self) -> Option<String>;

    /// What is called for although nothing was aborted.
    fn due(&mut self) -> Option<Renaming>;

    /// Retires the present name, and returns the next.
    fn rename(&mut self, renaming: Renaming, trail: Option<Trail>) -> String;
}

pub struct Producer {
    name: String,
    pub may_have_aborted: bool,
    pub commits: u64,
    /// See [`Trail::committed`].
    committed: Option<BTreeMap<(Stream, i32), i64>>,
}

impl Producer {
    /// An inherited name is taken only to end what it has left open, which would otherwise last until its timeout.
    pub fn new(names: &mut dyn ProducerNames) -> Producer {
        match names.inherited() {
            Some(name) => Producer { name, may_have_aborted: true, commits: 0, committed: None },
            None => Producer::named(names.rename(Renaming::Fresh, None)),
        }
    }

    fn named(name: String) -> Producer {
        Producer { name, may_have_aborted: false, commits: 0, committed: Some(BTreeMap::new()) }
    }

    pub fn note_commit(&mut self, written: &Written) {
        self.commits += 1;
        if let Some(committed) = &mut self.committed {
            committed.extend(written.iter().map(|(place, placed)| (*place, placed.offsets().end)));
        }
    }

    pub fn note_unknown_outcome(&mut self) {
        self.committed = None;
    }
}

impl<S: Stage, H: Host<S>, C: Clients> Worker<S, H, C> {
    /// Replaces a writer that is spent, or was made for another batch size.
    pub(super) fn renew_epoch(&mut self) -> Result<(), Failure> {
        let batch_bytes = self.host.batch_bytes();
        if self.writer.as_ref().is_some_and(|(writer, _)| writer.is_spent()) {
            tracing::info!("a request may still be on its way, so the producer takes a new epoch");
        }
        if self.writer.take_if(|(writer, made_for)| writer.is_spent() || *made_for != batch_bytes).is_some() {
            // The new epoch aborts whatever a late request of the former one has begun.
            self.producer.may_have_aborted = true;
        }
        if self.writer.is_none() {
            self.make_writer()?;
            // Until now, a late write of the former epoch could still land.
            self.follower.iter_mut().for_each(Follower::await_end);
        }
        Ok(())
    }

    /// Not before the last claim is settled, as only its own producer can repeat its marker.
    pub(super) fn renew_name(&mut self) -> Result<(), Failure> {
        if !self.may_claim() {
            return Ok(());
        }
        let names = self.host.names();
        let due = if self.producer.may_have_aborted { Some(Renaming::Fresh) } else { names.due() };
        let Some(renaming) = due else { return Ok(()) };
        let named = |(&(stream, partition), &end)| (self.clients.topic(stream), partition, end);
        let committed = self.producer.committed.as_ref().map(|ends| ends.iter().map(named).collect());
        let producer_id = self.writer.as_ref().and_then(|(writer, _)| writer.producer_id());
        let trail = producer_id.map(|producer_id| Trail { producer_id, committed });
        self.producer = Producer::named(names.rename(renaming, trail));
        (self.writer, self.last_ending) = (None, None);
        self.make_writer()
    }

    fn make_writer(&mut self) -> Result<(), Failure> {
        let batch_bytes = self.host.batch_bytes();
        let mut writer = self.clients.writer(&self.producer.name, batch_bytes)?;
        writer.init()?;
        self.writer = Some((writer, batch_bytes));
        Ok(())
    }
}
