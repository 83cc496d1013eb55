//! The second stage: remembers ids and publishes each record as clean or quarantined.

mod dedupe;
mod table;
mod tallier;

pub use dedupe::{Admission, Claim, Dedupe};
pub use tallier::{Counted, Tallier};
