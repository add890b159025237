//! What a piece of text means, and how much room there is for it.

use std::fmt::Display;

use super::clean;

/// The width of a line where no screen sets one.
const DEFAULT_WIDTH: usize = 160;

/// What a piece of text means to the reader.
#[derive(Clone, Copy)]
pub enum Tone {
    /// What the eye should find first, such as a tool's name.
    Strong,
    /// What can be passed over, such as a label or a time.
    Faint,
    /// What the reader searched for.
    Highlight,
    /// A failure, or what was removed.
    Bad,
    /// A success, or what was added.
    Good,
    /// Something that is incomplete or deserves a second look.
    Warning,
    /// A change of state.
    State,
}

/// How text is to be shown. The default shows no tones.
#[derive(Clone, Copy)]
pub struct Style {
    /// The columns that a line should fit.
    pub width: usize,
    /// Makes a tone visible on a text, which is clean and not empty.
    pub show_tone: Option<fn(Tone, &str) -> String>,
}

impl Default for Style {
    fn default() -> Self {
        Self {
            width: DEFAULT_WIDTH,
            show_tone: None,
        }
    }
}

impl Style {
    /// Text, made safe, in a tone.
    pub fn paint(self, tone: Tone, text: impl Display) -> String {
        let text = text.to_string();
        let text = clean(&text);
        match self.show_tone {
            Some(show_tone) if !text.is_empty() => show_tone(tone, &text),
            _ => text.into_owned(),
        }
    }
}
