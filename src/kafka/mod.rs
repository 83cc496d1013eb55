//! Everything that talks to Kafka. No other module imports rdkafka.
