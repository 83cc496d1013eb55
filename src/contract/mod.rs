//! ODCS in, one compiled model out.

mod calendar;
mod digest;
mod field;
mod model;
mod odcs;
mod problem;
mod rule;
pub mod terms;
mod versions;

pub use calendar::Calendar;
pub use field::{Field, Kind, Origin, TimeUnit};
pub use model::{Contract, Envelope, Measure, NotEnforced, Reference, Waiver, WriterSchema};
pub use odcs::{Document, LoadError, Reading, from_text, load};
pub use problem::{Place, Problem, Problems, Severity, nearest, printable};
pub use rule::{Check, Literal, Response, Rule, TextFormat, Zone};
pub use terms::Terms;
pub use versions::Versions;
