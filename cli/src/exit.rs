//! How a command ends.

use std::process::ExitCode;

/// The status of a command that could not do its work.
pub(crate) const ERROR_STATUS: u8 = 2;

/// How a command that could do its work came out.
pub(crate) enum Exit {
    Success,
    /// A difference, or a failed call.
    Difference,
    /// The status of a program that was run.
    Code(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        match exit {
            Exit::Success => Self::from(0),
            Exit::Difference => Self::from(1),
            Exit::Code(code) => Self::from(code),
        }
    }
}
