//! Which keys name a credential.
//!
//! Keys are compared by their letters and digits alone, in lower case and from the end, so
//! `API-Key`, `api_key` and `openaiApiKey` all count. `quick` tells fast whether a message may have
//! such a key at all, and `values` finds what stands behind each.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod quick;
mod spelling;
mod values;

pub(super) use values::Syntax;

use quick::QuickTest;
use spelling::Spelling;

/// A key counts if it ends in one of these.
const ENDINGS: [&str; 21] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "apikey",
    "privatekey",
    "secretkey",
    "accesskey",
    "authorization",
    "accesstoken",
    "refreshtoken",
    "authtoken",
    "apitoken",
    "bearertoken",
    "sessiontoken",
    "securitytoken",
    "personaltoken",
    "githubtoken",
    "gitlabtoken",
    "bottoken",
    "setcookie",
];
/// These count only as the whole key: `progressToken` and `nextPageToken` are no credentials.
const WHOLE: [&str; 5] = ["token", "idtoken", "pwd", "cookie", "credentials"];

/// The keys whose values are masked.
#[derive(Clone)]
pub(super) struct Keys {
    endings: Vec<Spelling>,
    whole: Vec<Spelling>,
    quick: QuickTest,
}

impl Keys {
    pub(super) fn none() -> Self {
        Self {
            endings: Vec::new(),
            whole: Vec::new(),
            quick: QuickTest::new(),
        }
    }

    pub(super) fn credentials() -> Self {
        let mut keys = Self::none();
        for ending in ENDINGS {
            keys.endings.push(Spelling::of(ending));
            keys.quick.add(ending);
        }
        for key in WHOLE {
            keys.add(key);
        }
        keys
    }

    /// Adds a key that counts only as a whole.
    pub(super) fn add(&mut self, key: &str) {
        let spelling = Spelling::of(key);
        if !spelling.is_empty() {
            self.whole.push(spelling);
            self.quick.add(key);
        }
    }

    pub(super) fn matches(&self, key: &[u8]) -> bool {
        self.has_ending(key) || self.whole.iter().any(|whole| whole.is_all_of(key))
    }

    /// Whether a JSON text may have a quoted key. It is never wrong when it says no.
    pub(super) fn may_match_json(&self, bytes: &[u8]) -> bool {
        self.quick.in_json(bytes, &|text| self.is_at_end_of(text))
    }

    /// The same without the processor's vector instructions, which must make no difference.
    #[cfg(test)]
    pub(super) fn may_match_json_portably(&self, bytes: &[u8]) -> bool {
        self.quick
            .in_json_portably(bytes, &|text| self.is_at_end_of(text))
    }

    /// Whether any text may have a key, quoted or not. It is never wrong when it says no.
    pub(super) fn may_match_text(&self, bytes: &[u8]) -> bool {
        self.quick.in_text(bytes, &|text| self.is_at_end_of(text))
    }

    /// Gives `found` the range of each string value of a credential key, without its quotes, and
    /// whether it ends as a member of a JSON object does.
    pub(super) fn search(
        &self,
        text: &[u8],
        syntax: Syntax,
        found: impl FnMut(std::ops::Range<usize>, bool),
    ) {
        values::search(self, text, syntax, found);
    }

    fn has_ending(&self, key: &[u8]) -> bool {
        self.endings.iter().any(|ending| ending.is_end_of(key))
    }

    /// Whether a text ends in a key, when it is not known where that key would begin.
    fn is_at_end_of(&self, text: &[u8]) -> bool {
        // `progressToken` is in most requests, and must not send them down the slow path.
        self.has_ending(text) || self.whole.iter().any(|key| key.is_last_word_of(text))
    }
}
