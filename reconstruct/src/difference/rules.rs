//! The rules by which a user leaves something out of a comparison.

use std::borrow::Cow;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::path::Path;
use mcp_trace_core::pattern::{self, Regex};

/// Takes the place of text that a pattern matches. Unicode sets it aside for a program's own use.
pub(super) const BLANK: char = '\u{fdd3}';

/// Keys, paths and patterns whose differences do not count.
#[derive(Clone, Default, Debug)]
pub struct Ignore {
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) written: String,
    /// All that was written, as a path. A key may well have a colon in it, or slashes around it.
    as_path: Path,
    /// The tool or method for which `path` and `pattern` hold, if they do not for all.
    tool: Option<String>,
    path: Path,
    pattern: Option<Regex>,
}

/// The rules that hold for one call.
#[derive(Default)]
pub(crate) struct Ignored<'a> {
    paths: Vec<&'a Path>,
    patterns: Vec<&'a Regex>,
}

impl Ignore {
    /// Each rule is a key, a path in which `*` is any key or index, or `/REGEX/` for parts of texts.
    /// `TOOL:` before it limits it to that tool's calls.
    pub fn new(rules: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut ignore = Self::default();
        ignore.extend(rules)?;
        Ok(ignore)
    }

    /// The rules in a list with commas between them. A pattern may have commas of its own.
    pub fn split_list(list: &str) -> Vec<String> {
        let mut rules = Vec::new();
        let mut rest = list;
        while !rest.is_empty() {
            let (_, rule) = split_tool(rest.trim_start());
            let pattern_length = rule.strip_prefix('/').and_then(pattern::closing_slash);
            let searched_from =
                rest.len() - rule.len() + pattern_length.map_or(0, |length| length + 2);
            let comma = rest[searched_from..].find(',');
            let end = comma.map_or(rest.len(), |comma| searched_from + comma);
            rules.push(rest[..end].trim().to_owned());
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        rules.retain(|rule| !rule.is_empty());
        rules
    }

    /// A rule that holds for one tool or method. `None` if no rule can spell that name.
    pub fn for_tool(tool: &str, rule: &str) -> Option<String> {
        let limited = format!("{tool}:{rule}");
        (split_tool(&limited).0 == Some(tool)).then_some(limited)
    }

    /// Adds rules, written as for [`Self::new`].
    pub(crate) fn extend(
        &mut self,
        rules: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        for rule in rules {
            self.rules.push(Rule::parse(rule.as_ref())?);
        }
        Ok(())
    }

    pub(crate) fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The rules for a call of this tool, or a request for this method.
    pub(crate) fn for_call(&self, name: &str) -> Ignored<'_> {
        let mut ignored = Ignored::default();
        for rule in &self.rules {
            ignored.add(rule, name);
        }
        ignored
    }
}

impl Rule {
    fn parse(written: &str) -> Result<Self> {
        let (tool, rule) = split_tool(written);
        let mut pattern = None;
        if let Some(inside) = rule
            .strip_prefix('/')
            .and_then(|rest| rest.strip_suffix('/'))
            && !inside.is_empty()
        {
            let problem = format!("cannot ignore {written}, which is no regular expression");
            pattern = Some(pattern::compile(inside).context(problem)?);
        }
        Ok(Self {
            written: written.to_owned(),
            as_path: Path::parse(written),
            tool: tool.map(String::from),
            path: Path::parse(rule),
            pattern,
        })
    }

    /// This rule alone, for a call of this tool.
    pub(crate) fn for_call(&self, name: &str) -> Ignored<'_> {
        let mut ignored = Ignored::default();
        ignored.add(self, name);
        ignored
    }
}

/// The tool that a rule is limited to, and the rest of the rule.
fn split_tool(rule: &str) -> (Option<&str>, &str) {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-./".contains(c);
    match rule.split_once(':') {
        Some((tool, rest)) if !tool.starts_with('/') && tool.chars().all(is_in_name) => {
            (Some(tool), rest)
        }
        _ => (None, rule),
    }
}

impl<'a> Ignored<'a> {
    fn add(&mut self, rule: &'a Rule, call: &str) {
        self.paths.push(&rule.as_path);
        if rule.tool.as_deref().is_none_or(|tool| tool == call) {
            self.paths.push(&rule.path);
            self.patterns.extend(&rule.pattern);
        }
    }

    /// Whether a rule names this place.
    pub(super) fn covers(&self, path: &Path) -> bool {
        self.paths.iter().any(|rule| rule.matches_end_of(path))
    }

    /// Whether a rule names this place or one above it.
    pub(crate) fn covers_any_of(&self, path: &Path) -> bool {
        self.paths.iter().any(|rule| rule.matches_within(path))
    }

    /// Whether two paths differ only in what the patterns match.
    pub(crate) fn covers_both(&self, a: &Path, b: &Path) -> bool {
        let blanked = |path: &Path| path.with_keys(|key| self.blank(key).into_owned());
        blanked(a) == blanked(b)
    }

    pub(super) fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// Whether a pattern matches some of a text.
    pub(crate) fn matches_in(&self, text: &str) -> bool {
        self.blank(text) != text
    }

    /// A text with a blank for each part that a pattern matches.
    pub(super) fn blank<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(text);
        for pattern in &self.patterns {
            let mut blanked = Vec::new();
            let mut copied = 0;
            for found in pattern.find_iter(&*text).filter(|found| !found.is_empty()) {
                blanked.extend(&text.as_bytes()[copied..found.start()]);
                blanked.extend(BLANK.to_string().bytes());
                copied = found.end();
            }
            if copied > 0 {
                blanked.extend(&text.as_bytes()[copied..]);
                text = Cow::Owned(String::from_utf8_lossy(&blanked).into_owned());
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_in_a_list_keeps_its_commas() {
        assert_eq!(
            Ignore::split_list(r"at, /\d{1,3}ms/,list:/a,b/ ,/tmp/x,,a:b"),
            ["at", r"/\d{1,3}ms/", "list:/a,b/", "/tmp/x", "a:b"]
        );
    }

    #[test]
    fn a_rule_for_one_tool_is_still_a_key_for_all() {
        let ignore = Ignore::new(["list:total"]).unwrap();
        assert!(ignore.for_call("list").covers(&Path::parse("a.total")));
        assert!(!ignore.for_call("get").covers(&Path::parse("a.total")));
        assert!(ignore.for_call("get").covers(&Path::key("list:total")));
    }

    #[test]
    fn a_broken_pattern_is_named() {
        let error = Ignore::new(["list:/(/"]).unwrap_err().to_string();
        assert!(
            error.contains("list:/(/") && error.contains("unclosed"),
            "{error}"
        );
    }
}
