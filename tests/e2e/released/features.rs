//! The Cargo features of the released crates, which users name in their manifests.

use std::process::Command;

use crate::support::{Value, items, json};

struct Feature {
    package: &'static str,
    name: &'static str,
    /// The package's other features that it turns on.
    implies: &'static [&'static str],
}

const RELEASED: [Feature; 18] = [
    Feature {
        package: "mcp-trace",
        name: "default",
        implies: &["http", "rmcp"],
    },
    Feature {
        package: "mcp-trace",
        name: "rmcp",
        implies: &[],
    },
    Feature {
        package: "mcp-trace",
        name: "http",
        implies: &[],
    },
    Feature {
        package: "mcp-trace",
        name: "grpc",
        implies: &["http"],
    },
    Feature {
        package: "mcp-trace",
        name: "tools",
        implies: &["rmcp"],
    },
    Feature {
        package: "mcp-trace-exporter",
        name: "http",
        implies: &[],
    },
    Feature {
        package: "mcp-trace-exporter",
        name: "grpc",
        implies: &["http"],
    },
    Feature {
        package: "mcp-trace-reconstruct",
        name: "http",
        implies: &[],
    },
    // From 0.2.0 on.
    Feature {
        package: "mcp-trace",
        name: "rmcp-1",
        implies: &[],
    },
    Feature {
        package: "mcp-trace",
        name: "rmcp-2",
        implies: &[],
    },
    Feature {
        package: "mcp-trace",
        name: "actix",
        implies: &["http"],
    },
    Feature {
        package: "mcp-trace",
        name: "client",
        implies: &["rmcp"],
    },
    Feature {
        package: "mcp-trace",
        name: "encryption",
        implies: &[],
    },
    Feature {
        package: "mcp-trace",
        name: "metrics",
        implies: &[],
    },
    Feature {
        package: "mcp-trace",
        name: "upload",
        implies: &[],
    },
    Feature {
        package: "mcp-trace-exporter",
        name: "encryption",
        implies: &[],
    },
    Feature {
        package: "mcp-trace-reconstruct",
        name: "arrow",
        implies: &[],
    },
    Feature {
        package: "mcp-trace-reconstruct",
        name: "encryption",
        implies: &[],
    },
];

#[test]
fn every_released_feature_is_still_there() {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();

    for Feature {
        package,
        name,
        implies,
    } in RELEASED
    {
        let manifest = items(&metadata["packages"])
            .iter()
            .find(|manifest| manifest["name"] == package)
            .unwrap_or_else(|| panic!("there is no package {package}"));
        let enabled = &manifest["features"][name];

        assert!(enabled.is_array(), "{package} has no feature {name}");
        for other in implies {
            let is_implied = items(enabled).contains(&json!(other));
            assert!(is_implied, "{package}/{name} does not turn on {other}");
        }
    }
}
