//! The deployment's configuration.
