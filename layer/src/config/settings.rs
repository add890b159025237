//! Lays the environment over a builder, which gives the settings that a recorder starts from.

use mcp_trace_core::environment::{Environment, IGNORED, Lookup};
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::path::Segment;
use mcp_trace_core::redact::Redactor;
use mcp_trace_core::{bail, names};
use mcp_trace_exporter::otlp::Sampling;
use mcp_trace_exporter::pipeline;
use serde_json::{Map, Value};
use tracing_subscriber::filter::Targets;

use super::export::ExportOptions;
use super::policy::Policy;
use super::resource::ResourceOptions;
use super::storage::StorageOptions;
use super::surroundings::Surroundings;
use super::{content, log_filter};

/// What the builder and the environment come to.
pub(crate) struct Config {
    /// `None` if nothing is recorded.
    pub(crate) settings: Option<RecorderSettings>,
    /// What was wrong with the environment. Each costs a line on stderr.
    pub(crate) problems: Vec<Error>,
}

/// All that a recorder needs in order to start.
pub(crate) struct RecorderSettings {
    pub(crate) pipeline: pipeline::Settings,
    pub(crate) policy: Policy,
    pub(crate) redactor: Redactor,
    pub(crate) sampling: Sampling,
    pub(crate) log_filter: Targets,
    pub(crate) surroundings: Surroundings,
    /// The secret from which session ids are derived, if it is not the store's own.
    pub(crate) session_key: Option<String>,
}

/// What a builder was told, before the environment is read.
pub(super) struct BuilderOptions {
    pub(super) resource: ResourceOptions,
    pub(super) storage: StorageOptions,
    pub(super) export: ExportOptions,
    pub(super) policy: Policy,
    pub(super) redactor: Redactor,
    pub(super) log_filter: String,
}

impl Default for BuilderOptions {
    fn default() -> Self {
        Self {
            resource: ResourceOptions::default(),
            storage: StorageOptions::default(),
            export: ExportOptions::default(),
            policy: Policy::default(),
            redactor: Redactor::default(),
            log_filter: "info".into(),
        }
    }
}

impl BuilderOptions {
    /// Fails only for what was set in code. A bad variable becomes one of [`Config::problems`].
    pub(super) fn resolve(mut self, lookup: Lookup<'_>) -> Result<Config> {
        let log_filter = log_filter::parse(&self.log_filter)?;
        self.export.check()?;

        let mut env = Environment::new(lookup);
        content::read_limits(&mut env, &mut self.policy, &mut self.redactor);
        content::read_state_and_failures(&mut env, &mut self.policy);
        if self.policy.records_nothing() {
            // Whoever turns recording off wants to hear nothing of it.
            return Ok(Config {
                settings: None,
                problems: Vec::new(),
            });
        }

        let settings = match self.into_settings(&mut env, log_filter) {
            Ok(settings) => Some(settings),
            Err(problem) => {
                env.note_problem(problem, "nothing is recorded");
                None
            }
        };
        Ok(Config {
            settings,
            problems: env.into_problems(),
        })
    }

    /// Reads the variables that say where records go. Fails if they have nowhere to go.
    fn into_settings(
        mut self,
        env: &mut Environment<'_>,
        default_log_filter: Targets,
    ) -> Result<RecorderSettings> {
        let log_filter = env.read("MCP_TRACE_LOG", IGNORED, log_filter::parse);
        self.storage.read_parquet(env);
        self.export.limits.read_capture(env);
        self.storage.read_retention(env);
        self.storage.read_dir(env);
        let keys = content::read_keys(env, &mut self.policy);
        let service_source = self.resource.service_source.take();
        let mut resource = self.resource.resolve(env);
        apply_rules_to_resource(&self.redactor, &mut resource);
        let surroundings = Surroundings::read(env, &resource);

        // No more can be sent than is recorded, and the notice on stderr goes by this.
        let limits = &mut self.export.limits;
        limits.capture = limits.capture.min(self.policy.highest_capture());
        let mut bucket = None;
        if !self.export.is_disabled {
            bucket = self.storage.read_bucket(env);
        }
        if content::is_sdk_disabled(env) {
            self.export.is_disabled = true;
        }
        let remote = match self.export.take_remote(env, &resource) {
            Ok(remote) => remote,
            Err(problem) => {
                env.note_problem(problem, "no spans are sent");
                None
            }
        };
        let metrics = self.export.read_metrics(env);

        let dir = self.storage.dir_or_default()?;
        if remote.is_none() && metrics.is_none() && !self.storage.parquet {
            bail!("Parquet is off and there is no OTLP endpoint; set OTEL_EXPORTER_OTLP_ENDPOINT");
        }

        Ok(RecorderSettings {
            pipeline: pipeline::Settings {
                dir,
                keys,
                resource,
                service_source,
                parquet: self.storage.parquet,
                remote,
                metrics,
                bucket,
                retention: self.storage.retention_or_default(),
                journal_cap: self.storage.journal_cap,
            },
            policy: self.policy,
            redactor: self.redactor,
            sampling: self.export.limits.sampling,
            log_filter: log_filter.valid().unwrap_or(default_log_filter),
            surroundings,
            session_key: env.get("MCP_TRACE_SESSION_KEY"),
        })
    }
}

/// Masks the resource's attributes, and adds the exemptions, which later masking is to respect.
fn apply_rules_to_resource(redactor: &Redactor, resource: &mut Map<String, Value>) {
    for (name, value) in resource.iter_mut() {
        if let Some(masked) = redactor.mask_value_at(&[Segment::Key(name.clone())], value) {
            *value = masked.content;
        }
    }
    let exemptions = redactor.exemptions();
    if !exemptions.is_empty() {
        resource.insert(names::REDACT_EXEMPT.into(), exemptions.into());
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use mcp_trace_core::capture::Capture;

    use super::*;

    fn options() -> BuilderOptions {
        let mut options = BuilderOptions::default();
        options.storage.dir = Some("from-code".into());
        options.resource.service_name = Some("from-code".into());
        options
    }

    fn resolve(options: BuilderOptions, variables: &[(&str, &str)]) -> Config {
        let lookup = |wanted: &str| {
            let (_, value) = variables.iter().find(|(name, _)| *name == wanted)?;
            Some(value.to_string())
        };
        options.resolve(&lookup).unwrap()
    }

    fn assert_dir_and_service(config: Config, expected: &str) {
        let pipeline = config.settings.unwrap().pipeline;
        assert_eq!(pipeline.dir, Path::new(expected));
        assert_eq!(pipeline.resource[names::SERVICE_NAME], expected);
    }

    #[test]
    fn a_variable_overrules_the_code_and_a_flag_overrules_both() {
        let variables = [
            ("MCP_TRACE_DIR", "from-env"),
            ("OTEL_SERVICE_NAME", " from-env "),
        ];
        assert_dir_and_service(resolve(options(), &[]), "from-code");
        assert_dir_and_service(resolve(options(), &variables), "from-env");

        let mut flagged = options();
        flagged.storage.forced_dir = Some("from-flag".into());
        flagged.resource.forced_service_name = Some("from-flag".into());
        assert_dir_and_service(resolve(flagged, &variables), "from-flag");
    }

    #[test]
    fn a_blank_variable_counts_as_unset() {
        let variables = [("MCP_TRACE_DIR", ""), ("OTEL_SERVICE_NAME", "  ")];
        assert_dir_and_service(resolve(options(), &variables), "from-code");
    }

    #[test]
    fn a_limit_that_is_not_understood_keeps_all_content_out() {
        let config = resolve(options(), &[("MCP_TRACE_CAPTURE", "ful")]);

        assert_eq!(config.settings.unwrap().policy.capture, Capture::Metadata);
        let problem = config.problems[0].to_string();
        assert!(problem.starts_with("MCP_TRACE_CAPTURE: "), "{problem}");
        assert!(
            problem.ends_with("; only metadata is recorded"),
            "{problem}"
        );
    }

    #[test]
    fn recording_that_is_off_reports_no_problem() {
        let variables = [("MCP_TRACE_CAPTURE", "off"), ("MCP_TRACE_CHECKPOINT", "x")];
        let config = resolve(options(), &variables);

        assert!(config.settings.is_none());
        assert!(config.problems.is_empty());
    }

    #[test]
    fn records_with_nowhere_to_go_are_a_problem() {
        let config = resolve(options(), &[("MCP_TRACE_PARQUET", "off")]);

        assert!(config.settings.is_none());
        let problem = config.problems[0].to_string();
        assert!(problem.ends_with("; nothing is recorded"), "{problem}");
    }

    #[test]
    fn export_that_is_disabled_ignores_the_variables() {
        let variables = [("OTEL_TRACES_EXPORTER", "console")];
        let has_remote = |config: Config| config.settings.unwrap().pipeline.remote.is_some();
        assert!(has_remote(resolve(options(), &variables)));

        let mut disabled = options();
        disabled.export.is_disabled = true;
        assert!(!has_remote(resolve(disabled, &variables)));
    }
}
