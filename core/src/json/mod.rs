//! JSON as bytes. Messages are never parsed into a tree and written out again, which would change
//! them.

pub mod compare;
mod escape;
mod fit;
mod lanes;
mod outline;
mod read;
mod scan;
mod serialise;
mod strings;
mod value;
mod write;

pub(crate) use escape::{UNICODE_ESCAPE_BYTES, code_unit};
pub use fit::{MAX_DEPTH, fits, repair, repair_to_depth, strings_fit};
pub(crate) use lanes::{BLOCK, block_mask};
pub use outline::Outline;
pub(crate) use outline::{Member, Piece};
pub use read::{elements, get, members, offset_in, text};
pub use scan::Scanner;
pub use serialise::serialise;
pub use value::{nearest_value, replace_numbers};
pub use write::{Object, quote};

/// The byte order mark, which some Windows programs put before UTF-8.
pub(crate) const BOM: &[u8] = b"\xEF\xBB\xBF";
