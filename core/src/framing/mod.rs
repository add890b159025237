//! Cuts byte streams into messages, in bounded memory: lines, server-sent events and whole bodies.

mod events;
mod frame;
mod lines;

pub use events::Events;
pub use frame::{Frame, Gatherer, MAX_MESSAGE_BYTES};
pub use lines::Lines;
