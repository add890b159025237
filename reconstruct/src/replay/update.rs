//! `--update`: accepts a replay's results as the expected ones.

use std::path::Path;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::record::{Change, Part};
use mcp_trace_core::{bail, json, names};

use super::report::{Report, Verdict};
use super::{Options, Source, envelope};
use crate::Session;
use crate::document::{self, Detail};
use crate::session::turn::status_of;

/// Rewrites the routine or the export that was replayed. Each new result passes through `mask`.
pub fn update(
    path: &Path,
    source: &Source,
    options: &Options,
    report: &Report,
    mask: &dyn Fn(String) -> String,
) -> Result<()> {
    if let Some(step) = report
        .steps
        .iter()
        .find(|step| step.verdict == Verdict::Mismatched && step.live.is_none())
    {
        bail!(
            "{} was not updated: step {} got no answer",
            path.display(),
            step.step
        );
    }
    let old = crate::sources::import::read_text(path)?;
    let content = match source {
        Source::Routine(routine) => routine
            .updated(report, &options.set.iter().cloned().collect(), mask)
            .context(format_args!("{} was not updated", path.display()))?
            .into_bytes(),
        Source::Session(session) => {
            let is_lines = old
                .lines()
                .next()
                .is_some_and(|line| json::get(line.as_bytes(), &["session"]).is_some());
            let (sessions, mut content) = ([updated_session(session, report, mask)?], Vec::new());
            let write = if is_lines {
                document::write_json_lines
            } else {
                document::write_json
            };
            write(&mut content, &sessions, Detail::Export).cannot("write", path)?;
            content
        }
    };
    let masks = |bytes: &[u8]| memchr::memmem::find_iter(bytes, names::MASK).count();
    if masks(&content) < masks(old.as_bytes()) {
        bail!(
            "{} was not updated: the new results would show values that it masks; set MCP_TRACE_REDACT to the rules that \
             it was exported with, or export the new run",
            path.display()
        );
    }
    let permissions = path.metadata().cannot("read", path)?.permissions();
    mcp_trace_exporter::files::replace(
        path,
        &content,
        mcp_trace_exporter::files::Durability::PowerCut,
    )?;
    std::fs::set_permissions(path, permissions).cannot("write", path)
}

fn updated_session(
    session: &Session,
    report: &Report,
    mask: &dyn Fn(String) -> String,
) -> Result<Session> {
    let changed = || {
        report
            .steps
            .iter()
            .filter(|step| step.verdict == Verdict::Mismatched)
    };
    let is_in_state = |path: &mcp_trace_core::path::Path| {
        path.0.first() == mcp_trace_core::path::Path::key("state").0.first()
    };
    let was_unanswered = |step: u64| {
        session
            .ordered_rows()
            .any(|(number, at, _)| number == step && session.numbers[at].1.is_none())
    };
    // A new state row or response needs a step of its own, so only the server's whole new record can hold it.
    if changed().any(|step| {
        step.differences
            .iter()
            .any(|difference| is_in_state(&difference.path))
            || was_unanswered(step.step)
    }) {
        let last_call = session.turns().last().map(|turn| turn.step);
        return match report.server_session.clone().filter(|_| {
            report.skipped() == 0 && report.steps.last().map(|step| step.step) == last_call
        }) {
            Some(live) => Ok(live),
            None => bail!(
                "a change of state, or a new answer, is accepted only from a run of every step; replay it whole, or use a routine"
            ),
        };
    }
    let mut rows = session.rows.clone();
    for step in changed() {
        let (Some((_, at, _)), Some(reply)) = (
            session
                .ordered_rows()
                .find(|(number, ..)| *number == step.step),
            &step.live,
        ) else {
            continue;
        };
        let row = &mut rows[at];
        let id = row
            .request_id
            .as_deref()
            .and_then(|id| serde_json::from_str(id).ok())
            .unwrap_or_default();
        let plain = envelope(&id, reply.clone()).to_string();
        let text = mask(plain.clone());
        if text != plain {
            row.flags.set(Part::Response, Change::Masked);
        }
        row.status = status_of(reply);
        row.error_type = (row.status != mcp_trace_core::record::Status::Ok).then(|| {
            reply["error"]
                .get("code")
                .map_or("tool_error".into(), |code| code.to_string().into())
        });
        (row.response.wire_bytes, row.response.raw, row.response.json) =
            (Some(text.len() as i64), None, Some(text.into()));
        let message = row
            .response
            .get(&["error", "message"])
            .and_then(|message| json::text(message.as_bytes()))
            .map(|text| text.into_owned().into());
        row.error_message = message.or_else(|| {
            row.error_type.as_ref().map(|_| {
                crate::text::outcome(&mcp_trace_core::record::Record {
                    status: Default::default(),
                    ..row.clone()
                })
                .into()
            })
        });
    }
    Ok(Session::new(rows))
}
