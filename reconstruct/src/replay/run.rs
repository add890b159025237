//! Carries a plan out against a live server.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Status;
use mcp_trace_exporter::store::StoreDir;
use serde_json::{Value, json};

use super::Options;
use super::handles::Handles;
use super::plan::{Role, plan};
use super::report::{Report, StepReport, Verdict};
use super::script::{Script, Source, is_stateless};
use crate::compare::compare_outcomes;
use crate::replay::old_client::process::{Heard, ServerProcess};
use crate::replay::old_client::{Client, Link, Observer, Target};
use crate::session::turn::{Turn, is_read_only, is_task_working, status_of};

/// Asks whether the tools, which may change or destroy things, may be called.
pub type Consent<'a> = &'a dyn Fn(&[String]) -> Result<()>;

fn may_destroy(turn: &Turn, tools: &HashMap<String, Value>) -> bool {
    !is_read_only(turn, tools)
        && tools
            .get(turn.name())
            .is_none_or(|tool| tool["annotations"]["destructiveHint"] != false)
}

fn skip_writers(turns: &[Turn], roles: &mut [Role], tools: &HashMap<String, Value>) {
    for (role, _) in roles
        .iter_mut()
        .zip(turns)
        .filter(|(role, turn)| !matches!(role, Role::Skip(_)) && !is_read_only(turn, tools))
    {
        *role = Role::Skip("it is not marked read-only".into());
    }
}

/// Says what a replay would do, with no server.
pub fn dry_run(source: &Source, options: &Options) -> Result<Report> {
    let (script, mut roles) = plan(source, options)?;
    if options.read_only {
        skip_writers(&script.turns, &mut roles, &script.tools);
    }
    let step = |(turn, role): (&Turn, Role)| match role {
        Role::Skip(reason) => StepReport::new(turn, Verdict::Skipped, Some(reason)),
        role => {
            let warning = may_destroy(turn, &script.tools).then(|| "may be destructive".into());
            StepReport::new(
                turn,
                if role == Role::Setup {
                    Verdict::Setup
                } else {
                    Verdict::Planned
                },
                warning,
            )
        }
    };
    Ok(Report::new(
        source.name(),
        script.turns.iter().zip(roles).map(step).collect(),
    ))
}

pub(super) struct Run<'a> {
    pub(super) source: &'a Source,
    pub(super) options: &'a Options,
    pub(super) script: Script,
    pub(super) client: Client<'a>,
    pub(super) handles: Handles,
    /// Where the server records, if it has the layer.
    pub(super) store: StoreDir,
    pub(super) steps: Vec<StepReport>,
    request_state: Option<Value>,
}

/// Replays the source. Without `consent`, every tool may be called.
pub fn run(
    source: &Source,
    options: &Options,
    target: Target,
    consent: Option<Consent<'_>>,
    observer: Observer<'_>,
) -> Result<Report> {
    let (script, mut roles) = plan(source, options)?;
    let scratch = tempfile::tempdir().context("cannot make a temporary store")?;
    // An existing store is not announced on the server's stderr.
    mcp_trace_exporter::files::create_dir(&scratch.path().join("spans"))?;
    let (tell, heard) = mpsc::sync_channel(1024);
    let (link, store) = match target {
        Target::Command(mut command) => {
            command
                .env("MCP_TRACE_DIR", scratch.path())
                .env("MCP_TRACE_PARQUET", "on");
            let listener =
                move |heard| drop((!matches!(heard, Heard::Stderr(_))).then(|| tell.send(heard)));
            (
                Link::Process(ServerProcess::start(*command, |_, _| (), listener)?),
                StoreDir::new(scratch.path()),
            )
        }
        #[cfg(feature = "http")]
        Target::Url {
            url,
            headers,
            store,
        } => (
            Link::Http(
                crate::replay::old_client::http::HttpLink::new(
                    &url,
                    &headers,
                    options.timeout,
                    tell,
                )?
                .into(),
            ),
            store,
        ),
    };
    let version = Some(script.introduction.version.clone()).filter(|version| is_stateless(version));
    let mut client = Client {
        link,
        heard,
        observer,
        timeout: options.timeout,
        version,
        tools: HashMap::new(),
        answers: HashMap::new(),
        noise: None,
        next_id: 0,
    };
    for (step, method, answer) in &script.answers {
        let asker = script.turns.iter().rposition(|turn| turn.step <= *step);
        if !matches!(asker.map(|at| &roles[at]), Some(Role::Skip(_))) || method == "roots/list" {
            client
                .answers
                .entry(method.clone())
                .or_default()
                .push_back(answer.clone());
        }
    }
    let mut run = Run {
        source,
        options,
        handles: Handles::new(&script.turns),
        script,
        client,
        store,
        steps: Vec::new(),
        request_state: None,
    };

    let (mut stopped, mut is_cleared) = (None::<&str>, false);
    for at in 0..roles.len() {
        if !is_cleared
            && stopped.is_none()
            && run.script.turns[at].tool.is_some()
            && !matches!(roles[at], Role::Skip(_))
        {
            run.clear_calls(&mut roles, consent)?;
            is_cleared = true;
        }
        let step = match (&roles[at], stopped) {
            (Role::Skip(reason), _) => StepReport::new(
                &run.script.turns[at],
                Verdict::Skipped,
                Some(reason.clone()),
            ),
            (_, Some(reason)) => {
                StepReport::new(&run.script.turns[at], Verdict::Skipped, Some(reason.into()))
            }
            (role, None) => run.perform(at, *role == Role::Compare)?,
        };
        let is_fatal = step.verdict == Verdict::Mismatched && step.live.is_none();
        run.steps.push(step);
        if options.stop_on_mismatch && stopped.is_none() && run.has_state() {
            let live = run.server_session();
            live.inspect(|live| drop(run.compare_state(live)));
        }
        if is_fatal {
            stopped = Some("the server is gone");
        } else if options.stop_on_mismatch && run.steps[at].verdict == Verdict::Mismatched {
            stopped = Some("after --stop-on-mismatch");
        }
    }
    Ok(run.finish())
}

impl Run<'_> {
    /// Goes by what the live server says of its tools: a recording could claim anything.
    fn clear_calls(&mut self, roles: &mut [Role], consent: Option<Consent<'_>>) -> Result<()> {
        // Stateless HTTP needs the schemas, for the arguments that go into headers.
        let needs_schemas = !matches!(self.client.link, Link::Process(_))
            && is_stateless(&self.script.introduction.version);
        let mut params = json!({});
        let mut pages = if self.client.tools.is_empty()
            && (consent.is_some() || self.options.read_only || needs_schemas)
        {
            100
        } else {
            0
        };
        while pages > 0 {
            self.script.introduction.complete(&mut params);
            params["cursor"] = self
                .client
                .request("tools/list", params.clone())
                .map_err(Error::new)?["result"]["nextCursor"]
                .clone();
            pages = if params["cursor"].is_null() {
                0
            } else {
                pages - 1
            };
        }
        if self.options.read_only {
            skip_writers(&self.script.turns, roles, &self.client.tools);
        }
        let sent = self
            .script
            .turns
            .iter()
            .zip(&*roles)
            .filter(|(_, role)| !matches!(role, Role::Skip(_)));
        let risky: BTreeSet<_> = sent
            .filter(|(turn, _)| may_destroy(turn, &self.client.tools))
            .map(|(turn, _)| turn.name().to_owned())
            .collect();
        consent
            .filter(|_| !risky.is_empty())
            .map_or(Ok(()), |consent| consent(&Vec::from_iter(risky)))
    }

    fn params(&self, turn: &Turn) -> Value {
        let mut params = turn.params.clone().unwrap_or_default();
        self.handles.apply(&mut params, "");
        // The replay is not part of the original's trace or conversation.
        if let Some(Value::Object(meta)) = params.get_mut("_meta") {
            meta.retain(|key, _| !["traceparent", "tracestate", "baggage"].contains(&key.as_str()));
        }
        if let Some(state) = self.request_state.clone().filter(|_| {
            params.get("inputResponses").is_some() && params.get("requestState").is_none()
        }) {
            params["requestState"] = state;
        }
        self.script.introduction.complete(&mut params);
        params
    }

    /// Sends a request, and polls for as long as its task is working.
    fn ask(&mut self, method: &str, params: &Value) -> Result<Value, String> {
        let deadline = Instant::now() + self.options.timeout;
        loop {
            let reply = self.client.request(method, params.clone())?;
            if !is_task_working(method, &reply) || Instant::now() > deadline {
                return Ok(reply);
            }
            let interval = ["pollIntervalMs", "pollInterval"]
                .iter()
                .find_map(|key| reply["result"][key].as_u64());
            std::thread::sleep(Duration::from_millis(
                interval.unwrap_or(100).clamp(10, 1000),
            ));
        }
    }

    fn perform(&mut self, at: usize, is_compared: bool) -> Result<StepReport> {
        let (mut expected, started) = (self.script.turns[at].clone(), Instant::now());
        let params = self.params(&expected);
        let reply = match self.ask(&expected.method, &params) {
            Err(fate) if self.client.next_id == 1 && expected.tool.is_none() => {
                bail!("nothing was replayed: {fate}")
            }
            Err(fate) if expected.status == Status::Unfinished => {
                return Ok(StepReport::new(
                    &expected,
                    Verdict::Mismatched,
                    Some(format!("unanswered, as in the recording: {fate}")),
                ));
            }
            Err(fate) => return Ok(StepReport::new(&expected, Verdict::Mismatched, Some(fate))),
            Ok(reply)
                if expected.method == "initialize"
                    && expected.status == Status::Ok
                    && status_of(&reply) == Status::Error =>
            {
                bail!(
                    "nothing was replayed: the server refused the handshake: {}",
                    reply["error"]
                )
            }
            Ok(reply) => reply,
        };
        self.request_state = reply["result"].get("requestState").cloned();
        let mut live = Turn {
            status: status_of(&reply),
            reply: Some(reply.clone()),
            ..expected.clone()
        };
        if let Some(recorded) = &mut expected.reply {
            self.handles.learn(at, recorded, &reply);
            self.handles.apply(recorded, "");
            for part in ["result", "error"]
                .into_iter()
                .filter(|part| expected.is_partial && recorded[part].is_object())
            {
                if let Some(Value::Object(members)) =
                    live.reply.as_mut().and_then(|reply| reply.get_mut(part))
                {
                    members.retain(|key, _| recorded[part].get(key).is_some());
                }
            }
        }
        let mut step = StepReport::new(
            &expected,
            if is_compared {
                Verdict::Matched
            } else {
                Verdict::Setup
            },
            None,
        );
        (step.live, step.request_id, step.duration_ms) = (
            Some(reply),
            self.client.next_id,
            Some(started.elapsed().as_secs_f64() * 1000.0),
        );
        if is_compared {
            step.add(compare_outcomes(&expected, &live, &self.script.ignore));
            let lacks_result = expected.reply.is_none()
                && !expected.is_partial
                && expected.status != Status::Unfinished;
            step.note = lacks_result
                .then(|| "only the status is compared: the result was not recorded".into());
        }
        Ok(step)
    }

    fn finish(mut self) -> Report {
        match &mut self.client.link {
            Link::Process(process) => drop(process.stop()),
            #[cfg(feature = "http")]
            Link::Http(http) => http.close(),
        }
        let live = self.server_session();
        let mut notes = Vec::from_iter(self.client.noise.take().map(|(lines, first)| {
            format!(
                "The server wrote {} on stdout that were no messages, which breaks most clients. The first: {first}",
                crate::text::count(lines, "line")
            )
        }));
        match &live {
            Some(live) => notes.extend(self.compare_state(live).into_iter().map(|name| {
                format!("The state {name} was not compared at every step: this run had not recorded it there.")
            })),
            None if self.has_state() => notes
                .push("State was not compared: the server has no mcp-trace layer, or records to another store.".into()),
            None => {}
        }
        let mut report = Report::new(self.source.name(), self.steps);
        report.listings_count = self
            .script
            .turns
            .iter()
            .all(|turn| turn.method != methods::TOOLS_CALL)
            || self
                .options
                .selection
                .only
                .iter()
                .any(|name| name.ends_with("/list"));
        (report.notes, report.server_session) = (notes, live);
        report
    }
}
