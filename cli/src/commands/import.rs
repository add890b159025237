//! `import`.

use std::io::Read;
use std::path::PathBuf;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::sources::import;
use mcp_trace_reconstruct::text::count;

use crate::Exit;
use crate::output::{self};

#[derive(clap::Args)]
pub(crate) struct Import {
    /// Exports or OTLP/JSON; - is stdin
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Import {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let mut rows = Vec::new();
        for path in &self.files {
            rows.extend(if path.as_os_str() == "-" {
                import::read(&read_stdin()?).context("cannot read stdin")?
            } else {
                import::read_file(path)?
            });
        }
        let line = |(id, rows): (String, usize)| {
            let what = if rows == 0 {
                "was there already".into()
            } else {
                format!("imported, {}", count(rows, "new row"))
            };
            format!(
                "session {} {what}\n",
                mcp_trace_reconstruct::text::clean(&id)
            )
        };
        output::print(
            import::add_to(store, rows)?
                .into_iter()
                .map(line)
                .collect::<String>(),
        )
        .map(|()| Exit::Success)
    }
}

pub(crate) fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin()
        .read_to_end(&mut bytes)
        .context("cannot read stdin")?;
    import::decode_text(bytes).context("cannot read stdin")
}
