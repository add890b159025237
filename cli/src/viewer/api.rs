//! What the viewer's server answers at each path.

use std::io::Write;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::SpanId;
use mcp_trace_core::path::Path;
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::compare::Ignore;
use mcp_trace_reconstruct::session::{Interleaving, Selection};
use serde_json::{Value, json};

use super::command_lines::CommandLines;
use super::content::Content;
use super::detail::{self, Detail, Details, Extent};
use super::opened::{Opened, Opener};
use super::parameters::Parameters;
use super::timeline::{Focus, Timeline};
use super::{calls, listing, outline, search, side_by_side, tools};
use crate::flags::Comparison;
use crate::flags::store::read_quietly;

pub(super) struct ViewerApi {
    store: StoreDir,
    opener: Opener,
    command_lines: CommandLines,
}

impl ViewerApi {
    pub(super) fn new(
        store: StoreDir,
        from_elsewhere: Vec<Session>,
        command_lines: CommandLines,
    ) -> Self {
        Self {
            opener: Opener::new(store.clone(), from_elsewhere),
            store,
            command_lines,
        }
    }

    /// Other programs may rely on the parameters and keys that `/api` had in 0.1.0. Its others, and all
    /// under `/page`, are the page's own and change with it.
    pub(super) fn answer(&self, path: &str, query: &Parameters) -> Result<Content> {
        match path {
            "/" => Ok(Content::page()),
            "/api/sessions" => self.sessions(query),
            "/api/session" => self.outline(query),
            "/api/step" => self.step(query, |details, row| details.as_stored(row)),
            "/api/payload" => self.payload(query),
            "/api/diff" => self.diff(query),
            "/api/tools" => self.of_store(|snapshot| tools::figures(snapshot, query)),
            "/page/calls" => self.of_store(|snapshot| calls::calls(snapshot, query)),
            "/page/timeline" => self.timeline(query),
            "/page/step" => self.step(query, |details, row| details.with_states(row)),
            "/page/search" => self.search(query),
            "/page/history" => self.history(query),
            "/page/check-rules" => Ignore::new(rules_of(query)).and_then(|_| Content::json(&true)),
            "/page/alive" => Content::json(&true),
            _ => bail!("there is no such page"),
        }
    }

    /// An answer about the whole store, with all of it that could not be read.
    fn of_store(&self, work: impl FnMut(&Snapshot) -> Result<Value>) -> Result<Content> {
        let reading = read_quietly(&self.store, work);
        let problems = json!(reading.problems);
        let mut answer = reading.explained()?;
        answer["problems"] = problems;
        Content::json(&answer)
    }

    fn sessions(&self, query: &Parameters) -> Result<Content> {
        let from_elsewhere = self.opener.sessions_from_elsewhere();
        self.of_store(|snapshot| listing::listing(snapshot, query, from_elsewhere))
    }

    fn outline(&self, query: &Parameters) -> Result<Content> {
        let session = self.opener.session(query.reference())?;
        Ok(Content::long_json(move |out| {
            serde_json::to_writer(out, &outline::outline(&session, session.trace))
        }))
    }

    /// `null` if it is still as it was when it had the stamp in `unless`.
    fn timeline(&self, query: &Parameters) -> Result<Content> {
        let named = self
            .opener
            .open(query.reference(), query.is_on("conversation"))?;
        if query.text("unless") == named.opened.stamp_text() {
            return Content::json(&Value::Null);
        }

        let focus = Focus {
            trace: named.trace,
            span: SpanId::parse(query.text("span")),
            step: named.recording_start,
        };
        Ok(Content::long_json(move |out| {
            write_timeline(out, &named.opened, &focus)
        }))
    }

    fn search(&self, query: &Parameters) -> Result<Content> {
        let named = self
            .opener
            .open(query.reference(), query.is_on("conversation"))?;
        let merged = Interleaving::new(&named.opened.sessions);
        let text = query.exact("text").unwrap_or_default();
        Content::json(&search::hits(&merged, &text))
    }

    fn history(&self, query: &Parameters) -> Result<Content> {
        let session = self.opener.session(query.reference())?;
        Content::json(&detail::history(&session, &Path::parse(query.text("path"))))
    }

    fn step(
        &self,
        query: &Parameters,
        detail_of: fn(&Details<'_>, usize) -> Detail,
    ) -> Result<Content> {
        let session = self.opener.session(query.reference())?;
        let Some(row) = row_named(&session, query)? else {
            bail!("there is no such step");
        };
        let extent = if query.is_on("whole") {
            Extent::Whole
        } else {
            Extent::Shortened
        };
        let details = Details::of_one_row(&session, row, &self.command_lines, extent);
        Content::json(&detail_of(&details, row))
    }

    /// A step's request or response, whole. Empty if there is none.
    fn payload(&self, query: &Parameters) -> Result<Content> {
        let session = self.opener.session(query.reference())?;
        let mut bytes = Vec::new();
        if let Some(row) = row_named(&session, query)? {
            let row = session.row(row);
            let payload = match query.text("part") {
                "response" => &row.response,
                _ => &row.request,
            };
            bytes.extend(payload.bytes().unwrap_or_default());
        }
        Ok(Content {
            media_type: "application/octet-stream",
            body: bytes.into(),
        })
    }

    fn diff(&self, query: &Parameters) -> Result<Content> {
        let name_a = query.text("a");
        let name_b = query.text("b");
        let widens = query.is_on("conversation");
        let rules = rules_of(query);
        let comparison = Comparison::of(
            self.opener.find(name_a, widens)?,
            self.opener.find(name_b, widens)?,
            &Selection::default(),
            &Ignore::new(&rules)?,
        )?;

        let mut answer = side_by_side::side_by_side(&comparison);
        answer["command"] = self
            .command_lines
            .diff(name_a, name_b, widens, &rules)
            .into();
        answer["rules"] = rules.into();
        Content::json(&answer)
    }
}

fn write_timeline(out: &mut dyn Write, opened: &Opened, focus: &Focus) -> serde_json::Result<()> {
    let merged = Interleaving::new(&opened.sessions);
    let mut timeline = Timeline::of(&merged, opened.is_conversation, focus);
    timeline.stamp = opened.stamp_text();
    timeline.trace = opened.joining_trace;
    timeline.warn_of_unread(&opened.unread);

    if let Some(span) = focus.span {
        let has_span = |session| row_of_span(session, span).is_some();
        if !opened.sessions.iter().any(has_span) {
            timeline.warn(format!("There is no span {span} here."));
        }
    }
    serde_json::to_writer(out, &timeline)
}

fn rules_of(query: &Parameters) -> Vec<String> {
    query.all("ignore").flat_map(Ignore::split_list).collect()
}

/// The row of a `step`, or of a `span` that is no step.
fn row_named(session: &Session, query: &Parameters) -> Result<Option<usize>> {
    if let Some(span) = SpanId::parse(query.text("span")) {
        return Ok(row_of_span(session, span));
    }
    let Some(number) = query.number("step")? else {
        bail!("name a step");
    };
    Ok(session.step(number).map(|step| step.row))
}

fn row_of_span(session: &Session, span: SpanId) -> Option<usize> {
    session.rows().iter().position(|row| row.key.span == span)
}
