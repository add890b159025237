//! What a replay sends and expects, from a session or a routine.

use std::collections::HashMap;

use mcp_trace_core::error::Result;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_core::{bail, names};
use serde_json::{Map, Value, json};

use crate::Session;
use crate::compare::Ignore;
use crate::routine::Routine;
use crate::session::turn::Turn;

const META: &str = "io.modelcontextprotocol/";
/// The latest version with a handshake, which nearly every server speaks.
pub const LATEST_WITH_HANDSHAKE: &str = "2025-11-25";
/// The first version without one.
pub const FIRST_STATELESS: &str = "2026-07-28";

/// Whether a protocol version has no handshake.
pub fn is_stateless(version: &str) -> bool {
    version >= FIRST_STATELESS
}

/// How a client introduces itself: once in `initialize`, or in each request's `_meta`.
#[derive(Clone)]
pub struct Introduction {
    /// The protocol version.
    pub version: String,
    /// What the client says that it can do.
    pub capabilities: Value,
}

impl Introduction {
    fn client() -> Value {
        json!({"name": "mcp-trace", "version": env!("CARGO_PKG_VERSION")})
    }

    /// The parameters of `initialize`.
    pub fn handshake(&self) -> Value {
        json!({"protocolVersion": self.version, "capabilities": self.capabilities, "clientInfo": Self::client()})
    }

    /// Adds what a stateless request must carry and lacks.
    pub fn complete(&self, params: &mut Value) {
        if is_stateless(&self.version) && (params.is_object() || params.is_null()) {
            let mut meta: Map<_, _> = params["_meta"].as_object().cloned().unwrap_or_default();
            let required = [
                ("protocolVersion", self.version.as_str().into()),
                ("clientCapabilities", self.capabilities.clone()),
                ("clientInfo", Self::client()),
            ];
            for (key, value) in required {
                meta.entry(format!("{META}{key}")).or_insert(value);
            }
            params["_meta"] = meta.into();
        }
    }
}

/// What is replayed.
pub enum Source {
    /// A recorded session.
    Session(Box<Session>),
    /// A routine.
    Routine(Box<Routine>),
}

pub(crate) struct Script {
    pub(crate) turns: Vec<Turn>,
    pub(crate) introduction: Introduction,
    /// The client's answers to the server's requests: the step, the method and the reply.
    pub(crate) answers: Vec<(u64, String, Value)>,
    pub(crate) tools: HashMap<String, Value>,
    pub(crate) ignore: Ignore,
}

impl Session {
    pub(crate) fn introduction(&self) -> Introduction {
        let stated = |row: &Record| {
            let in_meta = || {
                row.request
                    .get(&["params", "_meta", &format!("{META}clientCapabilities")])
            };
            serde_json::from_str(
                row.request
                    .get(&["params", "capabilities"])
                    .filter(|_| row.is_request_for("initialize"))
                    .or_else(in_meta)?,
            )
            .ok()
        };
        let capabilities = self
            .rows
            .iter()
            .filter(|row| row.status == Status::Ok)
            .find_map(stated);
        Introduction {
            version: self
                .protocol_version()
                .unwrap_or(LATEST_WITH_HANDSHAKE.into()),
            capabilities: capabilities.unwrap_or(json!({})),
        }
    }
}

impl Source {
    /// The session in a file that holds exactly one, or the routine in it.
    pub fn load(path: &std::path::Path) -> Result<Self> {
        use mcp_trace_core::error::Context;
        let text = crate::sources::import::read_text(path)?;
        let is_yaml = path
            .extension()
            .is_some_and(|extension| extension == "yaml" || extension == "yml");
        if is_yaml || !text.trim_start().starts_with('{') {
            return Routine::parse(text)
                .map(|routine| Self::Routine(routine.into()))
                .context(path.display());
        }
        let mut sessions =
            Session::group(crate::sources::import::read(&text).cannot("read", path)?);
        match (sessions.pop(), sessions.len()) {
            (Some(session), 0) => Ok(Self::Session(session.into())),
            (_, others) => {
                bail!(
                    "{} holds {} sessions, and a replay takes one; export one by its id",
                    path.display(),
                    others + 1
                )
            }
        }
    }

    pub(crate) fn script(&self, variables: &HashMap<String, String>) -> Result<Script> {
        let session = match self {
            Self::Routine(routine) => return routine.script(variables),
            Self::Session(session) => session,
        };
        if let Some(name) = variables.keys().next() {
            bail!("--set {name}=… names no argument; write --set TOOL.PATH=VALUE");
        }
        let (mut turns, introduction) = (session.turns(), session.introduction());
        // A client's probe for the other protocol era says nothing about the server's work, and may get no answer at all.
        let other_era = if is_stateless(&introduction.version) {
            "initialize"
        } else {
            "server/discover"
        };
        turns.retain(|turn| turn.method != other_era);
        // A rule of the recorder's found these failures. The reply itself says that all is well, and will again.
        let by_rule = |turn: &&mut Turn| {
            session.rows[turn.row].error_type.as_deref() == Some(names::ERROR_IN_TEXT)
        };
        turns
            .iter_mut()
            .filter(by_rule)
            .for_each(|turn| turn.status = Status::Ok);
        let tools = session.tools();
        Ok(Script {
            turns,
            introduction,
            answers: session.answers(),
            tools,
            ignore: Ignore::default(),
        })
    }

    pub(crate) fn step_named(&self, name: &str) -> Result<u64> {
        match self {
            Self::Session(session) => session.step_named(name),
            Self::Routine(routine) => routine.step_named(name),
        }
    }

    /// The session's id, or the routine's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Session(session) => session.id(),
            Self::Routine(routine) => routine.name(),
        }
    }
}
