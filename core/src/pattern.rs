//! The regular expressions that settings give.

pub use regex_automata::meta::Regex;
use regex_automata::util::syntax;

/// Compiles a pattern for text that need not be UTF-8. The error does not repeat the pattern, which may be a secret.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    let built = Regex::builder()
        .syntax(syntax::Config::new().utf8(false))
        .build(pattern);
    built.map_err(|error| {
        let report = error
            .syntax_error()
            .map_or(error.to_string(), ToString::to_string);
        report.lines().last().unwrap_or_default().into()
    })
}
