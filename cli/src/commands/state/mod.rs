//! `state`: prints a session's states at one step, or what became of one value.

mod history;

use std::collections::BTreeMap;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::names::MASK;
use mcp_trace_core::path::Path;
use mcp_trace_core::record::{Change, Kind};
use mcp_trace_core::state::stored;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::session::state::States;
use mcp_trace_reconstruct::session::{Interleaving, Selection};
use mcp_trace_reconstruct::sources::reference::Found;
use mcp_trace_reconstruct::{Session, text};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::flags::store::first_session;
use crate::flags::{Format, Lookup};
use crate::output::{self, Output};
use history::History;

const HOW_TO_RECORD: &str = "A server records it with mcp_trace::state, or MCP_TRACE_WATCH.";

#[derive(clap::Args)]
pub(crate) struct State {
    /// A session, a trace, a conversation, or a file
    #[arg(value_name = "REF", default_value = "last")]
    reference: String,
    #[command(flatten)]
    lookup: Lookup,
    /// The state once this step or marker had happened [default: the end]
    #[arg(long, value_name = "STEP|MARKER")]
    at: Option<String>,
    /// Only the value of the state with this name
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Instead, each step that changed this place, such as cart.items[0].count
    #[arg(long, value_name = "PATH", conflicts_with = "name")]
    history: Option<String>,
    /// A state is JSON in both: text is indented, and json is one line
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl State {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let found = self.lookup.find(store, &self.reference)?;
        if let Some(path) = &self.history {
            let path = Path::parse(path);
            self.print_history(with_state_of(found, &path).single()?, &path)?;
            return Ok(Exit::Success);
        }

        let names_several = found.is_conversation && found.sessions.len() > 1;
        let value = if self.lookup.widening.conversation || names_several {
            self.of_conversation(&found.sessions)?
        } else {
            self.of_session(found.single()?)?
        };
        self.print(&value)?;
        Ok(Exit::Success)
    }

    /// The last states of each server that has any.
    fn of_conversation(&self, sessions: &[Session]) -> Result<Value> {
        if self.at.is_some() || self.name.is_some() {
            bail!(
                "--at and --name take one session; `mcp-trace reconstruct REF --conversation` lists them"
            );
        }
        let mut by_server = BTreeMap::new();
        for (session, label) in sessions.iter().zip(Interleaving::new(sessions).labels()) {
            if session.rows().has_kind(Kind::State) {
                by_server.insert(label, known_states(session, session.last_step()));
            }
        }
        if by_server.is_empty() {
            output::tell(format_args!(
                "No session of that conversation has any state. {HOW_TO_RECORD}"
            ));
        }
        Ok(json!(by_server))
    }

    fn of_session(&self, found: Found) -> Result<Value> {
        let step = self.last_step_of(&found)?;
        let session = first_session(found.sessions)?;
        let mut states = known_states(&session, step);
        match &self.name {
            Some(name) => take_state(&mut states, name, step),
            None => Ok(json!(states)),
        }
    }

    /// The step that `--at` names, else the end of the recording or of the session.
    fn last_step_of(&self, found: &Found) -> Result<u64> {
        let Some(session) = found.sessions.first() else {
            return Ok(0);
        };
        match self.at.clone().or(found.narrow(Selection::default()).to) {
            Some(name) => session.step_named(&name),
            None => Ok(session.last_step()),
        }
    }

    fn print_history(&self, found: Found, path: &Path) -> Result<()> {
        let last_step = self.last_step_of(&found)?;
        let session = first_session(found.sessions)?;
        let history = History {
            session: &session,
            path,
            last_step,
        };
        output::warn(session.incomplete_reasons());
        match self.format {
            Format::Json => self.print(&history.to_json()?),
            Format::Text => self.output.print(history.to_text(self.output.style())?),
        }
    }

    fn print(&self, value: &Value) -> Result<()> {
        let json = match self.format {
            Format::Json => format!("{value}"),
            Format::Text => format!("{value:#}"),
        };
        self.output.write(|out| {
            for line in json.lines() {
                // The escapes that make it safe for a terminal are JSON's own, so it stays valid.
                writeln!(out, "{}", text::clean(line))?;
            }
            Ok(())
        })
    }
}

/// Those of several sessions that have the state with which a path begins, if any has.
fn with_state_of(mut found: Found, path: &Path) -> Found {
    let Some(name) = path.segments().first() else {
        return found;
    };
    let row_name = stored::row_name(&name.text());
    let has_state = |session: &Session| {
        let mut rows = session.rows().of_kind(Kind::State);
        rows.any(|row| row.name == row_name)
    };
    if found.sessions.iter().any(has_state) {
        found.sessions.retain(has_state);
    }
    found
}

/// The states that are known at a step. What they lack is said on stderr.
fn known_states(session: &Session, step: u64) -> BTreeMap<String, Value> {
    let states = States::at(session, step);
    let unknown = states.unknown();
    for (name, writer) in states.writers_shown() {
        output::tell(format_args!(
            "Several processes each had their own {name}. This is that of the writer {writer}; \
             --at a step of another gives that one's."
        ));
    }
    let known = states.into_known();

    for name in &unknown {
        output::warn([format!(
            "the state {name} is not known at step {step}: a change was lost or not recorded"
        )]);
    }
    if session.count_changed(Change::Masked) > 0 && json!(known).to_string().contains(MASK) {
        output::warn(["parts of the state were masked"]);
    }
    if known.is_empty() && unknown.is_empty() {
        output::tell(format_args!(
            "Session {} has no state at step {step}. {HOW_TO_RECORD}",
            session.id()
        ));
    }
    known
}

fn take_state(states: &mut BTreeMap<String, Value>, name: &str, step: u64) -> Result<Value> {
    let Some(value) = states.remove(name) else {
        let names = states.keys();
        bail!("there is no state {name:?} at step {step}; there is {names:?}");
    };
    Ok(value)
}
