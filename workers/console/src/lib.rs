//! The console. Its pages are rendered from the commands' answers, and its buttons post to the API.

mod action;
mod brief;
mod case_file;
mod charts;
mod diff;
mod export;
mod frame;
mod pages;
mod parts;
pub mod sign_in;

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use roost_commands::{Call, Problem};

pub use case_file::case_file;
use frame::framed;

/// Nothing but our own script and style runs or loads, whatever a page is made to hold.
pub const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const STYLE: &str = include_str!("../assets/console.css");
const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css", STYLE),
    ("console.js", "text/javascript", include_str!("../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

type Asked = Extension<Call>;

/// Each request must carry its [`Call`].
pub fn pages() -> Router {
    macro_rules! page {
        ($page:path $(, $extractor:ident($given:ident))*) => {
            get(async |Extension(call): Asked $(, $extractor($given): $extractor<_>)*| framed(&call, $page(&call $(, $given)*).await).await)
        };
    }
    Router::new()
        .route("/", page!(pages::inbox::page, Query(wanted), Query(chosen)))
        .route("/items/{id}", page!(pages::item::page, Path(id)))
        .route("/items/{id}/diff", page!(pages::item::whole_diff, Path(id)))
        .route("/runs/{position}", page!(pages::item::transcript, Path(position)))
        .route("/queue", page!(pages::queue::page))
        .route("/requests", page!(pages::requests::page))
        .route("/ask", page!(pages::ask::page))
        .route("/outbox", page!(pages::outbox::page))
        .route("/papers", page!(pages::papers::page))
        .route("/agents", page!(pages::agents::page))
        .route("/lessons", page!(pages::lessons::page))
        .route("/ledger", page!(pages::ledger::page, Query(period), Query(runs)))
        .route("/health", page!(pages::health::page))
        .route("/people", page!(pages::people::page))
        .route("/items.csv", get(export::items))
        .route("/runs.csv", get(export::runs))
        .route("/pulse", get(pulse))
        .fallback(async |Extension(call): Asked| framed(&call, Err(Problem(404, "there is no such page".into()))).await)
}

/// The sign-in page needs these too, so they are open to all.
pub fn assets() -> Router {
    let asset = async |Path(name): Path<String>| {
        let (_, kind, content) = ASSETS.into_iter().find(|(known, ..)| *known == name).ok_or(StatusCode::NOT_FOUND)?;
        let headers =
            [(CONTENT_TYPE, format!("{kind}; charset=utf-8")), (CACHE_CONTROL, "max-age=31536000, immutable".into())];
        Ok::<_, StatusCode>((headers, content))
    };
    Router::new().route("/assets/{name}", get(asset))
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn asset(name: &str) -> String {
    static VERSION: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| digest(ASSETS));
    format!("/assets/{name}?{:x}", *VERSION)
}

/// Changes whenever a page might. A page asks for it, as an open stream would outlive its session and hold up a stop.
async fn pulse(Extension(call): Asked) -> impl IntoResponse {
    let now = futures::try_join!(call.log.head(), call.log.progress());
    now.map(|now| digest(now).to_string()).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
}
