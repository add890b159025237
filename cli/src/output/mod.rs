//! How a command talks to its user: results on stdout or in a file, remarks on stderr, and answers
//! from stdin.

mod colour;
mod input;
mod progress;

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::files;
use mcp_trace_reconstruct::text::{Style, clean};
use serde::Serialize;

pub(crate) use input::{confirm, read_stdin};
pub(crate) use progress::Progress;

const BUFFER_BYTES: usize = 64 << 10;
/// On a narrower terminal, lines wrap rather than lose most of their text.
const MIN_WIDTH: usize = 80;

// Where a command's result goes. The default is stdout.
#[derive(clap::Args, Default)]
pub(crate) struct Output {
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

impl Output {
    /// How to show text: plain and of a fixed width, unless it goes to a terminal.
    pub(crate) fn style(&self) -> Style {
        let mut style = Style::default();
        if !self.is_terminal() {
            return style;
        }
        if let Some((terminal_size::Width(columns), _)) = terminal_size::terminal_size() {
            style.width = usize::from(columns).max(MIN_WIDTH);
        }
        if colour::is_allowed() {
            style.show_tone = Some(colour::show_tone);
        }
        style
    }

    fn is_terminal(&self) -> bool {
        self.output.is_none() && io::stdout().is_terminal()
    }

    /// Lets a function write the result.
    pub(crate) fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        if let Some(path) = &self.output
            && path.as_os_str() != "-"
        {
            return write_to_file(path, write).cannot("write", path);
        }

        let written = if self.is_terminal() && colour::is_allowed() {
            write_buffered(colour::stdout(), write)
        } else {
            write_buffered(io::stdout().lock(), write)
        };
        match written {
            // A reader that has closed the pipe has seen enough.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            other => other.context("cannot write to stdout"),
        }
    }

    pub(crate) fn print(&self, text: impl Display) -> Result<()> {
        self.write(|out| write!(out, "{text}"))
    }

    pub(crate) fn print_json(&self, value: &impl Serialize) -> Result<()> {
        self.write(|out| {
            serde_json::to_writer_pretty(&mut *out, value)?;
            writeln!(out)
        })
    }
}

fn write_to_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // What is written is as private as the store that it comes from.
    let file = files::private().truncate(true).open(path)?;
    write_buffered(file, write)
}

fn write_buffered(
    destination: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(BUFFER_BYTES, destination);
    write(&mut buffered)?;
    buffered.flush()
}

/// Prints the result of a command that cannot write to a file.
pub(crate) fn print(text: impl Display) -> Result<()> {
    Output::default().print(text)
}

/// Makes a remark on stderr. It may quote recorded text.
pub(crate) fn tell(text: impl Display) {
    let mut remark = String::new();
    for line in text.to_string().lines() {
        remark += &clean(line);
        remark += "\n";
    }
    // If stderr is closed, there is nowhere to say so.
    let _ = io::stderr().write_all(remark.as_bytes());
}

/// Reports problems that do not stop the command.
pub(crate) fn warn(problems: impl IntoIterator<Item = impl Display>) {
    for problem in problems {
        tell(format_args!("mcp-trace: {problem}"));
    }
}
