//! Opens the user's browser.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use tempfile::TempPath;

/// The program that opens a file as a double click would.
const OPENER: &str = if cfg!(windows) {
    "explorer"
} else if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

/// Opens a link through a private file that redirects to it, and returns that file. On a command
/// line, other users could read the link's token.
pub(super) fn open(link: &str) -> io::Result<TempPath> {
    let mut file = tempfile::Builder::new()
        .prefix("mcp-trace-")
        .suffix(".html")
        .tempfile()?;
    write!(
        file,
        "<meta http-equiv=\"refresh\" content=\"0;url={link}\">"
    )?;
    let path = file.into_temp_path();

    let mut opener = Command::new(OPENER)
        .arg(&path)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    // It may last as long as the browser does, and must not be left as a zombie.
    std::thread::spawn(move || opener.wait());
    Ok(path)
}
