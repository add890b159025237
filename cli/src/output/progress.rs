//! Shows how far long work has come.

use std::fmt::Display;

use indicatif::{ProgressBar, ProgressFinish};
use mcp_trace_reconstruct::text::clean;

/// One line on stderr, if that is a terminal. It is taken away when this is dropped.
pub(crate) struct Progress {
    spinner: ProgressBar,
}

impl Progress {
    /// Nothing is drawn until there is something to show.
    pub(crate) fn new() -> Self {
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        Self { spinner }
    }

    /// Replaces the line's text.
    pub(crate) fn show(&self, text: impl Display) {
        let text = text.to_string();
        self.spinner.set_message(clean(&text).into_owned());
    }

    /// Takes the line away, so that a result can be printed in its place.
    pub(crate) fn finish(self) {
        self.spinner.finish_and_clear();
    }
}
