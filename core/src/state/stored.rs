//! How state is laid out in rows. The recorder, masking, capture levels and readers all go by this.

use crate::names;
use crate::record::{Kind, Record};

/// In the `data` of a state row, the whole value.
pub const VALUE: &str = "value";
/// In its place, the patch from the previous value.
pub const PATCH: &str = "patch";
/// In the `data` of a checkpoint, the whole value of each state by its name.
pub const CHECKPOINT_VALUES: &str = "state";
/// Beside those, the version of each.
pub const CHECKPOINT_VERSIONS: &str = "versions";

const ROW_NAME_PREFIX: &str = "state ";

/// What the rows of a state are called.
pub fn row_name(state_name: &str) -> String {
    format!("{ROW_NAME_PREFIX}{state_name}")
}

/// The reverse of [`row_name`].
pub fn state_name(row_name: &str) -> &str {
    row_name.strip_prefix(ROW_NAME_PREFIX).unwrap_or(row_name)
}

/// Whether rows of this one's kind keep the whole state in their `data`.
pub fn may_have_checkpoint(row: &Record) -> bool {
    row.kind == Kind::Marker
        || row.is_event(names::RECORDING_START)
        || row.is_event(names::RECORDING_STOP)
}
