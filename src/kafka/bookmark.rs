//! Finds the end of a state partition by writing to it.
//!
//! Asking would not do. A leader that is cut off from the controller still answers after it is deposed,
//! with an end that lies before its successor's records. It cannot have a write acknowledged.

use super::writer::{Failure, Writer};
use crate::model::Record;
use crate::model::stage::{Outbox, Stream, Written};

/// A compacted topic takes no record without a key.
const KEY: &[u8] = b"bookmark";

/// Begins a transaction, which the caller must abort.
pub fn write(writer: &mut Writer, places: &[(Stream, i32)]) -> Result<Written, Failure> {
    for &(stream, partition) in places {
        writer.send(stream, Some(partition), &Record { key: Some(KEY), ..Record::default() });
    }
    writer.flush()
}

/// The demo's broker does not hide aborted records.
pub fn is_one(record: &Record<'_>) -> bool {
    record.key == Some(KEY)
}
