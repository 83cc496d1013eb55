//! The second stage: remembers ids and publishes each record as clean or quarantined.

mod clock;
mod counts;
mod dedupe;
mod output;
mod publisher;
mod shard;
mod stage;
mod table;
mod tallier;

pub use counts::{AGE_BOUNDS, Counts, Effect};
pub use dedupe::{Admission, Claim, Dedupe};
pub use output::{OutputLimits, TopicLimits};
pub use stage::{Admit, Memory};
#[cfg(test)]
pub use tallier::{Counted, Tallier};
