//! A replay from beginning to end: one run, or two to learn from, and the report.

use std::sync::Arc;
use std::time::Duration;

use mcp_trace_core::mcp::methods;
use mcp_trace_core::redact::Redactor;
use mcp_trace_core::units::SECOND;
use mcp_trace_exporter::system;

use super::error::ReplayError;
use super::guard::Consent;
use super::judge::Judge;
use super::learn::Learned;
use super::notes::Verdicts;
use super::options::Options;
use super::plan::plan;
use super::report::Report;
use super::run::{self, Observers, RunSettings};
use super::script::Polls;
use super::secrets;
use super::server::Target;
use super::setting::Setting;
use super::source::Source;
use super::trial::Trial;
use crate::session::Session;

/// A replay that has been made.
pub struct Replayed<'a> {
    /// What it found.
    pub report: Report,
    /// A server's position here is the one that the observers were given for it.
    pub servers: Vec<ReplayedServer<'a>>,
    /// The rules for all that is kept of the run. They know the secrets that it was given.
    pub redactor: Arc<Redactor>,
    /// What `update` needs besides the report.
    pub details: RunDetails<'a>,
}

/// One server's part in a replay.
pub struct ReplayedServer<'a> {
    /// The id of the session that it has repeated, or the routine's name.
    pub original: &'a str,
    /// Its own record of the run, if it makes one.
    pub record: Option<Session>,
}

/// All that was expected, and all that came. For a large session, this is most of a replay's memory.
pub struct RunDetails<'a> {
    pub(super) setting: Setting<'a>,
    pub(super) trial: Trial,
    pub(super) learned: Option<Learned>,
}

/// Replays the source. Without `consent`, every tool may be called. Of two runs, the observers see
/// the second.
pub fn run<'a>(
    source: &'a Source,
    options: &'a Options,
    target: &'a Target,
    consent: Option<Consent<'a>>,
    observers: Option<Observers<'_>>,
) -> Result<Replayed<'a>, ReplayError> {
    let script = plan(source, options, Polls::AreSteps)?;
    let setting = Setting::new(source, options, script, target, consent)?;
    secrets::announce_environment(source, options);

    let mut first = None;
    if options.learn {
        let trial = run::run(&setting, setting.script.roles(), RunSettings::default())?;
        let_the_clock_move_on(&trial);
        first = Some(trial);
    }
    let own = RunSettings {
        observers,
        ..RunSettings::default()
    };
    let trial = run::run(&setting, setting.script.roles(), own)?;
    let learned = first.map(|first| Learned::from(&setting, &first, &trial));

    Ok(Replayed {
        report: report_on(&setting, &trial, learned.as_ref()),
        servers: servers_of(&setting, &trial),
        redactor: setting.redactor.clone(),
        details: RunDetails {
            setting,
            trial,
            learned,
        },
    })
}

fn servers_of<'a>(setting: &Setting<'a>, trial: &Trial) -> Vec<ReplayedServer<'a>> {
    let source = setting.source;
    let mut servers = Vec::new();
    for (position, server) in setting.script.servers.iter().enumerate() {
        let original = match server.session {
            Some(session) => source.sessions()[session].id(),
            None => source.name(),
        };
        let record = trial.record_of(position).cloned();
        servers.push(ReplayedServer { original, record });
    }
    servers
}

/// Many servers give times in whole seconds, and those must differ between two runs.
pub(super) fn let_the_clock_move_on(earlier: &Trial) {
    let next_second = (earlier.times.end() / SECOND + 1) * SECOND;
    let wait = (next_second - system::now()).clamp(0, SECOND);
    std::thread::sleep(Duration::from_micros(wait as u64));
}

pub(super) fn report_on(setting: &Setting<'_>, trial: &Trial, learned: Option<&Learned>) -> Report {
    let judge = Judge::new(setting, &trial.ids, learned);
    let tried_steps = trial.steps.iter().enumerate();
    let reports: Vec<_> = tried_steps
        .map(|(index, tried)| judge.step(index, tried))
        .collect();
    let verdicts = Verdicts {
        setting,
        trial,
        judge: &judge,
        learned,
        reports: &reports,
    };
    let notes = verdicts.notes();

    let mut report = Report::new(
        setting.source.name(),
        reports,
        &setting.script,
        &setting.redactor,
    );
    report.notes = notes;
    report.is_about_listings = is_about_listings(setting);
    report
}

fn is_about_listings(setting: &Setting<'_>) -> bool {
    let mut steps = setting.script.steps.iter();
    let has_calls = steps.any(|step| step.turn.method == methods::TOOLS_CALL);
    let mut selected = setting.options.selection.only.iter();
    !has_calls || selected.any(|name| methods::is_listing(name))
}
