//! A child process together with all that it starts, such as the server behind `npx`. None of them
//! outlives us, however we end.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::ProcessTree;
#[cfg(windows)]
pub use windows::ProcessTree;
