//! What the protocol allows, and what clients send all the same.

use std::io::{Read, Write};

use mcp_trace_core::record::{Kind, Record, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

/// Plays lines that begin with `>` from the client and with `<` from the server. Returns the rows
/// of the messages.
fn converse(script: &str) -> Vec<Record> {
    let sandbox = Sandbox::new();
    let connection = sandbox.builder().build().unwrap().connection();
    for (side, message) in script.trim().lines().map(|line| line.trim().split_at(1)) {
        let message = message
            .replace("{\"id\"", "{\"jsonrpc\":\"2.0\",\"id\"")
            .replace("{\"method\"", "{\"jsonrpc\":\"2.0\",\"method\"");
        if side == ">" {
            connection.inbound(message.as_bytes());
        } else {
            connection.outbound(message.as_bytes());
        }
    }
    drop(connection);
    sandbox.messages()
}

/// Each row's result, or its status if it has none.
fn results(rows: &[Record]) -> Vec<&str> {
    rows.iter()
        .map(|row| row.response.get(&["result"]).unwrap_or(row.status.as_str()))
        .collect()
}

#[test]
fn ids_pair_by_direction_and_type_and_may_repeat() {
    let rows = converse(
        r#">{"id":1,"method":"a"}
        >{"id":"1","method":"made/up"}
        <{"id":1,"method":"roots/list"}
        >{"id":1,"method":"a"}
        <{"id":"\u0031","result":"string"}
        >{"id":1,"result":"client"}
        <{"id":1,"result":"first"}
        <{"id":1.0,"result":"second"}
        <{"id":9,"result":"stray"}"#,
    );
    assert_eq!(
        results(&rows),
        [
            "\"first\"",
            "\"string\"",
            "\"client\"",
            "\"second\"",
            "\"stray\""
        ]
    );
    assert_eq!(
        (rows[1].request_id.as_deref(), &*rows[1].name, rows[4].kind),
        (Some("\"1\""), "made/up", Kind::Response)
    );
}

#[test]
fn each_protocol_version_is_recorded_as_the_server_settled_it() {
    for version in [
        "2024-11-05",
        "2025-03-26",
        "2025-06-18",
        "2025-11-25",
        "2026-07-28",
    ] {
        let sandbox = Sandbox::new();
        let mut server = sandbox.spawn(FIXTURE, &["stdio"], &[]);
        let mut params = json!({"name": "echo"});
        if version < "2026" {
            let client = json!({"name": "old", "version": "1"});
            let handshake =
                json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client});
            server.request("initialize", handshake);
            server.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        } else {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        assert_eq!(
            server.request("tools/call", params)["result"]["content"][0]["text"],
            "{}"
        );

        server.close();
        assert_eq!(
            sandbox.calls()[0]
                .attribute_text("mcp.protocol.version")
                .unwrap(),
            version
        );

        sandbox.text(&["replay", "last", "--yes", "--", FIXTURE, "stdio"]);
    }
}

#[test]
fn batches_progress_and_cancellation() {
    let rows = converse(
        r#">[{"id":1,"method":"a","params":{"_meta":{"progressToken":2}}}, {"id":2,"method":"b"}, {"method":"n"}]
        <{"method":"notifications/progress","params":{"progressToken":2,"progress":1}}
        <[{"id":2,"error":{"code":-32601,"message":"no"}},{"id":1,"result":1}]
        >{"id":3,"method":"late"}
        >{"id":4,"method":"never"}
        >{"method":"notifications/cancelled","params":{"requestId":3}}
        >{"method":"notifications/cancelled","params":{"requestId":4}}
        <{"id":3,"result":3}
        >{"id":5,"method":"subscriptions/listen"}
        <{"method":"n","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":5}}}"#,
    );
    assert_eq!(
        results(&rows),
        [
            "1",
            "error",
            "ok",
            "ok",
            "cancelled",
            "cancelled",
            "ok",
            "ok",
            "3",
            "unfinished",
            "ok"
        ]
    );

    let parents: Vec<_> = rows
        .iter()
        .map(|row| {
            rows.iter()
                .position(|parent| Some(parent.key.span) == row.parent_span_id)
        })
        .collect();
    assert_eq!(
        parents,
        [
            None,
            None,
            None,
            Some(0),
            None,
            None,
            Some(4),
            Some(5),
            Some(4),
            None,
            Some(9)
        ]
    );
    assert_eq!(
        (
            rows[1].error_type.as_deref(),
            rows[9].is_unanswered(),
            rows[9].end_time
        ),
        (Some("-32601"), false, None)
    );
}

#[test]
fn rounds_and_polls_link_to_their_first_call() {
    let rows = converse(
        r#">{"id":1,"method":"tools/call","params":{"name":"a"}}
        <{"id":1,"result":{"resultType":"input_required","requestState":"s1"}}
        >{"id":2,"method":"tools/call","params":{"name":"a","requestState":"s1"}}
        <{"id":2,"result":{"resultType":"input_required","inputRequests":{}}}
        >{"id":3,"method":"tools/call","params":{"name":"a","inputResponses":{}}}
        <{"id":3,"result":{"resultType":"task","taskId":"t1"}}
        >{"id":4,"method":"tasks/get","params":{"taskId":"t1"}}
        >{"id":5,"method":"tools/call","params":{"name":"b","task":{}}}
        <{"id":5,"result":{"task":{"taskId":"t2"}}}
        >{"id":6,"method":"tasks/result","params":{"taskId":"t2"}}"#,
    );
    let first = |row: &Record| {
        rows.iter().position(|first| {
            row.links
                .as_ref()
                .is_some_and(|links| links.contains(&first.key.span.to_string()))
        })
    };
    assert_eq!(
        rows.iter().map(first).collect::<Vec<_>>(),
        [None, Some(0), Some(0), Some(0), None, Some(4)]
    );
}

#[test]
fn trace_context_and_baggage_choose_the_parent_and_the_session() {
    let rows = converse(
        r#">{"id":1,"method":"a","params":{"_meta":{"traceparent":"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-00","baggage":"x=1,session.id=chat-1"}}}
        >{"id":2,"method":"a","params":{"_meta":{"traceparent":"00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01","baggage":"session.id=chat-1"}}}
        >{"id":3,"method":"a"}"#,
    );
    assert_eq!(
        format!("{}-{}", rows[0].key.trace, rows[0].parent_span_id.unwrap()),
        "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7"
    );
    assert!(rows[1].parent_span_id.is_none() && rows[1].key.trace != rows[0].key.trace);
    assert!(
        rows[0].session_id == rows[1].session_id
            && rows[0].session_id != rows[2].session_id
            && !rows[0].session().contains("chat")
    );
}

/// Lines that no parser should be trusted with, each without its newline.
pub fn odd_lines() -> Vec<Vec<u8>> {
    let call = |id: u8, argument: &[u8]| {
        let head = format!(r#"{{"jsonrpc":"2.0","id":"odd{id}","method":"tools/call","#);
        let params = br#""params":{"name":"echo","arguments":{"a":"#;
        [head.as_bytes(), params, argument, b"}}}"].concat()
    };
    let byte_order_mark = &b"\xEF\xBB\xBF"[..];
    let deep = "[".repeat(10_000) + &"]".repeat(10_000);
    vec![
        [byte_order_mark, &call(0, b"0")].concat(),
        Vec::new(),
        b"not json \x1b[2J".into(),
        call(3, b"\"\xFF\""),
        call(4, br#""\ud83d""#),
        call(5, deep.as_bytes()),
        b"\"\"".into(),
    ]
}

#[test]
fn odd_input_is_recorded_and_shown_and_harms_nothing() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    for line in odd_lines() {
        server.write(&[&line[..], b"\r\n"].concat());
        assert_eq!(server.call("step", json!({})).len(), 1);
    }
    assert_eq!(
        server.call("big", json!({"bytes": 20_000_000})).len(),
        20_000_000
    );

    server.close();

    let rows = sandbox.rows();
    for (line, is_repaired) in odd_lines()
        .into_iter()
        .zip([true, false, false, true, true, true, false])
    {
        let row = rows
            .iter()
            .find(|row| row.request.bytes() == Some(&line))
            .unwrap();
        assert_eq!(
            (
                row.flags.names() == ["request.repaired"],
                row.kind == Kind::Request
            ),
            (is_repaired, is_repaired),
            "{:?}",
            row.request_id
        );
    }
    assert!(
        rows.iter()
            .filter_map(|row| row.request.json.as_ref())
            .all(|text| serde_json::from_str::<Value>(text).is_ok())
    );
    assert_eq!(
        sandbox.calls().last().unwrap().response.json.as_deref(),
        server.heard.last().map(String::as_str)
    );

    let text = sandbox.text(&["reconstruct"]);
    assert_has(
        &text,
        &[
            "(blank line)",
            r"not json \u001b[2J",
            "[request.repaired]",
            "xxxx…",
            "ended",
        ],
    );
    assert!(text.len() < 20_000 && !text.contains('\x1b'));
}

#[test]
fn a_message_past_the_limit_keeps_its_size_its_beginning_and_its_answer() {
    let sandbox = Sandbox::new();
    let connection = sandbox.builder().build().unwrap().connection();
    connection.inbound(br#"{"jsonrpc":"2.0","id":7,"method":"a"}"#);
    connection.outbound(br#"{"result":{"text":""#);
    for _ in 0..65 {
        connection.outbound(&vec![b'x'; 1 << 20]);
    }
    connection.outbound(b"\"},\"jsonrpc\":\"2.0\",\"id\":7}\n");
    drop(connection);
    let row = sandbox.rows().remove(1);
    assert_eq!(
        (
            row.status,
            row.flags.names(),
            row.response.json,
            row.response.wire_bytes
        ),
        (
            Status::Ok,
            vec!["response.cut".into()],
            None,
            Some((65 << 20) + 45)
        )
    );
    assert_eq!(row.response.raw.unwrap().len(), 64 << 10);
}

#[test]
fn messages_are_the_same_wherever_reads_and_writes_split_them() {
    let request = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"é\"}";
    let response = "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":\"é\"}";
    let sandbox = Sandbox::new();
    let input = format!("{request}\n{request}\n");
    let output = format!("{response}\n{response}\n");
    let recorder = sandbox.builder().build().unwrap();
    let _keeps_taps_from_flushing = recorder.connection();
    for split in 1..input.len() {
        let (first_read, second_read) = input.as_bytes().split_at(split);
        let source = Read::chain(first_read, second_read);
        let (mut reader, mut writer) = recorder.tap((source, Vec::new()));
        assert_eq!(std::io::read_to_string(&mut reader).unwrap(), input);

        for piece in output.as_bytes().chunks(split) {
            Write::write_all(&mut writer, piece).unwrap();
        }

        let connection = recorder.connection();
        for piece in input.as_bytes().chunks(split) {
            connection.inbound(piece);
        }
        for piece in output.as_bytes().chunks(split) {
            connection.outbound(piece);
        }
    }

    let rows = sandbox.messages();
    assert_eq!(rows.len(), 4 * (input.len() - 1));
    assert!(rows.iter().all(
        |row| (row.request.json.as_deref(), row.response.json.as_deref())
            == (Some(request), Some(response))
    ));
}

#[tokio::test]
async fn cancelled_reads_and_writes_lose_and_double_nothing() {
    let sandbox = Sandbox::new();
    let (mut client, server) = tokio::io::duplex(5);
    let (mut reader, mut writer) = sandbox
        .builder()
        .build()
        .unwrap()
        .tap(tokio::io::split(server));
    let request = b"{\"id\":1,\"method\":\"a\"}\n";
    let response = b"{\"id\":1,\"result\":\"done\"}\n";
    let mut buffer = [0; 64];
    let mut rest = &response[..];
    for piece in request.chunks(5) {
        // The read is polled once and then dropped.
        tokio::select! {
            biased;
            _ = reader.read(&mut buffer) => panic!("nothing was sent"),
            () = async {} => {}
        }
        client.write_all(piece).await.unwrap();
        assert_eq!(reader.read(&mut buffer).await.unwrap(), piece.len());
    }
    while !rest.is_empty() {
        let written = writer.write(rest).await.unwrap();
        rest = &rest[written..];
        assert_eq!(
            sandbox.rows()[1].status,
            Status::Ok,
            "a response is safe before the client can read it"
        );

        tokio::select! {
            biased;
            _ = writer.write(rest), if !rest.is_empty() => panic!("the pipe is full"),
            () = async {} => {}
        }
        assert!(client.read(&mut buffer).await.unwrap() > 0);
    }
    drop((reader, writer));
    assert_eq!(
        results(
            &sandbox
                .rows()
                .into_iter()
                .filter(|row| row.kind.is_message())
                .collect::<Vec<_>>()
        ),
        ["\"done\""]
    );
}
