//! `mcp-trace list`: the sessions or the conversations of a store, the latest first.

mod listing;

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::{ConversationSummary, Snapshot, StoreDir, Summary};
use mcp_trace_reconstruct::query::listing::SessionFilter;

use super::nothing;
use crate::exit::Exit;
use crate::flags::store::read;
use crate::flags::{self, Format, Times};
use crate::output::{self, Output};
use listing::{Listable, Listing, ListingBuilder};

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

impl List {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        if self.conversations {
            let listing = read(store, |snapshot| Ok(self.conversations_in(snapshot)))?;
            self.show(store, &listing)?;
        } else {
            let listing = read(store, |snapshot| Ok(self.sessions_in(snapshot)))?;
            self.show(store, &listing)?;
        }
        Ok(Exit::Success)
    }

    fn conversations_in(&self, snapshot: &Snapshot) -> Listing<ConversationSummary> {
        let mut builder = self.builder();
        for conversation in snapshot.conversations() {
            builder.add(conversation);
        }
        builder.finish()
    }

    fn sessions_in(&self, snapshot: &Snapshot) -> Listing<Summary> {
        let mut builder = self.builder();
        // Only JSON has a session's conversation, which takes longer to find.
        if self.format == Format::Json {
            let conversations = snapshot.conversations().into_iter();
            for session in conversations.flat_map(|one| one.sessions) {
                builder.add(session);
            }
        } else {
            snapshot.visit_summaries(|session| builder.add(session));
        }
        builder.finish()
    }

    fn builder<T: Listable>(&self) -> ListingBuilder<T> {
        let filter = SessionFilter {
            times: self.times.range(),
            service: self.service.clone(),
            user: self.user.clone(),
            metadata: self.metadata.clone(),
            errors_only: self.errors,
            with_idle: self.all,
        };
        let default_limit = match self.format {
            Format::Text => DEFAULT_TEXT_LIMIT,
            Format::Json => usize::MAX,
        };
        ListingBuilder::new(filter, self.limit.unwrap_or(default_limit))
    }

    fn show<T: Listable>(&self, store: &StoreDir, listing: &Listing<T>) -> Result<()> {
        let mut nothing = format!("No {} to show in {}.", T::NOUN, store.name());
        nothing += &nothing::unknown_service(self.service.as_deref(), listing.services.iter());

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
}
