//! What stands in for the metrics in a build without the `metrics` feature. There can be no settings.

use std::sync::Arc;

use mcp_trace_core::environment::Environment;
use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;

use super::endpoint::Endpoint;
use crate::monitor::Monitor;

/// Where metrics would be sent.
pub enum MetricsSettings {}

impl MetricsSettings {
    /// The variable is not even read, since it may be meant for the application's own metrics.
    pub fn read(_: &mut Environment<'_>, _: &Endpoint) -> Result<Option<Self>> {
        Ok(None)
    }
}

pub(crate) enum DurationMetrics {}

impl DurationMetrics {
    pub(crate) fn start(settings: MetricsSettings, _: &Record, _: Arc<Monitor>) -> Result<Self> {
        match settings {}
    }

    pub(crate) fn add(&mut self, _: &Record) {
        match *self {}
    }

    pub(crate) fn flush(&self) {
        match *self {}
    }
}
