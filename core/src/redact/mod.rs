//! Masks secrets before anything is written. It replaces byte ranges, so all else in a message stays as it was.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod keys;
mod levels;
mod paths;
mod row;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::error::{Context, Result};
use crate::json;
use crate::names::MASK;

use crate::pattern::{self, Regex};
use keys::Keys;
use levels::{Level, OUTER_QUOTE};

const QUOTED_MASK: &str = "\"[masked]\"";
/// How many times JSON may be wrapped in a string and still be searched.
const MAX_LEVELS: usize = 5;

pub type Callback = Arc<dyn Fn(&str, &str) -> Option<String> + Send + Sync>;

/// What is being masked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Well-formed JSON, in which only quoted keys count.
    Json,
    /// Well-formed JSON whose strings are error text, where `password=x` counts too.
    ErrorJson,
    /// Tool definitions, whose keys describe credentials and hold none.
    Schemas,
    /// Anything else: a log line, or a message that is broken or cut.
    Text,
}

struct Edit {
    range: Range<usize>,
    with: Cow<'static, str>,
}

/// The rules for what is secret.
#[derive(Clone)]
pub struct Redactor {
    keys: Keys,
    patterns: Vec<Regex>,
    paths: Vec<Vec<String>>,
    callbacks: Vec<Callback>,
}

impl Default for Redactor {
    fn default() -> Self {
        Self {
            keys: Keys::credentials(),
            ..Self::none()
        }
    }
}

impl Redactor {
    /// Masks nothing.
    pub fn none() -> Self {
        Self {
            keys: Keys::none(),
            patterns: Vec::new(),
            paths: Vec::new(),
            callbacks: Vec::new(),
        }
    }

    pub fn add_key(&mut self, key: &str) {
        self.keys.add(key);
    }

    pub fn add_path(&mut self, path: &str) {
        self.paths.push(paths::parse(path));
    }

    pub fn add_pattern(&mut self, pattern: &str) -> Result<()> {
        self.patterns.push(
            pattern::compile(pattern).context("a redaction pattern is no regular expression")?,
        );
        Ok(())
    }

    pub fn add_callback(&mut self, callback: Callback) {
        self.callbacks.push(callback);
    }

    /// Adds a list of `key`, `dotted.path` and `/pattern/`, separated by commas.
    pub fn add_rules(&mut self, mut rules: &str) -> Result<()> {
        while let rest @ [first, ..] = rules.trim_start_matches([',', ' ']).as_bytes() {
            rules = &rules[rules.len() - rest.len()..];
            if *first == b'/' {
                let closes = |&(at, _): &(usize, _)| {
                    at > 0
                        && rules[at + 1..]
                            .trim_start()
                            .chars()
                            .next()
                            .is_none_or(|c| c == ',')
                };
                let (end, _) = rules
                    .match_indices('/')
                    .find(closes)
                    .ok_or("a pattern has no closing /")
                    .context("redaction")?;
                self.add_pattern(&rules[1..end])?;
                rules = &rules[end + 1..];
            } else {
                let (rule, rest) = rules.split_once(',').unwrap_or((rules, ""));
                if rule.contains('.') {
                    self.add_path(rule)
                } else {
                    self.add_key(rule)
                }
                rules = rest;
            }
        }
        Ok(())
    }

    /// Applies a value of `MCP_TRACE_REDACT`: on, off, or rules to add.
    pub fn apply_setting(&mut self, text: &str) -> Result<()> {
        match crate::units::parse_switch(text.trim()) {
            Ok(true) => {}
            Ok(false) => *self = Self::none(),
            Err(_) => self.add_rules(text)?,
        }
        Ok(())
    }

    /// Whether there are rules that work only on well-formed JSON.
    pub fn needs_structure(&self) -> bool {
        !self.paths.is_empty() || !self.callbacks.is_empty()
    }

    /// The masked bytes, or `None` if there is nothing to mask.
    pub fn mask(&self, bytes: &[u8], form: Form) -> Option<Vec<u8>> {
        let by_key = match form {
            Form::Json => self.keys.may_match_json(bytes),
            Form::ErrorJson | Form::Text => self.keys.may_match_text(bytes),
            Form::Schemas => false,
        };
        if !by_key && self.patterns.is_empty() && !self.needs_structure() {
            return None;
        }
        self.search(bytes, form, by_key)
    }

    #[inline(never)]
    fn search(&self, bytes: &[u8], form: Form, by_key: bool) -> Option<Vec<u8>> {
        let mut edits = Vec::new();
        if by_key || !self.patterns.is_empty() {
            self.search_levels(bytes, form, by_key, &mut edits);
        }
        if self.needs_structure() && form != Form::Text {
            paths::search(self, bytes, &mut edits);
        }
        apply(bytes, edits)
    }

    /// Masks the value of a log's or a span's field.
    pub fn mask_field(&self, name: &str, value: &str) -> Option<String> {
        if self.keys.matches(name.as_bytes())
            || self.paths.iter().any(|path| path.join(".") == name)
        {
            return Some(MASK.into());
        }
        let replaced = self
            .callbacks
            .iter()
            .find_map(|callback| callback(name, value));
        let masked = self.mask(replaced.as_deref().unwrap_or(value).as_bytes(), Form::Text);
        masked
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .or(replaced)
    }

    fn search_levels(&self, bytes: &[u8], form: Form, by_key: bool, edits: &mut Vec<Edit>) {
        let is_json = form != Form::Text;
        let (mut level, mut values) = (Level::outermost(bytes), Vec::new());
        for depth in 0..=MAX_LEVELS {
            let mut found = |range, with: &'static str| {
                edits.push(Edit {
                    range: level.origin(range),
                    with: with.into(),
                })
            };
            let is_structure = is_json && depth == 0;
            if by_key {
                let syntax = keys::Syntax {
                    is_inner: depth > 0,
                    single_quotes: !is_structure,
                    bare_keys: !is_structure && form != Form::Json,
                };
                self.keys.search(level.text(), syntax, |range, is_member| {
                    values.push((level.origin(range), is_member))
                });
            }
            if !is_structure {
                self.search_patterns(level.text(), is_json, &mut found);
            }
            if !is_structure && !level.text().contains(&b'\\') {
                break;
            }
            level = level.unescaped();
        }
        // What reads as a key at another level may stand inside a secret. It is then no key, and has no value to mask.
        values.sort_by_key(|(range, _)| range.start);
        let mut member_end = 0;
        for (range, is_member) in values {
            if is_member {
                member_end = member_end.max(range.end);
            } else if range.start <= member_end && member_end > 0 {
                continue;
            }
            edits.push(Edit {
                range,
                with: MASK.into(),
            });
        }
    }

    /// In JSON a match must stay within one string or take one whole number, so that the result is still JSON.
    fn search_patterns(
        &self,
        text: &[u8],
        is_json: bool,
        found: &mut impl FnMut(Range<usize>, &'static str),
    ) {
        let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
        for (number, part) in text
            .split(|&byte| is_json && byte == OUTER_QUOTE)
            .enumerate()
        {
            let in_string = !is_json || number % 2 == 1;
            for pattern in &self.patterns {
                if in_string {
                    let start = json::offset_in(text, part);
                    pattern
                        .find_iter(part)
                        .for_each(|hit| found(start + hit.start()..start + hit.end(), MASK));
                    continue;
                }
                let numbers = part
                    .split(|byte| !is_numeric(byte))
                    .filter(|word| word.iter().any(u8::is_ascii_digit));
                for word in
                    numbers.filter(|word| pattern.find(word).is_some_and(|hit| !hit.is_empty()))
                {
                    let start = json::offset_in(text, word);
                    found(start..start + word.len(), QUOTED_MASK);
                }
            }
        }
    }
}

fn apply(bytes: &[u8], mut edits: Vec<Edit>) -> Option<Vec<u8>> {
    edits.retain(|edit| {
        !edit.range.is_empty() && bytes[edit.range.clone()] != *edit.with.as_bytes()
    });
    if edits.is_empty() {
        return None;
    }
    edits.sort_by_key(|edit| (edit.range.start, std::cmp::Reverse(edit.range.end)));
    let (mut masked, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for Edit { range, with } in edits {
        if range.start >= done {
            masked.extend_from_slice(&bytes[done..range.start]);
            masked.extend_from_slice(with.as_bytes());
        }
        done = done.max(range.end);
    }
    masked.extend_from_slice(&bytes[done..]);
    Some(masked)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(rules: &str, form: Form, text: &str) -> String {
        let mut redactor = Redactor::default();
        redactor.add_rules(rules).unwrap();
        redactor
            .mask(text.as_bytes(), form)
            .map_or(text.into(), |bytes| String::from_utf8(bytes).unwrap())
    }

    /// `§` stands for the secret, and must be all that changes.
    fn assert_masks(rules: &str, form: Form, templates: &[&str]) {
        for template in templates {
            for padding in [0, 40, 57, 58, 59, 60, 61, 62, 63, 200] {
                let template = format!("{}{template}{}", " ".repeat(padding), " ".repeat(padding));
                assert_eq!(
                    masked(rules, form, &template.replace('§', "sk-123")),
                    template.replace('§', MASK)
                );
            }
        }
    }

    #[test]
    fn credential_keys_are_masked_in_any_spelling_and_at_any_level() {
        assert_masks(
            "",
            Form::Json,
            &[
                r#"{"a": 1.50, "API-Key" : "§", "dbPassword":"§", "b":"\u00e9"}"#,
                r#"{"user[password]":"§"}"#,
                r#"{"Authorization":["§", "§"],"pass\u0077ord":"§"}"#,
                r#"{"text":"{\"access_token\": \"§\", \"inner\":\"{\\\"secret\\\":\\\"§\\\"}\"}"}"#,
                r#"{"text":"{\u0022password\u0022:\u0022§\u0022}"}"#,
                r#"{"text":"{\"password\"\n:\n\"§\"} or {'token': '§'}"}"#,
                r#"{"text":"cut short {\"password\":\"§","next":"kept"}"#,
            ],
        );
    }

    #[test]
    fn what_only_looks_like_a_credential_stays() {
        assert_masks(
            "",
            Form::Json,
            &[
                r#"{"progressToken":"p1","max_tokens":"9","nextPageToken":"n","password":{"type":"string"},"secret":7}"#,
                r#"{"a":"\"password\":","b":"x","code":"let password = read(); token: String"}"#,
            ],
        );
        assert_masks(
            "",
            Form::Schemas,
            &[r#"{"examples":[{"password":"example"}]}"#],
        );
        assert_masks(
            "",
            Form::ErrorJson,
            &[r#"{"a":"password=","b":"invalid token: expired"}"#],
        );
    }

    #[test]
    fn a_key_inside_a_secret_takes_no_more_text_with_it() {
        for (form, secret) in [
            (Form::Json, "secret':'"),
            (Form::Json, "'token':'x"),
            (Form::ErrorJson, "password="),
        ] {
            let message = |secret: &str| {
                let inner =
                    serde_json::json!({"password": secret, "rest": "it's kept"}).to_string();
                serde_json::json!({"text": serde_json::json!({"text": inner}).to_string()})
                    .to_string()
            };
            assert_eq!(masked("", form, &message(secret)), message(MASK));
        }
    }

    #[test]
    fn the_quick_tests_agree_wherever_a_key_stands() {
        let (mut keys, mut random) = (Keys::credentials(), fastrand::Rng::with_seed(1));
        ["q", "pin2", "clé"].iter().for_each(|key| keys.add(key));
        let pieces = [
            "Token",
            "api_ke-y",
            "pin2",
            "clé",
            "Q",
            "state",
            "\"",
            "\":",
            "\\\":",
            ":",
            " ",
            "\\n",
            "'",
            "\\u0041",
            "0123456789",
        ];
        let mut found = 0;
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..24))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let (text, is_key) = (
                format!("{{   {text}"),
                keys.may_match_json(format!("{{   {text}").as_bytes()),
            );
            assert_eq!(
                is_key,
                keys.may_match_json_portably(text.as_bytes()),
                "{text}"
            );
            let mut has_value = false;
            let syntax = keys::Syntax {
                is_inner: false,
                single_quotes: true,
                bare_keys: false,
            };
            keys.search(text.as_bytes(), syntax, |_, _| has_value = true);
            assert!(is_key || !has_value, "{text}");
            found += usize::from(has_value);
        }
        assert!(found > 100);
    }

    #[test]
    fn error_text_and_logs_need_no_quotes() {
        assert_masks(
            "",
            Form::ErrorJson,
            &[r#"{"message":"GET /x?api_key=§&y=1 failed, password: \"§\""}"#],
        );
        assert_masks(
            "",
            Form::Text,
            &[
                r#"Login { user: "a", password: Some("§") } Authorization: Bearer § or authorization=token §"#,
            ],
        );
        assert_eq!(
            masked("", Form::Text, r#"{"password":"cut sho"#),
            r#"{"password":"[masked]"#
        );
    }

    #[test]
    fn added_keys_paths_and_patterns_keep_the_json_whole() {
        assert_masks(
            "pin, /sk-\\d{2,9}/",
            Form::Json,
            &[r#"{"PIN":"§","§":["a § b","{\"x\":\"§\"}"]}"#],
        );
        assert_eq!(
            masked(r"/\d{4}/", Form::Json, r#"[12345.5,"\u00e9",true]"#),
            r#"["[masked]","\u00e9",true]"#
        );
        assert_eq!(
            masked("/a.*/", Form::Json, r#"["a\"b","c",false]"#),
            r#"["[masked]","c",false]"#
        );
        let paths = masked(
            "cards.*.number",
            Form::Json,
            r#"{"p":{"cards":[{"number":{"n":1}, "x":2}]},"number":3}"#,
        );
        assert_eq!(
            paths,
            r#"{"p":{"cards":[{"number":"[masked]", "x":2}]},"number":3}"#
        );
        assert!(
            !Redactor::none()
                .add_rules("/secret(/")
                .unwrap_err()
                .to_string()
                .contains("secret")
        );
    }
}
