//! The changelog and the journal, as far as people have published them. These need no sign-in.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use roost_changelog::Format;
use roost_events::paper::Genre;

use crate::{Problem, Shared, Web};

pub fn routes() -> Router<Arc<Web>> {
    [Genre::Changelog, Genre::Journal].into_iter().fold(Router::new(), |router, genre| {
        router.route(&format!("/{genre}/{{name}}"), get(move |web, name| serve(web, genre, name)))
    })
}

async fn serve(State(web): Shared, genre: Genre, Path(name): Path<String>) -> Result<impl IntoResponse, Problem> {
    let ending = name.rsplit_once('.').and_then(|(project, ending)| Some((project, ending.parse().ok()?)));
    let (project, format) = ending.unwrap_or((&name, Format::Html));
    let is_known = web.instance.config.projects.contains_key(project);
    let sections = if is_known { web.instance.editions(genre, project).await? } else { Vec::new() };
    // The same answer for a project that does not exist, whose name a stranger need not learn.
    if sections.is_empty() {
        return Err(Problem::new(StatusCode::NOT_FOUND, "nothing has been published there"));
    }
    let headers = [
        (CONTENT_TYPE, format.media_type()),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'"),
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (CACHE_CONTROL, "max-age=60"),
    ];
    Ok((headers, format.write(&format!("The {genre} of {project}"), &sections)))
}
