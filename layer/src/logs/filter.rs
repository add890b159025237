//! Which of the application's spans and logs the layer sees and keeps.

use tracing::Metadata;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

pub(super) fn keeps(log_filter: &Targets, metadata: &Metadata<'_>) -> bool {
    let target = metadata.target();
    // rmcp logs whole messages and errors as `Debug` text, which no capture level or masking rule
    // could follow.
    let is_rmcp =
        target == "rmcp" || target.starts_with("rmcp::") || target.starts_with("rmcp_macros");
    !is_rmcp && log_filter.would_enable(target, metadata.level())
}

/// The most verbose level that the filter lets through for any target.
pub(super) fn max_level(log_filter: &Targets) -> LevelFilter {
    let mut max_level = log_filter.default_level().unwrap_or(LevelFilter::OFF);
    for (_target, level) in log_filter {
        max_level = max_level.max(level);
    }
    max_level
}

/// Whether a layer on the subscriber `S` can have a filter of its own.
///
/// On `fmt().finish()` such a filter panics. Only the type's name tells that subscriber from a
/// plain registry.
pub(super) fn allows_per_layer_filter<S>() -> bool {
    let type_name = std::any::type_name::<S>();
    type_name.contains("::Registry") && !type_name.contains("tracing_subscriber::fmt::Subscriber")
}
