//! The second stage: remembers ids and publishes each record as clean or quarantined.

mod dedupe;
mod table;

pub use dedupe::{Admission, Claim, Dedupe};
