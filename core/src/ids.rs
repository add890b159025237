//! Trace and span ids.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// Mixed into every random id. See [`reseed`].
static SEED: AtomicU64 = AtomicU64::new(0);

/// Defines an id that is a number, is written in hex, and is never zero.
macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident($integer:ty), $digits:literal, $generate:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        pub struct $name(pub $integer);

        impl $name {
            /// A new random id.
            #[inline]
            pub fn random() -> Self {
                let bytes = RandomIdGenerator::default().$generate().to_bytes();
                // In a trace id the seed goes into the upper half, from which names are made.
                let seed = <$integer>::from(SEED.load(Relaxed)).swap_bytes();
                Self((<$integer>::from_be_bytes(bytes) ^ seed).max(1))
            }

            /// Reads the full number of hex digits. All zeros is no id.
            pub fn parse(hex: &str) -> Option<Self> {
                if !is_hex(hex, $digits) {
                    return None;
                }
                let number = <$integer>::from_str_radix(hex, 16).ok()?;
                Self::unless_zero(number)
            }

            /// Reads the form that OTLP uses. All zeros is no id.
            pub fn from_slice(bytes: &[u8]) -> Option<Self> {
                let bytes = bytes.try_into().ok()?;
                Self::unless_zero(<$integer>::from_be_bytes(bytes))
            }

            /// Lower-case hex digits, without the cost of `format!`.
            pub fn hex(self) -> [u8; $digits] {
                std::array::from_fn(|at| {
                    let digits_behind = $digits - 1 - at;
                    let digit = (self.0 >> (4 * digits_behind)) & 0x0F;
                    HEX_DIGITS[digit as usize]
                })
            }

            fn unless_zero(number: $integer) -> Option<Self> {
                (number != 0).then_some(Self(number))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(std::str::from_utf8(&self.hex()).unwrap_or_default())
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let hex = String::deserialize(deserializer)?;
                let problem = concat!("an id needs ", $digits, " hex digits");
                Self::parse(&hex).ok_or_else(|| D::Error::custom(problem))
            }
        }
    };
}

hex_id!(
    /// The id that the spans of one trace share.
    TraceId(u128), 32, new_trace_id
);
hex_id!(
    /// The id of a span within its trace.
    SpanId(u64), 16, new_span_id
);

/// What identifies a row, in the store and at a back end.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Key {
    /// The trace.
    pub trace: TraceId,
    /// The span within it.
    pub span: SpanId,
}

impl Key {
    /// A new span: in the parent's trace, or else starting one.
    #[inline]
    pub fn below(parent: Option<Key>) -> Self {
        let trace = match parent {
            Some(parent) => parent.trace,
            None => TraceId::random(),
        };
        let span = SpanId::random();
        Self { trace, span }
    }

    /// The W3C `traceparent` that makes this span the parent.
    pub fn traceparent(self, is_sampled: bool) -> String {
        format!("00-{}-{}-0{}", self.trace, self.span, u8::from(is_sampled))
    }

    /// Reads a W3C `traceparent`: version, trace id, span id and flags, separated by dashes.
    pub fn from_traceparent(text: &str) -> Option<Self> {
        let mut parts = text.trim().split('-');
        let version = parts.next()?;
        let trace = TraceId::parse(parts.next()?)?;
        let span = SpanId::parse(parts.next()?)?;
        let flags = parts.next()?;

        if !is_hex(version, 2) || version == "ff" || !is_hex(flags, 2) {
            return None;
        }
        // Only a later version may add fields.
        if version == "00" && parts.next().is_some() {
            return None;
        }
        Some(Self { trace, span })
    }
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Changes all later random ids. A forked process needs this, since it inherits its parent's
/// generator.
pub fn reseed(seed: u64) {
    SEED.store(seed, Relaxed);
}

/// The number of hex digits in a [`unique_name`].
pub const UNIQUE_NAME_LENGTH: usize = 24;

/// A name for a writer or a file that no other process on any machine will choose.
pub fn unique_name() -> String {
    let ninety_six_bits = TraceId::random().0 >> 32;
    format!("{ninety_six_bits:0UNIQUE_NAME_LENGTH$x}")
}

/// A hash that is the same in every process and release.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    siphasher::sip::SipHasher13::new().hash(bytes)
}
