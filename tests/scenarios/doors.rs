//! Who may do what, by every way in.

use std::collections::BTreeSet;

use roost_blobs::Store;
use roost_events::Stream;
use roost_events::people::{CredentialIssued, ProposalMade};
use roost_log::{Commit, Log, Verdict};
use serde_json::{Value, json};

use crate::harness::*;

const ROLES: [&str; 3] = ["viewer", "operator", "founder"];
/// The least role, the most that an agent can be granted, and the commands. It is written apart from the product's table.
const RIGHTS: [(&str, &str, &str); 7] = [
    (
        "viewer",
        "read",
        "list_items search show_item diff gate list_letters status ledger list_runs list_questions list_proposals read_log read_body \
         read_attachment show_import me list_people list_tokens list_agents list_papers show_paper list_lessons state_at check backtest",
    ),
    ("operator", "auto", "report ask merge split reopen reopen_incident assign pause trigger retry reread correct"),
    (
        "operator",
        "propose",
        "approve decline request send veto edit unsuppress resume deployed import set_rung release discard take_on teach drop_lesson",
    ),
    ("founder", "propose", "override_gate replay"),
    ("operator", "deny", "settle accept"),
    ("founder", "deny", "invite remove"),
    ("viewer", "deny", "new_link new_token revoke sign_out"),
];

async fn parked(world: &World, issue: u32) -> String {
    world.model.script(member_says("architect", json!({ "isolated": false })));
    let item = world.alert(issue).await;
    world.until_state(&item, "needs_human").await;
    item
}

async fn rpc(world: &World, token: &str, method: &str, params: Value) -> reqwest::Response {
    let request = world.http.post(format!("{}/mcp", world.url)).header("Accept", "application/json, text/event-stream");
    request
        .bearer_auth(token)
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
        .send()
        .await
        .unwrap()
}

#[tokio::test]
async fn every_route_and_tool_admits_each_role_as_the_table_says() {
    let people: String = ROLES.iter().map(|role| format!("[people.{role}]\nrole = '{role}'\n")).collect();
    let world = World::new(&people).await.started().await;
    let rights =
        || RIGHTS.iter().flat_map(|(role, most, names)| names.split_whitespace().map(move |name| (name, *role, *most)));
    let document = world.api("openapi.json").await.unwrap();
    let mut routes = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        let path = ["{id}", "{name}", "{position}", "{number}"]
            .iter()
            .fold(path[5..].to_owned(), |path, hole| path.replace(hole, "999999"));
        for (method, operation) in operations.as_object().unwrap() {
            routes.push((
                operation["operationId"].as_str().unwrap(),
                path.clone(),
                if method == "get" { Value::Null } else { json!({}) },
            ));
        }
    }
    assert_eq!(BTreeSet::from_iter(routes.iter().map(|route| route.0)), rights().map(|(name, ..)| name).collect());

    for (_, path, body) in
        routes.iter().cloned().chain([("", "openapi.json".into(), Value::Null), ("", "tools/me".into(), json!({}))])
    {
        assert_eq!(world.call("roost_guessed", &path, body).await.0, 401, "{path}");
    }
    assert_eq!(rpc(&world, "", "tools/list", json!({})).await.status(), 401);
    for (rank, role) in ROLES.into_iter().enumerate() {
        let token = world.token_of(role).await;
        let agent = world.agent_of(&token, json!({})).await;
        let listed: Value = rpc(&world, &token, "tools/list", json!({})).await.json().await.unwrap();
        let listed: Vec<_> =
            listed["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect();
        for (name, least, most) in rights() {
            let (_, path, body) = routes.iter().find(|route| route.0 == name).unwrap();
            let (has_role, case) = (ROLES[..=rank].contains(&least), format!("{role} {name}"));
            let is_tool = has_role && most != "deny";
            let called: Value = rpc(&world, &token, "tools/call", json!({ "name": name })).await.json().await.unwrap();
            let said = called["result"]["content"][0]["text"].as_str().unwrap();
            assert_eq!(
                (listed.contains(&name.into()), said.contains("needs the role") || said.contains("may not use")),
                (is_tool, !is_tool),
                "{case}"
            );
            assert!(
                most == "read" || called["result"]["isError"] == true || said.contains("Not done yet"),
                "{case}: {said}"
            );
            let (as_agent, _) = world.call(&agent, path, body.clone()).await;
            assert_eq!((as_agent == 403, as_agent == 200 && most != "read"), (!is_tool, false), "{case}");
            let granted = world.call(&token, "tokens", json!({ "label": "x", "grants": { name: "auto" } })).await.0;
            assert_eq!(granted, if ["read", "auto"].contains(&most) { 200 } else { 422 }, "{case}");
            let (status, answer) = world.call(&token, path, body.clone()).await;
            assert!((status == 403) != has_role && status != 401 && status < 500, "{case}: {status} {answer}");
        }
        // The last of them was to sign out.
        assert_eq!(world.call(&token, "me", Value::Null).await.0, 401);
    }

    let operator = world.token_of("operator").await;
    let order = json!({ "repository": "/", "commit": "HEAD", "allow_unproven": false, "agent_command": "true" });
    for (token, path, body) in [
        (&operator, "resume", json!({ "switch": "merging" })),
        (&operator, "reports", json!({ "text": "x", "order": order })),
        (&operator, "links", json!({ "person": "founder" })),
        (&world.token_of("founder").await, "links", json!({ "person": "owner" })),
    ] {
        assert_eq!(world.call(token, path, body).await.0, 403, "{path}");
    }
    let replay = world
        .api("proposals")
        .await
        .unwrap()
        .as_array()
        .unwrap()
        .iter()
        .find(|made| made["command"] == "replay")
        .unwrap()["id"]
        .clone();
    assert_eq!(world.call(&operator, "proposals", json!({ "proposal": replay, "allow": true })).await.0, 403);
    let agent = world.agent_of(&operator, json!({})).await;
    for (token, status) in [("", 401), (&agent, 401), (&operator, 200)] {
        for page in
            ["", "queue", "requests", "ask", "outbox", "ledger", "health", "people", "pulse", "items.csv", "runs.csv"]
        {
            assert_eq!(
                world.http.get(format!("{}/{page}", world.url)).bearer_auth(token).send().await.unwrap().status(),
                status,
                "{page}"
            );
        }
    }
    world.finish().await;
}

#[tokio::test]
async fn a_session_is_safe_from_other_sites_and_ends_with_its_person() {
    let world = World::new("[console]\nurl = 'https://roost.shop.test'").await.with_hooks().started().await;
    let link = world.json(&["invite", "Grace Ö", "--email=grace@shop.test"]).await.value()["link"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(world.roost(&["invite", "grace ö"]).await.code, 1);
    let previewed = world.http.get(link.replace("https://roost.shop.test", &world.url)).send().await.unwrap();
    assert!(!previewed.headers().contains_key("set-cookie"));
    let (first, second) = tokio::join!(world.use_link(&link), world.use_link(&link));
    let cookie = first.xor(second).unwrap();
    ["__Host-", "HttpOnly", "SameSite=Lax", "Secure"].iter().for_each(|part| assert_has(&cookie, part));
    let session = cookie.split(';').next().unwrap();

    let pause =
        || world.http.post(format!("{}/api/pause", world.url)).header("Cookie", session).body(r#"{"switch": "work"}"#);
    for (request, status) in [
        (pause(), 403),
        (pause().header("Sec-Fetch-Site", "same-site").header("Origin", &world.url), 403),
        (pause().header("Origin", "https://evil.test"), 403),
        (pause().header("Origin", "https://roost.shop.test"), 200),
    ] {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    let own = world.done(&world.owners_token(), "links", json!({})).await["link"]
        .as_str()
        .unwrap()
        .replace("https://roost.shop.test", &world.url);
    let landed =
        world.http.get(format!("{own}?next=//127.0.0.1:1/")).header("Sec-Fetch-Site", "none").send().await.unwrap();
    assert_eq!(landed.url().as_str(), format!("{}/", world.url));

    let item =
        world.mail(mail("x@one.test", "1", "Hi", "Content-Type: text/html\n", "<script>alert(1)</script>Blank")).await;
    let position = world.item(&item).await["latest_signals"][0]["position"].clone();
    let get = async |path: &str| {
        world.http.get(format!("{}{path}", world.url)).header("Cookie", session).send().await.unwrap()
    };
    let original = get(&format!("/api/log/{position}/body")).await;
    let headers = ["content-type", "content-disposition", "x-content-type-options"]
        .map(|name| original.headers()[name].to_str().unwrap().to_owned());
    assert_eq!(headers, ["application/octet-stream", "attachment", "nosniff"]);
    assert_has(
        get("/").await.headers()["content-security-policy"].to_str().unwrap(),
        "default-src 'none'; script-src 'self';",
    );

    let token = world.token_of("grace@shop.test").await;
    let log = world.json(&["log"]).await.stdout;
    ["Grace", "grace", &token, &session[session.len() - 48..]].iter().for_each(|part| assert_lacks(&log, part));
    assert_eq!(world.roost(&["remove", "Grace Ö"]).await.code, 0);
    world.roost(&["invite", "Grace Ö", "--email=grace@shop.test"]).await;
    assert_eq!((get("/").await.status().as_u16(), world.call(&token, "me", Value::Null).await.0), (401, 401));
    world.finish().await;
}

#[tokio::test]
async fn the_official_client_calls_tools_over_http_and_stdio_and_weighty_ones_only_propose() {
    let world = World::running("[people.ada]").await;
    let (item, ada) = (parked(&world, 1).await, world.token_of("ada").await);
    let agent = world.agent_of(&ada, json!({ "report": "auto", "read_log": "deny" })).await;
    let calls = json!([["search", {}], ["approve", { "id": item }], ["report", { "text": "Shipping is slow" }], ["read_log", {}]]);
    let data = world.path("data");
    for (how, has_grants) in [
        (json!({ "url": format!("{}/mcp", world.url), "token": agent, "calls": calls }), true),
        (json!({ "command": ROOST, "args": ["mcp", "--data", data], "calls": calls }), false),
    ] {
        let ran = Ran::from(driver("mcp").arg(how.to_string())).await;
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        let (tools, results) = (ran.value()["tools"].take(), ran.value()["results"].take());
        let approve = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "approve").unwrap();
        assert_eq!(approve["inputSchema"]["required"], json!(["id"]));
        assert_has(&results[0], &item);
        assert_has(&results[1], "Not done yet");
        assert_eq!([!results[2].to_string().contains("Not done yet"), results[3]["isError"] == true], [has_grants; 2]);
    }
    assert_eq!(world.item(&item).await["state"], "needs_human");
    assert_eq!(world.until_item("Shipping is slow").await["latest_signals"][0]["author"], "anyone");

    assert_eq!(world.call(&agent, &format!("items/{item}/approve"), json!({ "commit": "abcdef1" })).await.0, 422);
    let proposals = world.api("proposals").await.unwrap();
    assert_eq!((proposals.as_array().unwrap().len(), &proposals[1]["by"]), (2, &json!("ada's agent")));
    let allow =
        async || world.call(&ada, "proposals", json!({ "proposal": proposals[1]["id"], "allow": true })).await.0;
    assert_eq!(BTreeSet::from(<[u16; 2]>::from(tokio::join!(allow(), allow()))), [200, 409].into());
    world.until_state(&item, "fixed").await;
    assert_has(world.why(&item).await, "ada approved it");
    world.finish().await;
}

#[tokio::test]
async fn a_proposal_is_approved_once_by_a_typed_and_authenticated_reply_to_its_own_mail() {
    let mut world =
        World::new(&support_config("wren = false", "[people.bo]\nrole = 'founder'\nemail = 'bo@shop.test'"))
            .await
            .with_hooks();
    let smtp = Smtp::for_world(&mut world).await;
    world.up().await;
    world.model.script(member_says("aggregator", json!({ "looks_like": "noise" })));
    let agent = world.agent_of(&world.owners_token(), json!({})).await;
    let mut ids = Vec::new();
    for switch in ["sentry", "owner"] {
        assert_eq!(world.call(&agent, "pause", json!({ "switch": switch })).await.0, 202);
        ids.push(message_id(&smtp.until_mail(FOUNDER, &format!("\"switch\":\"{switch}\"")).await).to_owned());
    }
    let (answering, guessed) = (
        format!("In-Reply-To: <{}>\n", ids[0]),
        format!("In-Reply-To: <{}.{}@shop.test>\n", &ids[0][..18], "0".repeat(32)),
    );
    for raw in [
        mail(FOUNDER, "forged", "Re", &answering, "approve"),
        signed_mail(FOUNDER, "away", &format!("{answering}Auto-Submitted: auto-replied\n"), "approve"),
        signed_mail(
            FOUNDER,
            "helpdesk",
            &format!("{answering}Auto-Submitted: auto-generated\nX-Mailer: Zendesk Mailer\n"),
            "approve",
        ),
        signed_mail(FOUNDER, "unsure", &answering, "Why would I approve?\n\napprove"),
        signed_mail(FOUNDER, "guessed", &guessed, "approve"),
        signed_mail("bo@shop.test", "not-theirs", &answering, "approve"),
        signed_mail("x@evil.test", "outsider", &answering, "approve"),
    ] {
        accepted(world.with_token("mail/raw", raw)).await;
    }
    assert!(world.events("proposal.accepted").await.is_empty());

    accepted(world.with_token("mail/raw", signed_mail(FOUNDER, "yes", &answering, "Approve!\n\n> the word approve")))
        .await;
    smtp.until_mail(FOUNDER, "by mail, and it is done").await;
    assert_has(world.status().await, "Off in shop: sentry");
    world.roost(&["resume", "sentry"]).await;
    accepted(world.with_token("mail/raw", signed_mail(FOUNDER, "again", &answering, "approve"))).await;
    smtp.until_mail(FOUNDER, "has already settled it").await;
    assert_eq!(world.events("switch.turned_off").await.len(), 1);
    assert_eq!(world.api("proposals").await.unwrap()[0]["state"], "open");

    // What was made long ago, as `web` would have recorded it.
    let log = Log::connect(&world.environment_of("web")["ROOST_DATABASE_URL"], Store::Folder(world.path("data/blobs")))
        .await
        .unwrap();
    let (mut commit, expires) = (Commit::new("owner", String::new()), chrono::Utc::now());
    let made = ProposalMade { by: None, command: "retry".into(), input: commit.blob("{}"), expires };
    commit.push(
        Stream::hashed("link", "old"),
        CredentialIssued { person: "owner".into(), expires: Some(expires), label: None, grants: None },
    );
    commit.push(Stream::proposals(), made);
    let Verdict::Appended(old) = log.append(commit).await.unwrap() else { panic!() };
    let (_, refusal) = world.call(&world.owners_token(), "proposals", json!({ "proposal": old, "allow": true })).await;
    assert_has(refusal, "it has expired");
    assert_eq!(world.use_link("/sign-in/old").await, None);
    world.finish().await;
}

#[tokio::test]
async fn slack_gets_briefs_and_drafts_whose_buttons_act_as_the_mapped_person() {
    let (mut world, slack) = (World::new("").await.with_hooks(), slack().await);
    world.set("ROOST_SLACK_TOKEN", SLACK_TOKEN);
    let people = "[people.vi]\nrole = 'viewer'\nslack = 'U1'\n[people.op]\nslack = 'U2'\n[people.ot]\nslack = 'U3'";
    world.configure(&format!("{SONNET}[slack]\nurl = '{}'\nnotices = 'C0TEAM'\n{people}", slack.url));
    world.up().await;
    let posted = async |part: &str| {
        until(part, async || {
            slack.state().iter().find(|message| message["text"].as_str().unwrap().contains(part)).cloned()
        })
        .await
    };
    let press = async |message: &Value, button: usize, user: &str| {
        let payload = json!({ "type": "block_actions", "user": { "id": user }, "actions": [message["blocks"][1]["elements"][button]] });
        let form = reqwest::Url::parse_with_params("x:", [("payload", payload.to_string())]).unwrap();
        assert_eq!(world.slack(form.query().unwrap(), 0).send().await.unwrap().status(), 200);
    };

    let item = parked(&world, 1).await;
    let brief = posted("Against: The devils_advocate").await;
    assert_eq!(brief["blocks"][0]["text"]["type"], "plain_text");
    for (button, user, outcome) in [
        (0, "U9", "slack:U9 is not among the people"),
        (0, "U1", "needs the role operator"),
        (1, "U2", "op said no"),
        (0, "U3", "op has already declined it"),
    ] {
        press(&brief, button, user).await;
        posted(outcome).await;
    }
    assert_eq!(world.item(&item).await["state"], "declined");

    world.model.script(|seen| wren_answer(seen, "escalate", "escalate", "I am sorry. A colleague will write to you."));
    world.mail(mail("kim@one.test", "1", "<!channel> Refund", "", "I want my money.")).await;
    let escalation = posted("needs a person: &lt;!channel&gt; Refund").await;
    assert_eq!(escalation["blocks"][1]["elements"][1]["text"]["text"], "Decline");
    press(&posted("goes only if you send it").await, 1, "U2").await;
    world.until_letter("kim@one.test", "vetoed").await;
    world.finish().await;
}

#[tokio::test]
async fn an_operators_approval_of_a_commit_covers_only_what_they_own() {
    let mut team =
        Team::on("github", "test = 'python3 -m unittest'\n[bands.owner]\n'@rates' = ['shop/**', 'tests/**']\n").await;
    team.up("[people.other]").await;
    let (world, (item, _)) = (&team.world, team.fix_in_review(1).await);
    world.roost(&["resume", "merging"]).await;
    team.ci(&item, "success").await;
    let (path, commit) =
        (format!("items/{item}/approve"), team.until(&item, "its band is owner").await["commit"].clone());
    for (name, says) in [("other", "its band is owner"), ("writer", "Merged")] {
        world.done(&world.token_of(name).await, &path, json!({ "commit": commit })).await;
        team.until(&item, says).await;
    }
    team.world.finish().await;
}
