//! Stands in for `cipher` in a build without the `encryption` feature, where no key can exist.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;

use super::{KEY_BYTES, Purpose};

/// A key, of which this build has none.
#[derive(Clone)]
pub enum StoreKey {}

impl StoreKey {
    pub(super) fn new(_: [u8; KEY_BYTES]) -> Result<Self> {
        bail!("this program was built without the `encryption` feature of mcp-trace")
    }

    /// Names the key.
    pub fn id(&self) -> &str {
        match *self {}
    }

    pub(crate) fn seal(&self, _: Purpose, _: &[&[u8]], _: &mut Vec<u8>) -> Result<()> {
        match *self {}
    }

    pub(crate) fn open(&self, _: Purpose, _: &[u8]) -> Option<Vec<u8>> {
        match *self {}
    }
}
