//! Wires the stages to Kafka, the registry and HTTP.
