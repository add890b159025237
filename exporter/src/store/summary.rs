//! What `list` knows about a session. Summaries of a session's parts merge into the summary of the whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record};
use mcp_trace_core::units::Micros;

/// The most tool names and error types kept for a session, whatever a client makes up.
const MAX_NAMES: usize = 256;

/// How a session stands.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SessionStatus {
    /// No end is recorded.
    Active,
    /// The connection or the process ended, with no call left unanswered by a death.
    Ended,
    /// The server died with a call unanswered.
    Killed,
}

impl std::fmt::Display for SessionStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Active => "active",
            Self::Ended => "ended",
            Self::Killed => "killed",
        })
    }
}

/// A marked stretch of a session.
#[derive(Clone, Default, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct RecordingSummary {
    pub id: String,
    pub name: Option<String>,
    pub goal: Option<String>,
}

/// A session in figures.
#[derive(Clone, Default, Debug, Serialize, Deserialize)]
#[serde(default)]
#[allow(
    missing_docs,
    reason = "docs/commands.md describes them as the keys of `list`"
)]
pub struct Summary {
    pub id: String,
    pub service: String,
    pub user: Option<String>,
    /// Whoever else the session was said to belong to.
    pub other_users: Vec<String>,
    pub client: Option<String>,
    pub server: Option<String>,
    pub first: Micros,
    pub last: Micros,
    pub rows: u64,
    pub requests: u64,
    /// Requests that are more than a handshake, a listing or a ping.
    pub work: u64,
    pub calls: u64,
    pub errors: u64,
    pub bytes: u64,
    pub unanswered: u64,
    pub starts: u64,
    pub ends: u64,
    pub died: bool,
    pub end_reason: Option<String>,
    pub tools: BTreeMap<String, u64>,
    pub error_types: BTreeMap<String, u64>,
    pub metadata: Map<String, Value>,
    pub recordings: Vec<RecordingSummary>,
}

fn tally(counts: &mut BTreeMap<String, u64>, name: &str, count: u64) {
    if let Some(total) = counts.get_mut(name) {
        *total += count;
    } else if counts.len() < MAX_NAMES {
        counts.insert(name.into(), count);
    }
}

fn does_work(method: &str) -> bool {
    let routine = [
        "initialize",
        "ping",
        "server/discover",
        "logging/setLevel",
        methods::SUBSCRIPTIONS_LISTEN,
    ];
    !routine.contains(&method) && !method.ends_with("/list")
}

impl Summary {
    /// Takes a row of the session into account.
    pub fn add(&mut self, record: &Record) {
        let end = record.end_time.unwrap_or(record.start_time);
        if self.rows == 0 {
            (self.id, self.first) = (record.session().into(), record.start_time);
        }
        let is_latest = end >= self.last;
        if let Some(service) = record
            .service_name
            .as_deref()
            .filter(|name| is_latest && self.service != *name)
        {
            self.service = service.into();
        }
        record
            .user_id
            .as_deref()
            .inspect(|user| self.add_user(user));
        (self.first, self.last, self.rows) = (
            self.first.min(record.start_time),
            self.last.max(end),
            self.rows + 1,
        );
        match record.kind {
            Kind::Event => self.add_event(record, is_latest),
            kind if kind.is_message() => self.add_message(record),
            _ => {}
        }
    }

    /// Whether any row of the session is this user's.
    pub fn has_user(&self, user: &str) -> bool {
        self.user
            .iter()
            .chain(&self.other_users)
            .any(|known| known == user)
    }

    fn add_user(&mut self, user: &str) {
        match self.user {
            _ if self.has_user(user) => {}
            None => self.user = Some(user.into()),
            Some(_) => self.other_users.push(user.into()),
        }
    }

    fn add_message(&mut self, record: &Record) {
        self.bytes += (record.request.wire_bytes.unwrap_or(0)
            + record.response.wire_bytes.unwrap_or(0))
        .max(0) as u64;
        self.unanswered += u64::from(record.is_unanswered());
        if record.kind == Kind::Request {
            self.requests += 1;
            self.work += u64::from(record.method.as_deref().is_some_and(does_work));
            self.client = self
                .client
                .take()
                .or_else(|| record.attribute_text(names::CLIENT));
            self.server = self
                .server
                .take()
                .or_else(|| record.attribute_text(names::SERVER));
        }
        if record.is_call() {
            self.calls += 1;
            tally(
                &mut self.tools,
                record.tool.as_deref().unwrap_or_default(),
                1,
            );
        }
        if record.has_failed() {
            self.errors += 1;
            tally(
                &mut self.error_types,
                record
                    .error_type
                    .as_deref()
                    .unwrap_or(record.status.as_str()),
                1,
            );
        }
    }

    fn add_event(&mut self, record: &Record, is_latest: bool) {
        let text = |data: &Value, key: &str| data[key].as_str().map(String::from);
        match &*record.name {
            names::SESSION_START => self.starts += 1,
            names::SESSION_END => {
                let data = record.data_value();
                self.ends += 1;
                self.died |= data["died"] == true;
                if is_latest || self.end_reason.is_none() {
                    self.end_reason = text(&data, "reason");
                }
            }
            names::SESSION_INFO => {
                if let Some(metadata) = record.data_value()["metadata"].as_object() {
                    self.metadata.extend(metadata.clone());
                }
            }
            names::RECORDING_START => {
                let (data, id) = (
                    record.data_value(),
                    record.recording_id.as_deref().unwrap_or_default().into(),
                );
                self.recordings.push(RecordingSummary {
                    id,
                    name: text(&data, "name"),
                    goal: text(&data, "goal"),
                });
            }
            _ => {}
        }
    }

    /// Takes another part of the same session into account.
    pub(crate) fn merge(&mut self, mut other: Self) {
        if self.rows == 0 {
            *self = other;
            return;
        }
        if other.last < self.last {
            std::mem::swap(self, &mut other);
        }
        (self.first, self.last, self.service) =
            (self.first.min(other.first), other.last, other.service);
        other
            .user
            .iter()
            .chain(&other.other_users)
            .for_each(|user| self.add_user(user));
        self.client = self.client.take().or(other.client);
        self.server = self.server.take().or(other.server);
        self.end_reason = other.end_reason.or(self.end_reason.take());
        self.died |= other.died;
        self.rows += other.rows;
        self.requests += other.requests;
        self.work += other.work;
        self.calls += other.calls;
        self.errors += other.errors;
        self.bytes += other.bytes;
        self.unanswered += other.unanswered;
        self.starts += other.starts;
        self.ends += other.ends;
        other
            .tools
            .iter()
            .for_each(|(name, &count)| tally(&mut self.tools, name, count));
        other
            .error_types
            .iter()
            .for_each(|(name, &count)| tally(&mut self.error_types, name, count));
        self.metadata.extend(other.metadata);
        self.recordings.extend(other.recordings);
    }

    /// A session that several processes wrote is active until each has ended its part.
    pub fn status(&self) -> SessionStatus {
        if self.died && self.unanswered > 0 {
            SessionStatus::Killed
        } else if self.starts > self.ends {
            SessionStatus::Active
        } else {
            SessionStatus::Ended
        }
    }
}
