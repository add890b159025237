//! What a command reads from stdin.

use std::io::{self, IsTerminal, Read, Write};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_reconstruct::sources::import;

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
pub(crate) fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin()
        .read_to_end(&mut bytes)
        .context("cannot read stdin")?;
    import::decode_text(bytes).context("cannot read stdin")
}
