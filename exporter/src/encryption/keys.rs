//! The keys in `MCP_TRACE_KEY` and `MCP_TRACE_KEY_FILE`.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};

use super::{KEY_BYTES, StoreKey};
use crate::{files, system};

/// The variable that holds keys.
pub const KEY_VARIABLE: &str = "MCP_TRACE_KEY";
/// The variable that names a file of keys.
pub const KEY_FILE_VARIABLE: &str = "MCP_TRACE_KEY_FILE";

const MAX_KEY_FILE_BYTES: u64 = 64 << 10;

/// The keys of a process. New files get the first, and any of them opens older ones.
#[derive(Clone, Default)]
pub struct StoreKeys {
    keys: Vec<StoreKey>,
    /// Why keys that were asked for cannot be used.
    problem: Option<Error>,
}

impl fmt::Debug for StoreKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.keys.iter().map(StoreKey::id))
            .finish()
    }
}

impl StoreKeys {
    /// Those of this process's environment.
    pub fn from_env() -> Self {
        Self::read(&system::variable)
    }

    /// Those that some variables give. If any cannot be used there are none, and
    /// [`check`](Self::check) says why.
    pub fn read(variable: &dyn Fn(&str) -> Option<String>) -> Self {
        match read_keys(variable) {
            Ok(keys) => Self {
                keys,
                problem: None,
            },
            Err(problem) => Self {
                keys: Vec::new(),
                problem: Some(problem),
            },
        }
    }

    /// Fails if encryption was asked for, and cannot be had.
    pub fn check(&self) -> Result<()> {
        match &self.problem {
            Some(problem) => Err(problem.clone()),
            None => Ok(()),
        }
    }

    /// The key for new files.
    pub fn current(&self) -> Option<&StoreKey> {
        self.keys.first()
    }

    /// The key that a file names, or none for a plain file. Fails if that key is not here.
    pub(crate) fn for_id(&self, id: Option<&str>) -> Result<Option<StoreKey>, MissingKey> {
        let Some(id) = id else {
            return Ok(None);
        };
        match self.keys.iter().find(|key| key.id() == id) {
            Some(key) => Ok(Some(key.clone())),
            None => Err(MissingKey { id: id.to_owned() }),
        }
    }

    /// Says why something cannot be read, and how to mend that.
    pub(crate) fn explain(&self, missing: &MissingKey) -> Error {
        let advice = if let Some(problem) = &self.problem {
            problem.to_string()
        } else if let Some(given) = self.current() {
            format!(
                "the key given is {}; give both in {KEY_VARIABLE} or {KEY_FILE_VARIABLE}, with a comma \
                 between them and the one for new files first",
                given.id()
            )
        } else {
            format!("give it in {KEY_VARIABLE} or {KEY_FILE_VARIABLE}")
        };
        Error::new(format_args!(
            "the store has rows that are encrypted with the key whose id is {}: {advice}",
            missing.id
        ))
    }
}

/// The id of a key that this process was not given.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct MissingKey {
    id: String,
}

fn read_keys(variable: &dyn Fn(&str) -> Option<String>) -> Result<Vec<StoreKey>> {
    let set = |name| variable(name).filter(|value| !value.trim().is_empty());
    let mut keys = Vec::new();
    if let Some(text) = set(KEY_VARIABLE) {
        keys.extend(parse_keys(&text).context(KEY_VARIABLE)?);
    }
    if let Some(path) = set(KEY_FILE_VARIABLE) {
        let text = read_key_file(path.trim()).context(KEY_FILE_VARIABLE)?;
        keys.extend(parse_keys(&text).context(KEY_FILE_VARIABLE)?);
    }
    Ok(keys)
}

fn read_key_file(name: &str) -> Result<String> {
    // The error must not repeat a key that was put in the wrong variable.
    let mut words = name.split([',', ' ', '\r', '\n']);
    if words.any(|word| decode_key(word).is_some()) {
        bail!("that is a key, and no file's name; set {KEY_VARIABLE} instead");
    }
    let path = files::expand_home(PathBuf::from(name));
    let file = File::open(&path).cannot("read", &path)?;
    let mut bytes = Vec::new();
    let read = file.take(MAX_KEY_FILE_BYTES + 1).read_to_end(&mut bytes);
    if read.cannot("read", &path)? as u64 > MAX_KEY_FILE_BYTES {
        bail!(
            "{} is larger than the 64 KiB that a file of keys may have",
            path.display()
        );
    }

    // A key is ASCII. That is all that is left of a byte order mark, or of PowerShell's UTF-16.
    bytes.retain(|&byte| byte.is_ascii() && byte != 0);
    Ok(bytes.into_iter().map(char::from).collect())
}

/// Reads keys with commas or line breaks between them. `#` begins a comment.
fn parse_keys(text: &str) -> Result<Vec<StoreKey>> {
    let mut keys = Vec::new();
    for line in text.split(['\r', '\n']) {
        let line = line.split('#').next().unwrap_or_default();
        for word in line
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty())
        {
            let Some(bytes) = decode_key(word) else {
                bail!("a key is {KEY_BYTES} bytes in base64; `mcp-trace key new` prints one");
            };
            keys.push(StoreKey::new(bytes)?);
        }
    }
    if keys.is_empty() {
        bail!("it holds no key; `mcp-trace key new` prints one");
    }
    Ok(keys)
}

fn decode_key(text: &str) -> Option<[u8; KEY_BYTES]> {
    let bytes = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('='));
    bytes.ok()?.try_into().ok()
}

#[cfg(feature = "encryption")]
#[cfg(test)]
mod tests {
    use super::*;

    fn keys_in_file(content: &[u8]) -> StoreKeys {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("key");
        std::fs::write(&path, content).unwrap();
        StoreKeys::read(&|name| (name == KEY_FILE_VARIABLE).then(|| path.display().to_string()))
    }

    #[test]
    fn a_key_file_reads_the_same_however_it_was_saved() {
        let key = StoreKey::generate().unwrap();
        let utf16 = format!("\u{feff}{key}\r\n")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let ways: [Vec<u8>; 4] = [
            key.clone().into(),
            format!("\u{feff}{key} \r\n\r\n").into(),
            format!(
                "# since März\r{key} # ours\r{}",
                StoreKey::generate().unwrap()
            )
            .into(),
            utf16,
        ];
        for content in ways {
            assert_eq!(keys_in_file(&content).current().unwrap().to_base64(), key);
        }
    }

    #[test]
    fn what_is_no_key_is_a_problem_that_does_not_quote_it() {
        for content in ["", "hunter2", "aHVudGVyMg==", &"a".repeat(70_000)] {
            let keys = keys_in_file(content.as_bytes());
            let problem = keys.check().unwrap_err().to_string();
            assert!(problem.starts_with(KEY_FILE_VARIABLE), "{problem}");
            assert!(!problem.contains("hunter2") && keys.current().is_none());
        }
    }
}
