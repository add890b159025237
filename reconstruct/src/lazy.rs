//! Values that are read when they are needed, so that work on a large session takes little memory.

use std::sync::{Arc, Mutex};

use mcp_trace_core::record::{Payload, Record};
use mcp_trace_exporter::system::lock;
use serde_json::Value;

use crate::exact;
use crate::overflow::Overflow;
use crate::raw_json::RawJson;

/// How much one [`Stash`] keeps in memory, counted as text.
const MAX_HELD_BYTES: usize = 16 << 20;

/// Something that has rows by their numbers.
pub(crate) trait RowSource: Send + Sync {
    fn row(&self, number: usize) -> Option<Arc<Record>>;
}

/// A value, or the way to it. The default has none.
#[derive(Clone, Default)]
pub(crate) enum Lazy<T> {
    #[default]
    Nothing,
    Held(Arc<T>),
    InRow {
        source: Arc<dyn RowSource>,
        number: u32,
        take: fn(&Record) -> Option<T>,
    },
}

impl<T: Clone> Lazy<T> {
    /// For a value that is small, or short-lived. Others belong in a [`Stash`].
    pub(crate) fn held(value: impl Into<Option<T>>) -> Self {
        match value.into() {
            Some(value) => Self::Held(Arc::new(value)),
            None => Self::Nothing,
        }
    }

    /// Each call reads and parses the value anew, so this does not belong in an inner loop. A failing
    /// disk gives `None` too, and is reported.
    pub(crate) fn get(&self) -> Option<T> {
        match self {
            Self::Nothing => None,
            Self::Held(value) => Some(T::clone(value)),
            Self::InRow {
                source,
                number,
                take,
            } => take(&*source.row(*number as usize)?),
        }
    }
}

/// A value that a [`Stash`] can write to a file.
pub(crate) trait Stashable: Clone {
    fn to_bytes(&self) -> Vec<u8>;
    fn from_bytes(bytes: &[u8]) -> Option<Self>;
}

impl Stashable for Value {
    fn to_bytes(&self) -> Vec<u8> {
        exact::to_text(self).into_bytes()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        exact::parse(bytes)
    }
}

impl Stashable for RawJson {
    fn to_bytes(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self::new(bytes))
    }
}

impl Stashable for String {
    fn to_bytes(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::from_utf8(bytes.to_vec()).ok()
    }
}

/// Keeps values that are in no session: the first ones in memory, and the rest in a temporary file
/// if that can be encrypted.
pub(crate) struct Stash {
    bytes_left: usize,
    file: Option<Arc<Mutex<Overflow>>>,
}

impl Default for Stash {
    fn default() -> Self {
        Self {
            bytes_left: MAX_HELD_BYTES,
            file: None,
        }
    }
}

impl Stash {
    pub(crate) fn keep<T: Stashable>(&mut self, value: impl Into<Option<T>>) -> Lazy<T> {
        let Some(value) = value.into() else {
            return Lazy::Nothing;
        };
        let bytes = value.to_bytes();
        if let Some(bytes_left) = self.bytes_left.checked_sub(bytes.len()) {
            self.bytes_left = bytes_left;
            return Lazy::held(value);
        }

        if self.file.is_none() {
            self.file = Overflow::for_secrets().map(|file| Arc::new(Mutex::new(file)));
        }
        let Some(file) = &self.file else {
            return Lazy::held(value);
        };

        let row = Record {
            request: Payload {
                raw: Some(bytes.into()),
                ..Payload::default()
            },
            ..Record::default()
        };
        let number = lock(file).push(&row);
        Lazy::InRow {
            source: file.clone(),
            number,
            take: |row| T::from_bytes(row.request.raw.as_deref()?),
        }
    }
}

impl RowSource for Mutex<Overflow> {
    fn row(&self, number: usize) -> Option<Arc<Record>> {
        lock(self).get(number)
    }
}

#[cfg(test)]
mod tests {
    use mcp_trace_exporter::encryption::StoreKey;

    use super::*;

    #[test]
    fn a_stash_gives_back_exactly_what_it_was_given_whenever_it_is_asked() {
        let mut stash = Stash {
            bytes_left: 1000,
            file: None,
        };
        let value = |size: usize| {
            let text = "é".repeat(size * size);
            let json = format!(r#"[12345678901234567890123, 1e400, "\ud800", "{text}"]"#);
            exact::parse(json.as_bytes()).unwrap()
        };

        let mut kept: Vec<Lazy<Value>> = Vec::new();
        for size in 0..200 {
            kept.push(stash.keep(value(size)));
            assert_eq!(kept[size].get(), Some(value(size)));
            assert_eq!(kept[size / 2].get(), Some(value(size / 2)));
        }
        assert!(matches!(kept[0], Lazy::Held(_)));
        assert_eq!(stash.file.is_some(), StoreKey::random().is_ok());
    }
}
