//! Carries a plan out against a live server, one request at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp_trace_core::error::Error;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Status;
use mcp_trace_core::redact::Redactor;
use serde_json::Value;

use super::error::{NoAnswer, ReplayError};
use super::handles::Handles;
use super::options::Options;
use super::plan::plan;
use super::report::{Report, SkipReason, StepNote, StepReport, StepVerdict};
use super::script::{Role, Script, ScriptStep};
use super::secrets;
use super::server::{LiveServer, Target};
use super::source::Source;
use super::state::StateCheck;
use super::tools::{self, Consent};
use crate::client::{ClientError, ClientSettings, Mode, Observer, RawJson, Response, is_stateless};
use crate::session::Session;
use crate::session::turn::{Turn, is_task_working, reply_of};
use crate::text;

/// The members of `_meta` that would put a replay into the original's trace or conversation.
const TRACE_CONTEXT_KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

/// The pause between two polls of a task is the server's wish, within these limits.
const DEFAULT_POLL_MS: u64 = 100;
const MIN_POLL_MS: u64 = 10;
const MAX_POLL_MS: u64 = 1000;

/// Replays the source. Without `consent`, every tool may be called.
pub fn run(
    source: &Source,
    options: &Options,
    target: Target,
    consent: Option<Consent<'_>>,
    observer: Observer,
) -> Result<Report, ReplayError> {
    let script = plan(source, options)?;
    let redactor =
        Arc::new(target.with_credentials(secrets::rules_for(source, options, &script)?)?);
    secrets::announce_environment(source, options);
    let settings = ClientSettings {
        mode: Mode::Sequential,
        answers: script.answers_to_give(),
        observer,
        redactor: redactor.clone(),
    };
    let server = LiveServer::connect(target, settings, options.timeout)?;
    server.client.introduce_if_stateless(&script.introduction);

    let mut run = Run {
        source,
        options,
        consent,
        handles: Handles::new(script.steps.iter().map(|step| &step.turn)),
        script,
        server,
        redactor,
        request_state: None,
        reports: Vec::new(),
    };
    run.perform_all()?;
    Ok(run.finish())
}

struct Run<'a> {
    source: &'a Source,
    options: &'a Options,
    consent: Option<Consent<'a>>,
    script: Script,
    server: LiveServer,
    redactor: Arc<Redactor>,
    handles: Handles,
    /// The `requestState` of the latest result, which the next round of that call sends back.
    request_state: Option<RawJson>,
    /// One for each step of the script so far.
    reports: Vec<StepReport>,
}

impl Run<'_> {
    fn perform_all(&mut self) -> Result<(), ReplayError> {
        let mut has_checked_tools = false;
        for index in 0..self.script.steps.len() {
            // The tools are checked at the first call, by when the handshake is made and they may
            // have been listed.
            let step = &self.script.steps[index];
            if !has_checked_tools && step.is_sent() && step.turn.tool.is_some() {
                self.check_tools()?;
                has_checked_tools = true;
            }

            let step = &self.script.steps[index];
            let report = match &step.role {
                Role::Skip(reason) => StepReport::skipped(&step.turn, reason.clone()),
                Role::Compare | Role::Setup => self.perform(index)?,
            };
            self.reports.push(report);

            if let Some(reason) = self.reason_to_stop(index) {
                self.skip_steps_after(index, &reason);
            }
        }
        Ok(())
    }

    fn reason_to_stop(&mut self, index: usize) -> Option<SkipReason> {
        if !self.script.steps[index].is_sent() {
            return None;
        }
        if self.reports[index].is_unanswered() {
            return Some(SkipReason::ServerGone);
        }
        if !self.options.stop_on_mismatch {
            return None;
        }

        // The state is otherwise compared only at the end, which would be too late to stop.
        if self.state_check().is_needed()
            && let Some(live) = self.live_session()
        {
            self.compare_state(&live);
        }
        let has_mismatched = self.reports[index].verdict == StepVerdict::Mismatched;
        has_mismatched.then_some(SkipReason::AfterMismatch)
    }

    fn skip_steps_after(&mut self, index: usize, reason: &SkipReason) {
        for step in &mut self.script.steps[index + 1..] {
            if step.is_sent() {
                step.role = Role::Skip(reason.clone());
            }
        }
    }

    /// Goes by what the live server says of its tools, since a recording could claim anything.
    fn check_tools(&mut self) -> Result<(), ReplayError> {
        let client = &self.server.client;

        // Over stateless HTTP the schemas say which arguments go into headers too.
        let needs_schemas =
            self.server.is_over_http() && is_stateless(&self.script.introduction.version);
        let needs_tools = self.consent.is_some() || self.options.read_only || needs_schemas;
        if needs_tools && client.known_tools().is_empty() {
            match client.list_tools(self.options.timeout) {
                // A tool that the server will not describe counts as destructive.
                Ok(_) | Err(ClientError::ToolListRefused(_)) => {}
                Err(cause) => {
                    return Err(ReplayError::ToolsNotListed(NoAnswer::new(
                        cause,
                        client,
                        &self.redactor,
                    )));
                }
            }
        }

        let definitions = client.known_tools();
        if self.options.read_only {
            tools::skip_all_but_read_only(&mut self.script.steps, &definitions);
        }
        let destructive = tools::destructive_tools(&self.script.steps, &definitions);
        if let Some(consent) = self.consent
            && !destructive.is_empty()
        {
            consent(&destructive)?;
        }
        Ok(())
    }

    fn perform(&mut self, index: usize) -> Result<StepReport, ReplayError> {
        let started = Instant::now();
        let step = &self.script.steps[index];
        let response = match self.ask(step) {
            Ok(response) => response,
            Err(cause) => return self.report_no_answer(&step.turn, cause),
        };
        check_handshake(step, &response, &self.redactor)?;
        self.request_state = response.get(&["result", "requestState"]).map(RawJson::new);

        let live_reply = reply_of(response.to_value());
        let mut expected = step.turn.clone();
        if let Some(recorded_reply) = &mut expected.reply {
            self.handles.learn(index, recorded_reply, &live_reply);
            self.handles.apply(recorded_reply, "");
        }

        let mut report = StepReport::new(&expected, StepVerdict::Setup);
        report.request_id = Some(self.server.client.last_request_id());
        report.duration_ms = Some(started.elapsed().as_secs_f64() * 1000.0);
        if matches!(step.role, Role::Compare) {
            let live = live_turn(step, response.status(), live_reply);
            report.verdict = StepVerdict::Matched;
            let ignore = &self.script.ignore;
            report.add_differences(secrets::masked_differences(
                &expected,
                &live,
                ignore,
                &self.redactor,
            ));
            if expected.reply.is_none() && !step.is_partial && expected.status != Status::Unfinished
            {
                report.note = Some(StepNote::OnlyStatusCompared);
            }
        }
        report.response = Some(response);
        Ok(report)
    }

    /// Sends a step's request, and again for as long as it polls a task that is still working.
    fn ask(&self, step: &ScriptStep) -> Result<Response, ClientError> {
        let method = &step.turn.method;
        let params = self.params_to_send(step);
        let timeout = self.options.timeout;
        let deadline = Instant::now() + timeout;
        loop {
            let client = &self.server.client;
            let response = client.send_request(method, params.clone(), timeout)?;
            let reply = reply_of(response.to_value());
            if !is_task_working(method, &reply) || Instant::now() > deadline {
                return Ok(response);
            }
            std::thread::sleep(poll_interval(&reply["result"]));
        }
    }

    /// The recorded bytes, changed only where this run has to differ from the recorded one.
    fn params_to_send(&self, step: &ScriptStep) -> Option<RawJson> {
        let mut params = step.params()?.clone();
        if params.is_null() {
            return None;
        }

        self.handles.apply_to_raw(&mut params, "");
        for key in TRACE_CONTEXT_KEYS {
            params.remove(&["_meta"], key);
        }
        if let Some(state) = &self.request_state
            && params.get(&["inputResponses"]).is_some()
            && params.get(&["requestState"]).is_none()
        {
            params.set(&["requestState"], state.as_bytes());
        }
        Some(params)
    }

    fn report_no_answer(&self, turn: &Turn, cause: ClientError) -> Result<StepReport, ReplayError> {
        let client = &self.server.client;
        let no_answer = NoAnswer::new(cause, client, &self.redactor);

        // A server that does not even shake hands is not one that behaves differently.
        if client.last_request_id() == 1 && turn.tool.is_none() {
            return Err(ReplayError::NothingReplayed(no_answer));
        }

        let mut report = StepReport::new(turn, StepVerdict::Mismatched);
        report.note = Some(match turn.status {
            Status::Unfinished => StepNote::UnansweredAgain(no_answer),
            _ => StepNote::Unanswered(no_answer),
        });
        Ok(report)
    }

    /// The server's own record so far. Its rules may be older than ours, and know no given secret.
    fn live_session(&self) -> Option<Session> {
        Some(self.server.recorded_session()?.masked(&self.redactor))
    }

    fn state_check(&self) -> StateCheck<'_> {
        StateCheck {
            source: self.source,
            script: &self.script,
            handles: &self.handles,
            replacements: &self.options.replace,
        }
    }

    /// Adds the differences in state to the reports. Returns a note for each state that could not
    /// always be compared.
    fn compare_state(&mut self, live: &Session) -> Vec<String> {
        let mut reports = std::mem::take(&mut self.reports);
        let unrecorded = self.state_check().compare(live, &mut reports);
        self.reports = reports;

        let note = |name| {
            format!(
                "The state {name} was not compared at every step: this run had not recorded it there."
            )
        };
        unrecorded.into_iter().map(note).collect()
    }

    fn finish(mut self) -> Report {
        let mut notes = Vec::new();
        if let Some(stray) = self.server.client.stray_output() {
            notes.push(format!(
                "The server wrote {} on stdout that were no messages, which breaks most clients. \
                 The first: {}",
                text::count(stray.lines, "line"),
                stray.first_line
            ));
        }

        // An answer that comes while the server is being stopped is too late for the record of the run.
        self.server.client.stop_observing();
        self.server.client.stop();
        let live = self.live_session();
        if let Some(live) = &live {
            notes.extend(self.compare_state(live));
        } else if self.state_check().is_needed() {
            notes.push(
                "State was not compared: the server has no mcp-trace layer, or records to another store."
                    .to_owned(),
            );
        }

        let is_about_listings = self.is_about_listings();
        let mut report = Report::new(
            self.source.name(),
            self.reports,
            &self.script,
            self.redactor,
        );
        report.notes = notes;
        report.is_about_listings = is_about_listings;
        report.server_session = live;
        report
    }

    fn is_about_listings(&self) -> bool {
        let mut steps = self.script.steps.iter();
        let has_calls = steps.any(|step| step.turn.method == methods::TOOLS_CALL);
        let mut selected = self.options.selection.only.iter();
        !has_calls || selected.any(|name| name.ends_with("/list"))
    }
}

fn check_handshake(
    step: &ScriptStep,
    response: &Response,
    redactor: &Redactor,
) -> Result<(), Error> {
    if step.is_initialize() && step.turn.status == Status::Ok && response.status() == Status::Error
    {
        let error = redactor.masked(&response.to_value()["error"].to_string());
        mcp_trace_core::bail!("nothing was replayed: the server refused the handshake: {error}");
    }
    Ok(())
}

fn poll_interval(task: &Value) -> Duration {
    // The key differs between protocol versions.
    let wish = task["pollIntervalMs"]
        .as_u64()
        .or(task["pollInterval"].as_u64());
    let milliseconds = wish.unwrap_or(DEFAULT_POLL_MS);
    Duration::from_millis(milliseconds.clamp(MIN_POLL_MS, MAX_POLL_MS))
}

/// What came of a step this time, as far as the step's expectation covers it.
fn live_turn(step: &ScriptStep, status: Status, mut reply: Value) -> Turn {
    if step.is_partial
        && let Some(expected) = &step.turn.reply
    {
        for part in ["result", "error"] {
            if let Some(listed) = expected[part].as_object()
                && let Some(Value::Object(members)) = reply.get_mut(part)
            {
                members.retain(|key, _| listed.contains_key(key));
            }
        }
    }
    Turn {
        status,
        reply: Some(reply),
        ..step.turn.clone()
    }
}
