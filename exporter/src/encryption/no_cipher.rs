//! Stands in for `cipher` in a build without the `encryption` feature, where no key can exist.

use std::convert::Infallible;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;

use super::{KEY_BYTES, Purpose};

/// A key, of which this build has none.
#[derive(Clone)]
pub struct StoreKey {
    /// Private, so that code elsewhere which handles a key does not count as unreachable.
    never: Infallible,
}

impl StoreKey {
    /// Fails.
    pub fn random() -> Result<Self> {
        Self::new([0; KEY_BYTES])
    }

    pub(super) fn new(_: [u8; KEY_BYTES]) -> Result<Self> {
        bail!("this program was built without the `encryption` feature of mcp-trace")
    }

    /// Stands for any result, since there is no key to call this on.
    pub(crate) fn unreachable<T>(&self) -> T {
        match self.never {}
    }

    /// Names the key.
    pub fn id(&self) -> &str {
        self.unreachable()
    }

    pub(crate) fn seal(&self, _: Purpose, _: &[&[u8]], _: &mut Vec<u8>) -> Result<()> {
        self.unreachable()
    }

    pub(crate) fn open(&self, _: Purpose, _: &[u8]) -> Option<Vec<u8>> {
        self.unreachable()
    }
}
