//! `ui`: the viewer, which is one page built into this binary, and a read-only server for it.
//!
//! The scripts in `page` only draw. Each figure, filter and warning is worked out here, by the code
//! that the commands use: `listing` for the sessions, `tools` and `calls` for the figures,
//! `timeline` and `search` for a session or a conversation, `detail` for one of its rows, and
//! `side_by_side` for a comparison. `page/types.d.ts` describes the JSON in between.

mod api;
mod browser;
mod calls;
mod command_lines;
mod content;
mod detail;
mod export;
mod labels;
mod listing;
mod opened;
mod outline;
mod page;
mod parameters;
mod search;
mod server;
mod side_by_side;
mod text_diff;
mod timeline;
mod tools;

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::session::Selection;
use mcp_trace_reconstruct::sources::reference::{self, Found};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

pub(crate) use export::Standalone;

use crate::exit::Exit;
use crate::flags::Lookup;
use crate::flags::store::{first_session, read};
use crate::{local, output};
use api::ViewerApi;
use command_lines::CommandLines;

const DEFAULT_PORT: u16 = 4242;
/// How many ports are tried, from the default on, before the system chooses one.
const PORTS_TO_TRY: u16 = 100;

#[derive(clap::Args)]
#[command(mut_arg("conversation", |flag| flag.requires("reference")))]
#[command(mut_arg("backend", |flag| flag.requires("reference")))]
pub(crate) struct Ui {
    /// The session to open [default: the list of sessions]
    #[arg(value_name = "REF")]
    reference: Option<String>,
    #[command(flatten)]
    lookup: Lookup,
    /// The port on loopback [default: 4242, or the next free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

impl Ui {
    pub(crate) fn run(self, store: &StoreDir, dir_flag: Option<&Path>) -> Result<Exit> {
        let start = match &self.reference {
            Some(reference) => {
                let found = self.lookup.find(store, reference)?;
                StartingView::of(found, self.lookup.uses_store(reference))?
            }
            None => {
                // Reading the store brings in dead processes' journals, and says what is damaged.
                read(store, |_| Ok(()))?;
                StartingView::default()
            }
        };

        let listener = self.listen()?;
        let token = local::new_token()?;
        let address = local::address_of(&listener)?;
        let link = format!("http://{address}/?token={token}{}", start.fragment);
        output::print(format_args!("{link}\n"))?;

        // The browser reads this file at some later time, so it stays until the server ends.
        let _redirect_file = if self.no_open {
            None
        } else {
            browser::open(&link).ok()
        };

        let file = self.reference.as_deref().and_then(reference::file_of);
        let command_lines = CommandLines::new(dir_flag, file, &start.from_elsewhere);
        let api = ViewerApi::new(store.clone(), start.from_elsewhere, command_lines);
        local::serve(listener, server::router(api, token), local::interrupted())?;
        Ok(Exit::Success)
    }

    fn listen(&self) -> Result<TcpListener> {
        if let Some(port) = self.port {
            return local::listen(&port.to_string());
        }
        for port in DEFAULT_PORT..DEFAULT_PORT + PORTS_TO_TRY {
            if let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
                return Ok(listener);
            }
        }
        local::listen("0")
    }
}

/// What the page shows first. The default is the list of sessions.
#[derive(Default)]
struct StartingView {
    /// The end of the link, such as `#/session/ID/STEP`.
    fragment: String,
    /// The sessions to show, if the server could not find them in the store.
    from_elsewhere: Vec<Session>,
}

impl StartingView {
    fn of(found: Found, is_in_store: bool) -> Result<Self> {
        let recording_start = found.narrow(Selection::default()).from;
        let is_merged = found.subject().is_some();
        let mut from_elsewhere = Vec::new();
        if !is_in_store {
            from_elsewhere.clone_from(&found.sessions);
        }

        // The page of the list names the sessions of a file that have nothing to do with each other.
        if !is_merged && found.sessions.len() > 1 {
            return Ok(Self {
                fragment: String::new(),
                from_elsewhere,
            });
        }

        let name = match found.trace {
            Some(trace) => trace.to_string(),
            None => first_session(found.sessions)?.id().to_owned(),
        };
        let view = if is_merged { "conversation" } else { "session" };
        let mut fragment = format!("#/{view}/{}", utf8_percent_encode(&name, NON_ALPHANUMERIC));
        if let Some(step) = recording_start {
            fragment += &format!("/{step}");
        }
        Ok(Self {
            fragment,
            from_elsewhere,
        })
    }
}
