//! Tools with which an agent marks out its own work and reads its own history.

use std::sync::{Arc, LazyLock};

use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::Kind;
use mcp_trace_core::{bail, units};
use mcp_trace_exporter::store::Snapshot;
use mcp_trace_reconstruct::query::calls::CallFilter;
use mcp_trace_reconstruct::routine::{RoutineOptions, write_routine};
use mcp_trace_reconstruct::sources::reference::Found;
use mcp_trace_reconstruct::{RECORDING_TOOLS, Session, text};
use rmcp::ServerHandler;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ContentBlock, ListToolsResult, Tool, ToolAnnotations,
};
use serde_json::{Value, json};

use crate::call::Call;
use crate::sdk::Traced;
use crate::session::Recording;
use crate::wire::{Access, Request};

/// Replies go into a model's context.
const MAX_ITEMS: u64 = 50;
const MAX_ITEM_CHARS: usize = 160;
const ROUTINE_PAGE_BYTES: usize = 16 << 10;

/// Adds the recording tools to an rmcp server. On HTTP this takes the place of [`traced`](crate::traced).
///
/// They are `start_session_recording`, `stop_session_recording`, `is_session_recording`, `add_session_marker`,
/// `get_session_events`, `get_command_history` and `session_to_routine`. The server must have the tools capability.
///
/// ```no_run
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// mcp_trace::serve(mcp_trace::with_tools(Server), rmcp::transport::stdio()).await?;
/// # Ok(()) }
/// ```
pub fn with_tools<H: ServerHandler>(handler: H) -> Traced<H> {
    Traced {
        handler,
        has_tools: true,
    }
}

static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let string = |description: &str| json!({"type": "string", "description": description});
    let flag = |description: &str| json!({"type": "boolean", "description": description});
    let last_n = json!({"type": "integer", "minimum": 1, "maximum": MAX_ITEMS, "description": "How many; 20 by default"});
    let before = string("The `before` of an earlier reply, for the page before that one");
    let definitions = [
        (
            "Start a recording: a stretch of this session with a goal, which can be replayed later.",
            json!({"goal": string("What the work is to achieve"), "name": string("A short name")}),
            &["goal"][..],
            false,
        ),
        (
            "Stop the recording, and get the reference that names it.",
            json!({}),
            &[],
            false,
        ),
        (
            "Tell whether a recording is under way.",
            json!({}),
            &[],
            true,
        ),
        (
            "Mark this point of the session, as the start of a phase, and store the state.",
            json!({"label": string("A few words"), "note": string("Anything worth remembering")}),
            &["label"],
            false,
        ),
        (
            "List this session's latest calls, state changes, markers and events.",
            json!({"last_n": last_n, "before": before}),
            &[],
            true,
        ),
        (
            "List the latest tool calls, with or without a recording.",
            json!({"last_n": last_n, "date": string("Only this UTC day, as YYYY-MM-DD"), "before": before}),
            &[],
            true,
        ),
        (
            "Turn the latest recording, else the session, into a YAML routine that can be edited and replayed.",
            json!({"recording": string("The reference or name of another recording"), "skip_failed": flag("Leave out failed calls"), "skip_read_only": flag("Leave out read-only calls"), "page": {"type": "integer", "minimum": 1}}),
            &[],
            true,
        ),
    ];
    let tool = |(name, (description, properties, required, read_only)): (
        &'static str,
        (&'static str, Value, &[&str], bool),
    )| {
        let schema = json!({"type": "object", "properties": properties, "required": required})
            .as_object()
            .cloned()
            .unwrap_or_default();
        Tool::new(name, description, schema).annotate(
            ToolAnnotations::new()
                .read_only(read_only)
                .destructive(false)
                .open_world(false),
        )
    };
    RECORDING_TOOLS
        .into_iter()
        .zip(definitions)
        .map(tool)
        .collect()
});

pub(crate) fn definition(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

pub(crate) fn add_to_page(mut page: ListToolsResult) -> ListToolsResult {
    page.tools.retain(|tool| definition(&tool.name).is_none());
    page.tools
        .extend(TOOLS.iter().filter(|_| page.next_cursor.is_none()).cloned());
    page
}

pub(crate) async fn call(params: CallToolRequestParams) -> CallToolResult {
    let (call, arguments) = (
        crate::current(),
        Value::from(params.arguments.unwrap_or_default()),
    );
    // Reading the store blocks.
    let reply = tokio::task::spawn_blocking(move || answer(&call, &params.name, &arguments)).await;
    match reply.map_err(Error::new).flatten() {
        Ok(Value::String(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Ok(value) => CallToolResult::success(vec![ContentBlock::text(value.to_string())]),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
    }
}

fn describe(recording: Option<Recording>, is_active: bool) -> Value {
    let Some(Recording {
        id,
        name,
        goal,
        calls,
        errors,
    }) = recording
    else {
        return json!({"recording": false});
    };
    json!({"recording": is_active, "ref": id, "name": name.map(|name| text::clip(&name, MAX_ITEM_CHARS)), "goal": text::clip(&goal, 500), "calls": calls, "errors": errors})
}

fn answer(call: &Call, tool: &str, arguments: &Value) -> Result<Value> {
    let Some(request) = &call.0 else {
        bail!("this server is not recording: it has no tap, or MCP_TRACE_CAPTURE is off")
    };
    if request.access == Access::None {
        bail!(
            "this needs a session or credentials: without a session that this process issued, or credentials alone, you cannot be told from other callers"
        );
    }
    let text = |name: &str| {
        arguments[name]
            .as_str()
            .filter(|text| !text.trim().is_empty())
    };
    let required = |name: &str| {
        text(name).ok_or_else(|| Error::new(format_args!("`{name}` is required, as a string")))
    };
    // These rows belong to the session, not to the call that happens to ask for them.
    let top = |work: &dyn Fn(&crate::session::Scope) -> Option<Recording>| {
        call.with_scope(|scope| {
            work(&crate::session::Scope {
                parent: None,
                ..scope.clone()
            })
        })
    };
    match tool {
        "start_session_recording" => {
            if let Some(Recording { id, .. }) = call.recording() {
                bail!("the recording {id} is under way; stop it first");
            }
            let goal = required("goal")?;
            Ok(describe(
                top(&|scope| Some(scope.start_recording(goal, text("name")))),
                true,
            ))
        }
        "stop_session_recording" => Ok(describe(
            Some(
                top(&|scope| scope.stop_recording())
                    .ok_or_else(|| Error::new("no recording is under way"))?,
            ),
            false,
        )),
        "is_session_recording" => Ok(describe(call.recording(), true)),
        "add_session_marker" => {
            let label = required("label")?;
            call.with_scope(|scope| {
                crate::session::Scope {
                    parent: None,
                    ..scope.clone()
                }
                .marker(label, text("note"))
            });
            Ok(json!({"marked": true}))
        }
        _ => {
            let reader = Reader {
                snapshot: request.scope.session.sink.pipeline.store().snapshot()?,
                request,
                arguments,
            };
            match tool {
                "get_session_events" => reader.events(),
                "get_command_history" => reader.history(),
                _ => reader.routine(),
            }
        }
    }
}

struct Reader<'a> {
    snapshot: Snapshot,
    request: &'a Arc<Request>,
    arguments: &'a Value,
}

impl Reader<'_> {
    fn own_session(&self) -> Session {
        Session::new(self.snapshot.session(&self.request.scope.session.id()))
    }

    /// The number of items wanted, and the place that they must come before.
    fn page(&self) -> Result<(usize, i64)> {
        let before = Some(&self.arguments["before"])
            .filter(|before| !before.is_null())
            .map(|before| before.to_string().trim_matches('"').parse());
        let count = self.arguments["last_n"]
            .as_u64()
            .unwrap_or(20)
            .clamp(1, MAX_ITEMS);
        Ok((
            count as usize,
            before
                .unwrap_or(Ok(i64::MAX))
                .context("`before` must be the one from an earlier reply")?,
        ))
    }

    fn events(&self) -> Result<Value> {
        let ((count, before), session) = (self.page()?, self.own_session());
        // These tools' own calls are left out, so that no reply quotes an earlier one.
        let is_shown = |row: &mcp_trace_core::record::Record| {
            row.kind != Kind::Notification
                && row
                    .tool
                    .as_deref()
                    .is_none_or(|tool| !RECORDING_TOOLS.contains(&tool))
        };
        let mut lines = text::step_lines(&session, MAX_ITEM_CHARS, is_shown);
        lines.retain(|(step, _)| (*step as i64) < before);
        let page = &lines[lines.len().saturating_sub(count)..];
        let events: Vec<_> = page
            .iter()
            .map(|(step, line)| format!("{step} {line}"))
            .collect();
        Ok(
            json!({"events": events, "before": page.first().filter(|_| lines.len() > count).map(|(step, _)| step.to_string())}),
        )
    }

    fn history(&self) -> Result<Value> {
        let ((count, before), session) = (self.page()?, self.request.scope.session.id());
        let day = self.arguments["date"].as_str().map(|date| {
            units::parse_rfc3339(&format!("{date}T00:00:00Z")).ok_or("write it as YYYY-MM-DD")
        });
        let day = day.transpose().context("`date`")?;
        let mut filter = CallFilter {
            times: day.unwrap_or(0)
                ..=day
                    .map_or(i64::MAX, |day| day + units::DAY)
                    .min(before)
                    .saturating_sub(1),
            ..CallFilter::default()
        };
        filter.tools.skip = RECORDING_TOOLS.map(String::from).into();
        filter.local_only = self.request.access == Access::Service;
        match self.request.access {
            Access::Service => {
                filter.service = Some(
                    self.request
                        .scope
                        .session
                        .sink
                        .pipeline
                        .service_name()
                        .into(),
                )
            }
            _ => filter.session = Some(session),
        }
        let calls = filter.latest(&self.snapshot, count + 1, |row| {
            let [arguments, result] = [text::arguments(row), text::outcome(row)].map(|text| text::clip(&text, MAX_ITEM_CHARS));
            let tool = text::clip(row.tool.as_deref().unwrap_or_default(), 64);
            (row.start_time, json!({"time": text::moment(row.start_time), "tool": tool, "arguments": arguments, "status": row.status, "result": result}))
        });
        let page = &calls[calls.len().saturating_sub(count)..];
        let before = page
            .first()
            .filter(|_| calls.len() > count)
            .map(|(time, _)| time.to_string());
        Ok(
            json!({"calls": page.iter().map(|(_, call)| call).collect::<Vec<_>>(), "before": before}),
        )
    }

    fn routine(&self) -> Result<Value> {
        let (mut session, wanted) = (self.own_session(), self.arguments["recording"].as_str());
        let recording_in = |summary: &mcp_trace_exporter::store::Summary| {
            let mut recordings = summary.recordings.iter().rev();
            recordings
                .find(|recording| {
                    wanted.is_none_or(|wanted| {
                        recording.id == wanted || recording.name.as_deref() == Some(wanted)
                    })
                })
                .map(|found| found.id.clone())
        };
        let mut recording = recording_in(session.summary());
        if let (Some(wanted), None) = (wanted, &recording) {
            let earlier = if self.request.access == Access::Service {
                self.snapshot.summaries()
            } else {
                Vec::new()
            };
            let having = earlier.iter().filter(|summary| {
                summary.service == session.service() && recording_in(summary).is_some()
            });
            let mut sessions =
                having.map(|summary| Session::new(self.snapshot.session(&summary.id)));
            let Some(found) =
                sessions.find(|found| !found.rows().iter().any(|row| row.is_over_http()))
            else {
                bail!("you have no recording {:?}", text::clip(wanted, 64));
            };
            (recording, session) = (recording_in(found.summary()), found);
        }
        let options = RoutineOptions {
            skip_failed: self.arguments["skip_failed"] == true,
            skip_read_only: self.arguments["skip_read_only"] == true,
        };
        let routine: String = Found {
            sessions: vec![session],
            trace: None,
            recording,
        }
        .trimmed()?
        .iter()
        .map(|part| write_routine(part, options))
        .collect();

        let next_page = |rest: &&'_ str| {
            let most = units::prefix(rest, ROUTINE_PAGE_BYTES);
            most.rfind('\n')
                .filter(|_| most.len() < rest.len())
                .map_or(most.len(), |end| end + 1)
        };
        let (mut rest, mut pages) = (routine.as_str(), Vec::new());
        while !rest.is_empty() {
            let (page, behind) = rest.split_at(next_page(&rest));
            pages.push(page);
            rest = behind;
        }
        let number = self.arguments["page"].as_u64().unwrap_or(1).max(1) as usize;
        let Some(page) = pages.get(number - 1) else {
            bail!("the routine has {}", text::count(pages.len(), "page"))
        };
        Ok(if number < pages.len() {
            format!(
                "{page}# continued on page {} of {}\n",
                number + 1,
                pages.len()
            )
        } else {
            (*page).to_owned()
        }
        .into())
    }
}
