//! What the command's HTTP servers share: listening, stopping, and keeping other users and web pages out.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use mcp_trace_core::error::{Context, Result};

/// Listens on `HOST:PORT`, or with just a port on loopback.
pub(crate) fn listen(address: &str) -> Result<TcpListener> {
    let bound = match address.trim_start_matches(':').parse() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => address
            .to_socket_addrs()
            .and_then(|addresses| TcpListener::bind(&addresses.collect::<Vec<_>>()[..])),
    };
    bound.context(format_args!("cannot listen on {address}"))
}

pub(crate) fn address_of(listener: &TcpListener) -> Result<SocketAddr> {
    listener.local_addr().context("cannot tell the port")
}

pub(crate) fn new_token() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).context("cannot make a token")?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Whether `HOST[:PORT]` names this machine. A page that has rebound its own name to 127.0.0.1 still sends that name.
pub(crate) fn is_loopback(authority: &str) -> bool {
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host);
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

pub(crate) fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// The refusal for a request that came by another name or from another site's page.
pub(crate) fn refuse_foreign(headers: &HeaderMap) -> Option<Response> {
    let host = header_text(headers, header::HOST).unwrap_or_default();
    let is_own = is_loopback(host)
        && header_text(headers, header::ORIGIN)
            .is_none_or(|origin| origin.strip_prefix("http://") == Some(host));
    (!is_own).then(|| {
        (
            StatusCode::FORBIDDEN,
            "only requests to localhost, and from no other origin, are served\n",
        )
            .into_response()
    })
}

/// The refusal for a request without the token, which is `Authorization: Bearer …` or else `in_query`.
pub(crate) fn refuse_without_token(
    headers: &HeaderMap,
    in_query: Option<&str>,
    token: &str,
) -> Option<Response> {
    let given = header_text(headers, header::AUTHORIZATION)
        .and_then(|value| value.strip_prefix("Bearer "))
        .or(in_query)
        .unwrap_or_default();
    // Every byte is looked at, so the time taken says nothing.
    let is_right = given.len() == token.len()
        && given
            .bytes()
            .zip(token.bytes())
            .fold(0, |differs, (a, b)| differs | (a ^ b))
            == 0;
    let refusal = || {
        (
            StatusCode::UNAUTHORIZED,
            "this needs the token that mcp-trace printed\n",
        )
            .into_response()
    };
    refuse_foreign(headers).or((!is_right).then(refusal))
}

pub(crate) async fn interrupted() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        return tokio::select! { _ = terminate.recv() => (), _ = tokio::signal::ctrl_c() => () };
    }
    let _ = tokio::signal::ctrl_c().await;
}

/// Serves until `stop` is ready. Open streams are not waited for.
pub(crate) fn serve(
    listener: TcpListener,
    app: Router,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start a runtime")?;
    let served = runtime.block_on(async {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?
            .tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = axum::serve(
            listener,
            app.into_make_service_with_connect_info::<SocketAddr>(),
        );
        tokio::select! { result = server.into_future() => result, () = stop => Ok(()) }
    });
    runtime.shutdown_background();
    served.context("cannot serve")
}
