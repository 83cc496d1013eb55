//! The first stage: judges each record and hands it to the shard that owns its id.

mod breaker;
mod control_total;
mod judge;
mod notes;
mod packs;
mod position;
mod sampler;
mod stage;

use control_total::read_control_total;
pub use notes::Observation;
pub use position::{Continuity, Position};
pub use stage::{Plan, Screen};
