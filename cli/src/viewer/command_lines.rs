//! The commands that the page offers to copy.

use std::path::Path;

use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::text::shell_word;

/// Knows what a command needs in order to find the sessions that the viewer has found.
#[derive(Default)]
pub(super) struct CommandLines {
    /// ` --dir DIR`, if the viewer was given that.
    dir_flag: String,
    opened_file: Option<OpenedFile>,
}

/// A file with one session.
struct OpenedFile {
    path: String,
    session: String,
}

impl CommandLines {
    /// `sessions` are those of the file.
    pub(super) fn new(dir_flag: Option<&Path>, file: Option<&Path>, sessions: &[Session]) -> Self {
        let mut lines = Self::default();
        if let Some(dir) = dir_flag {
            lines.dir_flag = format!(" --dir {}", shell_word(&dir.to_string_lossy()));
        }
        if let Some(file) = file
            && let [session] = sessions
        {
            lines.opened_file = Some(OpenedFile {
                path: file.to_string_lossy().into(),
                session: session.id().into(),
            });
        }
        lines
    }

    pub(super) fn replay(&self, session: &str, last_step: u64) -> String {
        let reference = self.reference(session);
        let dir_flag = &self.dir_flag;
        format!("mcp-trace replay {reference}{dir_flag} --to {last_step} -- SERVER_COMMAND")
    }

    pub(super) fn diff(&self, a: &str, b: &str, widens: bool, rules: &[String]) -> String {
        let mut line = format!("mcp-trace diff {} {}", self.reference(a), self.reference(b));
        line += &self.dir_flag;
        if widens {
            line += " --conversation";
        }
        for rule in rules {
            // With the `=`, a rule that begins with a dash is not taken for a flag.
            let separator = if rule.starts_with('-') { '=' } else { ' ' };
            line += &format!(" --ignore{separator}{}", shell_word(rule));
        }
        line
    }

    fn reference(&self, name: &str) -> String {
        match &self.opened_file {
            Some(file) if file.session == name => shell_word(&file.path),
            _ => shell_word(name),
        }
    }
}
