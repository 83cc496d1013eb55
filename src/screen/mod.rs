//! The first stage: judges each record and hands it to the shard that owns its id.
