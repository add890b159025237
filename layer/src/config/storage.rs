//! Where the store is, and what it keeps.

use std::path::PathBuf;

use mcp_trace_core::environment::{Environment, IGNORED, Reading};
use mcp_trace_core::error::Result;
use mcp_trace_core::units::parse_switch;
use mcp_trace_exporter::bucket::{self, Bucket, UPLOAD_VARIABLE};
use mcp_trace_exporter::files;
use mcp_trace_exporter::store::{Retention, StoreDir};

/// What the builder was told about the store.
pub(super) struct StorageOptions {
    pub(super) dir: Option<PathBuf>,
    /// A flag's value, which takes the place of `MCP_TRACE_DIR`.
    pub(super) forced_dir: Option<PathBuf>,
    pub(super) parquet: bool,
    pub(super) retention: Option<Retention>,
    pub(super) journal_cap: Option<u64>,
}

impl Default for StorageOptions {
    fn default() -> Self {
        Self {
            dir: None,
            forced_dir: None,
            parquet: true,
            retention: None,
            journal_cap: None,
        }
    }
}

impl StorageOptions {
    pub(super) fn read_parquet(&mut self, env: &mut Environment<'_>) {
        if let Some(on) = env.read("MCP_TRACE_PARQUET", IGNORED, parse_switch).valid() {
            self.parquet = on;
        }
    }

    pub(super) fn read_retention(&mut self, env: &mut Environment<'_>) {
        let consequence = "nothing is removed";
        match env.read("MCP_TRACE_RETENTION", consequence, Retention::parse) {
            Reading::Unset => {}
            Reading::Valid(retention) => self.retention = Some(retention),
            Reading::Invalid => self.retention = Some(keep_everything()),
        }
    }

    pub(super) fn read_dir(&mut self, env: &mut Environment<'_>) {
        let from_env = env.get("MCP_TRACE_DIR").map(PathBuf::from);
        if let Some(dir) = self.forced_dir.take().or(from_env) {
            self.dir = Some(dir);
        }

        // Someone may have set it in their shell, for the command.
        if self.dir.as_deref().is_some_and(bucket::is_url) {
            self.dir = None;
            env.note_problem(
                format_args!(
                    "a server's store is a directory, and {UPLOAD_VARIABLE} names its bucket"
                ),
                "the default directory is used",
            );
        }
    }

    /// The bucket that finished files go up to, if there is one.
    pub(super) fn read_bucket(&mut self, env: &mut Environment<'_>) -> Option<Bucket> {
        let variables = env.lookup();
        let parse = |url: &str| Bucket::at(url, variables);
        let bucket = env
            .read(UPLOAD_VARIABLE, "nothing is uploaded", parse)
            .valid()?;

        if !self.parquet {
            self.parquet = true;
            env.note_problem(
                format_args!("{UPLOAD_VARIABLE} sends Parquet files, and those are turned off"),
                "they are written all the same",
            );
        }
        Some(bucket)
    }

    pub(super) fn dir_or_default(&self) -> Result<PathBuf> {
        match &self.dir {
            Some(dir) => Ok(files::expand_home(dir.clone())),
            None => StoreDir::default_dir(),
        }
    }

    /// Nothing is removed unasked from a directory that someone chose. The default directory has
    /// limits, since its user may not know that it is there.
    pub(super) fn retention_or_default(&self) -> Retention {
        match self.retention {
            Some(retention) => retention,
            None if self.dir.is_some() => keep_everything(),
            None => Retention::DEFAULT,
        }
    }
}

fn keep_everything() -> Retention {
    Retention {
        max_age: None,
        max_bytes: None,
    }
}
