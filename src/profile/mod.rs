//! Profiles as plain data.
