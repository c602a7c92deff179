//! A route for each command. Its input is the route's parameters, with the query or the JSON body.

use axum::body::Body;
use axum::extract::{Path, RawPathParams, RawQuery};
use axum::http::StatusCode;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Extension, Json, Router};
use roost_commands::{COMMANDS, Call, Command, Effect, Input, Output, invalid};
use serde_json::{Map, Value};

use crate::{Problem, openapi, read_body};

const MAX_BYTES: usize = 1 << 20;
/// The largest file, in base64.
const MAX_REPORT_BYTES: usize = roost_intake::file::MAX_BYTES * 3 / 2;

pub fn routes() -> Router {
    let add = |router: Router, command: &'static Command| {
        let read = async move |Extension(call), parameters: RawPathParams, RawQuery(query)| {
            let query = form_urlencoded::Serializer::new(query.unwrap_or_default()).extend_pairs(&parameters).finish();
            answer(command, &call, Input::Query(query)).await
        };
        let write = async move |Extension(call), parameters: RawPathParams, body| {
            let mut fields =
                fields_of(body, if command.name == "report" { MAX_REPORT_BYTES } else { MAX_BYTES }).await?;
            fields.extend(parameters.iter().map(|(name, value)| (name.into(), value.into())));
            answer(command, &call, Input::Json(fields.into())).await
        };
        router.route(command.path, if command.effect == Effect::Read { get(read) } else { post(write) })
    };
    COMMANDS
        .iter()
        .fold(Router::new(), add)
        .route("/tools/{name}", post(tool))
        .route("/openapi.json", get(async || Json(openapi::document())))
        .route("/{*unknown}", any(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route")))
}

async fn fields_of(body: Body, limit: usize) -> Result<Map<String, Value>, Problem> {
    let bytes = read_body(body, limit).await?;
    let fields = if bytes.is_empty() { None } else { serde_json::from_slice(&bytes).map_err(invalid)? };
    Ok(fields.unwrap_or_default())
}

async fn answer(command: &Command, call: &Call, input: Input) -> Result<Response, Problem> {
    Ok(match command.run(call, input).await? {
        Output::Json(value) => Json(value).into_response(),
        Output::Proposed(value) => (StatusCode::ACCEPTED, Json(value)).into_response(),
        // It may be a mail's HTML, which must never be shown as a page of ours.
        Output::Bytes(bytes) => ([(CONTENT_DISPOSITION, "attachment")], bytes).into_response(),
    })
}

/// For `roost mcp`, which passes an agent's calls on.
async fn tool(Extension(call): Extension<Call>, Path(name): Path<String>, body: Body) -> Result<Json<Value>, Problem> {
    Ok(Json(call.as_tool(&name, fields_of(body, MAX_BYTES).await?.into()).await?))
}
