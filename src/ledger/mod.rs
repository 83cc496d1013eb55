//! The third stage: judges objectives and periods from the tallies of all replicas.
