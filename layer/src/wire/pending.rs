//! The requests that wait for an answer on one channel, and what later messages can point back to.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mcp_trace_core::ids::Key;
use mcp_trace_core::json;
use mcp_trace_core::record::Direction;

use super::request::Request;
use crate::session::Scope;

/// Stands for an id or a token. `1` and `"1"` differ; `1` and `1.0` do not, nor do two spellings of a string.
pub(super) fn fingerprint(namespace: impl Hash, json: &[u8]) -> u64 {
    let mut hasher = std::hash::DefaultHasher::new();
    namespace.hash(&mut hasher);
    let is_plain_integer = json
        .iter()
        .all(|byte| byte.is_ascii_digit() || *byte == b'-');
    match json::text(json) {
        Some(text) => text.hash(&mut hasher),
        None if is_plain_integer => hasher.write(json),
        None => match serde_json::from_slice::<f64>(json) {
            Ok(number) => hasher.write(number.to_string().as_bytes()),
            Err(_) => hasher.write(json),
        },
    }
    hasher.finish()
}

/// The [`fingerprint`] of a request's id. Nearly all ids are small numbers, which can stand for themselves.
pub(super) fn id_fingerprint(direction: Direction, json: &[u8]) -> u64 {
    let digit = |number: u64, byte: &u8| {
        byte.is_ascii_digit()
            .then(|| number * 10 + u64::from(byte - b'0'))
    };
    let is_small = |number: &f64| number.fract() == 0.0 && (0.0..1e15).contains(number);
    let plain = (json.len() <= 15)
        .then(|| json.iter().try_fold(0, digit))
        .flatten();
    let otherwise = || {
        let number = json
            .first()
            .filter(|byte| byte.is_ascii_digit())
            .and_then(|_| serde_json::from_slice(json).ok());
        number.filter(is_small).map(|number| number as u64)
    };
    plain.or_else(otherwise).map_or_else(
        || fingerprint(direction, json),
        |number| number << 1 | direction as u64,
    )
}

/// A map that holds on to at least its latest 1,024 entries, and at most twice as many.
pub(crate) struct Recent<V> {
    new: HashMap<u64, V>,
    old: HashMap<u64, V>,
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self {
            new: HashMap::new(),
            old: HashMap::new(),
        }
    }
}

impl<V> Recent<V> {
    pub(crate) fn insert(&mut self, key: u64, value: V) {
        if self.new.len() >= 1024 {
            self.old = std::mem::take(&mut self.new);
        }
        self.new.insert(key, value);
    }

    pub(crate) fn get(&self, key: u64) -> Option<&V> {
        self.new.get(&key).or_else(|| self.old.get(&key))
    }
}

/// A finished request that later messages may still belong to.
#[derive(Clone)]
pub(super) struct Earlier {
    pub(super) scope: Scope,
    /// The first request of its chain of rounds or polls.
    pub(super) first: Key,
}

#[derive(Default)]
pub(super) struct Pending {
    /// By the fingerprint of direction and id, then by arrival.
    requests: BTreeMap<(u64, u64), Arc<Request>>,
    by_progress_token: HashMap<u64, Arc<Request>>,
    arrivals: u64,
    pub(super) earlier: Recent<Earlier>,
}

impl Pending {
    pub(super) fn insert(&mut self, request: Arc<Request>) {
        self.arrivals += 1;
        request
            .scope
            .session
            .sink
            .pending_calls
            .fetch_add(1, Relaxed);
        if let Some(token) = request.progress_token {
            self.by_progress_token.insert(token, request.clone());
        }
        self.requests
            .insert((request.fingerprint, self.arrivals), request);
    }

    /// Among requests with one id, an answer belongs to the one on its own HTTP exchange, else to the one whose handler
    /// returned first, else to the oldest.
    fn place_of(
        &self,
        direction: Direction,
        id: &[u8],
        exchange: Option<u64>,
    ) -> Option<(u64, u64)> {
        let wanted = id_fingerprint(direction, id);
        let candidates = self.requests.range((wanted, 0)..=(wanted, u64::MAX));
        let candidates = candidates
            .filter(|(_, request)| exchange.is_none_or(|exchange| request.exchange == exchange));
        candidates
            .take(64)
            .min_by_key(|(_, request)| request.handled_at.load(Relaxed))
            .map(|(place, _)| *place)
    }

    pub(super) fn get(&self, direction: Direction, id: &[u8]) -> Option<&Arc<Request>> {
        self.requests.get(&self.place_of(direction, id, None)?)
    }

    pub(super) fn with_progress_token(&self, token: u64) -> Option<&Arc<Request>> {
        self.by_progress_token.get(&token)
    }

    pub(super) fn take(
        &mut self,
        direction: Direction,
        id: &[u8],
        exchange: Option<u64>,
    ) -> Option<Arc<Request>> {
        self.remove(self.place_of(direction, id, exchange)?)
    }

    fn remove(&mut self, place: (u64, u64)) -> Option<Arc<Request>> {
        let request = self.requests.remove(&place)?;
        request
            .scope
            .session
            .sink
            .pending_calls
            .fetch_sub(1, Relaxed);
        if let Some(token) = request.progress_token.filter(|token| {
            self.by_progress_token
                .get(token)
                .is_some_and(|held| Arc::ptr_eq(held, &request))
        }) {
            self.by_progress_token.remove(&token);
        }
        Some(request)
    }

    /// Takes the requests that are `wanted`, oldest first, up to a count.
    pub(super) fn take_where(
        &mut self,
        most: usize,
        wanted: impl Fn(&Request) -> bool,
    ) -> Vec<Arc<Request>> {
        let mut places: Vec<_> = self
            .requests
            .iter()
            .filter(|(_, request)| wanted(request))
            .map(|(place, _)| *place)
            .collect();
        places.sort_unstable_by_key(|(_, arrival)| *arrival);
        places
            .into_iter()
            .take(most)
            .filter_map(|place| self.remove(place))
            .collect()
    }

    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }
}
