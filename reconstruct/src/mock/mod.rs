//! Answers as the recorded server did. Pure: a message in, messages out.

use std::collections::{BTreeSet, HashMap};

use mcp_trace_core::json;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Direction, Kind, Record};
use serde_json::{Value, json};

use crate::Session;
use crate::compare::{Ignore, differences};
use crate::replay::{envelope, is_stateless};
use crate::session::turn::{Turn, is_client_request, parse};
use mcp_trace_core::path::Path;

/// One distinct request, and its recorded answers in order.
struct Question {
    method: String,
    params: Value,
    rows: Vec<usize>,
}

/// A stand-in for the server of one session.
pub struct Mock {
    session: Session,
    questions: Vec<Question>,
    by_text: HashMap<String, usize>,
    ignore: Ignore,
}

/// How often one client has asked each question.
#[derive(Default)]
pub struct Progress(HashMap<usize, usize>);

/// A request's parameters less `_meta`, with what may be left out made the same as what is empty.
fn essence(method: &str, params: &Value) -> Value {
    let mut members = params
        .as_object()
        .cloned()
        .filter(|_| method != "initialize")
        .unwrap_or_default();
    members.retain(|key, value| key != "_meta" && !value.is_null() && *value != json!({}));
    members.into()
}

fn error(code: i64, message: String) -> Value {
    json!({"error": {"code": code, "message": message}})
}

/// A message with another value at a path, and all else as it was recorded.
fn with_value(message: &str, path: &[&str], value: &Value) -> String {
    let Some(old) = json::get(message.as_bytes(), path) else {
        return message.replace(['\n', '\r'], " ");
    };
    let start = json::offset_in(message.as_bytes(), old);
    format!(
        "{}{value}{}",
        &message[..start],
        &message[start + old.len()..]
    )
    .replace(['\n', '\r'], " ")
}

impl Mock {
    /// Differences at the places in `ignore` do not keep a request from matching.
    pub fn new(session: Session, ignore: Ignore) -> Self {
        let (mut questions, mut by_text) = (Vec::<Question>::new(), HashMap::new());
        for (_, at, row) in session
            .ordered_rows()
            .filter(|(.., row)| is_client_request(row))
        {
            let (Some(method), Some(request)) = (row.method.as_deref(), parse(&row.request)) else {
                continue;
            };
            let params = essence(method, &request["params"]);
            let place = *by_text
                .entry(format!("{method} {params}"))
                .or_insert(questions.len());
            if place == questions.len() {
                questions.push(Question {
                    method: method.into(),
                    params,
                    rows: Vec::new(),
                });
            }
            questions[place].rows.push(at);
        }
        Self {
            session,
            questions,
            by_text,
            ignore,
        }
    }

    /// What the server sends for one message or batch: the recorded notifications, then the reply.
    pub fn answer(&self, progress: &mut Progress, message: &[u8]) -> Vec<String> {
        match json::repair(message).and_then(|text| serde_json::from_str(&text).ok()) {
            None if message.trim_ascii().is_empty() => Vec::new(),
            None => vec![
                envelope(
                    &Value::Null,
                    error(-32700, "the message is not JSON".into()),
                )
                .to_string(),
            ],
            Some(Value::Array(batch)) => {
                let mut each: Vec<_> = batch
                    .iter()
                    .map(|request| self.answer_one(progress, request))
                    .collect();
                let replies: Vec<_> = each.iter_mut().filter_map(Vec::pop).collect();
                each.into_iter()
                    .flatten()
                    .chain((!replies.is_empty()).then(|| format!("[{}]", replies.join(","))))
                    .collect()
            }
            Some(request) => self.answer_one(progress, &request),
        }
    }

    fn distance(&self, question: &Question, params: &Value) -> usize {
        differences(
            Path::default(),
            Some(&question.params),
            Some(params),
            &self.ignore,
        )
        .len()
    }

    fn answer_one(&self, progress: &mut Progress, request: &Value) -> Vec<String> {
        let (Some(method), Some(id)) = (request["method"].as_str(), request.get("id")) else {
            return Vec::new();
        };
        let params = essence(method, &request["params"]);
        // Masked and ignored values match anything, which takes a comparison with each question.
        let is_alike = |place: &usize| {
            self.questions[*place].method == method
                && self.distance(&self.questions[*place], &params) == 0
        };
        let places: Vec<_> = match self.by_text.get(&format!("{method} {params}")) {
            Some(place) if self.ignore.0.is_empty() => vec![*place],
            _ => (0..self.questions.len()).filter(is_alike).collect(),
        };
        let Some(&first) = places.first() else {
            return vec![
                envelope(
                    id,
                    self.improvise(method, request)
                        .unwrap_or_else(|| self.refuse(method, params)),
                )
                .to_string(),
            ];
        };
        // Once the recorded replies are used up, the last one is given again.
        let mut rows: Vec<_> = places
            .iter()
            .flat_map(|&place| &self.questions[place].rows)
            .copied()
            .collect();
        rows.sort_by_key(|&at| self.session.numbers[at].0);
        let asked = progress.0.entry(first).or_default();
        let at = rows[(*asked).min(rows.len() - 1)];
        *asked += 1;

        let mut messages = self.notifications(at, request);
        let row = &self.session.rows[at];
        match row.response.json.as_deref() {
            Some(response) => messages.push(with_value(response, &["id"], id)),
            None if method == methods::SUBSCRIPTIONS_LISTEN => {}
            None => {
                let why = if row.end_seq.is_some() {
                    "its reply was not recorded".into()
                } else {
                    format!("it was {}", row.status.as_str())
                };
                let reply = self.improvise(method, request).unwrap_or(error(
                    -32603,
                    format!("mcp-trace mock: the recording has this call, but {why}"),
                ));
                messages.push(envelope(id, reply).to_string());
            }
        }
        messages
    }

    /// What the server sent during a call. On stdio only progress names its call, so the rest goes by its place.
    fn notifications(&self, call: usize, request: &Value) -> Vec<String> {
        let (session, (first, last)) = (&self.session, self.session.numbers[call]);
        let start = session
            .steps
            .partition_point(|step| Some(step.number) <= first);
        let is_next_request =
            |row: &Record, is_response: bool| !is_response && is_client_request(row);
        let during = session.steps[start..].iter().take_while(|step| {
            Some(step.number) <= last || !is_next_request(&session.rows[step.row], step.is_response)
        });
        let unattached = during
            .map(|step| step.row)
            .filter(|&at| session.parents[at].is_none());
        let rows: BTreeSet<_> = session.children[call]
            .iter()
            .copied()
            .chain(unattached)
            .collect();
        let sent = rows.into_iter().map(|at| &session.rows[at]).filter(|row| {
            row.kind == Kind::Notification && row.direction == Some(Direction::Outbound)
        });
        let adapt = |row: &Record| match (row.method.as_deref()?, row.request.json.as_deref()?) {
            ("notifications/progress", text) => Some(with_value(
                text,
                &["params", "progressToken"],
                request["params"]["_meta"].get("progressToken")?,
            )),
            ("notifications/cancelled", _) => None,
            (_, text) => Some(with_value(
                text,
                &["params", "_meta", "io.modelcontextprotocol/subscriptionId"],
                &request["id"],
            )),
        };
        sent.filter_map(adapt).collect()
    }

    /// The replies without which a client would not get as far as a call.
    fn improvise(&self, method: &str, request: &Value) -> Option<Value> {
        let version = self.session.introduction().version;
        let discovered = self
            .session
            .rows
            .iter()
            .find(|row| row.is_request_for("server/discover"))
            .and_then(|row| parse(&row.response));
        let capabilities = discovered
            .and_then(|reply| reply["result"].get("capabilities").cloned())
            .unwrap_or(json!({"tools": {}}));
        let server = json!({"name": self.session.service(), "version": "mock"});
        let mut result = match method {
            "ping" | "logging/setLevel" => return Some(json!({"result": {}})),
            "initialize" => {
                let asked = request["params"]["protocolVersion"]
                    .as_str()
                    .filter(|asked| !is_stateless(asked));
                return Some(
                    json!({"result": {"protocolVersion": asked.unwrap_or(crate::replay::LATEST_WITH_HANDSHAKE), "capabilities": capabilities, "serverInfo": server}}),
                );
            }
            "server/discover" if is_stateless(&version) => {
                json!({"supportedVersions": [version], "capabilities": capabilities, "_meta": {"io.modelcontextprotocol/serverInfo": server}})
            }
            "tools/list" => {
                json!({"tools": self.session.summary.tools.keys().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect::<Vec<_>>()})
            }
            _ => return None,
        };
        if is_stateless(&version) {
            (result["resultType"], result["ttlMs"], result["cacheScope"]) =
                ("complete".into(), 0.into(), "private".into());
        }
        Some(json!({"result": result}))
    }

    fn refuse(&self, method: &str, params: Value) -> Value {
        let title = |params: &Value| {
            let tool = params["name"]
                .as_str()
                .filter(|_| method == methods::TOOLS_CALL)
                .map(String::from);
            Turn {
                method: method.into(),
                tool,
                params: Some(params.clone()),
                ..Turn::default()
            }
            .title()
        };
        let letters = |text: &str| text.chars().take(200).collect::<Vec<_>>();
        let unlikeness = |a: &str, b: &str| {
            let (a, b) = (letters(a), letters(b));
            (1000.0
                * (1.0
                    - similar::diff_ratio(
                        &similar::capture_diff_slices(similar::Algorithm::Myers, &a, &b),
                        a.len(),
                        b.len(),
                    ))) as u32
        };
        let (name, asked) = (|params: &Value| params["name"].to_string(), title(&params));
        let nearest = self
            .questions
            .iter()
            .filter(|question| question.method == method)
            .min_by_key(|question| {
                (
                    unlikeness(&name(&question.params), &name(&params)),
                    self.distance(question, &params),
                    unlikeness(&title(&question.params), &asked),
                )
            });
        match nearest {
            Some(nearest) => error(
                -32602,
                format!(
                    "mcp-trace mock: the recording has no call {asked}; the nearest is {}",
                    title(&nearest.params)
                ),
            ),
            None => error(
                -32601,
                format!("mcp-trace mock: the recording has no {method} request"),
            ),
        }
    }
}
