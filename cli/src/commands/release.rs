//! `release`: lets a backlog be sent with other credentials than those that it was recorded with, or
//! files go to another bucket.

use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_exporter::bucket::{self, Bucket, UPLOAD_VARIABLE};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::{pipeline, system};
use mcp_trace_reconstruct::text::{clean, count};

use crate::exit::Exit;
use crate::flags::store::read;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Release {
    /// A writer's id from `status`, a service for all of its writers, or a bucket whose waiting
    /// files are to go to MCP_TRACE_UPLOAD instead
    #[arg(value_name = "WRITER|SERVICE|BUCKET")]
    name: String,
}

impl Release {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        if bucket::is_url(Path::new(&self.name)) {
            return self.redirect_uploads(store);
        }
        for backlog in read(store, |_| pipeline::release(store, &self.name))? {
            output::print(format_args!(
                "Released {}: the next {} that sends to {} takes them, whatever its credentials.\n",
                count(backlog.spans, "span"),
                clean(&backlog.service),
                clean(&backlog.endpoint),
            ))?;
        }
        Ok(Exit::Success)
    }

    fn redirect_uploads(&self, store: &StoreDir) -> Result<Exit> {
        let Some(url) = system::variable(UPLOAD_VARIABLE) else {
            bail!("set {UPLOAD_VARIABLE} to the bucket that the files are to go to");
        };
        let old_url = Bucket::at(&self.name, &system::variable)?.url();
        let bucket = Bucket::at(&url, &system::variable)?;

        let files = read(store, |_| store.redirect_uploads(&old_url, &bucket))?;
        if files == 0 {
            bail!("no file is stuck waiting for {old_url}; `mcp-trace status` shows what waits");
        }
        output::print(format_args!(
            "Released {}: the next flush or server that uploads to {} takes them.\n",
            count(files, "file"),
            bucket.url()
        ))?;
        Ok(Exit::Success)
    }
}
