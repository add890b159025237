//! `mcp-trace list`: the sessions of a store, the latest first.

use std::io::{self, Write};

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::{StoreDir, Summary};
use mcp_trace_reconstruct::query::listing::SessionFilter;
use mcp_trace_reconstruct::{document, text};

use crate::exit::Exit;
use crate::flags::store::read;
use crate::flags::{self, Format, Times};
use crate::output::{self, Output};
use crate::render;

const DEFAULT_TEXT_LIMIT: usize = 50;

#[derive(clap::Args)]
pub(crate) struct List {
    #[command(flatten)]
    times: Times,
    /// Only this service's sessions
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Only this user's sessions
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Only sessions with this metadata
    #[arg(long, value_name = "KEY=VALUE", value_parser = flags::pair)]
    metadata: Vec<(String, String)>,
    /// Only sessions with an error
    #[arg(long)]
    errors: bool,
    /// Also the sessions without a call
    #[arg(long)]
    all: bool,
    /// The most sessions to show [default: 50 as text, all as JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

/// The sessions to show, and how many others passed the filter.
struct ListedSessions {
    shown: Vec<Summary>,
    /// The number that `--limit` leaves out.
    over_limit: usize,
    /// The number that only `--all` shows.
    without_calls: usize,
}

impl List {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let sessions = read(store, |snapshot| Ok(snapshot.summaries()))?;
        let listed = self.choose(sessions);
        let no_session = format!("No session to show in {}.", store.dir().display());

        match self.format {
            Format::Json => {
                self.output.write(|out| listed.write_json(out))?;
                if listed.shown.is_empty() {
                    output::tell(no_session);
                }
            }
            Format::Text => {
                let table = if listed.shown.is_empty() {
                    no_session + "\n"
                } else {
                    render::sessions::table(&listed.shown, self.output.style())
                };
                self.output.print(table + &listed.describe_hidden())?;
            }
        }
        Ok(Exit::Success)
    }

    fn choose(&self, mut sessions: Vec<Summary>) -> ListedSessions {
        let filter = SessionFilter {
            times: self.times.range(),
            service: self.service.clone(),
            user: self.user.clone(),
            metadata: self.metadata.clone(),
            errors_only: self.errors,
        };
        sessions.retain(|session| filter.admits(session));
        let admitted = sessions.len();

        if !self.all {
            sessions.retain(Summary::is_notable);
        }
        let listable = sessions.len();

        let default_limit = match self.format {
            Format::Text => DEFAULT_TEXT_LIMIT,
            Format::Json => usize::MAX,
        };
        sessions.truncate(self.limit.unwrap_or(default_limit));

        ListedSessions {
            over_limit: listable - sessions.len(),
            without_calls: admitted - listable,
            shown: sessions,
        }
    }
}

impl ListedSessions {
    /// One object, with each session on a line of its own.
    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let without_calls = self.without_calls;
        let total = self.shown.len() + self.over_limit;
        write!(
            out,
            r#"{{"format":1,"without_calls":{without_calls},"total":{total},"sessions":["#
        )?;
        for (number, session) in self.shown.iter().enumerate() {
            if number > 0 {
                write!(out, ",")?;
            }
            write!(out, "\n{}", document::summary_json(session))?;
        }
        writeln!(out, "]}}")
    }

    /// A line for each flag that would show more.
    fn describe_hidden(&self) -> String {
        let mut lines = String::new();
        if self.over_limit > 0 {
            lines += &format!("{} more; --limit shows them.\n", self.over_limit);
        }
        if self.without_calls > 0 {
            let sessions = text::count(self.without_calls, "session");
            lines += &format!("{sessions} without a call; --all shows them.\n");
        }
        lines
    }
}
