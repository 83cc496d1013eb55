//! The schema registry client.
