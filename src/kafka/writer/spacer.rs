//! Makes a transactional id safe to use after it may have aborted, for the commands that must share one.
//!
//! A broker that catches up can show a producer's aborted records as committed, if that producer has aborted before
//! and no other has written since. So another writes first: a copy of the first record, which it aborts. Workers
//! change their ids instead, as a consumer that ignores transactions would see such copies in the outputs.

use std::collections::BTreeSet;

use super::{Writer, unique_name};
use crate::kafka::connection::Connection;
use crate::settings::GateSettings;
use crate::stored::{Outbox, Stream};
use crate::value::Record;

pub struct Spacer {
    connection: Connection,
    gate: GateSettings,
    is_needed: bool,
    /// It aborts once in each of these, which have one partition.
    spaced: BTreeSet<Stream>,
    writer: Option<Box<Writer>>,
}

impl Spacer {
    pub fn new(connection: &Connection, gate: &GateSettings, is_needed: bool) -> Spacer {
        let (connection, gate) = (connection.clone(), gate.clone());
        Spacer { connection, gate, is_needed, spaced: BTreeSet::new(), writer: None }
    }

    pub fn note_abort(&mut self) {
        (self.is_needed, self.writer) = (true, None);
        self.spaced.clear();
    }

    pub fn precede(&mut self, stream: Stream, record: &Record<'_>) -> anyhow::Result<()> {
        // Only version 0.1 reads what is written to a retired topic, and it has stopped.
        if !self.is_needed || stream.is_retired() || !self.spaced.insert(stream) {
            return Ok(());
        }
        let mut writer = match self.writer.take().filter(|writer| !writer.is_spent()) {
            Some(writer) => writer,
            None => Box::new(Writer::initialised(&self.connection, &self.gate, &unique_name("spacer"))?),
        };
        writer.send(stream, Some(0), record);
        let written = writer.flush();
        let aborted = writer.abort();
        written.and(aborted)?;
        self.writer = Some(writer);
        Ok(())
    }
}
