//! From a record's bytes to the fields that the contract reads.

mod fields;
mod tape;

pub use fields::{Entries, Fields, Items, Value};
