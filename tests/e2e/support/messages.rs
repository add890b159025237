//! The messages that a test's client sends.

use serde_json::{Value, json};

/// The parameters of `initialize`.
pub fn handshake() -> Value {
    json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"roots": {}},
        "clientInfo": {"name": "tester", "version": "2"},
    })
}

pub fn call_message(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    json!({
        "jsonrpc": "2.0",
        "id": id.into(),
        "method": "tools/call",
        "params": {"name": tool, "arguments": arguments},
    })
}

/// Records a session in this process, and returns its id. Each call is a tool, its arguments and
/// the text of its result.
pub fn record_calls(
    recorder: &mcp_trace::Recorder,
    calls: impl IntoIterator<Item = (String, Value, String)>,
) -> String {
    let connection = recorder.connection();
    for (id, (tool, arguments, text)) in calls.into_iter().enumerate() {
        let request = call_message(id, &tool, arguments);
        let result = json!({"content": [{"type": "text", "text": text}]});
        let response = json!({"jsonrpc": "2.0", "id": id, "result": result});

        connection.inbound(request.to_string().as_bytes());
        connection.outbound(response.to_string().as_bytes());
    }
    connection.session_id().unwrap()
}
