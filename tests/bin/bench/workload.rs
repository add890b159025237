//! What a child process is told to do.

use serde::{Deserialize, Serialize};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// How the server is instrumented.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Variant {
    Bare,
    #[default]
    Ours,
    /// A span with the payloads as fields, tracing-opentelemetry, and the SDK's batch exporter.
    Usual,
    /// Ours, with a key for the store.
    Encrypted,
    /// Ours, with a journal that is not written through memory, as on macOS and Windows.
    Unmapped,
    /// Ours with masking off, which shows what that costs.
    Unmasked,
    /// Ours with recording off, which shows what the taps cost by merely being there.
    Off,
}

impl Variant {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bare => "bare",
            Self::Ours => "mcp-trace",
            Self::Usual => "the usual set-up",
            Self::Encrypted => "mcp-trace, encrypted",
            Self::Unmapped => "mcp-trace, journal not mapped",
            Self::Unmasked => "mcp-trace, masking off",
            Self::Off => "mcp-trace, recording off",
        }
    }

    pub fn has_our_layer(self) -> bool {
        !matches!(self, Self::Bare | Self::Usual)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Transport {
    #[default]
    Stdio,
    Http,
    /// No server at all, only its messages.
    None,
}

impl Transport {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::None => "none",
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Workload {
    pub variant: Variant,
    pub transport: Transport,
    /// Half of these are in a call's arguments, and come back as its result.
    pub payload_bytes: usize,
    /// Whether all payloads are source code, and none are JSON records.
    pub is_all_source: bool,
    pub max_calls: Option<u64>,
    pub max_seconds: Option<u64>,
    pub max_bytes_per_second: Option<f64>,
    /// Makes the child wait for a line on stdin before each turn of this many calls.
    pub calls_per_turn: Option<u64>,
    pub log_lines_per_call: Option<u64>,
    pub extra_result_bytes: Option<u64>,
    /// How long the server sits idle after its calls.
    pub idle_seconds: Option<u64>,
    /// Whether our layer sends OTLP too. The usual set-up always does.
    pub sends_otlp: bool,
}

impl Workload {
    pub fn calls(count: u64, payload_bytes: usize) -> Self {
        Self {
            payload_bytes,
            max_calls: Some(count),
            ..Self::default()
        }
    }

    pub fn seconds(seconds: u64, payload_bytes: usize) -> Self {
        Self {
            payload_bytes,
            max_seconds: Some(seconds),
            ..Self::default()
        }
    }

    pub fn with_variant(self, variant: Variant) -> Self {
        Self { variant, ..self }
    }
}
