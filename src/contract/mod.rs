//! ODCS in, one compiled model out.

pub mod terms;
