//! A cloud's variables, tidied and checked. `object_store` panics at one that no request can carry.

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};

use crate::http_client;

/// The parts of the names of variables whose values are URLs.
const URL_WORDS: [&str; 3] = ["ENDPOINT", "BASE_URL", "AUTHORITY_HOST"];
/// The endings of the names of those that go into a header or a host's name.
const SINGLE_WORD_ENDINGS: [&str; 4] = ["_KEY_ID", "_TOKEN", "_REGION", "_ACCOUNT_NAME"];

/// One variable, with `object_store`'s name for it.
pub(super) struct Setting<K> {
    pub(super) key: K,
    pub(super) value: String,
}

/// Those that begin with the prefix, and that `object_store` knows. An empty one counts as not set.
pub(super) fn read<K: std::str::FromStr>(prefix: &str) -> Result<Vec<Setting<K>>> {
    let mut settings = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        // A secret that was made from a file often ends with a line break.
        let value = value.to_string_lossy().trim().to_owned();
        if name.starts_with(prefix)
            && !value.is_empty()
            && let Ok(key) = name.to_ascii_lowercase().parse()
        {
            check(&name, &value)?;
            settings.push(Setting { key, value });
        }
    }
    Ok(settings)
}

fn check(name: &str, value: &str) -> Result<()> {
    if URL_WORDS.iter().any(|word| name.contains(word)) {
        http_client::parse_url(value).context(name)?;
    }
    let is_single_word = SINGLE_WORD_ENDINGS
        .iter()
        .any(|ending| name.ends_with(ending));
    let fits_word = |letter: char| letter.is_ascii_graphic() && !"\"'<>".contains(letter);
    if is_single_word && !value.chars().all(fits_word) {
        bail!("{name} has a space, a quote or another character in it that it cannot have");
    }
    Ok(())
}
