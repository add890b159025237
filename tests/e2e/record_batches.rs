//! A store's rows as Arrow record batches.

use mcp_trace_core::record::{Record, Status};
use mcp_trace_reconstruct::arrow_array::RecordBatch;
use mcp_trace_reconstruct::arrow_array::cast::AsArray;
use mcp_trace_reconstruct::arrow_schema::{DataType, TimeUnit};
use mcp_trace_reconstruct::{RecordBatches, Store};

use crate::support::*;

/// Enough of a row to tell it from every other, and to see that its content came along.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct RowOutline {
    span_id: String,
    status: String,
    request: Option<String>,
}

fn store_of(sandbox: &Sandbox) -> Store {
    Store::open(sandbox.path("store"))
}

fn outlines_of_records(records: &[Record]) -> Vec<RowOutline> {
    let mut outlines = Vec::new();
    for record in records {
        outlines.push(RowOutline {
            span_id: record.key.span.to_string(),
            status: record.status.as_str().into(),
            request: record.request.json.as_deref().map(String::from),
        });
    }
    outlines.sort();
    outlines
}

fn outlines_of_batches(batches: &[RecordBatch]) -> Vec<RowOutline> {
    let mut outlines = Vec::new();
    for batch in batches {
        let span_ids = batch["span_id"].as_string_view();
        let statuses = batch["status"].as_string_view();
        let requests = batch["request"].as_string_view();
        for (row, request) in requests.iter().enumerate() {
            outlines.push(RowOutline {
                span_id: span_ids.value(row).into(),
                status: statuses.value(row).into(),
                request: request.map(String::from),
            });
        }
    }
    outlines.sort();
    outlines
}

/// Takes every batch, each of which must have rows and the schema that was announced.
fn read_to_end(batches: RecordBatches) -> Vec<RecordBatch> {
    let schema = batches.schema();
    let batches: Vec<RecordBatch> = batches.map(Result::unwrap).collect();
    for batch in &batches {
        assert_eq!(batch.schema(), schema);
        assert!(batch.num_rows() > 0);
    }
    batches
}

#[test]
fn batches_have_the_rows_of_files_and_journals_as_they_were_when_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let mut server = sandbox.server("stdio", &[]);
    server.call("echo", json!({"n": 1}));
    server.send(&call_message("open", "wait", json!({})));
    wait_until("the call is open", || {
        let rows = sandbox.rows();
        rows.iter().any(|row| row.status == Status::Pending)
    });
    let expected = outlines_of_records(&sandbox.rows());

    // Between asking and reading, the journal grows, moves to Parquet and is removed.
    let batches = store_of(&sandbox).record_batches().unwrap();
    server.call("echo", json!({"n": 2}));
    server.kill();
    sandbox.text(&["list"]);

    assert_eq!(outlines_of_batches(&read_to_end(batches)), expected);

    let afterwards = read_to_end(store_of(&sandbox).record_batches().unwrap());
    assert_eq!(
        outlines_of_batches(&afterwards),
        outlines_of_records(&sandbox.rows())
    );
}

#[test]
fn a_large_journal_comes_in_several_batches() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    for _ in 0..20 {
        server.call("big", json!({"bytes": 500_000}));
    }
    server.kill();

    let batches = read_to_end(store_of(&sandbox).record_batches().unwrap());
    assert!(batches.len() > 1);
    assert_eq!(
        outlines_of_batches(&batches),
        outlines_of_records(&sandbox.rows())
    );
}

#[test]
fn chosen_columns_come_in_the_order_given_and_with_their_types() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let store = store_of(&sandbox);
    let names = [
        "request_raw",
        "response",
        "duration_ms",
        "start_time",
        "seq",
    ];
    let batches = read_to_end(store.record_batches_with_columns(&names).unwrap());

    let schema = batches[0].schema();
    let expected_types = [
        DataType::BinaryView,
        DataType::Utf8View,
        DataType::Float64,
        DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        DataType::Int64,
    ];
    assert_eq!(schema.fields().len(), names.len());
    for (position, field) in schema.fields().iter().enumerate() {
        assert_eq!(field.name(), names[position]);
        assert_eq!(field.data_type(), &expected_types[position]);
    }

    let without_columns = read_to_end(store.record_batches_with_columns(&[]).unwrap());
    let rows: usize = without_columns.iter().map(RecordBatch::num_rows).sum();
    assert_eq!(rows, sandbox.rows().len());

    let error = store.record_batches_with_columns(&["tools"]).unwrap_err();
    assert_has(
        &error.to_string(),
        &["no column \"tools\"", "method, tool,"],
    );
}

#[test]
fn a_file_that_cannot_be_read_is_named_once_and_the_rest_still_comes() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let expected = outlines_of_records(&sandbox.rows());
    let foreign = sandbox.parquet_files()[0].with_file_name("0-theirs.parquet");
    std::fs::write(foreign, "not ours").unwrap();

    let mut batches = Vec::new();
    let mut problems = Vec::new();
    for item in store_of(&sandbox).record_batches().unwrap() {
        match item {
            Ok(batch) => batches.push(batch),
            Err(problem) => problems.push(problem.to_string()),
        }
    }

    assert_eq!(outlines_of_batches(&batches), expected);
    assert_eq!(problems.len(), 1);
    assert_has(&problems[0], &["0-theirs.parquet"]);
    assert_has(&sandbox.text(&["list"]), &[&problems[0]]);
}

#[test]
fn a_missing_store_has_a_schema_and_no_batch_on_any_thread() {
    let sandbox = Sandbox::new();
    let batches = store_of(&sandbox).record_batches().unwrap();
    assert_eq!(batches.schema().fields().len(), 34);

    let count = std::thread::spawn(move || batches.count()).join().unwrap();
    assert_eq!(count, 0);
}
