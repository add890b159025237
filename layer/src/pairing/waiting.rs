//! The table of requests that wait for an answer. Several of them may have the same id.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use mcp_trace_core::record::Direction;

use super::{EndedCall, Fingerprint, Moment, Pairable};

/// The most requests with one id that are compared, so that repeating an id cannot slow a lookup.
const MAX_CANDIDATES: usize = 64;

pub(super) struct WaitingRequest<C> {
    pub(super) call: Arc<C>,
    pub(super) progress_token: Option<Fingerprint>,
    pub(super) exchange: u64,
    pub(super) started: Moment,
    pub(super) is_guessed: bool,
}

impl<C> Clone for WaitingRequest<C> {
    fn clone(&self) -> Self {
        Self {
            call: self.call.clone(),
            ..*self
        }
    }
}

impl<C: Pairable> WaitingRequest<C> {
    pub(super) fn is_of(&self, exchange: u64, direction: Direction) -> bool {
        self.exchange == exchange && self.call.heading().direction() == direction
    }

    pub(super) fn end(self) -> EndedCall<C> {
        EndedCall {
            call: self.call,
            started: self.started,
            is_guessed: self.is_guessed,
        }
    }
}

/// Sorts the table by id, and the requests with one id by age.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TableKey {
    id: Fingerprint,
    arrival: u64,
}

impl TableKey {
    fn all_with(id: Fingerprint) -> RangeInclusive<Self> {
        let oldest = Self { id, arrival: 0 };
        let newest = Self {
            id,
            arrival: u64::MAX,
        };
        oldest..=newest
    }
}

pub(super) struct WaitingRequests<C> {
    requests: BTreeMap<TableKey, WaitingRequest<C>>,
    /// The latest request with each token.
    by_progress_token: HashMap<Fingerprint, TableKey>,
    arrivals: u64,
}

impl<C> Default for WaitingRequests<C> {
    fn default() -> Self {
        Self {
            requests: BTreeMap::new(),
            by_progress_token: HashMap::new(),
            arrivals: 0,
        }
    }
}

impl<C: Pairable> WaitingRequests<C> {
    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    /// How many requests it has ever had.
    pub(super) fn arrivals(&self) -> u64 {
        self.arrivals
    }

    #[inline]
    pub(super) fn insert(&mut self, request: WaitingRequest<C>) {
        self.arrivals += 1;
        let key = TableKey {
            id: request.call.id(),
            arrival: self.arrivals,
        };
        if let Some(token) = request.progress_token {
            self.by_progress_token.insert(token, key);
        }
        self.requests.insert(key, request);
    }

    pub(super) fn get(&self, id: Fingerprint) -> Option<&Arc<C>> {
        self.call_at(self.best_match(id, None)?)
    }

    pub(super) fn with_progress_token(&self, token: Fingerprint) -> Option<&Arc<C>> {
        self.call_at(*self.by_progress_token.get(&token)?)
    }

    /// Takes the request with this id. With an `exchange`, it must be of that exchange.
    #[inline]
    pub(super) fn take(
        &mut self,
        id: Fingerprint,
        exchange: Option<u64>,
    ) -> Option<WaitingRequest<C>> {
        let mut request = self.remove(self.best_match(id, exchange)?)?;
        let is_still_running = request.call.return_order() == u64::MAX;
        if is_still_running && !self.requests.is_empty() {
            // If the choice was wrong, it is wrong for those that are left too.
            let rivals = self.requests.range_mut(TableKey::all_with(id));
            for (_, rival) in rivals.take(MAX_CANDIDATES) {
                if exchange.is_none_or(|exchange| rival.exchange == exchange) {
                    rival.is_guessed = true;
                    request.is_guessed = true;
                }
            }
        }
        Some(request)
    }

    #[cfg(feature = "http")]
    pub(super) fn iter(&self) -> impl Iterator<Item = &WaitingRequest<C>> {
        self.requests.values()
    }

    /// Takes up to `limit` of the requests that are wanted, oldest first.
    pub(super) fn take_oldest(
        &mut self,
        limit: usize,
        is_wanted: impl Fn(&WaitingRequest<C>) -> bool,
    ) -> Vec<WaitingRequest<C>> {
        let mut keys = Vec::new();
        for (key, request) in &self.requests {
            if is_wanted(request) {
                keys.push(*key);
            }
        }
        keys.sort_unstable_by_key(|key| key.arrival);
        keys.truncate(limit);

        let mut taken = Vec::with_capacity(keys.len());
        for key in keys {
            taken.extend(self.remove(key));
        }
        taken
    }

    /// Among requests with one id, the one whose handler returned first, or else the oldest.
    #[inline]
    fn best_match(&self, id: Fingerprint, exchange: Option<u64>) -> Option<TableKey> {
        let (key, _) = self
            .requests
            .range(TableKey::all_with(id))
            .filter(|(_, request)| exchange.is_none_or(|exchange| request.exchange == exchange))
            .take(MAX_CANDIDATES)
            .min_by_key(|(_, request)| request.call.return_order())?;
        Some(*key)
    }

    fn call_at(&self, key: TableKey) -> Option<&Arc<C>> {
        Some(&self.requests.get(&key)?.call)
    }

    #[inline]
    fn remove(&mut self, key: TableKey) -> Option<WaitingRequest<C>> {
        let request = self.requests.remove(&key)?;
        // A later request may have taken the token over.
        if let Some(token) = request.progress_token
            && self.by_progress_token.get(&token) == Some(&key)
        {
            self.by_progress_token.remove(&token);
        }
        Some(request)
    }
}
