//! What is replayed: a session, a conversation or a routine.

use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::record::Record;

use crate::routine::{ROUTINE_LIMIT, Routine};
use crate::session::Session;
use crate::sources::import::{self, TextLimit};
use crate::sources::reference::{Found, are_one_conversation};

/// Where a replay's requests and expectations come from.
pub enum Source {
    /// A recorded session.
    Session(Box<Session>),
    /// The sessions that a client had with several servers.
    Conversation {
        /// Its id.
        id: String,
        /// The earliest first.
        sessions: Vec<Session>,
    },
    /// A routine.
    Routine(Box<Routine>),
}

impl Source {
    /// These sessions as one conversation.
    pub fn conversation(sessions: Vec<Session>) -> Self {
        let sessions = Found::conversation(sessions, None).sessions;
        let id = sessions
            .first()
            .and_then(|first| first.summary().conversation.clone());
        Self::Conversation {
            id: id.unwrap_or_default(),
            sessions,
        }
    }

    /// The routine in a file, or the one session or conversation in an export.
    pub fn load(path: &Path) -> Result<Self> {
        if import::is_parquet(path) {
            return Self::of_rows(import::read_file(path)?, path);
        }
        let text = read(path)?;
        if is_routine(path, &text) {
            let routine = Routine::parse(text).context(path.display())?;
            return Ok(Self::Routine(Box::new(routine)));
        }

        Self::of_rows(import::read(&text).cannot("read", path)?, path)
    }

    fn of_rows(rows: Vec<Record>, path: &Path) -> Result<Self> {
        let mut sessions = Session::group(rows);
        if are_one_conversation(&sessions) {
            return Ok(Self::conversation(sessions));
        }
        if sessions.len() != 1 {
            bail!(
                "{} holds {} sessions, which are not one conversation; export one by its id",
                path.display(),
                sessions.len()
            );
        }
        Ok(Self::Session(Box::new(sessions.remove(0))))
    }

    /// `None` for a file that begins as an export or Parquet does.
    pub fn load_if_routine(path: &Path) -> Result<Option<Routine>> {
        if import::is_parquet(path) {
            return Ok(None);
        }
        let text = read(path)?;
        if !is_routine(path, &text) || text.trim_start().starts_with('[') {
            return Ok(None);
        }
        Routine::parse(text).context(path.display()).map(Some)
    }

    /// The id of the session or the conversation, or the routine's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Session(session) => session.id(),
            Self::Conversation { id, .. } => id,
            Self::Routine(routine) => routine.name(),
        }
    }

    /// A routine has none.
    pub fn sessions(&self) -> &[Session] {
        match self {
            Self::Session(session) => std::slice::from_ref(session),
            Self::Conversation { sessions, .. } => sessions,
            Self::Routine(_) => &[],
        }
    }

    pub(super) fn step_named(&self, name: &str) -> Result<u64> {
        match self {
            Self::Session(session) => session.step_named(name),
            Self::Conversation { .. } => {
                bail!(
                    "each session of a conversation has its own steps; export it as a routine to replay a part"
                )
            }
            Self::Routine(routine) => routine.step_named(name),
        }
    }
}

fn read(path: &Path) -> Result<String> {
    import::read_text_within(path, |beginning| {
        if is_yaml(path) || !may_begin_an_object(beginning) {
            ROUTINE_LIMIT
        } else {
            TextLimit::USUAL
        }
    })
}

fn is_yaml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "yaml" || extension == "yml")
}

fn is_routine(path: &Path, text: &str) -> bool {
    is_yaml(path) || !text.trim_start().starts_with('{')
}

/// Whether the first visible character is a brace, in whichever encoding.
fn may_begin_an_object(beginning: &[u8]) -> bool {
    let first_visible = beginning.iter().find(|byte| byte.is_ascii_graphic());
    matches!(first_visible, None | Some(b'{'))
}
