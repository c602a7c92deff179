//! Who a request is from: a token's holder, or a session's.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::http::header::{COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use roost_commands::Caller;
use roost_commands::credentials::{Kind, SESSION_DAYS};
use roost_console::sign_in;
use subtle::ConstantTimeEq;

use crate::{Problem, Shared, Web, header_text};

const SESSION: &str = "roost_session";

#[derive(serde::Deserialize)]
pub struct Onward {
    #[serde(default)]
    pub next: String,
}

pub fn routes() -> Router<Arc<Web>> {
    Router::new().route("/sign-in/{link}", get(use_link).post(use_link))
}

impl Web {
    fn is_https(&self) -> bool {
        self.instance.config.console.url.as_ref().is_some_and(|url| url.scheme() == "https")
    }

    /// With the prefix, no other host of the domain can set it.
    fn cookie_name(&self, name: &str) -> String {
        format!("{}{name}", if self.is_https() { "__Host-" } else { "" })
    }

    pub(crate) fn set_cookie(
        &self,
        name: &str,
        value: String,
        lasts: Duration,
    ) -> [(axum::http::HeaderName, String); 1] {
        let cookie = Cookie::build((self.cookie_name(name), value)).path("/").max_age(lasts);
        [(SET_COOKIE, cookie.http_only(true).same_site(SameSite::Lax).secure(self.is_https()).to_string())]
    }

    pub(crate) fn cookie(&self, headers: &HeaderMap, name: &str) -> Option<String> {
        let lines =
            headers.get_all(COOKIE).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned());
        let found =
            lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == self.cookie_name(name));
        found.map(|cookie| cookie.value().into())
    }

    pub(crate) fn welcome(&self, session: String, next: &str) -> Response {
        // A browser reads `//host` and `/\host` as another site.
        let is_ours = next.starts_with('/')
            && !next.starts_with("//")
            && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        (
            self.set_cookie(SESSION, session, Duration::days(SESSION_DAYS)),
            Redirect::to(if is_ours { next } else { "/" }),
        )
            .into_response()
    }

    pub(crate) fn turn_away(&self, trouble: Option<&str>, next: &str) -> Response {
        let next = form_urlencoded::byte_serialize(next.as_bytes()).collect::<String>();
        let provider = self.instance.config.console.oidc.as_ref().map(|_| format!("/oidc?next={next}"));
        (StatusCode::UNAUTHORIZED, sign_in::page(trouble, provider.as_deref())).into_response()
    }

    /// Another site can make a browser send its cookie, but cannot make it say that the request is from our own page.
    fn is_from_own_page(&self, headers: &HeaderMap) -> bool {
        let (origin, host) = (header_text(headers, "origin"), header_text(headers, "host"));
        match header_text(headers, "sec-fetch-site") {
            "" => {
                !origin.is_empty()
                    && (origin.split_once("://").is_some_and(|(_, named)| named == host)
                        || origin == self.instance.config.console.link(""))
            }
            site => site == "same-origin",
        }
    }

    async fn caller(&self, method: &Method, headers: &HeaderMap) -> Result<Option<Caller>, Problem> {
        if let Some(token) = header_text(headers, "authorization").strip_prefix("Bearer ") {
            return match bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) {
                true => Ok(Some(Caller::owner())),
                false => Ok(self.instance.holder_of(Kind::Token, token).await?),
            };
        }
        let Some(session) = self.cookie(headers, SESSION) else { return Ok(None) };
        if !method.is_safe() && !self.is_from_own_page(headers) {
            return Err(Problem::new(StatusCode::FORBIDDEN, "the request does not come from the console's own page"));
        }
        Ok(self.instance.holder_of(Kind::Session, &session).await?)
    }
}

pub async fn admit_program(State(web): Shared, mut request: Request, next: Next) -> Result<Response, Problem> {
    let Some(caller) = web.caller(request.method(), request.headers()).await? else {
        let problem = Problem::new(
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong: set ROOST_TOKEN to the instance's, or sign in",
        );
        return Ok(([(WWW_AUTHENTICATE, "Bearer")], problem).into_response());
    };
    request.extensions_mut().insert(web.instance.called_by(caller));
    Ok(next.run(request).await)
}

/// A page shows what many commands read, so it is for no agent, which may have been denied some.
pub async fn admit_person(State(web): Shared, mut request: Request, next: Next) -> Result<Response, Problem> {
    let Some(caller) = web.caller(request.method(), request.headers()).await?.filter(|caller| caller.grants.is_none())
    else {
        return Ok(web.turn_away(None, request.uri().path_and_query().map_or("/", |path| path.as_str())));
    };
    request.extensions_mut().insert(web.instance.called_by(caller));
    Ok(next.run(request).await)
}

async fn use_link(
    State(web): Shared,
    Path(link): Path<String>,
    Query(Onward { next }): Query<Onward>,
    method: Method,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let is_opened_by_hand = header_text(&headers, "sec-fetch-site") == "none" && !headers.contains_key("sec-purpose");
    let is_meant = if method == Method::POST {
        web.is_from_own_page(&headers)
    } else {
        method == Method::GET && is_opened_by_hand
    };
    let session = match web.instance.holder_of(Kind::Link, &link).await? {
        Some(_) if !is_meant => return Ok(sign_in::confirmation().into_response()),
        _ => web.instance.redeem(&link).await?,
    };
    Ok(session.map_or_else(
        || web.turn_away(Some("that link has been used, or is too old"), &next),
        |session| web.welcome(session, &next),
    ))
}
