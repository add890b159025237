//! The flags that mean one thing in every command.

use std::ops::RangeInclusive;
use std::time::Duration;

use mcp_trace_core::units::{self, DAY, Micros};
use mcp_trace_exporter::system;
use mcp_trace_reconstruct::session::trim::Selection;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// A moment, or the whole day that a bare date names.
#[derive(Clone, Copy)]
pub(crate) struct When {
    pub(crate) first: Micros,
    pub(crate) last: Micros,
}

pub(crate) fn when(text: &str) -> Result<When, String> {
    let (text, now) = (text.trim(), system::now());
    let day = match text.to_ascii_lowercase().as_str() {
        "today" => Some(now - now % DAY),
        "yesterday" => Some(now - now % DAY - DAY),
        _ => units::parse_rfc3339(&format!("{text}T00:00:00Z")),
    };
    let ago = units::parse_duration(text.trim_end_matches(" ago"))
        .map(|age| now - age.as_micros() as Micros);
    let moment = ago.or_else(|| {
        ["", "Z", ":00Z"]
            .iter()
            .find_map(|ending| units::parse_rfc3339(&format!("{text}{ending}")))
    });
    let when = day
        .map(|first| When {
            first,
            last: first + DAY - 1,
        })
        .or(moment.map(|time| When {
            first: time,
            last: time,
        }));
    when.ok_or_else(|| {
        "write an age (90m, 12h, 7d), today, yesterday, or a date or time in UTC (2026-01-31, \"2026-01-31 22:00\")"
            .into()
    })
}

#[derive(clap::Args)]
pub(crate) struct Times {
    /// From this time on: an age such as 12h, or a date or time in UTC
    #[arg(long, value_name = "TIME", value_parser = when)]
    since: Option<When>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = when)]
    until: Option<When>,
}

impl Times {
    pub(crate) fn range(&self) -> RangeInclusive<Micros> {
        self.since.map_or(0, |since| since.first)
            ..=self.until.map_or(Micros::MAX, |until| until.last)
    }
}

#[derive(clap::Args)]
pub(crate) struct Tools {
    /// Only these tools or methods
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Not these tools or methods
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skip: Vec<String>,
}

impl Tools {
    pub(crate) fn selection(&self) -> Selection {
        Selection {
            only: self.only.clone(),
            skip: self.skip.clone(),
            ..Selection::default()
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Steps {
    /// From this step or marker on
    #[arg(long, value_name = "STEP|MARKER")]
    from: Option<String>,
    /// Up to and including this step or marker
    #[arg(long, value_name = "STEP|MARKER")]
    to: Option<String>,
    #[command(flatten)]
    tools: Tools,
}

impl Steps {
    pub(crate) fn selection(&self) -> Selection {
        Selection {
            from: self.from.clone(),
            to: self.to.clone(),
            ..self.tools.selection()
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Headers {
    /// Send this header with each HTTP request
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
}

impl Headers {
    /// Parsed here, since clap's error would repeat a value that may be a credential.
    pub(crate) fn pairs(&self) -> mcp_trace_core::error::Result<Vec<(String, String)>> {
        let pair = |text: &String| {
            text.split_once([':', '='])
                .map(|(name, value)| (name.trim().into(), value.trim().into()))
        };
        let pairs: Option<_> = self.header.iter().map(pair).collect();
        pairs.ok_or_else(|| mcp_trace_core::error::Error::new("write a --header as 'Name: value'"))
    }
}

pub(crate) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into()))
        .ok_or("it needs something on the left of an =")
}

pub(crate) fn age(text: &str) -> Result<Duration, &'static str> {
    units::parse_duration(text).ok_or("write it with a unit, like 30s, 12h or 30d")
}

/// A bare number is seconds.
pub(crate) fn timeout(text: &str) -> Result<Duration, &'static str> {
    age(text).or_else(|_| age(&format!("{text}s")))
}

pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    units::parse_size(text).ok_or("write it with a unit, like 500MB or 5GiB")
}
