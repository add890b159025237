//! Ids and tokens as numbers, so that a client cannot make us keep a long one in memory.

use std::hash::{DefaultHasher, Hash, Hasher};

use mcp_trace_core::json;
use mcp_trace_core::record::Direction;

/// Numbers of up to this many digits are exact as `f64`, which is how JavaScript reads an id.
const MAX_EXACT_DIGITS: usize = 15;
const EXACT_NUMBER_LIMIT: f64 = 1e15;

/// Stands for an id or a token, given as JSON text.
///
/// `1` and `"1"` differ. `1` and `1.0` do not, nor do two spellings of one string.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    /// For the id of a request that went in this direction. Each side has ids of its own.
    #[inline]
    pub(crate) fn of_id(direction: Direction, id: &[u8]) -> Self {
        // Nearly all ids are small numbers, which need no hashing.
        match small_number(id) {
            Some(number) => Self(number << 1 | direction as u64),
            None => Self::hashed(direction, id),
        }
    }

    /// For the progress token of a request that went in this direction.
    pub(super) fn of_progress_token(direction: Direction, token: &[u8]) -> Self {
        Self::hashed(("progress", direction), token)
    }

    pub(crate) fn of_task(task_id: &[u8]) -> Self {
        Self::hashed("task", task_id)
    }

    /// For the `requestState` that a server hands out when it needs input.
    pub(super) fn of_request_state(request_state: &[u8]) -> Self {
        Self::hashed("round", request_state)
    }

    /// Where a server needs input and hands out no state, only the call's name ties its rounds.
    pub(super) fn of_round_without_state(call_name: &str) -> Self {
        Self::hashed(("round", call_name), b"null")
    }

    fn hashed(namespace: impl Hash, value: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        namespace.hash(&mut hasher);

        if let Some(text) = json::text(value) {
            text.hash(&mut hasher);
        } else if !is_plain_integer(value)
            && let Ok(number) = serde_json::from_slice::<f64>(value)
        {
            hasher.write(number.to_string().as_bytes());
        } else {
            hasher.write(value);
        }
        Self(hasher.finish())
    }
}

fn is_plain_integer(value: &[u8]) -> bool {
    value
        .iter()
        .all(|byte| byte.is_ascii_digit() || *byte == b'-')
}

/// The value of a whole number that is not negative and is exact as `f64`, however it is spelt.
#[inline]
fn small_number(value: &[u8]) -> Option<u64> {
    if value.len() <= MAX_EXACT_DIGITS && value.iter().all(u8::is_ascii_digit) {
        let mut number = 0;
        for digit in value {
            number = number * 10 + u64::from(digit - b'0');
        }
        return Some(number);
    }

    if !value.first()?.is_ascii_digit() {
        return None;
    }
    let number: f64 = serde_json::from_slice(value).ok()?;
    let is_small = number.fract() == 0.0 && number < EXACT_NUMBER_LIMIT;
    is_small.then_some(number as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client_id(id: &str) -> Fingerprint {
        Fingerprint::of_id(Direction::Inbound, id.as_bytes())
    }

    #[test]
    fn spellings_of_one_id_are_alike() {
        assert_eq!(client_id("100"), client_id("100.0"));
        assert_eq!(client_id("100"), client_id("1e2"));
        assert_eq!(client_id("-3"), client_id("-3.0"));
        assert_eq!(client_id(r#""a/b""#), client_id(r#""a\/b""#));
    }

    #[test]
    fn different_ids_differ() {
        assert_ne!(client_id("1"), client_id(r#""1""#));
        assert_ne!(client_id("1"), client_id("1.5"));
        assert_ne!(client_id("9007199254740992"), client_id("9007199254740993"));
        assert_ne!(
            client_id("1"),
            Fingerprint::of_id(Direction::Outbound, b"1")
        );
    }
}
