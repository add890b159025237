//! How each tone looks on a terminal.

use std::io::{self, Write};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use mcp_trace_reconstruct::text::Tone;

/// Whether the environment lets a terminal have colour.
pub(super) fn is_allowed() -> bool {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_dumb_terminal = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    !is_refused && !is_dumb_terminal
}

/// Stdout, for text with colours. A Windows console has to be told to expect them, and an old one
/// needs them translated.
pub(super) fn stdout() -> impl Write {
    AutoStream::always(io::stdout().lock())
}

/// A text between the escape codes of its tone.
pub(super) fn show_tone(tone: Tone, text: &str) -> String {
    let style = match tone {
        Tone::Strong => Style::new().bold(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Highlight => Style::new().invert(),
        Tone::Bad => AnsiColor::Red.on_default(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::State => AnsiColor::Cyan.on_default(),
    };
    format!("{}{text}{}", style.render(), style.render_reset())
}

#[cfg(test)]
mod tests {
    use mcp_trace_reconstruct::text;

    use super::*;

    #[test]
    fn the_only_escape_codes_are_those_of_the_tone() {
        let style = text::Style {
            show_tone: Some(show_tone),
            ..text::Style::default()
        };
        assert_eq!(
            style.paint(Tone::Bad, "\x1b[2J"),
            "\x1b[31m\\u001b[2J\x1b[0m"
        );
        assert_eq!(style.paint(Tone::Faint, "a"), "\x1b[2ma\x1b[0m");
        assert_eq!(style.paint(Tone::Strong, ""), "");
    }
}
