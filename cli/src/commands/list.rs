//! `mcp-trace list`: the sessions or the conversations of a store, the latest first.

use std::io::{self, Write};

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::{ConversationSummary, Snapshot, StoreDir, Summary};
use mcp_trace_reconstruct::document;
use mcp_trace_reconstruct::query::listing::{self, SessionFilter};
use mcp_trace_reconstruct::text::{self, Style};
use serde_json::Value;

use super::nothing;
use crate::exit::Exit;
use crate::flags::store::read;
use crate::flags::{self, Format, Times};
use crate::output::{self, Output};
use crate::render;

const DEFAULT_TEXT_LIMIT: usize = 50;

#[derive(clap::Args)]
pub(crate) struct List {
    /// List conversations: each is what one client did with all its servers
    #[arg(long)]
    conversations: bool,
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
    /// Only sessions in which a message failed, or whose server crashed
    #[arg(long)]
    errors: bool,
    /// Also the sessions without a call
    #[arg(long)]
    all: bool,
    /// The most to show [default: 50 as text, all as JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

/// A session or a conversation.
trait Listable: Sized {
    const NOUN: &str;

    /// It is listed if any of these would be.
    fn sessions(&self) -> &[Summary];
    fn to_json(&self) -> Value;
    fn table(items: &[Self], style: Style) -> String;
}

impl Listable for Summary {
    const NOUN: &str = "session";

    fn sessions(&self) -> &[Summary] {
        std::slice::from_ref(self)
    }

    fn to_json(&self) -> Value {
        document::summary_json(self)
    }

    fn table(items: &[Self], style: Style) -> String {
        render::sessions::table(items, style)
    }
}

impl Listable for ConversationSummary {
    const NOUN: &str = "conversation";

    fn sessions(&self) -> &[Summary] {
        &self.sessions
    }

    fn to_json(&self) -> Value {
        document::conversation_json(self)
    }

    fn table(items: &[Self], style: Style) -> String {
        render::conversations::table(items, style)
    }
}

/// What to show, and how many others passed the filter.
struct Listing<T> {
    shown: Vec<T>,
    /// The number that `--limit` leaves out.
    over_limit: usize,
    /// The number that only `--all` shows.
    without_calls: usize,
}

impl List {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        if self.conversations {
            let conversations = read(store, |snapshot| Ok(snapshot.conversations()))?;
            self.show(store, conversations)?;
        } else {
            let sessions = read(store, |snapshot| Ok(self.sessions_in(snapshot)))?;
            self.show(store, sessions)?;
        }
        Ok(Exit::Success)
    }

    /// Only JSON has a session's conversation, which takes longer to find.
    fn sessions_in(&self, snapshot: &Snapshot) -> Vec<Summary> {
        if self.format == Format::Text {
            return snapshot.summaries();
        }
        listing::sessions_of(snapshot.conversations())
    }

    fn show<T: Listable>(&self, store: &StoreDir, items: Vec<T>) -> Result<()> {
        let mut nothing = format!("No {} to show in {}.", T::NOUN, store.name());
        let sessions = items.iter().flat_map(T::sessions);
        nothing += &nothing::unknown_service(self.service.as_deref(), sessions);
        let listing = self.choose(items);

        match self.format {
            Format::Json => {
                self.output.write(|out| listing.write_json(out))?;
                if listing.shown.is_empty() {
                    output::tell(nothing);
                }
                Ok(())
            }
            Format::Text => {
                let table = if listing.shown.is_empty() {
                    nothing + "\n"
                } else {
                    T::table(&listing.shown, self.output.style())
                };
                self.output.print(table + &listing.describe_hidden())
            }
        }
    }

    fn choose<T: Listable>(&self, mut items: Vec<T>) -> Listing<T> {
        let filter = SessionFilter {
            times: self.times.range(),
            service: self.service.clone(),
            user: self.user.clone(),
            metadata: self.metadata.clone(),
            errors_only: self.errors,
            with_idle: self.all,
        };
        let without_calls = filter.retain(&mut items, T::sessions);
        let listable = items.len();

        let default_limit = match self.format {
            Format::Text => DEFAULT_TEXT_LIMIT,
            Format::Json => usize::MAX,
        };
        items.truncate(self.limit.unwrap_or(default_limit));

        Listing {
            over_limit: listable - items.len(),
            without_calls,
            shown: items,
        }
    }
}

impl<T: Listable> Listing<T> {
    /// One object, with each item on a line of its own.
    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let without_calls = self.without_calls;
        let total = self.shown.len() + self.over_limit;
        let noun = T::NOUN;
        write!(
            out,
            r#"{{"format":1,"without_calls":{without_calls},"total":{total},"{noun}s":["#
        )?;
        for (number, item) in self.shown.iter().enumerate() {
            if number > 0 {
                write!(out, ",")?;
            }
            write!(out, "\n{}", item.to_json())?;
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
            let items = text::count(self.without_calls, T::NOUN);
            lines += &format!("{items} without a call; --all shows them.\n");
        }
        lines
    }
}
