//! Tokens that their providers have given a prefix, so that scanners can find them.

use super::finding::Finding;
use super::looks;
use super::stretch::Stretch;
use super::words::{first_run, last_run};

/// Which bytes follow a prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Body {
    LettersAndDigits,
    UpperCaseAndDigits,
    /// Letters, digits, `-` and `_`.
    UrlSafe,
    /// Parts of that kind, with dots between them.
    Dotted,
    Base64,
    /// The same with slashes. The prefix is the address of a service, and is not masked.
    Path,
}

impl Body {
    fn has(self, byte: u8) -> bool {
        let is_url_safe = byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
        match self {
            Self::LettersAndDigits => byte.is_ascii_alphanumeric(),
            Self::UpperCaseAndDigits => byte.is_ascii_uppercase() || byte.is_ascii_digit(),
            Self::UrlSafe => is_url_safe,
            Self::Dotted => is_url_safe || byte == b'.',
            Self::Base64 => is_of_base64(byte) || byte == b'=',
            Self::Path => is_url_safe || byte == b'/',
        }
    }
}

struct Shape {
    /// What a row calls the rule, and what exempts it.
    rule: &'static str,
    prefixes: &'static [&'static str],
    body: Body,
    /// The least number of bytes behind the prefix.
    min_bytes: usize,
}

const fn shape(
    rule: &'static str,
    prefixes: &'static [&'static str],
    body: Body,
    min_bytes: usize,
) -> Shape {
    Shape {
        rule,
        prefixes,
        body,
        min_bytes,
    }
}

const AWS: &str = "aws";
const JWT: &str = "jwt";
const TELEGRAM: &str = "telegram";

/// `-----BEGIN PRIV`, and the same with `RSA`, `EC` and `OPENSSH`.
const PRIVATE_KEYS_IN_BASE64: [&str; 4] = [
    "LS0tLS1CRUdJTiBQUklW",
    "LS0tLS1CRUdJTiBSU0EgUFJJ",
    "LS0tLS1CRUdJTiBFQyBQUklW",
    "LS0tLS1CRUdJTiBPUEVOU1NI",
];

/// Of two shapes that fit, the first wins.
const SHAPES: &[Shape] = {
    use Body::{Base64, Dotted, LettersAndDigits, Path, UpperCaseAndDigits, UrlSafe};
    &[
        // Clouds
        shape(AWS, &["AKIA", "ASIA"], UpperCaseAndDigits, 16),
        shape("google", &["AIza", "GOCSPX-"], UrlSafe, 24),
        shape("google", &["ya29."], Dotted, 20),
        shape("digitalocean", &["dop_v1_", "doo_v1_"], UrlSafe, 32),
        shape("vault", &["hvs."], UrlSafe, 20),
        shape("databricks", &["dapi"], LettersAndDigits, 32),
        shape("supabase", &["sbp_"], UrlSafe, 32),
        shape("tailscale", &["tskey-"], UrlSafe, 20),
        shape("grafana", &["glsa_", "glc_"], UrlSafe, 32),
        // Code hosts and registries
        shape("github", &["ghp_", "gho_", "ghu_"], UrlSafe, 20),
        shape("github", &["ghs_", "ghr_", "github_pat_"], UrlSafe, 20),
        shape("gitlab", &["glpat-", "glrt-", "gldt-"], Dotted, 20),
        shape("atlassian", &["ATATT"], UrlSafe, 32),
        shape("npm", &["npm_"], LettersAndDigits, 30),
        shape("pypi", &["pypi-"], UrlSafe, 40),
        shape("docker", &["dckr_pat_"], UrlSafe, 20),
        // Chat, mail and work
        shape("slack", &["xoxb-", "xoxp-", "xoxa-", "xoxr-"], UrlSafe, 18),
        shape("slack", &["xoxs-", "xoxc-", "xoxe-", "xapp-"], UrlSafe, 18),
        shape("slack", &["hooks.slack.com/services/"], Path, 24),
        shape("discord", &["webhooks/"], Path, 40),
        shape(TELEGRAM, &[":AA"], UrlSafe, 30),
        shape("sendgrid", &["SG."], Dotted, 40),
        shape("linear", &["lin_api_"], LettersAndDigits, 32),
        shape("notion", &["ntn_"], LettersAndDigits, 32),
        // Payments
        shape("stripe", &["sk_live_", "sk_test_"], LettersAndDigits, 16),
        shape("stripe", &["rk_live_", "rk_test_"], LettersAndDigits, 16),
        shape("stripe", &["whsec_"], LettersAndDigits, 20),
        shape("shopify", &["shpat_", "shpss_", "shpca_"], UrlSafe, 24),
        shape("square", &["sq0atp-", "sq0csp-"], UrlSafe, 20),
        // Models
        shape("anthropic", &["sk-ant-"], UrlSafe, 20),
        shape("openai", &["sk-"], UrlSafe, 20),
        shape("huggingface", &["hf_"], LettersAndDigits, 30),
        shape("groq", &["gsk_"], LettersAndDigits, 32),
        shape("xai", &["xai-"], LettersAndDigits, 32),
        shape("replicate", &["r8_"], LettersAndDigits, 32),
        shape("perplexity", &["pplx-"], LettersAndDigits, 32),
        // Any issuer
        shape("age", &["AGE-SECRET-KEY-"], UpperCaseAndDigits, 40),
        // Kubernetes keeps these files in base64.
        shape("pem", &PRIVATE_KEYS_IN_BASE64, Base64, 20),
        shape("docker", &["eyJhdXRocyI6"], Base64, 20),
        shape(JWT, &["eyJ"], Dotted, 24),
    ]
};

/// The prefixes of all tokens but those of AWS, which are too short to be found as long words.
pub(super) fn prefixes_of_long_words() -> impl Iterator<Item = &'static str> {
    let shapes = SHAPES.iter().filter(|shape| shape.rule != AWS);
    shapes.flat_map(|shape| shape.prefixes).copied()
}

/// Whether a text begins with a token's prefix, in the right case.
pub(super) fn may_begin(text: &[u8]) -> bool {
    let mut prefixes = SHAPES.iter().flat_map(|shape| shape.prefixes);
    prefixes.any(|prefix| text.starts_with(prefix.as_bytes()))
}

/// The token that begins at an anchor.
pub(super) fn find(stretch: &Stretch, start: usize) -> Option<Finding> {
    for shape in SHAPES {
        for prefix in shape.prefixes {
            if stretch.rest(start).starts_with(prefix.as_bytes())
                && let Some(finding) = shape.read(stretch, start, start + prefix.len())
            {
                return Some(finding);
            }
        }
    }
    None
}

impl Shape {
    fn read(&self, stretch: &Stretch, mut start: usize, body_start: usize) -> Option<Finding> {
        let before = stretch.before(start);
        if self.rule == TELEGRAM {
            // The bot's number comes first, and in the API's URLs `bot` stands right before that.
            let number = last_run(before, |byte| byte.is_ascii_digit());
            if number.len() < 8 {
                return None;
            }
            start -= number.len();
        } else if self.body == Body::Path {
            start = body_start;
        } else if !is_at_start_of_word(before) {
            return None;
        }

        // The beginning decides, so that the rest is read only if it is masked.
        let sample = looks::sample_of(stretch.rest(body_start));
        let sample = first_run(sample, |byte| self.body.has(byte));
        if sample.len() < self.min_bytes || looks::is_wording(sample) {
            return None;
        }
        // A webhook's address has an id, and then its secret.
        if self.body == Body::Path && !looks::is_random(last_run(sample, |byte| byte != b'/')) {
            return None;
        }

        let mut end = stretch.skip(body_start, |byte| self.body.has(byte));
        // The dot that ends a sentence is no part of a token.
        end -= last_run(&stretch.bytes()[body_start..end], |byte| byte == b'.').len();
        if !self.is_whole(&stretch.bytes()[body_start..end], stretch.byte(end)) {
            return None;
        }
        Some(Finding::new(self.rule, start..end))
    }

    /// `next` is the byte behind the body.
    fn is_whole(&self, body: &[u8], next: u8) -> bool {
        if self.rule == JWT {
            // Any JSON in base64 begins as a JWT does, and many a page token is just that.
            return memchr::memchr_iter(b'.', body).count() >= 2;
        }
        // What goes on as base64 does is part of an image or of another file.
        let is_in_base64 = next == b'+' || next.is_ascii_alphanumeric();
        !is_in_base64
    }
}

fn is_at_start_of_word(before: &[u8]) -> bool {
    match before {
        // This is `=` or a space in a URL.
        [.., b'%', b'2' | b'3', _] => true,
        // Within base64, a slash is one more letter.
        [earlier @ .., b'/'] => !looks::is_random(last_run(earlier, is_of_base64)),
        [.., last] => !last.is_ascii_alphanumeric() && !b"+-_".contains(last),
        [] => true,
    }
}

fn is_of_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redact::detect::long_words::MIN_WORD_BYTES;

    #[test]
    fn a_token_that_is_sought_in_long_words_is_one() {
        for prefix in prefixes_of_long_words() {
            let shape = SHAPES.iter().find(|shape| shape.prefixes.contains(&prefix));
            let least_bytes = prefix.len() + shape.unwrap().min_bytes;
            assert!(least_bytes >= MIN_WORD_BYTES, "{prefix}");
        }
    }
}
