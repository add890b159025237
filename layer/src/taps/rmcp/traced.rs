//! `traced`: the wrapper for rmcp's HTTP service, which takes only a `ServerHandler`.
#![allow(deprecated, reason = "a deprecated method must still reach the server")]

use std::borrow::Cow;
use std::sync::Arc;

use rmcp::model::*;
use rmcp::service::{MaybeSendFuture, NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};

use super::run_handler;
use crate::calls::LiveCall;
#[cfg(feature = "http")]
use crate::taps::http::OpenedCalls;
#[cfg(feature = "tools")]
use crate::tools;

/// Runs each of a server's handlers inside the call that `http_layer` recorded, so that its logs
/// and state go beneath that call. Use it in the factory that you give to rmcp's
/// `StreamableHttpService`, as the example of `http_layer` does.
pub fn traced<H: ServerHandler>(handler: H) -> Traced<H> {
    Traced {
        handler,
        #[cfg(feature = "tools")]
        has_tools: false,
    }
}

/// Adds the recording tools to an rmcp server. On HTTP this takes the place of [`traced`].
///
/// They are `start_session_recording`, `stop_session_recording`, `is_session_recording`,
/// `add_session_marker`, `get_session_events`, `get_command_history` and `session_to_routine`. The
/// server must have the tools capability.
///
/// ```no_run
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// mcp_trace::serve(mcp_trace::with_tools(Server), rmcp::transport::stdio()).await?;
/// # Ok(()) }
/// ```
#[cfg(feature = "tools")]
pub fn with_tools<H: ServerHandler>(handler: H) -> Traced<H> {
    Traced {
        handler,
        has_tools: true,
    }
}

/// What [`traced`] returns. It dereferences to your server.
#[derive(Clone, Debug)]
pub struct Traced<H> {
    handler: H,
    #[cfg(feature = "tools")]
    has_tools: bool,
}

impl<H> std::ops::Deref for Traced<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.handler
    }
}

/// The call that the HTTP tap put with the request. Looking it up by its id alone would go wrong,
/// since ids may repeat.
#[cfg(feature = "http")]
fn call_of(context: &RequestContext<RoleServer>) -> Option<Arc<LiveCall>> {
    let http_request = context.extensions.get::<http::request::Parts>()?;
    let calls = http_request.extensions.get::<OpenedCalls>()?;
    calls.find(|| context.id.clone().into_json_value().to_string())
}

#[cfg(not(feature = "http"))]
fn call_of(_context: &RequestContext<RoleServer>) -> Option<Arc<LiveCall>> {
    None
}

/// Writes methods that pass a request on to the server, inside its call.
macro_rules! forward_requests {
    ($($method:ident($($request:ident: $type:ty)?) -> $result:ty;)+) => {$(
        fn $method(
            &self,
            $($request: $type,)?
            context: RequestContext<RoleServer>,
        ) -> impl Future<Output = Result<$result, ErrorData>> + MaybeSendFuture + '_ {
            run_handler(call_of(&context), move || self.handler.$method($($request,)? context))
        }
    )+};
}

/// Writes methods that pass a notification on to the server.
macro_rules! forward_notifications {
    ($($method:ident($($notification:ident: $type:ty)?);)+) => {$(
        fn $method(
            &self,
            $($notification: $type,)?
            context: NotificationContext<RoleServer>,
        ) -> impl Future<Output = ()> + MaybeSendFuture + '_ {
            self.handler.$method($($notification,)? context)
        }
    )+};
}

// Every method has a default, so one that is missing here would silently change the server.
#[warn(clippy::missing_trait_methods)]
impl<H: ServerHandler> ServerHandler for Traced<H> {
    forward_requests! {
        ping() -> ();
        initialize(request: InitializeRequestParams) -> InitializeResult;
        discover() -> DiscoverResult;
        complete(request: CompleteRequestParams) -> CompleteResult;
        set_level(request: SetLevelRequestParams) -> ();
        get_prompt(request: GetPromptRequestParams) -> GetPromptResponse;
        list_prompts(request: Option<PaginatedRequestParams>) -> ListPromptsResult;
        list_resources(request: Option<PaginatedRequestParams>) -> ListResourcesResult;
        list_resource_templates(request: Option<PaginatedRequestParams>) -> ListResourceTemplatesResult;
        read_resource(request: ReadResourceRequestParams) -> ReadResourceResponse;
        read_resource_directory(request: ReadResourceDirectoryRequestParams) -> ReadResourceDirectoryResult;
        subscribe(request: SubscribeRequestParams) -> ();
        unsubscribe(request: UnsubscribeRequestParams) -> ();
        on_custom_request(request: CustomRequest) -> CustomResult;
        get_task(request: GetTaskParams) -> GetTaskResult;
        update_task(request: UpdateTaskParams) -> ();
        cancel_task(request: CancelTaskParams) -> ();
        list_skills(request: Option<PaginatedRequestParams>) -> ListSkillsResult;
        get_skill(request: GetSkillRequestParams) -> GetSkillResult;
    }

    forward_notifications! {
        on_cancelled(notification: CancelledNotificationParam);
        on_progress(notification: ProgressNotificationParam);
        on_initialized();
        on_roots_list_changed();
        on_custom_notification(notification: CustomNotification);
    }

    fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> impl Future<Output = Result<CallToolResponse, ErrorData>> + MaybeSendFuture + '_ {
        run_handler(call_of(&context), move || async move {
            #[cfg(feature = "tools")]
            if self.has_tools && tools::definition(&request.name).is_some() {
                return Ok(tools::call(request).await.into());
            }
            self.handler.call_tool(request, context).await
        })
    }

    fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> impl Future<Output = Result<ListToolsResult, ErrorData>> + MaybeSendFuture + '_ {
        run_handler(call_of(&context), move || async move {
            let page = self.handler.list_tools(request, context).await?;
            #[cfg(feature = "tools")]
            if self.has_tools {
                return Ok(tools::add_to_page(page));
            }
            Ok(page)
        })
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        #[cfg(feature = "tools")]
        if self.has_tools
            && let Some(tool) = tools::definition(name)
        {
            return Some(tool.clone());
        }
        self.handler.get_tool(name)
    }

    fn listen(
        &self,
        context: SubscriptionContext,
    ) -> impl Future<Output = Result<(), ErrorData>> + MaybeSendFuture + '_ {
        run_handler(call_of(context.request_context()), move || {
            self.handler.listen(context)
        })
    }

    fn negotiate_initialize(
        &self,
        request: &InitializeRequestParams,
    ) -> Result<InitializeResult, ErrorData> {
        self.handler.negotiate_initialize(request)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        self.handler.supported_protocol_versions()
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        self.handler.accepted_subscription_filter(requested)
    }

    fn get_info(&self) -> ServerConfig {
        self.handler.get_info()
    }
}
