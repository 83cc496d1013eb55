//! The third stage: judges objectives and periods from the tallies of all replicas.

pub mod report;
pub mod status;

pub use report::Report;
