//! A state as its changes.

pub mod patch;
