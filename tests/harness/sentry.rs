//! Sentry's REST API, as its documentation describes it. Pages are two long.

use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{Request, Service, World, answer};

pub const SENTRY_TOKEN: &str = "made-up-sentry-token";

#[derive(Default)]
pub struct SentryState {
    /// Each with its latest event.
    pub issues: Vec<(Value, Value)>,
    pub releases: Vec<Value>,
    pub errors_in_six_hours: u64,
    /// Every request gets this status.
    pub outage: Option<u16>,
}

pub type Sentry = Service<SentryState>;

impl Sentry {
    /// Returns it with its table for the configuration.
    pub async fn for_world(world: &mut World) -> (Self, String) {
        let sentry = Self::start(SentryState::default(), serve).await;
        world.set("ROOST_SENTRY_TOKEN", SENTRY_TOKEN);
        let config = format!("\n[sentry]\nurl = '{}'\norganization = 'shop-org'\n", sentry.url);
        (sentry, config)
    }

    /// Takes an event as a hook spells it. Returns its issue.
    pub fn ingest(&self, event: &Value, first_seen: DateTime<Utc>) -> Value {
        let (mut state, id) = (self.state(), &event["issue_id"]);
        let earlier = state.issues.iter().position(|(issue, _)| issue["id"] == *id).map(|at| state.issues.remove(at).0);
        let count = earlier.as_ref().map_or(0, |issue| issue["count"].as_str().unwrap().parse().unwrap()) + 1_u64;
        let issue = json!({
            "id": id, "shortId": format!("SHOP-{}", id.as_str().unwrap()), "title": event["title"], "level": event["level"],
            "status": "unresolved", "substatus": if earlier.is_some_and(|issue| issue["status"] == "resolved") { "regressed" } else { "new" },
            "count": count.to_string(), "firstSeen": first_seen, "lastSeen": Utc::now(), "project": { "id": "42", "slug": "shop" },
        });
        let exceptions = event["exception"].to_string().replace("in_app", "inApp").replace("lineno", "lineNo");
        let latest = json!({
            "eventID": event["event_id"], "groupID": id, "title": event["title"], "dateCreated": Utc::now(),
            "release": event["release"].as_str().map(|version| json!({ "version": version })),
            "tags": [{ "key": "level", "value": event["level"] }, { "key": "environment", "value": event["environment"] }],
            "entries": [{ "type": "exception", "data": exceptions.parse::<Value>().unwrap() }],
        });
        state.issues.push((issue.clone(), latest));
        issue
    }
}

fn serve(state: &mut SentryState, request: Request) -> Response {
    if let Some(status) = state.outage {
        return answer(status, json!({ "detail": "Outage" }));
    }
    if request.header("authorization") != format!("Bearer {SENTRY_TOKEN}") {
        return answer(401, json!({ "detail": "Invalid token" }));
    }
    let path = request.path.strip_prefix("/api/0/organizations/shop-org/").and_then(|path| path.strip_suffix('/'));
    let path: Vec<_> = path.unwrap_or_default().split('/').collect();
    let found = state.issues.iter().position(|(issue, _)| path.get(1).is_some_and(|id| issue["id"] == *id));
    match (request.method.as_str(), &path[..], found) {
        ("GET", ["projects"], _) => page(&request, vec![json!({ "id": "42", "slug": "shop" })]),
        ("GET", ["releases"], _) => page(&request, state.releases.clone()),
        ("GET", ["issues"], _) => {
            let start = request.parameter("start").map(|start| start.parse::<DateTime<Utc>>().unwrap());
            let is_listed = |issue: &Value| {
                issue["status"] == "unresolved" && issue["lastSeen"].as_str().unwrap().parse().ok() >= start
            };
            let mut issues: Vec<_> = state.issues.iter().map(|(issue, _)| issue.clone()).filter(is_listed).collect();
            issues.sort_by_key(|issue| -issue["count"].as_str().unwrap().parse::<i64>().unwrap());
            for issue in issues.iter_mut().filter(|_| start.is_some()) {
                // Only its latest event is taken to be in the period.
                issue["lifetime"] = json!({ "count": std::mem::replace(&mut issue["count"], json!("1")), "firstSeen": issue["firstSeen"] });
            }
            page(&request, issues)
        }
        ("GET", ["issues", _, "events", "latest"], Some(at)) => {
            let event = &state.issues[at].1;
            let wanted =
                Vec::from_iter(request.query.iter().filter(|(name, _)| name == "environment").map(|(_, value)| value));
            let is_in = |event: &Value, name: &&String| event["tags"][1]["value"] == **name;
            let all_exist = wanted.iter().all(|name| state.issues.iter().any(|(_, event)| is_in(event, name)));
            match wanted.is_empty() || all_exist && wanted.iter().any(|name| is_in(event, name)) {
                true => answer(200, event.clone()),
                false => answer(404, json!({ "detail": "No matching event found" })),
            }
        }
        ("GET", ["issues", _], Some(at)) => answer(200, state.issues[at].0.clone()),
        ("PUT", ["issues", _], Some(at)) => {
            state.issues[at].0["status"] = request.json()["status"].clone();
            answer(200, state.issues[at].0.clone())
        }
        ("GET", ["stats_v2"], _)
            if request.parameter("field") == Some("sum(quantity)") && request.parameter("groupBy").is_some() =>
        {
            let group = |outcome, count| json!({ "by": { "outcome": outcome }, "totals": { "sum(quantity)": count } });
            let errors = state.errors_in_six_hours;
            answer(
                200,
                json!({ "groups": [group("accepted", errors / 2), group("rate_limited", errors - errors / 2), group("filtered", 999)] }),
            )
        }
        _ => answer(404, json!({ "detail": "The requested resource does not exist" })),
    }
}

/// There is always a next link, to a host that must not be called.
fn page(request: &Request, all: Vec<Value>) -> Response {
    let from: usize = request.parameter("cursor").map_or(0, |cursor| cursor.parse().unwrap());
    let mut next = reqwest::Url::parse("http://sentry.invalid/api/0/").unwrap();
    next.query_pairs_mut()
        .extend_pairs(request.query.iter().filter(|(name, _)| name != "cursor"))
        .append_pair("cursor", &(from + 2).to_string());
    let link = format!("<{next}>; rel=\"next\"; results=\"{}\"; cursor=\"{}\"", from + 2 < all.len(), from + 2);
    ([("link", link)], axum::Json(all.into_iter().skip(from).take(2).collect::<Vec<_>>())).into_response()
}
