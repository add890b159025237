//! The password in `scheme://user:password@host`. A query's parameters are keys like any other.

use super::finding::Finding;
use super::looks;
use super::stretch::Stretch;
use super::words::{first_run, is_one_of, last_run};

const RULE: &str = "url";

/// The longest user and password that are found.
const MAX_USER_INFO_BYTES: usize = 2048;

/// What documentation has in the place of a password.
const STAND_INS: [&str; 5] = ["password", "passwd", "pass", "pwd", "pw"];

/// Whether a URL may have a user, even if it has escapes in it.
pub(super) fn may_have_user(url: &[u8]) -> bool {
    let url = &url[..url.len().min(MAX_USER_INFO_BYTES)];
    let first = memchr::memchr3(b'@', b' ', b'"', url);
    // An escaped `@` is an anchor of its own.
    first.is_some_and(|at| url[at] == b'@')
}

pub(super) fn find(stretch: &Stretch, anchor: usize) -> Option<Finding> {
    if stretch.byte(anchor) == b'@' {
        return find_before_protocol(stretch, anchor);
    }
    let start = stretch.behind(anchor, "://")?;
    let rest = stretch.rest(start);
    let rest = &rest[..rest.len().min(MAX_USER_INFO_BYTES)];

    let is_of_user = |byte: u8| byte.is_ascii_graphic() && !b":/?#\"'`<>".contains(&byte);
    let user = first_run(rest, is_of_user);
    if rest.get(user.len()) == Some(&b':') {
        let password_start = user.len() + 1;
        if let Some(password) = password_in(&rest[password_start..])
            // GitHub takes a token as the user, with this for a password.
            && password != b"x-oauth-basic"
        {
            let start = start + password_start;
            return Some(Finding::new(RULE, start..start + password.len()));
        }
    }

    // With no password, the user may be a token.
    let token = first_run(user, |byte| byte != b'@');
    let is_followed_by_host = token.len() < user.len() || rest.get(user.len()) == Some(&b':');
    let has_at_sign = first_run(rest, |byte| byte != b'/').contains(&b'@');
    if is_followed_by_host && has_at_sign && looks::is_random(token) {
        return Some(Finding::new(RULE, start..start + token.len()));
    }
    None
}

/// Go's driver for MySQL has no scheme: `user:password@tcp(host)/database`.
fn find_before_protocol(stretch: &Stretch, at_sign: usize) -> Option<Finding> {
    let user_info = last_run(stretch.before(at_sign), |byte| {
        byte.is_ascii_graphic() && !b"\"'`".contains(&byte)
    });
    let password = &user_info[memchr::memchr(b':', user_info)? + 1..];
    if is_stand_in(password) || password.starts_with(b"//") {
        return None;
    }
    Some(Finding::new(RULE, at_sign - password.len()..at_sign))
}

fn is_stand_in(password: &[u8]) -> bool {
    looks::is_placeholder(password)
        || looks::is_template(password)
        || is_one_of(password, &STAND_INS)
}

/// The password that a text begins with, if a host follows. People leave `@`, `/` and `#` in
/// passwords unescaped, so it ends at the last `@` before the host's own slash.
fn password_in(text: &[u8]) -> Option<&[u8]> {
    let text = first_run(text, |byte| !byte.is_ascii_whitespace() && byte != b'"');

    let port = first_run(text, |byte| byte.is_ascii_digit());
    if matches!(text.get(port.len()), Some(b'/' | b'?' | b',' | b'\'')) && !port.is_empty() {
        return None;
    }
    let begins_host = |at: &usize| {
        text.get(at + 1)
            .is_some_and(|&next| !b"/?,;".contains(&next))
    };
    let first_sign = memchr::memchr_iter(b'@', text).find(begins_host)?;
    let ends_host = |byte: u8| b"/?'`<".contains(&byte);
    let up_to_path = first_sign + first_run(&text[first_sign..], |byte| !ends_host(byte)).len();
    let password = &text[..memchr::memrchr(b'@', &text[..up_to_path])?];

    let is_next_url = memchr::memmem::find(password, b"://").is_some();
    if is_next_url || is_stand_in(password) {
        return None;
    }
    Some(password)
}
