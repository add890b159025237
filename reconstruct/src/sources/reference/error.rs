//! Why a reference leads to no session.

use std::fmt;

use mcp_trace_core::error::Error;

/// The most meanings of an ambiguous reference that are listed.
const MAX_LISTED_MEANINGS: usize = 10;

/// Says what is wrong. The command adds which flag or command would help.
#[derive(Debug)]
#[allow(
    missing_docs,
    reason = "`name` is the reference, and `store` where it was looked for"
)]
pub enum ReferenceError {
    /// It names a file, which cannot be read as sessions.
    UnreadableFile(Error),
    /// It is `last`, and no session has a request.
    NoLastSession { store: String },
    /// It looks like the name of a file.
    NoSuchFile { name: String, store: String },
    /// It is a link, perhaps to a trace that only a back end has.
    LinkNotInStore { store: String },
    /// It is anything else that the store does not have.
    NoMatch { name: String, store: String },
    /// It could be any of these sessions, traces or recordings.
    Ambiguous { name: String, meanings: Vec<String> },
}

impl fmt::Display for ReferenceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnreadableFile(error) => error.fmt(f),
            Self::NoLastSession { store } => {
                write!(f, "there is no session with a call in {store}")
            }
            Self::NoSuchFile { name, store } => write!(
                f,
                "there is no file {name}, and no session or recording of that name in {store}"
            ),
            Self::LinkNotInStore { store } => {
                write!(f, "the trace of that link is not in {store}")
            }
            Self::NoMatch { name, store } => write!(
                f,
                "no session, trace or recording in {store} matches {name:?}"
            ),
            Self::Ambiguous { name, meanings } => {
                let count = meanings.len();
                write!(f, "{name:?} is ambiguous; give one of these {count} ids:")?;
                for meaning in meanings.iter().take(MAX_LISTED_MEANINGS) {
                    write!(f, "\n  {meaning}")?;
                }
                Ok(())
            }
        }
    }
}
