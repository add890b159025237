//! JSON as bytes. Messages are never parsed into a tree and written out again, which would change them.

mod fit;
mod scan;
mod write;

pub use fit::{MAX_DEPTH, fits, repair, strings_fit};
pub use scan::{BLOCK, Scanner, block_mask, block_mask_up_to, elements, get, members, offset_in, text};
pub use write::{Object, quote};
