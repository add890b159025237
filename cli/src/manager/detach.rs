//! Keeps a manager, which goes on in the background, from holding on to whoever started it.

use std::process::Command;

/// Prepares the command that starts a manager. On Unix the manager does the rest by itself.
#[cfg(unix)]
pub(super) fn prepare(_manager: &mut Command) {}

/// Prepares the command that starts a manager.
#[cfg(windows)]
#[expect(unsafe_code, reason = "the standard library passes on every handle")]
pub(super) fn prepare(manager: &mut Command) {
    use std::io::{stderr, stdin, stdout};
    use std::os::windows::io::AsRawHandle;
    use std::os::windows::process::CommandExt;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

    // The manager gets a console without a window, which its server shares. If it had none at all,
    // Windows would open one for the server.
    manager.creation_flags(CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP);

    // A caller that reads our output to its end would otherwise wait for the manager to end.
    let own_streams = [
        stdin().as_raw_handle(),
        stdout().as_raw_handle(),
        stderr().as_raw_handle(),
    ];
    for handle in own_streams {
        // SAFETY: this only clears a flag of a handle that the process has for as long as it runs.
        // A missing stream has a null handle, for which the call fails.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Leaves the terminal, so that neither Ctrl-C nor its closing reaches this process.
pub(super) fn leave_terminal() {
    #[cfg(unix)]
    let _ = rustix::process::setsid();
}
