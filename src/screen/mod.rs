//! The first stage: judges each record and hands it to the shard that owns its id.

mod control_total;
mod sampler;

pub use control_total::read_control_total;
pub use sampler::Sampler;
