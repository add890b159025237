//! The regular expressions that settings give.

pub use regex_automata::meta::Regex;
use regex_automata::util::syntax;

/// Compiles a pattern for text that need not be UTF-8. The error does not repeat the pattern, which
/// may be a secret.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    let any_bytes = syntax::Config::new().utf8(false);
    let built = Regex::builder().syntax(any_bytes).build(pattern);
    built.map_err(|error| {
        let report = match error.syntax_error() {
            Some(syntax_error) => syntax_error.to_string(),
            None => error.to_string(),
        };
        // The lines before the last one quote the pattern.
        report.lines().last().unwrap_or_default().into()
    })
}
