//! `state`.

use mcp_trace_core::error::{Error, Result};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::text::{self};
use serde_json::json;

use super::find;
use crate::Exit;
use crate::flags::Format;
use crate::output::{self, Output};

#[derive(clap::Args)]
pub(crate) struct State {
    #[arg(value_name = "REF", default_value = "last")]
    reference: String,
    /// The state once this step or marker had happened [default: the end]
    #[arg(long, value_name = "STEP|MARKER")]
    at: Option<String>,
    /// Only the value of the state with this name
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Both are JSON: text is indented, and json is one line
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl State {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let found = find(store, &self.reference)?.single()?;
        let at = self.at.or(found.narrow(Default::default()).to);
        let session = found
            .sessions
            .first()
            .ok_or_else(|| Error::new("that names no session"))?;
        let step = at.map_or(Ok(session.last_step()), |at| session.step_named(&at))?;
        let (mut states, unknown) = (session.state_at(step), session.unknown_states_at(step));
        output::warn(unknown.iter().map(|name| {
            format!(
                "the state {name} is not known at step {step}: a change was lost or not recorded"
            )
        }));
        output::warn(
            (session.count(mcp_trace_core::record::Change::Masked) > 0
                && json!(states)
                    .to_string()
                    .contains(mcp_trace_core::names::MASK))
            .then_some("parts of the state were masked"),
        );
        if states.is_empty() && unknown.is_empty() {
            output::tell(format_args!(
                "Session {} has no state at step {step}. A server records it with mcp_trace::state, or MCP_TRACE_WATCH.",
                session.id()
            ));
        }
        let value = match &self.name {
            Some(name) => states.remove(name).ok_or_else(|| {
                Error::new(format_args!(
                    "there is no state {name:?} at step {step}; there is {:?}",
                    states.keys()
                ))
            })?,
            None => json!(states),
        };
        // Escaping more than JSON must keeps it both valid and safe for a terminal.
        let text = if self.format == Format::Json {
            value.to_string()
        } else {
            format!("{value:#}")
        };
        self.output
            .write(|out| {
                text.lines()
                    .try_for_each(|line| writeln!(out, "{}", text::clean(line)))
            })
            .map(|()| Exit::Success)
    }
}
