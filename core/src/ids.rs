//! Trace and span ids.

use std::fmt;

use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident($integer:ty), $digits:literal, $generate:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        pub struct $name(pub $integer);

        impl $name {
            /// A new random id.
            pub fn random() -> Self {
                Self(<$integer>::from_be_bytes(RandomIdGenerator::default().$generate().to_bytes()).max(1))
            }

            /// Reads the full number of hex digits. All zeros is no id.
            pub fn parse(hex: &str) -> Option<Self> {
                let valid = hex.len() == $digits && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
                <$integer>::from_str_radix(hex, 16).ok().filter(|&id| valid && id != 0).map(Self)
            }

            /// Reads the form that OTLP uses. All zeros is no id.
            pub fn from_slice(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(<$integer>::from_be_bytes).filter(|&id| id != 0).map(Self)
            }

            /// Lower-case hex digits, without the cost of `format!`.
            pub fn hex(self) -> [u8; $digits] {
                std::array::from_fn(|at| b"0123456789abcdef"[(self.0 >> (4 * ($digits - 1 - at))) as usize & 15])
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(std::str::from_utf8(&self.hex()).unwrap_or_default())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let hex = String::deserialize(deserializer)?;
                Self::parse(&hex).ok_or_else(|| serde::de::Error::custom(concat!("an id needs ", $digits, " hex digits")))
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
    pub fn below(parent: Option<Key>) -> Self {
        Self {
            trace: parent.map_or_else(TraceId::random, |parent| parent.trace),
            span: SpanId::random(),
        }
    }

    /// Reads a W3C `traceparent`.
    pub fn from_traceparent(text: &str) -> Option<Self> {
        let mut parts = text.trim().split('-');
        let is_byte =
            |part: &str| part.len() == 2 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        let version = parts
            .next()
            .filter(|version| is_byte(version) && *version != "ff")?;
        let key = Self {
            trace: TraceId::parse(parts.next()?)?,
            span: SpanId::parse(parts.next()?)?,
        };
        // Only a later version may add fields.
        (is_byte(parts.next()?) && (version != "00" || parts.next().is_none())).then_some(key)
    }
}

/// A name for a writer or a file that no other process on any machine will choose.
pub fn unique_name() -> String {
    format!("{:024x}", TraceId::random().0 >> 32)
}

/// A hash that is the same in every process and release.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    siphasher::sip::SipHasher13::new().hash(bytes)
}
