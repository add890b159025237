//! `Bearer …` and `Basic …`, wherever they stand.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use super::finding::Finding;
use super::looks;
use super::stretch::Stretch;
use super::words::first_run;

const BEARER: &str = "bearer ";
const BASIC: &str = "basic ";

const MIN_CREDENTIAL_BYTES: usize = 8;

pub(super) fn find(stretch: &Stretch, at: usize) -> Option<Finding> {
    let is_bearer = stretch.behind(at, BEARER).is_some();
    let scheme = if is_bearer { BEARER } else { BASIC };
    let start = stretch.skip_blanks(stretch.behind(at, scheme)?);

    let belongs = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~+/|".contains(&byte);
    let mut end = stretch.skip(start, belongs);
    while end > start && stretch.byte(end - 1) == b'.' {
        end -= 1;
    }
    let credential = &stretch.bytes()[start..end];
    if credential.len() < MIN_CREDENTIAL_BYTES {
        return None;
    }

    let is_secret = if is_bearer {
        looks::is_no_word(credential) && !looks::is_placeholder(credential)
    } else {
        is_user_and_password(credential)
    };
    let padded_end = stretch.skip(end, |byte| byte == b'=');
    is_secret.then(|| Finding::new(scheme.trim_end(), start..padded_end))
}

/// Whether it is `user:password` in base64, as against the next word of a sentence.
fn is_user_and_password(credential: &[u8]) -> bool {
    let Ok(decoded) = BASE64_STANDARD_NO_PAD.decode(credential) else {
        return false;
    };
    let user = first_run(&decoded, |byte| byte.is_ascii_graphic() && byte != b':');
    decoded.get(user.len()) == Some(&b':') && std::str::from_utf8(&decoded).is_ok()
}
