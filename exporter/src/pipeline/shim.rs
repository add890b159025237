//! SHIM: the methods of `StoreDir` that are functions of `pipeline`.
#![allow(missing_docs, dead_code, unreachable_pub)]
use super::Removal;
use crate::store::{Retention, StoreDir};
use mcp_trace_core::error::{Error, Result};
use std::collections::BTreeSet;
pub struct OldRemoval {
    pub files: Vec<(String, u64)>,
    pub problems: Vec<Error>,
}
fn old(r: Removal) -> OldRemoval {
    OldRemoval {
        files: r.files.into_iter().map(|f| (f.day, f.bytes)).collect(),
        problems: r.problems,
    }
}
impl StoreDir {
    pub fn recover(&self, _: crate::files::Contention) -> Vec<Error> {
        super::recover(self)
    }
    pub fn writers(&self) -> Result<(Vec<super::WriterStatus>, Vec<Error>)> {
        Ok((super::writers(self)?, Vec::new()))
    }
    pub fn prune(&self, r: &Retention, dry: bool) -> Result<OldRemoval> {
        if dry {
            super::plan_prune(self, r)
        } else {
            super::prune(self, r)
        }
        .map(old)
    }
    pub fn refuse_live(&self, s: &BTreeSet<String>) -> Result<()> {
        super::refuse_live(self, s)
    }
    pub fn delete(&self, s: &BTreeSet<String>) -> Result<OldRemoval> {
        super::delete(self, s).map(old)
    }
    pub(crate) fn tidy(&self, _: &Retention) -> Result<()> {
        self.merge_small_files()
    }
}
