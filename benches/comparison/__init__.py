"""The driver of `benches/compare`. What touches every record is in `benches/rig`."""
