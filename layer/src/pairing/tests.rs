//! Conversations played against [`Pairing`] on a simulated clock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mcp_trace_core::framing::Frame;
use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::record::Direction::{Inbound, Outbound};
use serde_json::{Value, json};

use super::*;

/// Calls are numbered from 1 as they are opened. A call's number is its scope and its span id.
type CallNumber = u64;

struct TestCall {
    number: CallNumber,
    heading: Heading,
    id: Fingerprint,
    first_call: Key,
    return_order: AtomicU64,
}

impl Pairable for TestCall {
    type Scope = CallNumber;

    fn scope(&self) -> &CallNumber {
        &self.number
    }

    fn heading(&self) -> &Heading {
        &self.heading
    }

    fn id(&self) -> Fingerprint {
        self.id
    }

    fn first_call(&self) -> Key {
        self.first_call
    }

    fn return_order(&self) -> u64 {
        self.return_order.load(Relaxed)
    }
}

/// What a message was found to be tied to.
#[derive(Default, PartialEq, Debug)]
struct Ties {
    inside: Option<CallNumber>,
    continues: Option<CallNumber>,
    chain_began_with: Option<CallNumber>,
}

impl Ties {
    fn inside(call: CallNumber) -> Self {
        Self {
            inside: Some(call),
            ..Self::default()
        }
    }

    fn continues(call: CallNumber, first_call: CallNumber) -> Self {
        Self {
            inside: None,
            continues: Some(call),
            chain_began_with: Some(first_call),
        }
    }
}

#[derive(PartialEq, Debug)]
enum Verdict {
    Ended { call: CallNumber, after_ms: u128 },
    Late(CallNumber),
    Nothing,
}

fn ended(call: CallNumber, after_ms: u128) -> Verdict {
    Verdict::Ended { call, after_ms }
}

fn scan(text: &str) -> Envelope<'_> {
    Envelope::scan(Frame::of(text.as_bytes()))
}

struct Simulation {
    pairing: Pairing<TestCall>,
    calls: Vec<Arc<TestCall>>,
    now: Moment,
    /// The HTTP exchange that the next messages travel in.
    exchange: Option<u64>,
}

impl Simulation {
    fn new() -> Self {
        Self {
            pairing: Pairing::default(),
            calls: Vec::new(),
            // An `Instant` cannot be made up. Only differences from this one matter.
            now: Moment {
                time: 0,
                instant: Instant::now(),
            },
            exchange: None,
        }
    }

    fn advance_ms(&mut self, milliseconds: u64) {
        self.now.time += milliseconds as i64 * 1000;
        self.now.instant += Duration::from_millis(milliseconds);
    }

    /// Plays a request or a notification.
    fn send(&mut self, direction: Direction, message: Value) -> Ties {
        let text = message.to_string();
        let envelope = scan(&text);
        let heading = Heading::new(&envelope, direction);
        let relatives = if may_have_relatives(&envelope, direction) {
            self.pairing.relatives(&envelope, &heading)
        } else {
            Relatives::NONE
        };
        let continued = relatives.continued;
        let first_call = continued.as_ref().map(|earlier| earlier.first_call);

        if let Some(id) = envelope.id {
            let number = self.calls.len() as u64 + 1;
            let own_key = Key {
                trace: TraceId(1),
                span: SpanId(number),
            };
            let call = Arc::new(TestCall {
                number,
                heading,
                id: Fingerprint::of_id(direction, id),
                first_call: first_call.unwrap_or(own_key),
                return_order: AtomicU64::new(u64::MAX),
            });
            self.calls.push(call.clone());
            let exchange = self.exchange.unwrap_or(0);
            self.pairing.open(call, &envelope, exchange, self.now);
        }

        Ties {
            inside: relatives.enclosing,
            continues: continued.map(|earlier| earlier.scope),
            chain_began_with: first_call.map(|key| key.span.0),
        }
    }

    fn request(&mut self, direction: Direction, id: u64, method: &str, params: Value) -> Ties {
        let message = json!({"id": id, "method": method, "params": params});
        self.send(direction, message)
    }

    fn call_tool(&mut self, id: u64, params: Value) -> Ties {
        self.request(Inbound, id, "tools/call", params)
    }

    fn notify(&mut self, direction: Direction, method: &str, params: Value) -> Ties {
        self.send(direction, json!({"method": method, "params": params}))
    }

    fn progress(&mut self, direction: Direction, token: &str) -> Ties {
        let params = json!({"progressToken": token});
        self.notify(direction, "notifications/progress", params)
    }

    fn respond(&mut self, direction: Direction, response: Value) -> Verdict {
        let text = response.to_string();
        match self.pairing.answer(&scan(&text), direction, self.exchange) {
            ResponseMatch::Answers(call) => self.verdict(&call),
            ResponseMatch::Late(call) => Verdict::Late(call),
            ResponseMatch::Unmatched => Verdict::Nothing,
        }
    }

    fn answer_client(&mut self, id: u64, result: Value) -> Verdict {
        self.respond(Outbound, json!({"id": id, "result": result}))
    }

    fn cancel(&mut self, direction: Direction, id: u64) -> Verdict {
        match self.pairing.cancel(direction, id.to_string().as_bytes()) {
            Some(call) => self.verdict(&call),
            None => Verdict::Nothing,
        }
    }

    fn verdict(&self, call: &EndedCall<TestCall>) -> Verdict {
        let timing = call.started.until(self.now.instant);
        ended(call.call.number, timing.duration.as_millis())
    }
}

fn numbers(calls: &[EndedCall<TestCall>]) -> Vec<CallNumber> {
    calls.iter().map(|ended| ended.call.number).collect()
}

#[test]
fn answers_out_of_order_end_their_own_calls() {
    let mut sim = Simulation::new();
    sim.call_tool(7, json!({}));
    sim.advance_ms(10);
    sim.call_tool(8, json!({}));
    sim.advance_ms(5);

    assert_eq!(sim.answer_client(8, json!({})), ended(2, 5));
    assert_eq!(sim.answer_client(7, json!({})), ended(1, 15));
    assert_eq!(sim.answer_client(7, json!({})), Verdict::Nothing);
}

#[test]
fn a_call_ends_after_its_start_when_the_time_of_day_is_set_back() {
    let mut sim = Simulation::new();
    sim.advance_ms(1000);
    sim.call_tool(1, json!({}));
    sim.advance_ms(20);
    sim.now.time = 0;

    let calls = sim.pairing.abandon_all();
    let timing = calls[0].started.until(sim.now.instant);
    assert_eq!(timing.start_time, 1_000_000);
    assert_eq!(timing.end_time, 1_020_000);
    assert_eq!(timing.duration_ms(), 20.0);
}

#[test]
fn a_cancellation_ends_the_call_and_a_later_answer_is_late() {
    let mut sim = Simulation::new();
    sim.call_tool(1, json!({}));
    sim.advance_ms(30);

    let ties = sim.notify(Inbound, "notifications/cancelled", json!({"requestId": 1}));
    assert_eq!(ties, Ties::inside(1));
    assert_eq!(sim.cancel(Inbound, 1), ended(1, 30));
    assert_eq!(sim.cancel(Inbound, 1), Verdict::Nothing);
    assert_eq!(sim.answer_client(1, json!({})), Verdict::Late(1));
}

#[test]
fn each_side_cancels_its_own_requests() {
    let mut sim = Simulation::new();
    sim.call_tool(1, json!({}));
    assert_eq!(sim.cancel(Outbound, 1), Verdict::Nothing);

    sim.request(Outbound, 1, "roots/list", json!({}));
    let ties = sim.notify(Outbound, "notifications/cancelled", json!({"requestId": 1}));
    assert_eq!(ties, Ties::inside(2));
    assert_eq!(sim.cancel(Outbound, 1), ended(2, 0));
    assert_eq!(sim.answer_client(1, json!({})), ended(1, 0));
}

#[test]
fn the_server_notifies_inside_a_subscription_and_may_end_it() {
    let mut sim = Simulation::new();
    sim.request(Inbound, 4, "subscriptions/listen", json!({}));
    sim.advance_ms(60_000);

    let params = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": 4}});
    let ties = sim.notify(Outbound, "notifications/tools/list_changed", params);
    assert_eq!(ties, Ties::inside(1));
    assert_eq!(sim.cancel(Outbound, 4), ended(1, 60_000));
}

#[test]
fn a_repeated_id_goes_to_the_handler_that_returned_and_else_to_the_oldest() {
    let mut sim = Simulation::new();
    for _ in 0..3 {
        sim.call_tool(1, json!({}));
        sim.advance_ms(10);
    }
    sim.calls[2].return_order.store(0, Relaxed);

    assert_eq!(sim.answer_client(1, json!({})), ended(3, 10));
    assert_eq!(sim.answer_client(1, json!({})), ended(1, 30));
    assert_eq!(sim.answer_client(1, json!({})), ended(2, 20));
}

#[test]
fn a_repeated_id_on_http_goes_to_the_request_of_the_same_exchange() {
    let mut sim = Simulation::new();
    for exchange in 1..=3 {
        sim.exchange = Some(exchange);
        sim.call_tool(1, json!({}));
    }

    sim.exchange = Some(2);
    assert_eq!(sim.answer_client(1, json!({})), ended(2, 0));
    assert_eq!(sim.answer_client(1, json!({})), Verdict::Nothing);
    assert_eq!(numbers(&sim.pairing.abandon_exchange(3)), [3]);
    assert_eq!(numbers(&sim.pairing.abandon_all()), [1]);
}

#[test]
fn an_error_without_an_id_answers_a_call_only_on_http() {
    let error = json!({"id": null, "error": {"code": -32700}});
    let mut sim = Simulation::new();
    sim.call_tool(1, json!({}));
    assert_eq!(sim.respond(Outbound, error.clone()), Verdict::Nothing);

    sim.exchange = Some(5);
    sim.call_tool(2, json!({}));
    assert_eq!(sim.respond(Outbound, error), ended(2, 0));
}

#[test]
fn progress_belongs_to_the_open_call_with_its_token() {
    let mut sim = Simulation::new();
    sim.call_tool(1, json!({"_meta": {"progressToken": "a"}}));
    sim.call_tool(2, json!({"_meta": {"progressToken": "b"}}));

    assert_eq!(sim.progress(Outbound, "a"), Ties::inside(1));
    assert_eq!(sim.progress(Outbound, "b"), Ties::inside(2));
    assert_eq!(sim.progress(Inbound, "a"), Ties::default());

    sim.answer_client(1, json!({}));
    assert_eq!(sim.progress(Outbound, "a"), Ties::default());
}

#[test]
fn a_reused_progress_token_stays_with_the_later_call() {
    let mut sim = Simulation::new();
    sim.call_tool(1, json!({"_meta": {"progressToken": "a"}}));
    sim.call_tool(2, json!({"_meta": {"progressToken": "a"}}));
    sim.answer_client(1, json!({}));

    assert_eq!(sim.progress(Outbound, "a"), Ties::inside(2));
}

#[test]
fn rounds_with_a_state_form_a_chain_and_are_timed_apart() {
    let needs_input = |state| json!({"resultType": "input_required", "requestState": state});
    let mut sim = Simulation::new();
    sim.call_tool(1, json!({"name": "book"}));
    sim.answer_client(1, needs_input("one"));
    sim.advance_ms(9000);

    let second = sim.call_tool(2, json!({"name": "book", "requestState": "one"}));
    assert_eq!(second, Ties::continues(1, 1));
    sim.advance_ms(3);
    assert_eq!(sim.answer_client(2, needs_input("two")), ended(2, 3));

    let third = sim.call_tool(3, json!({"name": "book", "requestState": "two"}));
    assert_eq!(third, Ties::continues(2, 1));
}

#[test]
fn rounds_without_a_state_are_tied_by_the_tool() {
    let mut sim = Simulation::new();
    sim.call_tool(1, json!({"name": "book"}));
    sim.answer_client(1, json!({"resultType": "input_required"}));

    let other_tool = sim.call_tool(2, json!({"name": "pay", "inputResponses": {}}));
    assert_eq!(other_tool, Ties::default());
    let fresh_call = sim.call_tool(3, json!({"name": "book"}));
    assert_eq!(fresh_call, Ties::default());
    let next_round = sim.call_tool(4, json!({"name": "book", "inputResponses": {}}));
    assert_eq!(next_round, Ties::continues(1, 1));
}

#[test]
fn polls_and_progress_of_a_task_point_to_the_call_that_started_it() {
    let mut sim = Simulation::new();
    sim.call_tool(1, json!({"_meta": {"progressToken": "a"}}));
    sim.advance_ms(2);
    let started = sim.answer_client(1, json!({"task": {"taskId": "t"}}));
    assert_eq!(started, ended(1, 2));

    for id in 2..=3 {
        sim.advance_ms(5000);
        assert_eq!(sim.progress(Outbound, "a"), Ties::inside(1));
        let poll = sim.request(Inbound, id, "tasks/get", json!({"taskId": "t"}));
        assert_eq!(poll, Ties::continues(1, 1));
        assert_eq!(sim.answer_client(id, json!({"taskId": "t"})), ended(id, 0));
    }
}

#[test]
fn an_announced_request_of_the_server_is_inside_its_origin_once() {
    let mut sim = Simulation::new();
    sim.call_tool(1, json!({}));
    sim.pairing.announce_request(b"1", b"1");

    let announced = sim.request(Outbound, 1, "roots/list", json!({}));
    assert_eq!(announced, Ties::inside(1));
    let answer = json!({"id": 1, "result": {}});
    assert_eq!(sim.respond(Inbound, answer), ended(2, 0));
    let repeated = sim.request(Outbound, 1, "roots/list", json!({}));
    assert_eq!(repeated, Ties::default());
}

#[test]
fn calls_are_abandoned_by_age_and_not_by_id() {
    let mut sim = Simulation::new();
    for id in [50, 40, 30, 20, 10] {
        sim.call_tool(id, json!({}));
    }

    assert_eq!(numbers(&sim.pairing.abandon_older_half()), [1, 2, 3]);
    assert_eq!(numbers(&sim.pairing.abandon_all()), [4, 5]);
}
