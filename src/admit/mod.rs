//! The second stage: remembers ids and publishes each record as clean or quarantined.
