//! What the viewer's server answers at each path.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::system::{self, lock};
use mcp_trace_reconstruct::compare::Ignore;
use mcp_trace_reconstruct::query::calls::CallFilter;
use mcp_trace_reconstruct::query::stats::Stats;
use mcp_trace_reconstruct::session::Interleaving;
use mcp_trace_reconstruct::sources::reference::{self, Found};
use mcp_trace_reconstruct::{Diff, Session};
use serde_json::json;

use super::{detail, listing, outline, page, side_by_side};
use crate::flags;
use crate::flags::store::explain_reference;
use crate::flags::store::first_session;

/// Enough for the two sides of a comparison.
const MAX_RECENT_SESSIONS: usize = 2;
/// The number of periods in a tool's chart.
const CHART_PERIODS: i64 = 60;
/// About eleven years.
const MAX_CHART_HOURS: u64 = 100_000;
const HOUR: Micros = 3600 * units::SECOND;

/// The body of an answer.
pub(super) struct Content {
    pub(super) media_type: &'static str,
    pub(super) body: Vec<u8>,
}

impl Content {
    pub(super) fn json(json: impl ToString) -> Self {
        Self {
            media_type: "application/json",
            body: json.to_string().into_bytes(),
        }
    }
}

/// What stands behind the `?` of a request.
pub(super) struct QueryParameters {
    by_name: HashMap<String, String>,
}

impl QueryParameters {
    pub(super) fn new(by_name: HashMap<String, String>) -> Self {
        Self { by_name }
    }

    /// Empty if it is not there.
    fn text(&self, name: &str) -> &str {
        self.by_name.get(name).map_or("", |value| value.trim())
    }

    fn number(&self, name: &str) -> Result<u64> {
        let number: u32 = self.text(name).parse().context(name)?;
        Ok(number.into())
    }
}

/// A session that a request named.
struct OpenSession {
    session: Arc<Session>,
    /// The trace by which it was named, if it was.
    trace: Option<TraceId>,
}

pub(super) struct ViewerApi {
    store: StoreDir,
    /// The sessions from the file or the back end that the command line named. A request can name neither.
    from_elsewhere: Vec<Arc<Session>>,
    /// The sessions last read, the latest first, so that moving through one does not read it again.
    /// A conversation puts all of its own here.
    recent: Mutex<Vec<Arc<Session>>>,
}

impl ViewerApi {
    pub(super) fn new(store: StoreDir, from_elsewhere: Vec<Session>) -> Self {
        Self {
            store,
            from_elsewhere: from_elsewhere.into_iter().map(Arc::new).collect(),
            recent: Mutex::default(),
        }
    }

    pub(super) fn answer(&self, path: &str, query: &QueryParameters) -> Result<Content> {
        match path {
            "/" => Ok(Content {
                media_type: "text/html; charset=utf-8",
                body: page::served().into_bytes(),
            }),
            "/api/sessions" => self.sessions(query),
            "/api/session" => self.outline(query),
            "/api/conversation" => self.conversation(query),
            "/api/step" => self.step(query),
            "/api/payload" => self.payload(query),
            "/api/diff" => self.diff(query),
            "/api/tools" => self.tools(query),
            _ => bail!("there is no such page"),
        }
    }

    fn sessions(&self, query: &QueryParameters) -> Result<Content> {
        let listing = self
            .store
            .read(|snapshot| Ok(listing::listing(snapshot, query.text("search"))))?;
        Ok(Content::json(listing))
    }

    fn outline(&self, query: &QueryParameters) -> Result<Content> {
        let open = self.open_afresh(query.text("ref"))?;
        Ok(Content::json(outline::outline(&open.session, open.trace)))
    }

    fn conversation(&self, query: &QueryParameters) -> Result<Content> {
        let name = query.text("ref");
        let found = if self.find_elsewhere(name).is_some() {
            let sessions = self
                .from_elsewhere
                .iter()
                .map(|session| Session::clone(session));
            Found::conversation(sessions.collect(), TraceId::parse(name))
        } else {
            self.store.read(|snapshot| {
                reference::find_conversation_in_store(snapshot, name).map_err(explain_reference)
            })?
        };
        let outline =
            outline::conversation_outline(&Interleaving::new(&found.sessions), found.trace);
        *lock(&self.recent) = found.sessions.into_iter().map(Arc::new).collect();
        Ok(Content::json(outline))
    }

    /// The one of those with this id, or with this trace.
    fn find_elsewhere(&self, name: &str) -> Option<&Arc<Session>> {
        let trace = TraceId::parse(name);
        let has_trace = |session: &&Arc<Session>| {
            session
                .rows()
                .iter()
                .any(|row| Some(row.key.trace) == trace)
        };
        let sessions = || self.from_elsewhere.iter();
        let with_id = sessions().find(|session| session.id() == name);
        with_id.or_else(|| sessions().find(has_trace))
    }

    fn step(&self, query: &QueryParameters) -> Result<Content> {
        let session = self.open_recent(query.text("ref"))?;
        let Some(step) = session.step(query.number("step")?) else {
            bail!("there is no such step");
        };
        Ok(Content::json(detail::row_detail(&session, step.row)))
    }

    /// A step's request or response, whole. Empty if there is none.
    fn payload(&self, query: &QueryParameters) -> Result<Content> {
        let session = self.open_recent(query.text("ref"))?;
        let mut bytes = None;
        if let Some(step) = session.step(query.number("step")?) {
            let row = session.row(step.row);
            bytes = match query.text("part") {
                "response" => row.response.bytes(),
                _ => row.request.bytes(),
            };
        }
        Ok(Content {
            media_type: "application/octet-stream",
            body: bytes.unwrap_or_default().to_vec(),
        })
    }

    fn diff(&self, query: &QueryParameters) -> Result<Content> {
        let a = self.open_afresh(query.text("a"))?.session;
        let b = self.open_afresh(query.text("b"))?.session;
        let diff = Diff::between(&a, &b, &Ignore::default()).map_err(flags::explain_diff)?;
        Ok(Content::json(side_by_side::side_by_side(&diff, &a, &b)))
    }

    /// Each tool's figures over the last hours.
    fn tools(&self, query: &QueryParameters) -> Result<Content> {
        let hours = query.number("hours")?.clamp(1, MAX_CHART_HOURS);
        let length = hours as i64 * HOUR;
        let period = length / CHART_PERIODS;
        let end = system::now();
        let start = end - length;

        let filter = CallFilter {
            times: start..=end,
            ..CallFilter::default()
        };
        let stats = self
            .store
            .read(|snapshot| Ok(Stats::gather(snapshot, &filter, Some(period))))?;

        let start_of_first_period = start / period * period;
        Ok(Content::json(json!({
            "from": units::rfc3339(start_of_first_period),
            "period_ms": period / 1000,
            "stats": stats,
        })))
    }

    /// A session as it was last read, if that was recently.
    fn open_recent(&self, name: &str) -> Result<Arc<Session>> {
        for session in lock(&self.recent).iter() {
            if session.id() == name {
                return Ok(Arc::clone(session));
            }
        }
        Ok(self.open_afresh(name)?.session)
    }

    /// A session as it is now.
    fn open_afresh(&self, name: &str) -> Result<OpenSession> {
        if let Some(session) = self.find_elsewhere(name) {
            return Ok(OpenSession {
                session: Arc::clone(session),
                trace: TraceId::parse(name),
            });
        }

        let found = self
            .store
            .read(|snapshot| reference::find_in_store(snapshot, name).map_err(explain_reference))?;
        let session = Arc::new(first_session(found.sessions)?);
        self.remember(&session);
        Ok(OpenSession {
            session,
            trace: found.trace,
        })
    }

    fn remember(&self, session: &Arc<Session>) {
        let mut recent = lock(&self.recent);
        recent.retain(|other| other.id() != session.id());
        recent.insert(0, Arc::clone(session));
        recent.truncate(MAX_RECENT_SESSIONS);
    }
}
