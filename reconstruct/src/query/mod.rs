//! Questions about many sessions at once. The answers are data; the command lays them out.

pub mod calls;
pub mod copies;
pub mod listing;
pub mod ranking;
pub mod secrets;
pub mod stats;
