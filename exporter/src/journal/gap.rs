//! The `gap` row, which tells every later reader that a session has lost something.
//!
//! It has no step number of its own, since it may be made long after its session has ended. A
//! reader puts it where the lost steps were.

use mcp_trace_core::ids::{Key, SpanId, TraceId, stable_hash};
use mcp_trace_core::json::Object;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record};
use mcp_trace_core::units::{self, Micros};

/// Why entries were lost.
#[derive(Clone, Copy)]
pub(super) enum LossCause {
    Unwritable,
    Damaged,
}

impl LossCause {
    fn reason(self) -> &'static str {
        match self {
            Self::Unwritable => "the journal could not be written",
            Self::Damaged => "a part of the journal was damaged or removed",
        }
    }
}

pub(super) struct Gap<'a> {
    pub(super) key: Key,
    /// Empty if the gap is for every session that is open.
    pub(super) session: &'a str,
    /// The number of entries, if it is known.
    pub(super) lost: Option<u64>,
    pub(super) since: Micros,
    pub(super) cause: LossCause,
}

impl Gap<'_> {
    pub(super) fn to_record(&self) -> Record {
        let data = Object::default()
            .json("lost", serde_json::Value::from(self.lost))
            .text("since", &units::rfc3339(self.since))
            .text("reason", self.cause.reason())
            .finish();
        Record {
            key: self.key,
            session_id: Some(self.session.into()),
            start_time: self.since,
            kind: Kind::Event,
            name: names::GAP.into(),
            data: Some(data.into()),
            ..Record::default()
        }
    }
}

/// The key of a gap that is found while reading. Each output must come to the same one.
pub(super) fn key_from(circumstances: &str) -> Key {
    let hash = |part: u8| stable_hash(format!("{part} {circumstances}").as_bytes()).max(1);
    Key {
        trace: TraceId(u128::from(hash(0)) << 64 | u128::from(hash(1))),
        span: SpanId(hash(2)),
    }
}
