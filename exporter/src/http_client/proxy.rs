//! Opens a client's connections: directly, or for `https` through the proxy in `HTTPS_PROXY`.
//!
//! Such a proxy only passes encrypted bytes on. `HTTP_PROXY` is not obeyed, since that one would read
//! payloads which were meant for someone else.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower_service::Service;

use super::describe;
use crate::system;

type Connected = Result<TokioIo<TcpStream>, Box<dyn Error + Send + Sync>>;

/// Gives the TLS connector around it a connection that leads to a URL's host.
#[derive(Clone)]
pub struct ProxyConnector {
    tcp: HttpConnector,
    proxies: Arc<Matcher>,
}

impl ProxyConnector {
    pub(super) fn from_env(tcp: HttpConnector) -> Self {
        #[allow(deprecated, reason = "its successor came only with hyper-util 0.1.23")]
        let proxies = Matcher::builder()
            .https(variable_in_either_case("HTTPS_PROXY"))
            .no(variable_in_either_case("NO_PROXY"))
            .build();
        Self {
            tcp,
            proxies: Arc::new(proxies),
        }
    }
}

fn variable_in_either_case(name: &str) -> String {
    let value = system::variable(name).or_else(|| system::variable(&name.to_ascii_lowercase()));
    value.unwrap_or_default().trim().to_owned()
}

impl Service<Uri> for ProxyConnector {
    type Response = TokioIo<TcpStream>;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = Pin<Box<dyn Future<Output = Connected> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.tcp.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let mut tcp = self.tcp.clone();
        match self.proxies.intercept(&target) {
            Some(proxy) => Box::pin(connect_through(proxy, tcp, target)),
            None => Box::pin(async move { Ok(tcp.call(target).await?) }),
        }
    }
}

async fn connect_through(proxy: Intercept, tcp: HttpConnector, target: Uri) -> Connected {
    // The user and the password have been taken out of it.
    let address = proxy.uri();
    if address.scheme_str() != Some("http") {
        return Err(
            format!("HTTPS_PROXY is {address}, and only an http:// proxy is supported").into(),
        );
    }

    let mut tunnel = Tunnel::new(address.clone(), tcp);
    if let Some(authorization) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(authorization.clone());
    }
    match tunnel.call(target).await {
        Ok(connection) => Ok(connection),
        Err(error) => {
            Err(format!("the proxy {address} of HTTPS_PROXY: {}", describe(&error)).into())
        }
    }
}
