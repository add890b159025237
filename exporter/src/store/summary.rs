//! What `list` knows about a session. The summaries of its parts merge into that of the whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::mem::swap;

use mcp_trace_core::conversation::{Claim, UNCLAIMED_PREFIX};
use mcp_trace_core::mcp::methods;
use mcp_trace_core::pairs::baggage_value;
use mcp_trace_core::record::{Kind, Record};
use mcp_trace_core::units::Micros;
use mcp_trace_core::{json, names};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::index::SentRequest;

/// The most tool names, and the most error types, that are kept for a session. A client can make
/// up any number of them.
const MAX_NAMES: usize = 256;
const MAX_WRITERS: usize = 16;

/// How a session stands.
///
/// ```
/// # use mcp_trace_exporter::store as mcp_trace_reconstruct;
/// use mcp_trace_reconstruct::SessionStatus;
///
/// assert_eq!(SessionStatus::Killed.to_string(), "killed");
/// ```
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

impl fmt::Display for SessionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Active => "active",
            Self::Ended => "ended",
            Self::Killed => "killed",
        })
    }
}

/// A marked stretch of a session.
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct RecordingSummary {
    pub id: String,
    pub name: Option<String>,
    pub goal: Option<String>,
}

/// A session in figures. An index stores it as JSON, under the names of these fields.
#[derive(Clone, Default, Debug, Serialize, Deserialize)]
#[serde(default)]
#[allow(
    missing_docs,
    reason = "docs/commands.md describes them as the keys of `list`"
)]
pub struct Summary {
    pub id: String,
    /// That of the latest row.
    pub service: String,
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
    /// Whoever else the session was said to belong to.
    #[serde(skip_serializing_if = "is_default")]
    pub other_users: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub client: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub server: Option<String>,
    /// The best that its rows make, and of equal ones the first.
    #[serde(skip_serializing_if = "is_default")]
    pub claim: Option<Claim>,
    /// The id of its conversation, once the other sessions have been taken into account.
    #[serde(skip)]
    pub conversation: Option<String>,
    /// Whether it is a client's record of the session, and not the server's.
    #[serde(skip_serializing_if = "is_default")]
    pub is_from_client_tap: bool,
    /// When the earliest row started.
    pub first: Micros,
    /// When the latest row ended.
    pub last: Micros,
    pub rows: u64,
    pub requests: u64,
    /// Requests that are more than a handshake, a listing or a ping.
    pub work: u64,
    pub calls: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub errors: u64,
    pub bytes: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub unanswered: u64,
    /// The number of `gap` rows, each of which says that something was lost.
    #[serde(skip_serializing_if = "is_default")]
    pub gaps: u64,
    /// The number of `session.start` rows. Each process that takes part writes one.
    #[serde(skip_serializing_if = "is_default")]
    pub starts: u64,
    /// The writers of the last few of those.
    #[serde(skip_serializing_if = "is_default")]
    pub writers: Vec<String>,
    /// The number of `session.end` rows.
    #[serde(skip_serializing_if = "is_default")]
    pub ends: u64,
    /// Whether an end is missing, and no journal goes on with the session. A snapshot finds that out.
    #[serde(skip)]
    pub has_lost_its_end: bool,
    /// Whether one of those ends was the death of a process.
    #[serde(skip_serializing_if = "is_default")]
    pub died: bool,
    /// Whether its server could not start, or is known to have died unasked.
    #[serde(skip_serializing_if = "is_default")]
    pub has_crashed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub end_reason: Option<String>,
    pub tools: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub error_types: BTreeMap<String, u64>,
    /// Those of the errors that are tool calls'.
    #[serde(skip_serializing_if = "is_default")]
    pub call_errors: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub call_error_types: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Map<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub recordings: Vec<RecordingSummary>,
}

/// What most sessions lack is left out of an index, which is then read sooner.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Summary {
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

    /// Whether there is more to the session than a client that connected and looked around.
    pub fn is_notable(&self) -> bool {
        let has_trouble = self.unanswered > 0 || self.gaps > 0 || self.has_crashed;
        self.work > 0 || has_trouble || !self.recordings.is_empty()
    }

    /// Whether a message or the server itself has failed.
    pub fn is_faulty(&self) -> bool {
        self.errors > 0 || self.has_crashed
    }

    /// Whether any row of the session is this user's.
    pub fn has_user(&self, user: &str) -> bool {
        self.users().any(|known| known == user)
    }

    /// All whose session it was said to be.
    pub fn users(&self) -> impl Iterator<Item = &String> {
        self.user.iter().chain(&self.other_users)
    }

    /// The id of its conversation.
    pub fn conversation_id(&self) -> String {
        match &self.conversation {
            Some(id) => id.clone(),
            None => self.own_conversation(),
        }
    }

    /// The id that its conversation has if no other session is in it.
    pub fn own_conversation(&self) -> String {
        match &self.claim {
            Some(claim) => claim.id.to_string(),
            None => format!("{UNCLAIMED_PREFIX}{}", self.id),
        }
    }

    /// Puts sessions in the order of a listing.
    pub fn sort_latest_first(sessions: &mut [Self]) {
        // With keys of their own, the large summaries are moved only once.
        sessions.sort_by_cached_key(|session| Reverse((session.last, session.id.clone())));
    }

    /// Takes a request out of the figures, since another session counts it.
    pub(super) fn discount(&mut self, request: &SentRequest) {
        let subtract = |figure: &mut u64, amount: u64| *figure = figure.saturating_sub(amount);
        subtract(&mut self.requests, 1);
        subtract(&mut self.work, request.is_work.into());
        subtract(&mut self.unanswered, request.is_unanswered.into());
        subtract(&mut self.bytes, request.bytes);
        if let Some(tool) = &request.tool {
            subtract(&mut self.calls, 1);
            take_one(&mut self.tools, tool);
        }
        if let Some(error_type) = &request.error_type {
            subtract(&mut self.errors, 1);
            take_one(&mut self.error_types, error_type);
            if request.tool.is_some() {
                subtract(&mut self.call_errors, 1);
                take_one(&mut self.call_error_types, error_type);
            }
        }
    }

    /// The same for a row of a client's tap.
    pub fn discount_row(&mut self, row: &Record) {
        if let Some(request) = SentRequest::of(row) {
            self.discount(&request);
        }
    }

    /// Takes a row of the session into account. Rows may come in any order.
    pub fn add(&mut self, record: &Record) {
        if self.rows == 0 {
            self.id = record.session().into();
            self.first = record.start_time;
        }
        let end = record.end_time.unwrap_or(record.start_time);
        let is_latest = end >= self.last;
        self.first = self.first.min(record.start_time);
        self.last = self.last.max(end);
        self.rows += 1;

        if is_latest
            && let Some(service) = record.service_name.as_deref()
            && service != self.service
        {
            self.service = service.into();
        }
        if let Some(user) = &record.user_id {
            self.add_user(user);
        } else if let Some(user) = user_outside_column(record) {
            self.add_user(&user);
        }

        if record.kind == Kind::Event {
            self.add_event(record, is_latest);
        } else if record.kind.is_message() {
            self.add_message(record);
        } else if record.is_inherited() {
            self.add_parties(record);
        }
    }

    fn add_writers(&mut self, writers: impl IntoIterator<Item = String>) {
        self.writers.extend(writers);
        self.writers
            .drain(..self.writers.len().saturating_sub(MAX_WRITERS));
    }

    fn add_claim(&mut self, claim: Option<Claim>) {
        if let Some(claim) = claim
            && claim.overrules(self.claim.as_ref())
        {
            self.claim = Some(claim);
        }
    }

    fn add_user(&mut self, user: &str) {
        if self.has_user(user) {
            return;
        }
        if self.user.is_none() {
            self.user = Some(user.into());
        } else {
            self.other_users.push(user.into());
        }
    }

    fn add_message(&mut self, record: &Record) {
        self.bytes += wire_bytes(record);
        self.add_claim(Claim::of(record));
        self.is_from_client_tap |= record.is_from_client_tap();

        if record.kind == Kind::Request {
            self.add_request(record);
        }
        if record.is_unanswered() {
            self.unanswered += 1;
        }
        if let Some(tool) = called_tool(record) {
            self.calls += 1;
            add_count(&mut self.tools, tool, 1);
        }
        if let Some(error_type) = error_type(record) {
            self.errors += 1;
            add_count(&mut self.error_types, error_type, 1);
            if record.is_call() {
                self.call_errors += 1;
                add_count(&mut self.call_error_types, error_type, 1);
            }
        }
    }

    fn add_request(&mut self, record: &Record) {
        self.requests += 1;
        if record.method.as_deref().is_some_and(methods::is_work) {
            self.work += 1;
        }
        self.add_parties(record);
    }

    fn add_parties(&mut self, record: &Record) {
        if self.client.is_none() {
            self.client = record.attribute_text(names::CLIENT);
        }
        if self.server.is_none() {
            self.server = record.attribute_text(names::SERVER);
        }
    }

    fn add_event(&mut self, record: &Record, is_latest: bool) {
        match &*record.name {
            names::GAP => self.gaps += 1,
            names::SESSION_START => {
                self.starts += 1;
                self.add_writers(record.writer_id.as_deref().map(String::from));
                self.add_claim(Claim::of(record));
            }
            names::SESSION_END => {
                let data = record.data_value();
                self.ends += 1;
                self.died |= data["died"] == true;
                self.has_crashed |= record.is_crash();
                if is_latest || self.end_reason.is_none() {
                    self.end_reason = text_at(&data, "reason");
                }
            }
            names::SESSION_INFO => {
                if let Some(metadata) = record.data_value()["metadata"].as_object() {
                    self.metadata.extend(metadata.clone());
                }
            }
            names::RECORDING_START => {
                let data = record.data_value();
                self.recordings.push(RecordingSummary {
                    id: record.recording_id.as_deref().unwrap_or_default().into(),
                    name: text_at(&data, "name"),
                    goal: text_at(&data, "goal"),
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
            swap(self, &mut other);
        }
        // A part that ends later may have begun earlier, as beside a call that is still open.
        if other.first < self.first {
            self.swap_parties(&mut other);
        }
        self.add_counts(&other);
        self.add_later_facts(other);
    }

    /// Exchanges all that says who a session is with.
    fn swap_parties(&mut self, other: &mut Self) {
        swap(&mut self.user, &mut other.user);
        swap(&mut self.other_users, &mut other.other_users);
        swap(&mut self.client, &mut other.client);
        swap(&mut self.server, &mut other.server);
        swap(&mut self.claim, &mut other.claim);
    }

    fn add_counts(&mut self, other: &Self) {
        self.rows += other.rows;
        self.requests += other.requests;
        self.work += other.work;
        self.calls += other.calls;
        self.errors += other.errors;
        self.call_errors += other.call_errors;
        self.bytes += other.bytes;
        self.unanswered += other.unanswered;
        self.gaps += other.gaps;
        self.starts += other.starts;
        self.ends += other.ends;
        for (tool, &count) in &other.tools {
            add_count(&mut self.tools, tool, count);
        }
        for (error_type, &count) in &other.error_types {
            add_count(&mut self.error_types, error_type, count);
        }
        for (error_type, &count) in &other.call_error_types {
            add_count(&mut self.call_error_types, error_type, count);
        }
    }

    /// This part goes first in who the session is with, and the later part says how it stands.
    fn add_later_facts(&mut self, later: Self) {
        for user in later.user.iter().chain(&later.other_users) {
            self.add_user(user);
        }
        if self.client.is_none() {
            self.client = later.client;
        }
        if self.server.is_none() {
            self.server = later.server;
        }
        self.add_claim(later.claim);
        self.add_writers(later.writers);
        self.is_from_client_tap |= later.is_from_client_tap;

        self.first = self.first.min(later.first);
        self.last = later.last;
        self.service = later.service;
        self.died |= later.died;
        self.has_crashed |= later.has_crashed;
        if later.end_reason.is_some() {
            self.end_reason = later.end_reason;
        }
        self.metadata.extend(later.metadata);
        self.recordings.extend(later.recordings);
    }
}

fn add_count(counts: &mut BTreeMap<String, u64>, name: &str, count: u64) {
    if let Some(total) = counts.get_mut(name) {
        *total += count;
    } else if counts.len() < MAX_NAMES {
        counts.insert(name.into(), count);
    }
}

fn take_one(counts: &mut BTreeMap<String, u64>, name: &str) {
    match counts.get_mut(name) {
        Some(total) if *total > 1 => *total -= 1,
        _ => drop(counts.remove(name)),
    }
}

/// The size of a row's messages together.
pub(super) fn wire_bytes(record: &Record) -> u64 {
    let request_bytes = record.request.wire_bytes.unwrap_or(0);
    let response_bytes = record.response.wire_bytes.unwrap_or(0);
    (request_bytes + response_bytes).max(0) as u64
}

/// The name under which a row is counted if it is a tool call.
pub(super) fn called_tool(record: &Record) -> Option<&str> {
    record
        .is_call()
        .then(|| record.tool.as_deref().unwrap_or_default())
}

/// The name under which a row is counted if it has failed.
pub(super) fn error_type(record: &Record) -> Option<&str> {
    let status = record.status.as_str();
    record
        .has_failed()
        .then(|| record.error_type.as_deref().unwrap_or(status))
}

/// The user that a row's baggage or its resource names. Release 0.1.0 left `user_id` empty for those.
fn user_outside_column(record: &Record) -> Option<String> {
    // Searching for the word is far quicker than finding the member.
    let mentions_user = |text: &&str| text.contains(names::USER_ID);

    if record
        .request
        .json
        .as_deref()
        .filter(mentions_user)
        .is_some()
        && let Some(baggage) = record.request.get(&["params", "_meta", "baggage"])
        && let Some(user) = baggage_value(&json::text(baggage.as_bytes())?, names::USER_ID)
    {
        return Some(user);
    }
    let resource = record.resource.as_deref().filter(mentions_user)?;
    let user = json::get(resource.as_bytes(), &[names::USER_ID])?;
    json::text(user).map(String::from)
}

fn text_at(object: &Value, key: &str) -> Option<String> {
    object[key].as_str().map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::file::tests::full_record;

    fn summary_of(records: &[Record]) -> Summary {
        let mut summary = Summary::default();
        for record in records {
            summary.add(record);
        }
        summary
    }

    #[test]
    fn parts_merge_into_the_whole_in_either_order() {
        let mut records: Vec<Record> = (0..6).map(full_record).collect();
        records[5].service_name = Some("renamed".into());
        records[5].user_id = Some("another".into());
        let (earlier, later) = records.split_at(3);

        for [one, other] in [[earlier, later], [later, earlier]] {
            let mut merged = summary_of(one);
            merged.merge(summary_of(other));
            assert_eq!(format!("{merged:?}"), format!("{:?}", summary_of(&records)));
        }
    }

    #[test]
    fn the_first_user_stays_first_beside_a_part_that_lies_within_the_other() {
        let mut records: Vec<Record> = (0..3).map(full_record).collect();
        for (record, user) in records.iter_mut().zip(["alice", "bob", "alice"]) {
            record.user_id = Some(user.into());
        }
        let outer = [records[0].clone(), records[2].clone()];
        let inner = &records[1..2];

        for [one, other] in [[&outer, inner], [inner, &outer]] {
            let mut merged = summary_of(one);
            merged.merge(summary_of(other));
            assert_eq!(Vec::from_iter(merged.users()), ["alice", "bob"]);
        }
    }
}
