//! The HTTP side of the viewer: who may ask, and the headers of an answer.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use mcp_trace_core::error::Error;
use serde_json::json;

use super::api::ViewerApi;
use super::content::Content;
use super::parameters::Parameters;
use crate::local;

struct ViewerServer {
    api: ViewerApi,
    /// Every request must bring it.
    token: String,
}

pub(super) fn router(api: ViewerApi, token: String) -> Router {
    let server = Arc::new(ViewerServer { api, token });
    Router::new().fallback(respond).with_state(server)
}

async fn respond(
    State(server): State<Arc<ViewerServer>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    Query(query): Query<Vec<(String, String)>>,
) -> Response {
    let parameters = Parameters::new(query);
    let token_in_query = Some(parameters.text("token"));
    if let Some(refusal) = local::refuse_without_token(&headers, token_in_query, &server.token) {
        // The page holds no recording, and it tells someone with an old link what to do.
        if refusal.status() == StatusCode::UNAUTHORIZED && uri.path() == "/" {
            return response(refusal.status(), Content::page());
        }
        return refusal;
    }
    if method != Method::GET && method != Method::HEAD {
        return (StatusCode::METHOD_NOT_ALLOWED, "the viewer only reads\n").into_response();
    }

    // Reading the store blocks, and can take long.
    let task = tokio::task::spawn_blocking(move || server.api.answer(uri.path(), &parameters));
    match task.await.map_err(Error::new).flatten() {
        Ok(content) => response(StatusCode::OK, content),
        Err(error) => {
            let content = Content {
                media_type: "application/json",
                body: json!({"error": error.to_string()}).to_string().into(),
            };
            response(StatusCode::NOT_FOUND, content)
        }
    }
}

fn response(status: StatusCode, content: Content) -> Response {
    // Recordings are private, and a payload must never be taken for a page.
    let headers = [
        (header::CONTENT_TYPE, content.media_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    (status, headers, content.body).into_response()
}
