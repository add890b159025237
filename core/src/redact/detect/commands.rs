//! Programs that take a password behind a flag of one letter, which says nothing by itself.

use super::finding::Finding;
use super::looks;
use super::stretch::{LOOK_BEHIND_BYTES, Stretch};
use super::words::last_run;

const RULE: &str = "command";

/// How a flag is followed by its password.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Argument {
    /// `-pPASSWORD`. With a space between them, the program asks for it.
    Attached,
    /// `-p PASSWORD`.
    Separate,
    /// `-u USER:PASSWORD`.
    BehindUser,
}

struct Program {
    name: &'static str,
    /// Each is an anchor.
    flags: &'static [&'static str],
    argument: Argument,
}

const PROGRAMS: [Program; 7] = [
    Program {
        name: "curl",
        flags: &["-u", "--user"],
        argument: Argument::BehindUser,
    },
    Program {
        name: "mysql",
        flags: &["-p"],
        argument: Argument::Attached,
    },
    Program {
        name: "sshpass",
        flags: &["-p"],
        argument: Argument::Separate,
    },
    Program {
        name: "redis-cli",
        flags: &["-a"],
        argument: Argument::Separate,
    },
    Program {
        name: "mongo",
        flags: &["-p"],
        argument: Argument::Separate,
    },
    Program {
        name: "sqlcmd",
        flags: &["-P"],
        argument: Argument::Separate,
    },
    // That of `docker`, `podman`, `helm registry` and `az`.
    Program {
        name: " login",
        flags: &["-p"],
        argument: Argument::Separate,
    },
];

/// Whether one of the programs is named shortly before a flag.
pub(super) fn may_follow_program(text: &[u8], flag: usize) -> bool {
    // Escapes take more room than what they stand for.
    let before = &text[flag.saturating_sub(2 * LOOK_BEHIND_BYTES)..flag];
    PROGRAMS.iter().any(|program| program.is_named_in(before))
}

impl Program {
    fn is_named_in(&self, text: &[u8]) -> bool {
        memchr::memmem::find(text, self.name.as_bytes()).is_some()
    }
}

/// `anchor` is the space before a flag.
pub(super) fn find(stretch: &Stretch, anchor: usize) -> Option<Finding> {
    let before = stretch.before(anchor);
    let command = last_run(before, |byte| !b"|;".contains(&byte));
    // A backslash continues a command on the next line.
    let line_breaks = memchr::memrchr_iter(b'\n', command);
    let mut starts = line_breaks.filter(|&at| !command[..at].ends_with(b"\\"));
    let command = &command[starts.next().unwrap_or(0)..];

    for program in &PROGRAMS {
        if !program.is_named_in(command) {
            continue;
        }
        for flag in program.flags {
            if stretch.rest(anchor + 1).starts_with(flag.as_bytes()) {
                return password_behind(stretch, anchor + 1 + flag.len(), program.argument);
            }
        }
    }
    None
}

fn password_behind(stretch: &Stretch, flag_end: usize, argument: Argument) -> Option<Finding> {
    let mut start = flag_end;
    if argument != Argument::Attached {
        start = stretch.skip_blanks(start);
    }
    if argument == Argument::Separate && start == flag_end {
        return None;
    }
    let quote = stretch.quote_at(start);
    if quote.is_some_and(|quote| stretch.is_structure(quote)) {
        return None;
    }
    if quote.is_some() {
        start += 1;
    }

    let belongs = |byte: u8| match byte {
        b'"' | b'\'' | b'`' | b'\n' | b'\r' => false,
        b' ' | b'\t' => quote.is_some(),
        _ => true,
    };
    let end = stretch.skip(start, belongs);
    if argument == Argument::BehindUser {
        let user_end = start + memchr::memchr(b':', &stretch.bytes()[start..end])?;
        // An API key may be the user, with no password.
        if user_end + 1 < end {
            start = user_end + 1;
        } else {
            return secret(stretch, start, user_end);
        }
    }
    secret(stretch, start, end)
}

fn secret(stretch: &Stretch, start: usize, end: usize) -> Option<Finding> {
    let value = &stretch.bytes()[start..end];
    let is_described = looks::is_one_word(value) && looks::names_credential(value);
    if looks::is_placeholder(value) || value.starts_with(b"$") || is_described {
        return None;
    }
    Some(Finding::new(RULE, start..end))
}
