//! `ui`: a read-only server for the viewer, which is one page built into this binary.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::ids::{TraceId, unique_name};
use mcp_trace_core::{bail, units};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::system;
use mcp_trace_exporter::system::lock;
use mcp_trace_reconstruct::query::calls::CallFilter;
use mcp_trace_reconstruct::query::listing;
use mcp_trace_reconstruct::query::stats::Stats;
use mcp_trace_reconstruct::sources::reference;
use mcp_trace_reconstruct::{Session, view};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{Exit, commands, local, output};

const DEFAULT_PORT: u16 = 4242;
const MAX_LISTED: usize = 300;
const SCRIPTS: [&str; 6] = [
    include_str!("dom.js"),
    include_str!("json.js"),
    include_str!("step.js"),
    include_str!("session.js"),
    include_str!("overview.js"),
    include_str!("main.js"),
];

#[derive(clap::Args)]
pub(crate) struct Ui {
    /// The session to open [default: the list of sessions]
    #[arg(value_name = "REF")]
    reference: Option<String>,
    /// [default: 4242, or the next free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

/// The page. Only its own script and style may run, and it may load nothing from elsewhere.
fn page(embedded: &str) -> String {
    let parts = [
        ("{{nonce}}", unique_name()),
        ("{{style}}", include_str!("viewer.css").into()),
        ("{{script}}", SCRIPTS.concat()),
    ];
    let page = parts.iter().fold(
        include_str!("page.html").to_owned(),
        |page, (mark, part)| page.replace(mark, part),
    );
    // Recorded text goes in last, so that nothing in it is taken for a mark, and without a `<` that could end its element.
    page.replacen("{{data}}", &embedded.replace('<', "\\u003c"), 1)
}

/// The view of one session as a file that needs no server.
pub(crate) fn standalone(session: &Session, trace: Option<TraceId>) -> String {
    page(&format!(
        "{{\"outline\":{},\"steps\":{}}}",
        view::outline(session, trace),
        view::all_details(session)
    ))
}

struct Viewer {
    store: StoreDir,
    token: String,
    /// The session named on the command line, if it is not in the store. A request may name no file.
    from_file: Option<Arc<Session>>,
    /// The sessions last opened, so that moving through one does not read it again.
    recent: Mutex<Vec<Arc<Session>>>,
}

impl Ui {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let (mut place, mut from_file) = (String::new(), None);
        match &self.reference {
            Some(name) => {
                let found = commands::find(store, name)?;
                let (step, session) = (
                    found.narrow(Default::default()).from,
                    found
                        .sessions
                        .into_iter()
                        .next()
                        .ok_or_else(|| Error::new("that names no session"))?,
                );
                let name_in_link = found
                    .trace
                    .map_or(session.id().into(), |trace| trace.to_string());
                let escaped = utf8_percent_encode(&name_in_link, NON_ALPHANUMERIC);
                place = format!(
                    "#/session/{escaped}{}",
                    step.map_or(String::new(), |step| format!("/{step}"))
                );
                from_file = reference::file_of(name).map(|_| Arc::new(session));
            }
            None => commands::read(store, |_| Ok(()))?,
        }
        let listener = match self.port {
            Some(port) => local::listen(&port.to_string())?,
            None => (DEFAULT_PORT..DEFAULT_PORT + 100)
                .find_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok())
                .map_or_else(|| local::listen("0"), Ok)?,
        };
        let viewer = Viewer {
            store: store.clone(),
            token: local::new_token()?,
            from_file,
            recent: Mutex::default(),
        };
        let link = format!(
            "http://{}/?token={}{place}",
            local::address_of(&listener)?,
            viewer.token
        );
        output::print(format_args!("{link}\n"))?;
        let _launcher = if self.no_open {
            None
        } else {
            open_browser(&link)
        };
        local::serve(
            listener,
            axum::Router::new()
                .fallback(respond)
                .with_state(Arc::new(viewer)),
            local::interrupted(),
        )?;
        Ok(Exit::Success)
    }
}

/// Opens a private file that leads to the link: other users could read the token from a command line.
fn open_browser(link: &str) -> Option<tempfile::TempPath> {
    let mut launcher = tempfile::Builder::new()
        .prefix("mcp-trace-")
        .suffix(".html")
        .tempfile()
        .ok()?;
    std::io::Write::write_all(
        &mut launcher,
        format!("<meta http-equiv=\"refresh\" content=\"0;url={link}\">").as_bytes(),
    )
    .ok()?;
    let (launcher, opener) = (
        launcher.into_temp_path(),
        if cfg!(windows) {
            "explorer"
        } else if cfg!(target_os = "macos") {
            "open"
        } else {
            "xdg-open"
        },
    );
    let mut browser = Command::new(opener)
        .arg(&launcher)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    std::thread::spawn(move || browser.wait());
    Some(launcher)
}

async fn respond(
    State(viewer): State<Arc<Viewer>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    if let Some(refusal) = local::refuse_without_token(
        &headers,
        query.get("token").map(String::as_str),
        &viewer.token,
    ) {
        return refusal;
    }
    if method != Method::GET && method != Method::HEAD {
        return (StatusCode::METHOD_NOT_ALLOWED, "the viewer only reads\n").into_response();
    }
    let answer = tokio::task::spawn_blocking(move || viewer.answer(uri.path(), &query))
        .await
        .map_err(Error::new)
        .flatten();
    let (status, (kind, body)) = match answer {
        Ok(content) => (StatusCode::OK, content),
        Err(error) => (
            StatusCode::NOT_FOUND,
            (
                "application/json",
                json!({"error": error.to_string()}).to_string().into_bytes(),
            ),
        ),
    };
    let guards = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    (status, [(header::CONTENT_TYPE, kind)], guards, body).into_response()
}

impl Viewer {
    fn open(&self, name: &str, may_be_stale: bool) -> Result<(Arc<Session>, Option<TraceId>)> {
        let known = lock(&self.recent)
            .iter()
            .filter(|_| may_be_stale)
            .chain(&self.from_file)
            .find(|session| session.id() == name)
            .cloned();
        if let Some(session) = known {
            return Ok((session, None));
        }
        let found = reference::resolve_in_store(&self.store.snapshot()?, name)?;
        let session = Arc::new(
            found
                .sessions
                .into_iter()
                .next()
                .ok_or_else(|| Error::new("that names no session"))?,
        );
        let mut recent = lock(&self.recent);
        recent.retain(|other| other.id() != session.id());
        recent.insert(0, session.clone());
        recent.truncate(2);
        Ok((session, found.trace))
    }

    fn sessions(&self, search: &str) -> Result<Value> {
        let snapshot = self.store.snapshot()?;
        let trace = reference::trace_id_of(search);
        let by_trace = trace
            .and_then(|trace| snapshot.traces(trace..=trace).pop_first())
            .map(|(_, sessions)| sessions)
            .unwrap_or_default();
        let mut sessions = snapshot.summaries();
        sessions.retain(|session| {
            by_trace.contains(&session.id)
                || (view::matches(session, search)
                    && (listing::is_notable(session) || !search.is_empty()))
        });
        let shown: Vec<_> = sessions
            .iter()
            .take(MAX_LISTED)
            .map(listing::summary_json)
            .collect();
        let trace = trace.filter(|_| by_trace.len() == 1);
        Ok(
            json!({"dir": self.store.dir().to_string_lossy(), "total": sessions.len(), "sessions": shown, "trace": trace, "problems": snapshot.problems()}),
        )
    }

    fn answer(
        &self,
        path: &str,
        query: &HashMap<String, String>,
    ) -> Result<(&'static str, Vec<u8>)> {
        let text = |name: &str| query.get(name).map_or("", |value| value.trim());
        let number = |name: &str| text(name).parse::<u32>().map(u64::from).context(name);
        let json = match path {
            "/" => return Ok(("text/html; charset=utf-8", page("null").into_bytes())),
            "/api/sessions" => self.sessions(text("search"))?.to_string(),
            "/api/session" => self
                .open(text("ref"), false)
                .map(|(session, trace)| view::outline(&session, trace))?,
            "/api/step" => view::detail(&self.open(text("ref"), true)?.0, number("step")?)
                .ok_or_else(|| Error::new("there is no such step"))?
                .to_string(),
            "/api/payload" => {
                let (session, _) = self.open(text("ref"), true)?;
                return Ok((
                    "application/octet-stream",
                    session
                        .payload_at(number("step")?, text("part") == "response")
                        .unwrap_or_default()
                        .into(),
                ));
            }
            "/api/diff" => {
                let (a, b) = (
                    self.open(text("a"), false)?.0,
                    self.open(text("b"), false)?.0,
                );
                view::side_by_side(&mcp_trace_reconstruct::diff(&a, &b, &[])?, [&a, &b]).to_string()
            }
            "/api/tools" => {
                let (now, span) = (
                    system::now(),
                    number("hours")?.clamp(1, 100_000) as i64 * 3600 * units::SECOND,
                );
                let (period, filter) = (
                    span / 60,
                    CallFilter {
                        times: now - span..=now,
                        ..CallFilter::default()
                    },
                );
                let stats = Stats::gather(&self.store.snapshot()?, &filter, Some(period));
                json!({"from": units::rfc3339((now - span) / period * period), "period_ms": period / 1000, "stats": stats}).to_string()
            }
            _ => bail!("there is no such page"),
        };
        Ok(("application/json", json.into_bytes()))
    }
}
