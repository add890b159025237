//! A channel's [`Pairing`] behind a lock, and the limit on how many requests may wait.
//!
//! No other lock is taken while this one is held. Calls come out, and their rows are written after.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use mcp_trace_core::record::Direction;
use mcp_trace_exporter::system::lock;

use super::LiveCall;
use super::message::TappedMessage;
use crate::context::RecorderContext;
use crate::pairing::{self, EndedCall, Heading, Moment, Pairing, Relatives, ResponseMatch};
use crate::session::SessionScope;

/// The most requests that a recorder waits for. Past it, the channel that adds one gives up its
/// older half.
const MAX_PENDING_CALLS: usize = 50_000;

pub(super) struct PendingCalls {
    pairing: Mutex<Pairing<LiveCall>>,
    context: Arc<RecorderContext>,
}

impl PendingCalls {
    pub(super) fn new(context: Arc<RecorderContext>) -> Self {
        Self {
            pairing: Mutex::default(),
            context,
        }
    }

    #[inline]
    pub(super) fn relatives(
        &self,
        message: &TappedMessage<'_>,
        heading: &Heading,
    ) -> Relatives<SessionScope> {
        // This spares the usual request the lock.
        if !pairing::may_have_relatives(message.envelope, message.direction) {
            return Relatives::NONE;
        }

        let mut relatives = lock(&self.pairing).relatives(message.envelope, heading);
        if relatives.enclosing.is_none()
            && let Some(origin) = message.context.origin
        {
            relatives.enclosing = Some(origin.scope.clone());
        }
        relatives
    }

    /// Starts to wait for a call's answer. Returns the calls that had to make room for it.
    #[inline]
    pub(super) fn open(
        &self,
        call: Arc<LiveCall>,
        request: &TappedMessage<'_>,
        started: Moment,
    ) -> Vec<EndedCall<LiveCall>> {
        let mut pairing = lock(&self.pairing);
        let mut abandoned = Vec::new();
        if self.context.pending_calls.load(Relaxed) >= MAX_PENDING_CALLS {
            abandoned = pairing.abandon_older_half();
            self.count_ended(abandoned.len());
        }

        self.context.pending_calls.fetch_add(1, Relaxed);
        pairing.open(call, request.envelope, request.context.exchange, started);
        abandoned
    }

    #[inline]
    pub(super) fn answer(&self, response: &TappedMessage<'_>) -> ResponseMatch<LiveCall> {
        let context = response.context;
        let own_exchange = context.is_reply_to_exchange.then_some(context.exchange);

        let found = lock(&self.pairing).answer(response.envelope, response.direction, own_exchange);
        if let ResponseMatch::Answers(_) = found {
            self.count_ended(1);
        }
        found
    }

    pub(super) fn has_only_unanswered(&self) -> bool {
        lock(&self.pairing).has_only_unanswered()
    }

    pub(super) fn client_call(&self, id: &[u8]) -> Option<Arc<LiveCall>> {
        lock(&self.pairing).client_call(id).cloned()
    }

    pub(super) fn cancel(&self, direction: Direction, id: &[u8]) -> Option<EndedCall<LiveCall>> {
        let cancelled = lock(&self.pairing).cancel(direction, id)?;
        self.count_ended(1);
        Some(cancelled)
    }

    #[cfg(feature = "rmcp")]
    pub(super) fn announce_request(&self, id: &[u8], origin_id: &[u8]) {
        lock(&self.pairing).announce_request(id, origin_id);
    }

    #[cfg(feature = "http")]
    pub(super) fn of_exchange(&self, exchange: u64) -> Vec<EndedCall<LiveCall>> {
        lock(&self.pairing).of_exchange(exchange)
    }

    #[cfg(feature = "http")]
    pub(super) fn abandon_exchange(&self, exchange: u64) -> Vec<EndedCall<LiveCall>> {
        let abandoned = lock(&self.pairing).abandon_exchange(exchange);
        self.count_ended(abandoned.len());
        abandoned
    }

    /// Gives up every call, and forgets the earlier ones.
    pub(super) fn abandon_all(&self) -> Vec<EndedCall<LiveCall>> {
        let pairing = std::mem::take(&mut *lock(&self.pairing));
        let abandoned = pairing.abandon_all();
        self.count_ended(abandoned.len());
        abandoned
    }

    fn count_ended(&self, calls: usize) {
        self.context.pending_calls.fetch_sub(calls, Relaxed);
    }
}
