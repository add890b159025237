//! SHIM: the untyped entry, until the layer has adopted the typed ones.
#![allow(missing_docs)]
use super::encoder::Encoder;
use super::*;
use mcp_trace_core::{
    error::{Error, Result},
    ids::*,
    record::*,
};
pub struct Entry<'a>(Encoder<'a>, Op);
impl<'a> Entry<'a> {
    pub fn new(op: Op, key: Key, time: i64) -> Self {
        Self(Encoder::new(op, key, time), op)
    }
    pub fn opens_row(&self) -> bool {
        matches!(self.1, Op::Start | Op::Whole)
    }
    pub fn text(&mut self, f: Field, v: &str) -> &mut Self {
        self.0.text(f, v);
        self
    }
    pub fn maybe(&mut self, f: Field, v: Option<&str>) -> &mut Self {
        self.0.optional_text(f, v);
        self
    }
    pub fn integer(&mut self, f: Field, v: i64) -> &mut Self {
        self.0.integer(f, v);
        self
    }
    pub fn parent(&mut self, v: Option<SpanId>) -> &mut Self {
        self.0.parent(v);
        self
    }
    pub fn duration_ms(&mut self, v: f64) -> &mut Self {
        self.0.duration_ms(Some(v));
        self
    }
    pub fn kind(&mut self, v: Kind) -> &mut Self {
        self.0.kind(v);
        self
    }
    pub fn direction(&mut self, v: Direction) -> &mut Self {
        self.0.direction(Some(v));
        self
    }
    pub fn status(&mut self, v: Status) -> &mut Self {
        self.0.status(v);
        self
    }
    pub fn flags(&mut self, v: Flags) -> &mut Self {
        self.0.flags(v);
        self
    }
    pub fn content(&mut self, f: Field, v: &'a [u8]) -> &mut Self {
        self.0.content(f, v);
        self
    }
}
impl crate::pipeline::Pipeline {
    pub fn append(&self, e: &mut Entry<'_>) -> Pressure {
        self.journal().append(&mut e.0, Priority::Normal)
    }
    pub fn append_essential(&self, e: &mut Entry<'_>) -> Pressure {
        self.journal().append(&mut e.0, Priority::Essential)
    }
    pub fn append_gap(&self, e: &mut Entry<'_>, essential: bool) -> bool {
        (essential || self.journal().room().pressure() != Pressure::Rows)
            && self.journal().try_append(
                &mut e.0,
                if essential {
                    Priority::Essential
                } else {
                    Priority::Normal
                },
            )
    }
}
#[allow(dead_code)]
impl JournalDir {
    pub(crate) fn list(store: &std::path::Path) -> Result<(Vec<Self>, Vec<Error>)> {
        Self::find_all(store).map(|l| (l.found, l.problems))
    }
}
#[allow(dead_code)]
impl Cursor {
    pub(crate) fn drain(
        &mut self,
        s: &[JournalSegment],
        lives: bool,
        mut visit: impl FnMut(Record),
    ) -> Result<()> {
        self.read_to_end(
            s,
            if lives {
                Liveness::Alive
            } else {
                Liveness::Dead
            },
            |r| {
                visit(r);
                Ok(())
            },
        )
    }
}
