//! What Prometheus scrapes.

pub mod ledger;
