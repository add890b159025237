//! The one error type of all mcp-trace libraries.

use std::fmt::{self, Display};
use std::path::Path;

/// A failure, described by its cause and, where there is one, its fix.
///
/// ```
/// # use mcp_trace_core::error::Error;
/// fn give_up(error: Error) -> ! {
///     eprintln!("{error}");
///     std::process::exit(2)
/// }
/// ```
#[derive(Clone)]
pub struct Error(String);

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[doc(hidden)]
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

// `main` and `unwrap` print errors with `Debug`, where quotes and escapes would only be in the way.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Returns early with a formatted [`Error`].
#[doc(hidden)]
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error::Error::new(format_args!($($message)*))) };
}

/// Puts what was being attempted in front of a failure's cause.
pub trait Context<T> {
    /// Fails with "`attempt`: cause".
    fn context(self, attempt: impl Display) -> Result<T>;
    /// Fails with "cannot `verb` `path`: cause".
    fn cannot(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, attempt: impl Display) -> Result<T> {
        self.map_err(|cause| Error(format!("{attempt}: {cause}")))
    }

    fn cannot(self, verb: &str, path: &Path) -> Result<T> {
        self.context(format_args!("cannot {verb} {}", path.display()))
    }
}
