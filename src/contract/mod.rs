//! ODCS in, one compiled model out.
