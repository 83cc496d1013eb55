//! A worker's transactional producer, which has no client while its worker has nothing to write.

use std::sync::Arc;
use std::time::Duration;

use super::member::Generation;
use super::writer::Writer;
use crate::stored::{Outbox, Stream, Written};
use crate::value::Record;
use crate::worker;
use crate::worker::Failure;

/// Before a call that may yet succeed is made again.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

pub struct OnDemand {
    make: Box<dyn Fn() -> Result<Writer, Failure>>,
    /// `None` while it rests. One that could not be made fails the transaction that needed it.
    writer: Option<Result<Writer, Failure>>,
    producer_id: Option<i64>,
}

impl OnDemand {
    pub fn new(make: impl Fn() -> Result<Writer, Failure> + 'static) -> OnDemand {
        OnDemand { make: Box::new(make), writer: None, producer_id: None }
    }

    fn awake(&mut self) -> Result<&mut Writer, Failure> {
        let make = || {
            let mut writer = (self.make)()?;
            writer.init()?;
            self.producer_id = writer.producer_id();
            Ok(writer)
        };
        // Asking again would give the same answer, so it is the worker that must start over.
        let writer = self.writer.get_or_insert_with(make);
        writer.as_mut().map_err(|failure| Failure { retriable: false, ..failure.clone() })
    }
}

fn paced(outcome: Result<(), Failure>) -> Result<(), Failure> {
    if outcome.as_ref().is_err_and(|failure| failure.retriable) {
        std::thread::sleep(RETRY_PAUSE);
    }
    outcome
}

impl Outbox for OnDemand {
    #[inline]
    fn send(&mut self, stream: Stream, partition: Option<i32>, record: &Record<'_>) {
        if let Ok(writer) = self.awake() {
            writer.send(stream, partition, record);
        }
    }
}

impl worker::Writer for OnDemand {
    type Generation = Arc<Generation>;

    fn init(&mut self) -> Result<(), Failure> {
        self.awake().map(drop)
    }

    fn producer_id(&self) -> Option<i64> {
        self.producer_id
    }

    fn rest(&mut self) {
        self.writer = None;
    }

    fn has_failed(&mut self) -> bool {
        match &mut self.writer {
            Some(Ok(writer)) => {
                writer.serve(Duration::ZERO);
                writer.has_failed()
            }
            other => other.is_some(),
        }
    }

    fn is_spent(&self) -> bool {
        matches!(&self.writer, Some(Ok(writer)) if writer.is_spent())
    }

    fn flush(&mut self) -> Result<Written, Failure> {
        self.awake()?.flush()
    }

    fn send_offsets(
        &mut self,
        offsets: &[(&str, i32, i64)],
        generation: &Arc<Generation>,
    ) -> Result<(), Failure> {
        paced(self.awake()?.send_offsets(offsets, generation))
    }

    fn commit(&mut self) -> Result<(), Failure> {
        paced(self.awake()?.commit())
    }

    fn abort(&mut self) -> Result<(), Failure> {
        if self.writer.is_some() { self.awake()?.abort() } else { Ok(()) }
    }
}
