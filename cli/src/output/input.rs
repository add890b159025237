//! What a command reads from stdin.

use std::io::{self, BufRead, IsTerminal, Write};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::system::waiting_for;
use mcp_trace_reconstruct::sources::import::{self, TextLimit};

/// Asks once, and fails unless the answer is yes.
pub(crate) fn confirm(question: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        bail!("{question} There is no terminal to ask on; pass --yes to go ahead");
    }
    let _ = write!(io::stderr(), "{question} [y/N] ");

    let mut answer = String::new();
    io::stdin()
        .read_line(&mut answer)
        .context("cannot read the answer")?;
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("stopped, as you asked"),
    }
}

/// All of stdin as text, in any encoding that a file may have.
pub(crate) fn read_stdin(limit: TextLimit) -> Result<String> {
    let mut stdin = io::stdin().lock();
    // An error here comes again with the next read.
    let _ = waiting_for("input on stdin", || stdin.fill_buf().map(drop));
    import::read_stream(stdin, limit).context("cannot read stdin")
}
