//! `flush`: delivers what servers that have ended left in the store. With a command it is a container's
//! entry point, which runs the server first.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::pipeline::{self, Destinations, Flushed};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::system;
use mcp_trace_reconstruct::text::count;

use crate::exit::Exit;
use crate::flags::store::on_disk;
use crate::proxy::{self, platform};
use crate::{flags, output};

/// As often as a server finishes a file.
const UPLOAD_INTERVAL: Duration = Duration::from_secs(5);
const NOTHING_RECORDED: &str = "the server has recorded nothing; start one that lacks the layer \
    as `mcp-trace flush -- mcp-trace run -- SERVER`";

#[derive(clap::Args)]
pub(crate) struct Flush {
    /// How long to go on trying
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = flags::timeout)]
    timeout: Duration,
    /// Run this server first, pass signals on to it, and end as it did
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Flush {
    /// `dir` is the value of `--dir`.
    pub(crate) fn run(self, dir: Option<PathBuf>) -> Result<Exit> {
        if !self.command.is_empty() {
            return self.run_after_server(dir);
        }

        let store = on_disk(StoreDir::chosen(dir)?)?;
        if !store.dir().exists() {
            output::print(format_args!("There is no store at {}.\n", store.name()))?;
            return Ok(Exit::Success);
        }

        let destinations = Destinations::from_env(&system::variable);
        let flushed = flush(&store, destinations, self.timeout)?;
        output::print(format_args!(
            "Flushed {}: sent {}, uploaded {}.\n",
            store.name(),
            count(flushed.spans_sent, "span"),
            count(flushed.files_uploaded, "file")
        ))?;
        if flushed.left.is_empty() {
            Ok(Exit::Success)
        } else {
            Ok(Exit::Difference)
        }
    }

    /// Nothing that goes wrong with the store keeps the server from running, or changes how we end.
    /// Stdout is the server's.
    fn run_after_server(&self, dir: Option<PathBuf>) -> Result<Exit> {
        let mut command = proxy::program(&self.command);
        if let Some(dir) = &dir {
            proxy::share_store(&mut command, dir);
        }
        let name = command.get_program().display().to_string();
        platform::adopt_orphans();
        let server = platform::spawn(command, self.timeout);
        let mut server = server.context(format_args!("cannot start {name}"))?;
        platform::close_stdout();

        let store = store_of_server(dir);
        let destinations = Destinations::from_env(&system::variable);
        if let Ok(store) = &store {
            destinations.keep_uploading(store, UPLOAD_INTERVAL);
        }

        let status = server
            .wait()
            .context(format_args!("cannot wait for {name}"))?;

        // The server itself may be among them, and its journal is not flushed while it lives.
        let ended = Instant::now();
        platform::end_orphans(self.timeout / 2);
        let time_left = self.timeout.saturating_sub(ended.elapsed());

        if store.as_ref().is_ok_and(|store| !store.dir().exists()) {
            output::warn([NOTHING_RECORDED]);
        }
        let flushed = store.and_then(|store| flush(&store, destinations, time_left));
        output::warn(flushed.err());
        Ok(platform::exit_like(status))
    }
}

/// Says on stderr what went wrong, and what is left.
fn flush(store: &StoreDir, destinations: Destinations, timeout: Duration) -> Result<Flushed> {
    output::warn(&destinations.problems);
    let flushed = system::waiting_for("the last rows to be delivered", || {
        pipeline::flush(store, destinations, timeout)
    })?;
    output::warn(&flushed.problems);
    output::warn(
        flushed
            .left
            .iter()
            .map(|what| format!("not delivered: {what}")),
    );
    Ok(flushed)
}

/// A server that is given a bucket for its store, or a key that cannot be used, records all the same.
fn store_of_server(dir: Option<PathBuf>) -> Result<StoreDir> {
    let store = StoreDir::at(StoreDir::chosen_place(dir)?)?;
    if store.is_in_bucket() {
        return Ok(StoreDir::new(StoreDir::default_dir()?));
    }
    Ok(store)
}
