//! Addresses to functions, lines and inlined frames.
