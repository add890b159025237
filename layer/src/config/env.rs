//! Lays the environment over a builder's settings, and starts the recorder that they describe.

use std::path::PathBuf;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::error::Error;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::units::parse_switch;
use mcp_trace_core::{bail, names};
use mcp_trace_exporter::otlp::{Remote, Sampling, parse_pairs};
use mcp_trace_exporter::pipeline::{Pipeline, Settings};
use mcp_trace_exporter::store::{Retention, StoreDir};
use mcp_trace_exporter::system::notice;
use serde_json::{Map, Value};
use tracing_subscriber::filter::Targets;

use super::builder::Builder;
use crate::recorder::{Recorder, Sink};

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

struct Env<'a> {
    lookup: Lookup<'a>,
    problems: Vec<Error>,
}

impl Env<'_> {
    /// Applies a variable if it is set. A bad one becomes a problem that says what happens `instead`.
    fn read(&mut self, name: &str, instead: &str, apply: impl FnOnce(&str) -> Result<()>) -> bool {
        let problem = (self.lookup)(name).and_then(|value| apply(&value).err());
        self.problems.extend(
            problem
                .as_ref()
                .map(|problem| Error::new(format_args!("{name}: {problem}; {instead}"))),
        );
        problem.is_none()
    }

    fn list(&self, name: &str) -> Vec<String> {
        let text = (self.lookup)(name).unwrap_or_default();
        text.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect()
    }
}

const IGNORED: &str = "it is ignored";

fn parse_filter(text: &str) -> Result<Targets> {
    // `Targets` would take a misspelt level, or a span directive of `EnvFilter`, as the name of a module.
    let text: String = text.split_whitespace().collect();
    let sound = text
        .parse::<Targets>()
        .ok()
        .filter(|_| !text.contains(['[', '{']));
    sound
        .ok_or("write it like info or warn,my_server=debug")
        .context(format_args!("{text:?} is no log filter"))
}

pub(crate) fn start(mut builder: Builder, lookup: Lookup<'_>) -> Result<Recorder> {
    if let Some(problem) = builder.problems.drain(..).next() {
        return Err(problem);
    }
    let mut filter = parse_filter(&builder.log)?;
    if builder.endpoint.url.is_some() {
        builder.endpoint.clone().connect()?;
    }
    let reads_env = builder.reads_env;
    let lookup = |name: &str| {
        lookup(name)
            .map(|value| value.trim().to_owned())
            .filter(|value| reads_env && !value.is_empty())
    };
    let mut env = Env {
        lookup: &lookup,
        problems: Vec::new(),
    };

    let sdk_disabled =
        lookup("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    read_content_settings(&mut builder, &mut env, sdk_disabled);
    if builder.policy.capture == Capture::Off
        && builder
            .policy
            .tool_capture
            .values()
            .all(|level| *level == Capture::Off)
    {
        return Ok(Recorder::off());
    }
    env.read("MCP_TRACE_LOG", IGNORED, |text| {
        parse_filter(text).map(|parsed| filter = parsed)
    });
    env.read("MCP_TRACE_PARQUET", IGNORED, |text| {
        parse_switch(text).map(|on| builder.parquet = on)
    });
    env.read("MCP_TRACE_OTLP_CAPTURE", "only metadata is sent", |text| {
        builder.otlp_capture = Capture::Metadata;
        text.parse().map(|level| builder.otlp_capture = level)
    });
    env.read("MCP_TRACE_RETENTION", "nothing is removed", |text| {
        builder.retention = Some(Retention::default());
        Retention::parse(text).map(|retention| builder.retention = Some(retention))
    });

    let resource = read_resource(&mut builder, &mut env);
    let remote = if sdk_disabled {
        Ok(None)
    } else {
        read_remote(&mut builder, &lookup, &resource)
    };
    let remote = remote
        .map_err(|problem| {
            env.problems
                .push(Error::new(format_args!("{problem}; no spans are sent")))
        })
        .ok()
        .flatten();
    let chosen = lookup("MCP_TRACE_DIR")
        .map(PathBuf::from)
        .or(builder.dir)
        .map(StoreDir::expand_home);
    let retention = builder.retention.unwrap_or(if chosen.is_some() {
        Retention::default()
    } else {
        Retention::DEFAULT
    });
    let dir = chosen
        .map_or_else(StoreDir::default_dir, Ok)
        .and_then(|dir| match remote.is_some() || builder.parquet {
            true => Ok(dir),
            false => bail!(
                "Parquet is off and there is no OTLP endpoint; set OTEL_EXPORTER_OTLP_ENDPOINT"
            ),
        });
    let Ok(dir) = dir.map_err(|problem| {
        env.problems
            .push(Error::new(format_args!("{problem}; nothing is recorded")))
    }) else {
        env.problems.iter().for_each(notice);
        return Ok(Recorder::off());
    };

    let Builder {
        parquet,
        journal_cap,
        policy,
        redactor,
        sampling,
        ..
    } = builder;
    let pipeline = Pipeline::start(Settings {
        dir,
        resource,
        parquet,
        remote,
        retention,
        journal_cap,
    });
    env.problems
        .iter()
        .for_each(|problem| pipeline.report(problem));
    Ok(Recorder::new(
        Sink::new(
            pipeline,
            policy,
            redactor,
            sampling,
            lookup("MCP_TRACE_SESSION_KEY"),
        ),
        filter,
    ))
}

fn read_content_settings(builder: &mut Builder, env: &mut Env<'_>, sdk_disabled: bool) {
    let Builder {
        policy, redactor, ..
    } = builder;
    const METADATA_ONLY: &str = "only metadata is recorded";
    let mut understood = env.read(
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
        METADATA_ONLY,
        |text| {
            match text.to_ascii_lowercase().as_str() {
                "false" | "no_content" => policy.overrule(policy.capture.min(Capture::Metadata)),
                "true" | "span_only" | "event_only" | "span_and_event" => {}
                _ => bail!("{text:?} is neither true nor false"),
            }
            Ok(())
        },
    );
    if sdk_disabled {
        policy.overrule(Capture::Off);
    }
    understood &= env.read("MCP_TRACE_CAPTURE", METADATA_ONLY, |text| {
        policy.read_capture(text)
    });
    understood &= env.read("MCP_TRACE_REDACT", METADATA_ONLY, |text| {
        redactor.apply_setting(text)
    });
    // Someone meant to keep something out. Until they can say what, all content stays out.
    if !understood {
        policy.overrule(policy.capture.min(Capture::Metadata));
    }
    policy.watched.extend(env.list("MCP_TRACE_WATCH"));
    env.list("MCP_TRACE_WATCH_IGNORE")
        .iter()
        .for_each(|path| policy.ignore_state(path));
    env.read("MCP_TRACE_ERROR_PATTERN", IGNORED, |text| {
        policy.add_failure_pattern(text)
    });
    env.read("MCP_TRACE_CHECKPOINT", IGNORED, |text| {
        text.parse()
            .map(|calls| policy.checkpoint_every = calls)
            .context(format_args!("{text:?} is no number of calls"))
    });
}

fn read_resource(builder: &mut Builder, env: &mut Env<'_>) -> Map<String, Value> {
    let mut resource = std::mem::take(&mut builder.resource);
    let executable = || {
        Some(
            std::env::current_exe()
                .ok()?
                .file_stem()?
                .to_string_lossy()
                .into_owned(),
        )
    };
    if let Some(name) = builder.service_name.take() {
        resource.insert(names::SERVICE_NAME.into(), name.into());
    }
    env.read("OTEL_RESOURCE_ATTRIBUTES", IGNORED, |text| {
        let Some(pairs) = parse_pairs(text).collect::<Option<Vec<_>>>() else {
            bail!("write it as key=value,key=value")
        };
        resource.extend(pairs.into_iter().map(|(key, value)| (key, value.into())));
        Ok(())
    });
    resource.extend(
        (env.lookup)("OTEL_SERVICE_NAME").map(|name| (names::SERVICE_NAME.into(), name.into())),
    );
    resource
        .entry(names::SERVICE_NAME)
        .or_insert_with(|| executable().unwrap_or("unknown_service".into()).into());
    resource.insert("telemetry.sdk.name".into(), "mcp-trace".into());
    resource.insert("telemetry.sdk.language".into(), "rust".into());
    resource.insert(
        "telemetry.sdk.version".into(),
        env!("CARGO_PKG_VERSION").into(),
    );
    resource
}

fn read_remote(
    builder: &mut Builder,
    lookup: Lookup<'_>,
    resource: &Map<String, Value>,
) -> Result<Option<Remote>> {
    let mut endpoint = std::mem::take(&mut builder.endpoint);
    let exporter = lookup("OTEL_TRACES_EXPORTER").map(|name| name.to_ascii_lowercase());
    let remote = match (exporter.as_deref(), builder.exporter.take()) {
        _ if builder.otlp_capture == Capture::Off => return Ok(None),
        (Some("none"), _) => return Ok(None),
        (Some("console"), _) => Remote::console(),
        (None | Some("otlp"), Some(make)) => make(&resource.clone().into())?,
        (None | Some("otlp"), None) => {
            endpoint.apply_env(lookup)?;
            if endpoint.url.is_none() && exporter.is_none() {
                return Ok(None);
            }
            endpoint.connect()?
        }
        (Some(other), _) => {
            bail!("OTEL_TRACES_EXPORTER: {other:?} is not supported; use otlp, console or none")
        }
    };
    builder.sampling = Sampling::from_env(lookup)?.unwrap_or(builder.sampling);
    Ok(Some(remote.limited(builder.otlp_capture, builder.sampling)))
}
