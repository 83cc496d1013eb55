//! Judges one record against its contract.
