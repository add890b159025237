//! JSON as bytes. Messages are never parsed into a tree and written out again, which would change them.

pub mod compare;
mod fit;
mod lanes;
mod scan;
mod write;

pub use fit::strings_fit;
pub use fit::{MAX_DEPTH, fits, repair};
pub use lanes::any_block;
pub use scan::{Scanner, elements, get, members, offset_in, text};
pub use write::{Object, quote};
