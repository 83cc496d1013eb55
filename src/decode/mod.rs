//! From a record's bytes to the fields that the contract reads.
