//! The conventions' metrics. `tests/interop` has them go through the Collector to Prometheus.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::metrics::v1::HistogramDataPoint;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use prost::Message;

use crate::support::*;

const OPERATIONS: &str = "mcp.server.operation.duration";
const SESSIONS: &str = "mcp.server.session.duration";

/// Keeps the latest request, which has all that the earlier ones had.
struct MetricsReceiver {
    url: String,
    latest: Arc<Mutex<Bytes>>,
}

impl MetricsReceiver {
    fn start() -> Self {
        let latest = Arc::<Mutex<Bytes>>::default();
        let shared = latest.clone();
        let receive = async move |body: Bytes| *shared.lock().unwrap() = body;
        let app = axum::Router::new().route("/v1/metrics", axum::routing::post(receive));
        Self {
            url: serve(app),
            latest,
        }
    }

    fn variables(&self) -> [(&str, &str); 4] {
        [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url),
            ("OTEL_TRACES_EXPORTER", "none"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "100"),
            ("OTEL_METRICS_EXPORTER", "otlp"),
        ]
    }

    fn series(&self, name: &str) -> Vec<HistogramDataPoint> {
        let request = ExportMetricsServiceRequest::decode(self.latest.lock().unwrap().clone());
        let scopes = request
            .unwrap()
            .resource_metrics
            .into_iter()
            .flat_map(|group| group.scope_metrics);
        for metric in scopes.flat_map(|scope| scope.metrics) {
            if let Some(Data::Histogram(histogram)) = metric.data
                && metric.name == name
            {
                assert_eq!(metric.unit, "s");
                return histogram.data_points;
            }
        }
        Vec::new()
    }

    /// How many operations have a label with this value.
    fn count(&self, key: &str, value: &str) -> u64 {
        let wanted = Some(Any::StringValue(value.into()));
        let mut count = 0;
        for series in self.series(OPERATIONS) {
            let label = series.attributes.into_iter().find(|label| label.key == key);
            if label.and_then(|label| label.value?.value) == wanted {
                count += series.count;
            }
        }
        count
    }
}

#[test]
fn a_server_and_a_proxy_each_measure_calls_and_sessions() {
    let proxy = ["run", "--", FIXTURE, "dormant"];
    for (program, arguments) in [(FIXTURE, &["stdio"][..]), (CLI, &proxy)] {
        let receiver = MetricsReceiver::start();
        let sandbox = Sandbox::new();
        let mut env = receiver.variables().to_vec();
        // A short run is to be sent when it ends.
        env.push(("OTEL_METRIC_EXPORT_INTERVAL", "600000"));
        let mut server = sandbox.spawn(program, arguments, &env).greeted();
        server.call("echo", json!({}));
        server.call("echo", json!({}));
        server.call("fail", json!({}));
        server.close();

        assert_eq!(
            receiver.count("mcp.method.name", "tools/call"),
            3,
            "{}",
            server.stderr()
        );
        assert_eq!(receiver.count("gen_ai.tool.name", "echo"), 2);
        assert_eq!(receiver.count("error.type", "tool_error"), 1);
        assert_eq!(receiver.series(SESSIONS)[0].count, 1);
    }
}

#[test]
fn made_up_names_share_a_series_and_take_no_real_tools_place() {
    let receiver = MetricsReceiver::start();
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &receiver.variables());
    for n in 0..500 {
        server.call(&format!("tool-{n}"), json!({}));
        server.request(&format!("method/{n}"), json!({}));
    }
    server.call("echo", json!({}));

    wait_until("the last call is measured", || {
        receiver.count("gen_ai.tool.name", "echo") == 1
    });
    assert_eq!(receiver.count("gen_ai.tool.name", "_OTHER"), 480);
    assert!(receiver.series(OPERATIONS).len() < 50);
}

#[test]
fn no_metrics_are_sent_unasked() {
    let receiver = MetricsReceiver::start();
    Sandbox::new().play(&receiver.variables()[..3]);
    assert!(receiver.latest.lock().unwrap().is_empty());
}
