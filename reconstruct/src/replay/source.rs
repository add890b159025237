//! What is replayed: a session or a routine.

use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};

use crate::routine::{ROUTINE_LIMIT, Routine};
use crate::session::Session;
use crate::sources::import::{self, TextLimit};

/// Where a replay's requests and expectations come from.
pub enum Source {
    /// A recorded session.
    Session(Box<Session>),
    /// A routine.
    Routine(Box<Routine>),
}

impl Source {
    /// The routine in a file, or the session in an export that holds exactly one.
    pub fn load(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default();
        let is_yaml = extension == "yaml" || extension == "yml";
        let text = import::read_text_within(path, |beginning| {
            if is_yaml || !may_begin_an_object(beginning) {
                ROUTINE_LIMIT
            } else {
                TextLimit::USUAL
            }
        })?;

        if is_yaml || !text.trim_start().starts_with('{') {
            let routine = Routine::parse(text).context(path.display())?;
            return Ok(Self::Routine(Box::new(routine)));
        }

        let rows = import::read(&text).cannot("read", path)?;
        let mut sessions = Session::group(rows);
        if sessions.len() != 1 {
            bail!(
                "{} holds {} sessions, and a replay takes one; export one by its id",
                path.display(),
                sessions.len()
            );
        }
        Ok(Self::Session(Box::new(sessions.remove(0))))
    }

    /// The session's id, or the routine's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Session(session) => session.id(),
            Self::Routine(routine) => routine.name(),
        }
    }

    pub(super) fn step_named(&self, name: &str) -> Result<u64> {
        match self {
            Self::Session(session) => session.step_named(name),
            Self::Routine(routine) => routine.step_named(name),
        }
    }
}

/// Whether the first visible character is a brace, in whichever encoding.
fn may_begin_an_object(beginning: &[u8]) -> bool {
    let first_visible = beginning.iter().find(|byte| byte.is_ascii_graphic());
    matches!(first_visible, None | Some(b'{'))
}
