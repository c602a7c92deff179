//! Sentry's API and SDKs, Slack, issues, test runs and feedback.

use chrono::{TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::harness::*;

fn event(issue: u32, number: u32, more: Value) -> Value {
    let mut event = sentry_event(issue, number);
    event["title"] = format!("Issue {issue}").into();
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

fn alert(event: Value) -> String {
    json!({ "action": "triggered", "data": { "event": event } }).to_string()
}

#[tokio::test]
async fn sentry_is_filtered_by_environment_level_and_count_and_takes_every_kind_of_hook() {
    let world = World::new("sentry_environments = ['production']\nsentry_level = 'error'\nsentry_count = 3")
        .await
        .started()
        .await;
    let production = json!({ "tags": [["environment", "production"]] });
    for (more, reason) in [
        (json!({ "environment": "staging" }), "sentry_environments"),
        (json!({ "environment": "production", "level": "warning" }), "sentry_level"),
    ] {
        assert_has(world.hook("event_alert", alert(event(1, 0, more))).await, reason);
    }
    for number in [1, 2, 2] {
        world.hook("event_alert", alert(event(1, number, production.clone()))).await;
    }
    assert!(world.items().await.is_empty());

    let mut bare = event(1, 3, production);
    bare["issue_id"].take();
    let legacy =
        json!({ "id": "1", "project_slug": "shop", "event": bare }).to_string().replace("'NZ'", "half \\ud83d");
    assert_eq!(world.post("sentry?token=guess").body(legacy.clone()).send().await.unwrap().status(), 401);
    let item = filed(world.post(&format!("sentry?token={SENTRY_SECRET}")).body(legacy)).await;
    assert_eq!(world.item(&item).await["signals"], 3);

    for (action, incident) in [("warning", "7"), ("critical", "7"), ("resolved", "7"), ("critical", "8")] {
        let alert = json!({ "id": incident, "alert_rule": { "id": "4", "name": "Slow checkout" } });
        world.hook("metric_alert", json!({ "action": action, "data": { "metric_alert": alert } }).to_string()).await;
    }
    assert_eq!(world.until_item("Slow checkout").await["signals"], 3);
    assert_has(world.hook("seer", "{\"action\":\"new_in_2030\"}").await, "reports no error");
    world.finish().await;
}

#[tokio::test]
async fn polling_finds_what_sentrys_hooks_missed_and_an_issue_gets_its_trace() {
    let mut world = World::new("").await;
    let (sentry, config) = Sentry::for_world(&mut world).await;
    world.configure(&config);
    world.up().await;
    world.trigger("poll").await;

    let issue = sentry.ingest(&event(1, 1, json!({})), Utc::now());
    world.hook("issue", json!({ "action": "created", "data": { "issue": issue } }).to_string()).await;
    let position = world.until_item("Issue 1").await["latest_signals"][0]["position"].to_string();
    assert_has(world.roost(&["log", "--body", &position]).await.stdout, "shop/shipping.py");
    world.hook("event_alert", alert(event(1, 1, json!({})))).await;

    sentry.state().outage = Some(502);
    (2..=5).for_each(|issue| drop(sentry.ingest(&event(issue, 1, json!({})), Utc::now())));
    sentry.ingest(&event(6, 1, json!({})), Utc::now() - TimeDelta::days(9));
    world.trigger("poll").await;
    assert_has(world.status().await, "Polling sentry fails: Sentry gave no usable answer: HTTP 502");
    sentry.state().outage = None;
    for _ in 0..2 {
        world.trigger("poll").await;
        assert_eq!(
            world.items().await.iter().map(|item| item["signals"].as_u64().unwrap()).collect::<Vec<_>>(),
            [1; 5]
        );
    }
    assert_eq!(world.json(&["import", "sentry"]).await.value()["found"], 1);
    assert_eq!(world.json(&["import", "sentry", "--yes"]).await.value()["found"], 1);
    world.until_item("Issue 6").await;
    world.finish().await;
}

#[tokio::test]
async fn polling_counts_an_issues_whole_life_and_gets_past_an_environment_that_sentry_has_never_seen() {
    let mut world = World::new("").await;
    let (sentry, config) = Sentry::for_world(&mut world).await;
    world.configure(&format!("sentry_environments = ['staging', 'production']\nsentry_count = 3{config}"));
    world.up().await;
    world.trigger("poll").await;
    (1..=3)
        .for_each(|number| drop(sentry.ingest(&event(1, number, json!({ "environment": "production" })), Utc::now())));
    world.trigger("poll").await;
    assert_eq!(world.items().await.len(), 1);
    world.finish().await;
}

#[tokio::test]
async fn what_the_real_python_and_node_sdks_send_is_read_rightly() {
    let (world, listener) = (World::new("").await, files([("/api/42/envelope/".into(), b"{}".to_vec())].into()).await);
    let dsn = format!("{}/42", listener.url.replace("://", "://public@"));
    let python = "import sentry_sdk, sys\nsentry_sdk.init(sys.argv[1], release='r1')\ndef cost(country):\n    return {}[country]\ncost('Österreich')\n";
    let node = "const sentry = require('@sentry/node');\nsentry.init({ dsn: process.argv[2], release: 'r1' });\n\
        function cost(rates) { return rates.Österreich; }\ntry { cost(); } catch (error) { sentry.captureException(error); }\nsentry.flush(9000);\n";
    for (program, file, source, title, line) in [
        (test_tools().join("python/bin/python"), "crash.py", python, "KeyError: 'Österreich'", 4),
        ("node".into(), "crash.js", node, "TypeError: Cannot read properties of undefined (reading 'Österreich')", 3),
    ] {
        world.write(file, source);
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .env("NODE_PATH", test_tools().join("npm/node_modules"));
        let ran = Ran::from(command.current_dir(world.path("")).args([file, &dsn])).await;

        let mut events = Vec::new();
        let requests = std::mem::take(&mut listener.state().1);
        for request in requests {
            world.write("envelope", &request.body);
            let encoding = format!("Content-Encoding: {}", request.header("content-encoding"));
            let read = world.json(&["inspect", "envelope", "--source=sentry_sdk", "--header", &encoding]).await;
            events.extend((read.code == 0).then(|| read.value()));
        }
        let [event] = &events[..] else { panic!("{events:?} {}", ran.stderr) };
        assert_eq!(
            [&event["title"], &event["top_frame"]["function"], &event["top_frame"]["line"]],
            [&json!(title), &json!("cost"), &json!(line)]
        );
        assert!(event["top_frame"]["file"].as_str().unwrap().ends_with(file) && event["crash"].is_string());
        assert_has(&event["body"], "Release: r1");
    }
}

#[tokio::test]
async fn a_slack_thread_is_an_item_and_bots_previews_and_other_channels_are_not() {
    let world = World::new("slack_channels = ['C1']\n[people.qa]\nslack = 'U1'").await.with_hooks().started().await;
    assert_eq!(
        accepted(world.slack(json!({ "type": "url_verification", "challenge": "abc" }), 0)).await,
        json!({ "challenge": "abc" })
    );
    for request in [world.slack(json!({}), 400), world.slack(json!({}), 0).body("[]")] {
        assert_eq!(request.send().await.unwrap().status(), 401);
    }

    let text = "<@U0BOT> Vec&lt;T&gt; panics on <https://shop.test/a|the cart> &amp;lt;";
    let message = |kind| json!({ "type": kind, "channel": "C1", "user": "U1", "ts": "1.1", "text": text });
    let item = filed(world.slack_event(message("app_mention"))).await;
    for event in [
        message("message"),
        json!({ "type": "message", "subtype": "message_changed", "channel": "C1", "ts": "1.2", "message": message("message") }),
        json!({ "type": "message", "subtype": "file_share", "channel": "C1", "user": "U2", "ts": "1.3", "thread_ts": "1.1", "files": [{ "name": "shot.png" }] }),
        json!({ "type": "message", "channel": "C1", "user": "U0BOT", "ts": "1.4", "text": "It is fixed." }),
        json!({ "type": "message", "channel": "C1", "user": "U9", "bot_id": "B9", "ts": "1.5", "text": "Deployed." }),
        json!({ "type": "message", "subtype": "channel_join", "channel": "C1", "user": "U3", "ts": "1.6" }),
        json!({ "type": "message", "channel": "C2", "user": "U1", "ts": "1.7", "text": "Lunch?" }),
    ] {
        accepted(world.slack_event(event)).await;
    }
    let (told, items) = (world.item(&item).await, world.items().await);
    assert_eq!((items.len(), &told["title"]), (1, &json!("Vec<T> panics on the cart (https://shop.test/a) &lt;")));
    assert_eq!((&told["signals"], &told["reporters"]), (&json!(2), &json!(["slack:U1", "slack:U2"])));
    assert_eq!(
        [&told["latest_signals"][0]["author"], &told["latest_signals"][1]["author"]],
        ["trusted_reporter", "anyone"]
    );
    assert_lacks(
        world.roost(&["log", "--body", &told["latest_signals"][0]["position"].to_string()]).await.stdout,
        "old-style-token",
    );
    world.finish().await;
}

#[tokio::test]
async fn giteas_issues_come_by_hook_and_by_polling_and_a_persons_pull_request_holds_the_fix() {
    let (mut world, gitea) = (World::new("").await.with_hooks(), Gitea::start().await);
    let remote = gitea.create("shop").await;
    world.repository.change("echo mine > notes.txt");
    world.repository.git(&["push", "--quiet", &remote, "main", "change"]);
    let post = async |user: &str, path: &str, body| {
        gitea.call(user, Method::POST, &format!("repos/founder/shop/{path}"), body).await
    };
    let bug = post("founder", "labels", json!({ "name": "bug", "color": "#ff0000" })).await["id"].clone();
    let forge = format!(
        "[projects.shop.forge]\nkind = 'gitea'\nurl = '{}'\nrepository = 'founder/shop'\nlabels = ['bug']\n",
        gitea.url
    );
    world.configure(&format!("{forge}{SONNET}[intake]\npoll_every = '2s'"));
    world.set("ROOST_FORGE_TOKEN", &gitea.token);
    world.up().await;
    world.trigger("poll").await;

    for (title, labels) in [("NZ crashes", json!([bug])), ("A question", json!([])), ("Blank page", json!([bug]))] {
        post("founder", "issues", json!({ "title": title, "body": "See above.", "labels": labels })).await;
    }
    post("stranger", "issues/1/comments", json!({ "body": "Me too." })).await;
    world.trigger("poll").await;
    let item = world.until_item("NZ crashes").await;
    assert_eq!(item["reporters"], json!(["forge:founder", "forge:stranger"]));

    let hook = json!({ "url": format!("{}/hooks/gitea", world.url), "content_type": "json", "secret": HOOK_SECRET });
    post(
        "founder",
        "hooks",
        json!({ "type": "gitea", "active": true, "events": ["issues", "issue_comment"], "config": hook }),
    )
    .await;
    post("writer", "issues/1/comments", json!({ "body": "Only on Tuesdays." })).await;
    let is_from_hook = |event: &Value| event["kind"] == "signal.received" && event["actor"] == "hook";
    post("founder", "issues", json!({ "title": "Closed at once", "labels": [bug] })).await;
    until("a hook has come", async || world.json(&["log"]).await.lines().into_iter().find(is_from_hook)).await;
    world.trigger("poll").await;
    assert_eq!((world.item(id_of(&item)).await["signals"].as_u64(), world.items().await.len()), (Some(3), 3));

    let pull = post(
        "writer",
        "pulls",
        json!({ "head": "change", "base": "main", "title": "Mine", "body": "Fixes #1, not #3" }),
    )
    .await;
    world.until_state(id_of(&item), "needs_human").await;
    world.roost(&["approve", id_of(&item)]).await;
    assert_has(&world.until_state(id_of(&item), "waiting").await["waits_for"], "pull request #5");
    assert!(!world.model.askers().contains(&"fixer"));
    gitea
        .call(
            "writer",
            Method::PATCH,
            &format!("repos/founder/shop/pulls/{}", pull["number"]),
            json!({ "state": "closed" }),
        )
        .await;
    until("the fixer starts", async || world.model.askers().contains(&"fixer").then_some(())).await;
    world.finish().await;
}

#[tokio::test]
async fn a_failing_test_is_one_item_however_its_report_is_saved_and_a_broken_build_is_one_too() {
    let world = World::new("").await.with_hooks().started().await;
    let case = |name: &str| {
        format!(
            "<testcase classname=\"Läden\" name=\"{name}\"><failure message=\"1 &lt; 2\">\n<![CDATA[a & b]]></failure></testcase>\n"
        )
    };
    let report = |cases: String| {
        format!(
            "<?xml version=\"1.0\"?>\n<testsuites><testsuite name=\"s\"><testcase name=\"fine\"/>{cases}</testsuite></testsuites>\n"
        )
    };
    let clean = report(case("価格") + &case("size"));
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        clean.clone().into_bytes(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        utf16,
        report(case("価格")).into(),
    ] {
        accepted(world.with_token("report", saved)).await;
    }
    let item = world.until_item("Test fails: Läden::価格").await;
    assert_eq!((&item["signals"], &item["latest_signals"][0]["body"]), (&json!(2), &json!("1 < 2\n\na & b")));

    accepted(world.with_token("report", report((0..300).map(|n| case(&format!("t{n}"))).collect()))).await;
    world.until_item("300 tests fail").await;
    assert_has(accepted(world.with_token("report", report(String::new()))).await, "no test fails");
    assert_has(accepted(world.with_token("report", clean[..120].to_owned())).await, "cut short");
    assert_eq!(world.items().await.len(), 3);
    world.finish().await;
}

#[tokio::test]
async fn feedback_and_tickets_are_items_and_the_public_key_can_do_less() {
    let mut world = World::new("[weights]\nenterprise = 20\n'big.test' = 5").await.with_hooks();
    world.set("ROOST_FEEDBACK_KEY", "public");
    world.up().await;
    let ticket = |text: &str| json!({ "id": 7, "subject": "Export fails", "description": text, "email": "Kim@one.test", "plan": "enterprise", "new": [] });
    let item = filed(world.with_token("report", ticket("It spins.").to_string())).await;
    assert_eq!(filed(world.with_token("report", format!("\u{feff}{}", ticket("Still.")))).await, item);

    let page = include_str!("../../infra/feedback-form.html");
    assert!(["/hooks/report?token=", "name=\"body\"", "name=\"email\""].iter().all(|part| page.contains(part)));
    let form = world.post("report?token=public").header("Accept", "text/html").form(&[
        ("body", "Größe 40 is gone"),
        ("email", "ceo@big.test"),
        ("id", "7"),
        ("weight", "999"),
    ]);
    assert_has(form.send().await.unwrap().text().await.unwrap(), "Thank you");
    let (ticket, feedback) = (world.item(&item).await, world.until_item("Größe 40 is gone").await);
    assert_eq!([&ticket["signals"], &ticket["weight"], &feedback["weight"]], [2, 20, 1]);

    let mut statuses = Vec::new();
    for _ in 0..62 {
        statuses.push(
            world.post("report?token=public").json(&json!({ "body": "Again" })).send().await.unwrap().status().as_u16(),
        );
    }
    assert!(statuses.contains(&429));
    filed(world.with_token("report", "The token has no such limit.")).await;
    assert_eq!(world.post("report").body("No token").send().await.unwrap().status(), 401);
    assert_has(world.post("mail/resend").send().await.unwrap().text().await.unwrap(), "token is missing");
    world.finish().await;
}

#[tokio::test]
async fn an_unreadable_delivery_is_shown_until_it_has_been_read_again() {
    let mut world = World::new("").await.with_hooks().started().await;
    assert_has(accepted(world.with_token("report?project=billing", "Invoices are blank.")).await, "choose a project");
    for number in 0..25 {
        accepted(world.github("star", json!({ "action": "created", "number": number }))).await;
    }
    assert_has(world.status().await, "Unreadable feedback delivery");
    assert_eq!(world.roost(&["reread"]).await.code, 1);

    world.configure("[projects.billing]");
    world.restart().await;
    let item = world.json(&["reread"]).await.value()["items"][0].clone();
    assert_eq!(world.item(item.as_str().unwrap()).await["project"], "billing");
    assert_lacks(world.status().await, "Unreadable");
    world.finish().await;
}

#[test]
fn what_a_sender_says_beside_its_content_is_read_as_its_documentation_has_it() {
    let config = roost_config::Config::load(Some("/dev/null".as_ref())).unwrap();
    let read = |hook: &str, header: (&str, &str), body: String| {
        let label = roost_intake::Label { headers: [(header.0.into(), header.1.into())].into(), ..Default::default() };
        match roost_intake::hooks::named(hook)
            .unwrap()
            .read(&roost_intake::Delivery { label, body: body.into() }, &config)
            .unwrap()
            .outcome
        {
            roost_intake::Outcome::File { mut readings, .. } => readings.remove(0).signal,
            other => panic!("{other:?}"),
        }
    };
    for (substatus, has_returned) in [("regressed", true), ("escalating", false)] {
        let body = json!({ "action": "unresolved", "data": { "issue": { "id": "7", "title": "Blank", "substatus": substatus } } });
        assert_eq!(read("sentry", ("sentry-hook-resource", "issue"), body.to_string()).has_returned, has_returned);
    }
    for (sender, may_answer) in [("kim@one.test", true), ("", false)] {
        let form = format!(
            "from=kim@one.test&subject=Blank&text=Blank&body-plain=Blank&sender={sender}&envelope={}",
            json!({ "from": sender })
        );
        for hook in ["mailgun", "sendgrid"] {
            let signal = read(hook, ("content-type", "application/x-www-form-urlencoded"), form.clone());
            assert_eq!(signal.envelope().unwrap().may_answer, may_answer, "{hook}");
        }
    }
}
