//! The tap for rust-mcp-sdk, which opens its streams itself. Only the macro is public API.
//!
//! The SDK shows an observer every message but its responses. So requests and responses are recorded
//! around the handler, and the rest by an observer.

use std::pin::Pin;

use serde::Serialize;

use crate::call::Call;
use crate::calls::HistoryAccess;
use crate::start;
use crate::taps::connection::Connection;

/// Records a stdio server on rust-mcp-sdk 1, with its logs and state beneath their calls. Put it
/// around the server's options:
///
/// ```ignore
/// let server = server_runtime::create_server(mcp_trace::rust_mcp_sdk!(McpServerOptions {
///     server_details,
///     transport: StdioTransport::new(Default::default())?,
///     handler: Server.to_mcp_server_handler(),
///     task_store: None,
///     client_task_store: None,
///     message_observer: None,
/// }));
/// server.start().await
/// ```
///
/// It is a macro so that it takes the SDK's types from your own copy. It sees messages as the SDK has
/// parsed them.
#[macro_export]
macro_rules! rust_mcp_sdk {
    ($options:expr) => {{
        let mut options = $options;
        {
            use ::rust_mcp_sdk::error::SdkResult;
            use ::rust_mcp_sdk::schema::{
                ClientJsonrpcNotification, ClientJsonrpcRequest, ClientMessage, ResultFromServer,
                RpcError, ServerMessage,
            };
            use ::rust_mcp_sdk::{McpObserver, McpServer, McpServerHandler};
            use ::std::result::Result;
            use ::std::sync::Arc;
            use $crate::rust_mcp_sdk::{Handling, Tap};

            struct Tapped {
                tap: Tap,
                handler: Arc<dyn McpServerHandler>,
                observer: Option<Arc<dyn McpObserver<ClientMessage, ServerMessage>>>,
            }

            impl McpObserver<ClientMessage, ServerMessage> for Tapped {
                fn on_receive(&self, message: &ClientMessage) {
                    if !matches!(message, ClientMessage::Request(_)) {
                        self.tap.received(message);
                    }
                    if let Some(observer) = &self.observer {
                        observer.on_receive(message);
                    }
                }

                fn on_send(&self, message: &ServerMessage) {
                    self.tap.sent(message);
                    if let Some(observer) = &self.observer {
                        observer.on_send(message);
                    }
                }
            }

            // These are the signatures that `async_trait` gives the trait's methods.
            impl McpServerHandler for Tapped {
                fn handle_request<'s: 'f, 'f>(
                    &'s self,
                    request: ClientJsonrpcRequest,
                    runtime: Arc<dyn McpServer>,
                ) -> Handling<'f, Result<ResultFromServer, RpcError>> {
                    let id = request.request_id().clone();
                    let call = self.tap.received(&request);
                    let handling = self.handler.handle_request(request, runtime.clone());
                    // Until the handshake is done, the SDK only logs an error.
                    let sends_errors = move || runtime.is_initialized();
                    self.tap.answer(id, call, handling, sends_errors)
                }

                fn handle_error<'s: 'f, 'e: 'f, 'f>(
                    &'s self,
                    error: &'e RpcError,
                    runtime: Arc<dyn McpServer>,
                ) -> Handling<'f, SdkResult<()>> {
                    self.handler.handle_error(error, runtime)
                }

                fn handle_notification<'s: 'f, 'f>(
                    &'s self,
                    notification: ClientJsonrpcNotification,
                    runtime: Arc<dyn McpServer>,
                ) -> Handling<'f, SdkResult<()>> {
                    self.handler.handle_notification(notification, runtime)
                }
            }

            let tapped = Arc::new(Tapped {
                tap: Tap::start(),
                handler: options.handler,
                observer: options.message_observer,
            });
            options.handler = tapped.clone();
            options.message_observer = Some(tapped);
        }
        options
    }};
}

pub type Handling<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// What the macro's code records with.
#[derive(Debug)]
pub struct Tap {
    connection: Connection,
}

impl Tap {
    pub fn start() -> Self {
        let recorder = start::installed_or_from_env();
        let connection = Connection::open(recorder, HistoryAccess::Service);
        Self { connection }
    }

    pub fn received(&self, message: &impl Serialize) -> Call {
        // A proxy and its server agree on a call by counting requests, but this SDK may start their
        // handlers in any order.
        if self.connection.is_behind_proxy() {
            return Call::OUTSIDE;
        }
        let call = self.connection.inbound_message(message);
        call.unwrap_or(Call::OUTSIDE)
    }

    pub fn sent(&self, message: &impl Serialize) {
        self.connection.outbound_message(message);
    }

    /// Runs a handler inside its call, and records the response that the SDK will make of it.
    pub fn answer<'a, T: Serialize + 'a, E: Serialize + 'a>(
        &'a self,
        id: impl Serialize + Send + 'a,
        call: Call,
        handling: Handling<'a, Result<T, E>>,
        sends_errors: impl FnOnce() -> bool + Send + 'a,
    ) -> Handling<'a, Result<T, E>> {
        if call.live().is_none() {
            return handling;
        }
        Box::pin(async move {
            let outcome = call.scope(handling).await;
            if outcome.is_err() && !sends_errors() {
                return outcome;
            }
            self.sent(&Response {
                jsonrpc: "2.0",
                id,
                result: outcome.as_ref().ok(),
                error: outcome.as_ref().err(),
            });
            outcome
        })
    }
}

#[derive(Serialize)]
struct Response<I, T, E> {
    jsonrpc: &'static str,
    id: I,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<E>,
}
