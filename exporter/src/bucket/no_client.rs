//! What stands in for the client in a build without the `bucket` feature. None can be made.

use std::ops::Range;

use bytes::Bytes;
use mcp_trace_core::bail;
use mcp_trace_core::error::Result;

use super::address::Address;
use super::{Failure, ObjectFacts};

pub(super) enum Client {}

impl Client {
    pub(super) fn new(_: &Address) -> Result<Self> {
        bail!("this program was built without buckets; the `mcp-trace` command has them");
    }

    pub(super) fn list(&self, _: &str) -> Result<Vec<ObjectFacts>, Failure> {
        match *self {}
    }

    pub(super) fn size_of(&self, _: &str) -> Result<u64, Failure> {
        match *self {}
    }

    pub(super) fn read(&self, _: &str, _: Option<Range<u64>>) -> Result<Bytes, Failure> {
        match *self {}
    }

    pub(super) fn write(&self, _: &str, _: Bytes) -> Result<(), Failure> {
        match *self {}
    }

    pub(super) fn create(&self, _: &str, _: Bytes) -> Result<(), Failure> {
        match *self {}
    }

    pub(super) fn copy(&self, _: &str, _: &str) -> Result<(), Failure> {
        match *self {}
    }

    pub(super) fn remove(&self, _: &[String]) -> Result<(), Failure> {
        match *self {}
    }
}
