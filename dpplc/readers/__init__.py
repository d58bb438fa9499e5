"""Files, frames and arrays to a table."""
