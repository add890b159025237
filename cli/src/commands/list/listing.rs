//! The latest sessions or conversations that pass a filter, and how many others there are.

use std::collections::BTreeSet;
use std::io::{self, Write};

use mcp_trace_exporter::store::{ConversationSummary, Summary};
use mcp_trace_reconstruct::document;
use mcp_trace_reconstruct::query::listing::{Admission, SessionFilter};
use mcp_trace_reconstruct::text::{self, Style};
use serde_json::Value;

use crate::render;

/// A session or a conversation.
pub(super) trait Listable: Sized {
    const NOUN: &str;

    /// It is listed if any of these would be.
    fn sessions(&self) -> &[Summary];
    fn sort_latest_first(items: &mut [Self]);
    fn to_json(&self) -> Value;
    fn table(items: &[Self], style: Style) -> String;
}

impl Listable for Summary {
    const NOUN: &str = "session";

    fn sessions(&self) -> &[Summary] {
        std::slice::from_ref(self)
    }

    fn sort_latest_first(items: &mut [Self]) {
        Summary::sort_latest_first(items);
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

    fn sort_latest_first(items: &mut [Self]) {
        ConversationSummary::sort_latest_first(items);
    }

    fn to_json(&self) -> Value {
        document::conversation_json(self)
    }

    fn table(items: &[Self], style: Style) -> String {
        render::conversations::table(items, style)
    }
}

/// What to show, and how many others passed the filter.
pub(super) struct Listing<T> {
    pub(super) shown: Vec<T>,
    /// The number that `--limit` leaves out.
    over_limit: usize,
    /// The number that only `--all` shows.
    without_calls: usize,
    /// Every service in the store, which a user is told of after a misspelt `--service`.
    pub(super) services: BTreeSet<String>,
}

/// Makes a listing from items that come in any order. It keeps few more than will be shown.
pub(super) struct ListingBuilder<T> {
    filter: SessionFilter,
    limit: usize,
    listing: Listing<T>,
}

impl<T: Listable> ListingBuilder<T> {
    pub(super) fn new(filter: SessionFilter, limit: usize) -> Self {
        let listing = Listing {
            shown: Vec::new(),
            over_limit: 0,
            without_calls: 0,
            services: BTreeSet::new(),
        };
        Self {
            filter,
            limit,
            listing,
        }
    }

    pub(super) fn add(&mut self, item: T) {
        let listing = &mut self.listing;
        for session in item.sessions() {
            if !listing.services.contains(&session.service) {
                listing.services.insert(session.service.clone());
            }
        }
        match self.filter.judge(item.sessions()) {
            Admission::Listed => listing.shown.push(item),
            Admission::WithoutCall => listing.without_calls += 1,
            Admission::LeftOut => {}
        }
        // Waiting for twice the limit spreads the cost of a sort over as many items.
        if listing.shown.len() > self.limit.saturating_mul(2) {
            self.keep_latest();
        }
    }

    pub(super) fn finish(mut self) -> Listing<T> {
        self.keep_latest();
        self.listing
    }

    fn keep_latest(&mut self) {
        let listing = &mut self.listing;
        T::sort_latest_first(&mut listing.shown);
        listing.over_limit += listing.shown.len().saturating_sub(self.limit);
        listing.shown.truncate(self.limit);
    }
}

impl<T: Listable> Listing<T> {
    /// One object, with each item on a line of its own.
    pub(super) fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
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
    pub(super) fn describe_hidden(&self) -> String {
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
