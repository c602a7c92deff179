//! What GitHub and Slack are asked to grant, and where they send their events.

use serde_json::{Value, json};

/// No right to workflows, so that GitHub itself refuses a fix that changes one.
const GITHUB_RIGHTS: [(&str, &str); 9] = [
    ("checks", "read"),
    ("contents", "write"),
    ("deployments", "read"),
    ("issues", "write"),
    ("members", "read"),
    ("merge_queues", "read"),
    ("metadata", "read"),
    ("pull_requests", "write"),
    ("statuses", "write"),
];
const GITHUB_EVENTS: [&str; 11] = [
    "check_run",
    "check_suite",
    "delete",
    "deployment_status",
    "issue_comment",
    "issues",
    "merge_group",
    "pull_request",
    "pull_request_review",
    "push",
    "status",
];

pub fn github_app(origin: &str) -> Value {
    json!({
        "name": "Nightroost",
        "url": origin,
        "public": false,
        "hook_attributes": { "url": format!("{origin}/hooks/github"), "active": true },
        "default_permissions": Value::from_iter(GITHUB_RIGHTS),
        "default_events": GITHUB_EVENTS,
    })
}

/// Opens GitHub's form with the same filled in. A manifest itself can only be posted.
pub fn github_form(origin: &str) -> String {
    let hook = format!("{origin}/hooks/github");
    let own = [
        ("name", "Nightroost"),
        ("url", origin),
        ("public", "false"),
        ("webhook_active", "true"),
        ("webhook_url", &hook),
    ];
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(own).extend_pairs(GITHUB_RIGHTS).extend_pairs(GITHUB_EVENTS.map(|event| ("events[]", event)));
    format!("https://github.com/settings/apps/new?{}", query.finish())
}

pub fn slack_app(origin: &str) -> Value {
    let hook = format!("{origin}/hooks/slack");
    json!({
        "display_information": { "name": "Nightroost" },
        "features": { "bot_user": { "display_name": "Nightroost" } },
        "oauth_config": { "scopes": { "bot": ["app_mentions:read", "channels:history", "chat:write", "groups:history"] } },
        "settings": {
            "event_subscriptions": { "request_url": hook, "bot_events": ["app_mention", "message.channels", "message.groups"] },
            "interactivity": { "is_enabled": true, "request_url": hook },
            "token_rotation_enabled": false,
        },
    })
}
