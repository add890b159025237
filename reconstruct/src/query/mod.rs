//! Questions about many sessions at once.

pub mod calls;
pub mod listing;
pub mod stats;
