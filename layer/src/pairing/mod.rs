//! Which response answers which request, and which call a message belongs to.
//!
//! This module is pure. Messages and times go in and calls come out. It reads no clock, takes no
//! lock and writes nothing, so its tests need no server. `calls` drives it and writes the rows.

mod fingerprint;
mod heading;
mod recent;
#[cfg(test)]
mod tests;
mod time;
mod waiting;

use std::collections::HashMap;
use std::sync::Arc;

use mcp_trace_core::ids::Key;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Direction;

pub(crate) use fingerprint::Fingerprint;
pub(crate) use heading::{Heading, MAX_NAME_BYTES};
pub(crate) use recent::RecentMap;
pub(crate) use time::{Moment, Timing};
use waiting::{WaitingRequest, WaitingRequests};

/// The most requests that a server may have announced and not yet sent.
const MAX_ANNOUNCED_REQUESTS: usize = 256;

const NULL_ID: &[u8] = b"null";

/// What pairing needs to know of a call.
pub(crate) trait Pairable {
    /// What a message inherits from the call that it belongs to. It is kept after the call ends.
    type Scope: Clone;

    fn scope(&self) -> &Self::Scope;

    fn heading(&self) -> &Heading;

    /// Of the id as it was sent. The one in the heading may be masked or cut.
    fn id(&self) -> Fingerprint;

    /// The first call of the chain of rounds or polls that this one belongs to.
    fn first_call(&self) -> Key;

    /// Lower for a call whose handler returned earlier, and `u64::MAX` while it is still running.
    fn return_order(&self) -> u64;
}

/// The calls that a request or a notification is tied to.
pub(crate) struct Relatives<S> {
    /// The scope of the call that it happens inside.
    pub(crate) enclosing: Option<S>,
    /// The call of which it is the next round, or whose task it is about.
    pub(crate) continued: Option<EarlierCall<S>>,
}

impl<S> Relatives<S> {
    pub(crate) const NONE: Self = Self {
        enclosing: None,
        continued: None,
    };
}

/// A finished call that later messages may still belong to.
#[derive(Clone)]
pub(crate) struct EarlierCall<S> {
    pub(crate) scope: S,
    /// The first call of its chain of rounds or polls.
    pub(crate) first_call: Key,
}

/// A call that waits no longer.
pub(crate) struct EndedCall<C> {
    pub(crate) call: Arc<C>,
    pub(crate) started: Moment,
    /// Whether another request had the same id, and nothing showed which one a response was for.
    pub(crate) is_guessed: bool,
}

/// What a response turned out to be.
pub(crate) enum ResponseMatch<C: Pairable> {
    Answers(EndedCall<C>),
    /// It came after its call was cancelled. This is that call's scope.
    Late(C::Scope),
    Unmatched,
}

/// Whether [`Pairing::relatives`] could find any. For a client's ordinary request it cannot.
#[inline]
pub(crate) fn may_have_relatives(message: &Envelope<'_>, direction: Direction) -> bool {
    let is_client_request = message.id.is_some() && direction == Direction::Inbound;
    let continues_a_call =
        message.task_id.is_some() || message.request_state.is_some() || message.has_input_responses;
    !is_client_request || continues_a_call
}

/// The calls between one client and the server.
///
/// For a request, ask for its [`relatives`](Self::relatives), make its call and
/// [`open`](Self::open) that. The call comes back out exactly once: from [`answer`](Self::answer),
/// from [`cancel`](Self::cancel), or from one of the `abandon` methods.
///
/// An *exchange* is one HTTP request with its reply. Other transports give every message the
/// exchange number 0.
pub(crate) struct Pairing<C: Pairable> {
    waiting: WaitingRequests<C>,
    /// By whatever a later message points back with: an id, a task, a token or a round's state.
    earlier: RecentMap<Fingerprint, EarlierCall<C::Scope>>,
    /// The calls that the server's next requests come from, by the ids of those requests.
    announced: HashMap<Fingerprint, Arc<C>>,
}

impl<C: Pairable> Default for Pairing<C> {
    fn default() -> Self {
        Self {
            waiting: WaitingRequests::default(),
            earlier: RecentMap::default(),
            announced: HashMap::new(),
        }
    }
}

impl<C: Pairable> Pairing<C> {
    /// Finds the calls that a request or a notification is tied to.
    pub(crate) fn relatives(
        &mut self,
        message: &Envelope<'_>,
        heading: &Heading,
    ) -> Relatives<C::Scope> {
        let enclosing = match message.id {
            Some(id) => self.take_announced_origin(heading.direction(), id),
            None => self.subject_of_notification(message, heading).cloned(),
        };
        Relatives {
            enclosing,
            continued: self.continued_call(message, heading).cloned(),
        }
    }

    /// Starts to wait for the answer to a request.
    #[inline]
    pub(crate) fn open(
        &mut self,
        call: Arc<C>,
        request: &Envelope<'_>,
        exchange: u64,
        started: Moment,
    ) {
        let direction = call.heading().direction();
        let progress_token = request
            .progress_token
            .map(|token| Fingerprint::of_progress_token(direction, token));
        self.waiting.insert(WaitingRequest {
            progress_token,
            exchange,
            started,
            is_guessed: false,
            call,
        });
    }

    /// Finds the request that a response answers. With `own_exchange`, it must be of that exchange.
    #[inline]
    pub(crate) fn answer(
        &mut self,
        response: &Envelope<'_>,
        direction: Direction,
        own_exchange: Option<u64>,
    ) -> ResponseMatch<C> {
        let asked = direction.opposite();
        let id = response.id.unwrap_or(NULL_ID);
        let fingerprint = Fingerprint::of_id(asked, id);

        let request = match own_exchange {
            // On HTTP an error without an id can only mean the request that it is the reply to.
            Some(exchange) if id == NULL_ID => {
                let is_of_exchange = |request: &WaitingRequest<C>| request.is_of(exchange, asked);
                self.waiting.take_oldest(1, is_of_exchange).pop()
            }
            _ => self.waiting.take(fingerprint, own_exchange),
        };
        if let Some(request) = request {
            self.remember_for_continuation(&request, response);
            return ResponseMatch::Answers(request.end());
        }

        if response.id.is_some()
            && let Some(cancelled) = self.earlier.get(&fingerprint)
        {
            return ResponseMatch::Late(cancelled.scope.clone());
        }
        ResponseMatch::Unmatched
    }

    /// Whether there have been requests, and all of them still wait.
    pub(crate) fn has_only_unanswered(&self) -> bool {
        self.waiting.len() > 0 && self.waiting.len() as u64 == self.waiting.arrivals()
    }

    /// The client's request with this id, if it waits for its answer.
    pub(crate) fn client_call(&self, id: &[u8]) -> Option<&Arc<C>> {
        self.waiting.get(Fingerprint::of_id(Direction::Inbound, id))
    }

    /// Ends the request that a cancellation names. `direction` is that of the cancellation.
    pub(crate) fn cancel(&mut self, direction: Direction, id: &[u8]) -> Option<EndedCall<C>> {
        // Each side cancels its own requests, but either may end the client's subscription.
        let client_id = Fingerprint::of_id(Direction::Inbound, id);
        let is_subscription = self
            .waiting
            .get(client_id)
            .is_some_and(|call| call.heading().method() == methods::SUBSCRIPTIONS_LISTEN);
        let cancelled_id = if is_subscription {
            client_id
        } else {
            Fingerprint::of_id(direction, id)
        };

        let request = self.waiting.take(cancelled_id, None)?;
        // The answer may be on its way already.
        self.remember(cancelled_id, &request.call);
        Some(request.end())
    }

    /// Notes that the server's coming request `id` is made by the client's call `origin_id`.
    #[cfg_attr(
        not(feature = "rmcp"),
        allow(dead_code, reason = "only rmcp announces its requests")
    )]
    pub(crate) fn announce_request(&mut self, id: &[u8], origin_id: &[u8]) {
        if self.announced.len() >= MAX_ANNOUNCED_REQUESTS {
            return;
        }
        if let Some(origin) = self.client_call(origin_id).cloned() {
            let id = Fingerprint::of_id(Direction::Outbound, id);
            self.announced.insert(id, origin);
        }
    }

    /// Gives up the client's requests of one exchange, oldest first.
    #[cfg_attr(
        not(feature = "http"),
        allow(dead_code, reason = "only HTTP has exchanges")
    )]
    pub(crate) fn abandon_exchange(&mut self, exchange: u64) -> Vec<EndedCall<C>> {
        let abandoned = self.abandon(usize::MAX, |request| {
            request.is_of(exchange, Direction::Inbound)
        });
        // An answer may yet come on another stream.
        for ended in &abandoned {
            self.remember(ended.call.id(), &ended.call);
        }
        abandoned
    }

    /// The same requests, which go on waiting.
    #[cfg(feature = "http")]
    pub(crate) fn of_exchange(&self, exchange: u64) -> Vec<EndedCall<C>> {
        let requests = self.waiting.iter();
        let own = requests.filter(|request| request.is_of(exchange, Direction::Inbound));
        own.map(|request| request.clone().end()).collect()
    }

    /// Makes room by giving up the half of the requests that have waited longest.
    pub(crate) fn abandon_older_half(&mut self) -> Vec<EndedCall<C>> {
        self.abandon(self.waiting.len().div_ceil(2), |_| true)
    }

    /// Gives up every request, oldest first.
    pub(crate) fn abandon_all(mut self) -> Vec<EndedCall<C>> {
        self.abandon(usize::MAX, |_| true)
    }

    fn abandon(
        &mut self,
        limit: usize,
        is_wanted: impl Fn(&WaitingRequest<C>) -> bool,
    ) -> Vec<EndedCall<C>> {
        let requests = self.waiting.take_oldest(limit, is_wanted);
        requests.into_iter().map(WaitingRequest::end).collect()
    }

    fn take_announced_origin(&mut self, direction: Direction, id: &[u8]) -> Option<C::Scope> {
        if direction == Direction::Inbound {
            return None;
        }
        let origin = self.announced.remove(&Fingerprint::of_id(direction, id))?;
        Some(origin.scope().clone())
    }

    /// The call that a notification names, by a progress token or else by an id.
    fn subject_of_notification(
        &self,
        notification: &Envelope<'_>,
        heading: &Heading,
    ) -> Option<&C::Scope> {
        let direction = heading.direction();

        if let Some(token) = notification.progress_token {
            let token = Fingerprint::of_progress_token(direction.opposite(), token);
            if let Some(call) = self.waiting.with_progress_token(token) {
                return Some(call.scope());
            }
            // A task reports progress after the call that started it has been answered.
            if let Some(earlier) = self.earlier.get(&token) {
                return Some(&earlier.scope);
            }
        }

        let id = notification.related_id?;
        if heading.method() == methods::CANCELLED
            && let Some(own_call) = self.waiting.get(Fingerprint::of_id(direction, id))
        {
            return Some(own_call.scope());
        }
        // Any other id is that of the client's subscription.
        Some(self.client_call(id)?.scope())
    }

    fn continued_call(
        &self,
        message: &Envelope<'_>,
        heading: &Heading,
    ) -> Option<&EarlierCall<C::Scope>> {
        let handle = if let Some(task_id) = message.task_id {
            Fingerprint::of_task(task_id)
        } else if let Some(request_state) = message.request_state {
            Fingerprint::of_request_state(request_state)
        } else if message.has_input_responses {
            Fingerprint::of_round_without_state(heading.name())
        } else {
            return None;
        };
        self.earlier.get(&handle)
    }

    /// Notes what the call's next round, or the polls and progress of its task, will point back
    /// with.
    #[inline]
    fn remember_for_continuation(&mut self, request: &WaitingRequest<C>, response: &Envelope<'_>) {
        let call = &request.call;

        if let Some(task_id) = response.task_id
            && !methods::is_about_task(call.heading().method())
        {
            self.remember(Fingerprint::of_task(task_id), call);
            if let Some(token) = request.progress_token {
                self.remember(token, call);
            }
        } else if response.needs_input {
            let handle = match response.request_state {
                Some(request_state) => Fingerprint::of_request_state(request_state),
                None => Fingerprint::of_round_without_state(call.heading().name()),
            };
            self.remember(handle, call);
        }
    }

    fn remember(&mut self, handle: Fingerprint, call: &C) {
        let earlier = EarlierCall {
            scope: call.scope().clone(),
            first_call: call.first_call(),
        };
        self.earlier.insert(handle, earlier);
    }
}
