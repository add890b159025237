//! Where results, remarks and questions go.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::files;
use mcp_trace_reconstruct::text::{Style, clean};

#[derive(clap::Args, Default)]
pub(crate) struct Output {
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

impl Output {
    pub(crate) fn style(&self) -> Style {
        let is_terminal = self.output.is_none() && io::stdout().is_terminal();
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var("TERM").is_ok_and(|term| term == "dumb");
        let width = terminal_size::terminal_size()
            .filter(|_| is_terminal)
            .map(|(width, _)| usize::from(width.0).max(80));
        Style {
            colour: is_terminal && !is_plain,
            width: width.unwrap_or(Style::default().width),
        }
    }

    /// A reader that has closed the pipe has seen enough, which is no error.
    pub(crate) fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let buffered = |sink: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(64 << 10, sink);
            write(&mut out).and_then(|()| out.flush())
        };
        match self.output.as_ref().filter(|path| path.as_os_str() != "-") {
            // What is written is as private as the store that it comes from.
            Some(path) => files::private()
                .truncate(true)
                .open(path)
                .and_then(|mut file| buffered(&mut file))
                .cannot("write", path),
            None => match buffered(&mut io::stdout().lock()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                other => other.context("cannot write to stdout"),
            },
        }
    }

    pub(crate) fn print(&self, text: impl Display) -> Result<()> {
        self.write(|out| write!(out, "{text}"))
    }

    pub(crate) fn print_json(&self, value: &impl serde::Serialize) -> Result<()> {
        self.write(|out| {
            serde_json::to_writer_pretty(&mut *out, value)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out))
        })
    }
}

pub(crate) fn print(text: impl Display) -> Result<()> {
    Output::default().print(text)
}

/// A remark on stderr, which may quote recorded text.
pub(crate) fn tell(text: impl Display) {
    let lines: Vec<_> = text
        .to_string()
        .lines()
        .map(|line| format!("{}\n", clean(line)))
        .collect();
    let _ = io::stderr().write_all(lines.concat().as_bytes());
}

/// Says what could not be read.
pub(crate) fn warn(problems: impl IntoIterator<Item = impl Display>) {
    problems
        .into_iter()
        .for_each(|problem| tell(format_args!("mcp-trace: {problem}")));
}

/// Shows how far long work has come, on a terminal. An empty text takes the line away again.
pub(crate) fn progress(text: impl Display) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r{:<60}\r", clean(&text.to_string()));
    }
}

/// Asks once. Without a terminal there is nobody to ask.
pub(crate) fn confirm(question: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        bail!("{question} There is no terminal to ask on; pass --yes to go ahead");
    }
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    io::stdin()
        .read_line(&mut answer)
        .context("cannot read the answer")?;
    if !["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()) {
        bail!("stopped, as you asked");
    }
    Ok(())
}
