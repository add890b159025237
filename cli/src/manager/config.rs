//! Finds a server's command in an `mcpServers` file, as clients write them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How to start a server.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Launch {
    pub(super) command: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) cwd: Option<PathBuf>,
}

/// Blanks the comments and trailing commas that editors allow, so that line numbers stay right.
fn plain_json(text: &str) -> String {
    let (mut out, mut rest, mut comma) = (String::new(), text, None);
    while let Some(first) = rest.chars().next() {
        let comment = [("//", "\n", 0), ("/*", "*/", 2)]
            .into_iter()
            .find(|(open, ..)| rest.starts_with(open));
        let length = match comment {
            Some((_, close, extra)) => rest[2..]
                .find(close)
                .map_or(rest.len(), |end| end + 2 + extra),
            None if first == '"' => mcp_trace_core::json::Scanner::new(rest.as_bytes())
                .value()
                .map_or(rest.len(), <[u8]>::len),
            None => first.len_utf8(),
        };
        if comment.is_none() && !first.is_whitespace() {
            comma
                .filter(|_| "]}".contains(first))
                .inspect(|&at| out.replace_range(at..=at, " "));
            comma = (first == ',').then_some(out.len());
        }
        out.extend(rest[..length].chars().map(|c| {
            if comment.is_some() && c != '\n' {
                ' '
            } else {
                c
            }
        }));
        rest = &rest[length..];
    }
    out
}

/// Fills in `${NAME}`, `${env:NAME}`, `${NAME:-default}` and `${workspaceFolder}`.
fn expand(value: &Value) -> Result<String> {
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), String::from);
    let (mut expanded, mut rest) = (String::new(), text.as_str());
    while let Some((before, (inside, behind))) = rest
        .split_once("${")
        .and_then(|(before, after)| Some((before, after.split_once('}')?)))
    {
        let (name, default) = inside
            .split_once(":-")
            .map_or((inside, None), |(name, default)| {
                (name, Some(default.to_owned()))
            });
        let value = match name.trim_start_matches("env:") {
            "workspaceFolder" => std::env::current_dir()
                .ok()
                .map(|dir| dir.display().to_string()),
            name => std::env::var(name)
                .ok()
                .filter(|value| !value.is_empty() || default.is_none()),
        };
        let Some(value) = value.or(default) else {
            bail!("it needs the environment variable {name}, which is not set")
        };
        (expanded, rest) = (expanded + before + &value, behind);
    }
    Ok(expanded + rest)
}

pub(super) fn look_up(path: &Path, name: &str) -> Result<Launch> {
    if !path.exists() {
        bail!(
            "there is no {}; give the command after `--`, or another file with --config",
            path.display()
        );
    }
    let text = mcp_trace_reconstruct::sources::import::read_text(path)?;
    let document: Value = serde_json::from_str(&plain_json(&text)).cannot("read", path)?;
    let servers = ["/mcpServers", "/servers", "/mcp/servers"]
        .into_iter()
        .find_map(|place| document.pointer(place)?.as_object());
    let Some(servers) = servers else {
        bail!("{} has no \"mcpServers\"", path.display())
    };
    let Some(server) = servers.get(name) else {
        bail!(
            "{} has no server {name}; it has {:?}",
            path.display(),
            servers.keys().collect::<Vec<_>>()
        )
    };
    let launch = || {
        match (&server["command"], &server["args"], &server["env"]) {
            (Value::String(_), Value::Array(_) | Value::Null, Value::Object(_) | Value::Null) => {}
            (Value::Null, ..) if server.get("url").is_some() => {
                bail!("it is an HTTP server; record it with `mcp-trace run --url`")
            }
            _ => bail!(
                "it needs \"command\" as a string, and may have \"args\" as a list and \"env\" as an object"
            ),
        }
        let command = [&server["command"]]
            .into_iter()
            .chain(server["args"].as_array().into_iter().flatten())
            .map(expand)
            .collect::<Result<_>>()?;
        let env = server["env"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| Ok((key.clone(), expand(value)?)))
            .collect::<Result<_>>()?;
        Ok(Launch {
            command,
            env,
            cwd: server
                .get("cwd")
                .filter(|cwd| !cwd.is_null())
                .map(expand)
                .transpose()?
                .map(PathBuf::from),
        })
    };
    launch().context(format_args!("cannot start {name} from {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_trailing_commas_go_and_strings_stay() {
        let text = "{ // one\n \"url\": \"http://x/*y*/,]\", /* two */ \"list\": [1, /* é */ ],\n}";
        assert_eq!(
            serde_json::from_str::<Value>(&plain_json(text)).unwrap(),
            serde_json::json!({"url": "http://x/*y*/,]", "list": [1]})
        );
        assert_eq!(expand(&"a${MCP_TRACE_UNSET:-b}c".into()).unwrap(), "abc");
    }
}
