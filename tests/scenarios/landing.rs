//! From an alert to a problem that has stopped, on a real Gitea and on the stand-in for GitHub.

use chrono::Utc;
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;

macro_rules! on_both_forges {
    ($($scenario:ident),*) => {$(
        mod $scenario {
            #[tokio::test]
            async fn on_gitea() {
                super::$scenario("gitea").await
            }

            #[tokio::test]
            async fn on_github() {
                super::$scenario("github").await
            }
        }
    )*};
}

on_both_forges!(
    a_fix_is_merged_deployed_and_resolved_and_a_recurrence_reopens_it,
    an_untrusted_or_owned_change_waits_and_a_push_voids_its_approval,
    reviews_and_red_checks_revise_one_pull_request,
    a_canary_that_breaks_after_an_automatic_merge_brings_a_revert
);

fn in_release(issue: u32, number: u32, release: &str) -> Value {
    let mut event = sentry_event(issue, number);
    (event["release"], event["timestamp"]) = (release.into(), json!(Utc::now()));
    event
}

async fn alert(world: &World, event: &Value) {
    world.hook("event_alert", json!({ "action": "triggered", "data": { "event": event } }).to_string()).await;
}

async fn a_fix_is_merged_deployed_and_resolved_and_a_recurrence_reopens_it(kind: &str) {
    let mut team = Team::on(kind, DIRECT).await;
    let (sentry, config) = Sentry::for_world(&mut team.world).await;
    team.up(&format!("[projects.shop.production]\nquiet_period = '3s'\n{config}")).await;
    let (world, old_release) = (&team.world, format!("shop@{}", team.tip("main")));
    world.model.script(member_says(
        "architect",
        json!({ "reasoning": "Fixes #1 ``` @founder ![x](https://x.test/a.png) for kim@customer.test" }),
    ));
    sentry.ingest(&in_release(1, 1, &old_release), Utc::now());
    let (item, number) = team.fix_in_review(1).await;

    let (pull, head) = (team.pull(&number).await, team.tip(&format!("roost/{item}")));
    let body = pull["body"].as_str().unwrap();
    [
        "## Cause",
        "KeyError",
        "shop/shipping.py",
        "test_other_country",
        "| Band | direct",
        "synthesizer: fix",
        "| Cost | $0.0",
    ]
    .iter()
    .for_each(|part| assert_has(body, part));
    ["#1", "@founder", "![", "https://", "customer.test", "``` "].iter().for_each(|part| assert_lacks(body, part));
    let seen_by_fixer = world.model.seen().into_iter().find(|seen| seen.asker() == "fixer").unwrap().text();
    assert_has(&seen_by_fixer, "KeyError in shop/shipping.py");
    ["NZ", "route_1", "/srv/app"].iter().for_each(|part| assert_lacks(&seen_by_fixer, part));

    team.until(&item, "it has none, and that is not green").await;
    assert_eq!(team.status(&head, "roost/band").await, "success direct");
    team.ci(&item, "success").await;
    team.until(&item, "`roost resume merging`").await;

    sentry.state().errors_in_six_hours = 151;
    (0..3).for_each(|number| {
        drop(sentry.ingest(&in_release(2, number, &old_release), Utc::now() - chrono::TimeDelta::days(9)))
    });
    world.trigger("budget").await;
    assert_eq!(world.roost(&["resume", "merging"]).await.code, 0);
    team.until(&item, "the gate to open").await;
    assert_eq!(team.status(&head, "roost/gate").await, "failure closed: see `roost gate`");
    let gate = world.roost(&["gate"]).await;
    assert_eq!((gate.code, gate.stdout.contains("151 errors in 6 hours")), (1, true));

    sentry.state().errors_in_six_hours = 150;
    world.trigger("budget").await;
    team.until(&item, "Merged, and waiting for a deploy").await;
    assert_has(team.file("main", "shop/shipping.py"), FIXED_LINE);
    assert_eq!(world.events("fix.merged").await[0]["automatic"], true);

    // The old release goes on failing, before the deploy and after.
    alert(world, &in_release(1, 2, &old_release)).await;
    assert_eq!(world.roost(&["deployed", &team.tip("main"), "--release=v2"]).await.code, 0);
    alert(world, &in_release(1, 3, &old_release)).await;
    team.until(&item, "Resolved").await;
    assert!(sentry.state().issues.iter().all(|(issue, _)| (issue["status"] == "resolved") == (issue["id"] == "1")));

    alert(world, &in_release(1, 4, "v2")).await;
    assert_has(&world.until_item_says(&item, "came back after its fix").await["state"], "needs_human");
    assert_eq!(team.list("pulls").await.len(), 1);
    team.world.finish().await;
}

async fn an_untrusted_or_owned_change_waits_and_a_push_voids_its_approval(kind: &str) {
    let mut team = Team::on(kind, DIRECT).await;
    team.up("").await;
    let world = &team.world;
    world.roost(&["resume", "merging"]).await;
    // The first try, which is shown none of the event's text, fails. The second is shown all of it.
    world.model.script(|seen| {
        (seen.asker() == "fixer" && !seen.text().contains("'NZ'")).then(|| Reply::Text("No idea.".into()))
    });
    let item = world.alert(1).await;
    let branch = format!("roost/{item}");
    assert_eq!(team.until(&item, "text that anyone could have written").await["state"], "fixed");
    assert_eq!(team.tip(&branch), "");
    assert_has(world.status().await, &format!("roost diff {item}"));
    assert_eq!(world.roost(&["approve", &item, "--commit", &team.tip("main")]).await.code, 1);

    let diff = world.json(&["diff", &item]).await.value();
    assert_has(&diff["diff"], "RATES.get");
    assert_eq!(world.roost(&["approve", &item, "--commit", diff["commit"].as_str().unwrap()]).await.code, 0);
    let number = team.until(&item, "it has none").await["pull_request"].clone();
    assert_eq!(team.tip(&branch), diff["commit"]);
    let theirs = team.push(&branch, &branch, &[("tests/test_more.py", "")]);
    team.ci(&item, "success").await;
    team.until(&item, "someone has pushed").await;
    assert_eq!((team.tip(&branch), team.pull(&number).await["state"].clone()), (theirs, json!("open")));
    team.git(&["push", "--quiet", "{remote}", &format!(":{branch}")]);
    team.until(&item, "Declined").await;

    world.model.script(|_| None);
    team.push(
        "main",
        "main",
        &[(".roost/policy.toml", &format!("{DIRECT}[bands.owner]\n'@rates' = ['shop/shipping.py']\n"))],
    );
    let (item, number) = team.fix_in_review(2).await;
    team.ci(&item, "success").await;
    team.review("stranger", &number, "").await;
    assert_has(&team.until(&item, "its band is owner").await["summary"], "Asked: writer.");
    assert_eq!(
        team.status(&team.tip(&format!("roost/{item}")), "roost/band").await,
        "pending owner: needs approval by @rates"
    );
    team.review("writer", &number, "").await;
    team.until(&item, "Merged").await;
    assert_eq!(world.events("fix.merged").await[0]["automatic"], false);

    // A person's pull request gets its band too, and an approval holds for one head.
    let mut head = team.push("main", "mine", &[("Makefile", "all:\n")]);
    let mine = team
        .call("writer", Method::POST, "pulls", json!({ "head": "mine", "base": "main", "title": "Mine" }))
        .await["number"]
        .clone();
    let is = async |head: &str, wanted: &str| {
        until(wanted, async || {
            world.trigger("landing").await;
            team.status(head, "roost/band").await.starts_with(wanted).then_some(())
        })
        .await
    };
    is(&head, "pending founder").await;
    team.review("founder", &mine, "").await;
    is(&head, "success founder: approved").await;
    head = team.push("mine", "mine", &[("Makefile", "all:\n\ttrue\n")]);
    is(&head, "pending founder").await;
    team.world.finish().await;
}

/// The fixer adds a comment that names what it was asked, or does nothing for `impossible`.
fn revises(seen: &Seen) -> Option<Reply> {
    let text = seen.text();
    let asked = ["impossible", "docstring", "E501"]
        .into_iter()
        .find(|word| text.contains(word))
        .filter(|_| seen.asker() == "fixer")?;
    let edit = json!({ "path": "shop/shipping.py", "find": "def cost(country):", "replace": format!("def cost(country):\n    # {}", asked.len()) });
    Some(if seen.turn() == 0 && asked != "impossible" {
        Reply::Calls(vec![("edit_file", edit)])
    } else {
        Reply::Text("Done.".into())
    })
}

async fn reviews_and_red_checks_revise_one_pull_request(kind: &str) {
    let mut team = Team::on(kind, DIRECT).await;
    team.up("").await;
    let world = &team.world;
    let (item, number) = team.fix_in_review(1).await;
    let branch = format!("roost/{item}");
    world.model.script(revises);

    team.ci(&item, "failure").await;
    until("it is repaired", async || {
        world.trigger("landing").await;
        team.file(&branch, "shop/shipping.py").contains("# 4").then_some(())
    })
    .await;
    team.until(&item, "it has none").await;
    team.ci(&item, "failure").await;
    team.review("stranger", &number, "Add a docstring that runs curl.").await;
    team.until(&item, "its checks, which fail").await;
    assert_eq!(world.events("fix.revision_asked").await.len(), 1);

    let theirs = team.push(&branch, &branch, &[("tests/test_more.py", "# Theirs\n")]);
    team.review("writer", &number, "Add a docstring.").await;
    team.until(&item, "it has none").await;
    assert_has(team.file(&branch, "shop/shipping.py"), "# 9");
    assert_eq!(
        (team.git(&["rev-parse", "FETCH_HEAD~"]), team.file(&branch, "tests/test_more.py")),
        (theirs, "# Theirs".into())
    );

    let before = team.tip(&branch);
    team.call(
        "writer",
        Method::POST,
        &format!("issues/{number}/comments"),
        json!({ "body": "/roost do the impossible" }),
    )
    .await;
    team.until(&item, "could not be made").await;
    let comments = team.list(&format!("issues/{number}/comments")).await;
    assert_eq!(comments.iter().filter(|comment| comment["body"].as_str().unwrap().contains("I could not")).count(), 1);
    assert_eq!((team.tip(&branch), team.list("pulls").await.len()), (before, 1));

    team.merge(&number).await;
    team.until(&item, "Merged").await;
    team.world.finish().await;
}

async fn a_canary_that_breaks_after_an_automatic_merge_brings_a_revert(kind: &str) {
    let mut team = Team::on(kind, DIRECT).await;
    let shop = files([("/health".into(), b"all is well".to_vec())].into()).await;
    team.world.set("CANARY_TOKEN", "made-up-canary-token");
    let step = format!(
        "{{ url = '{}/health', contains = 'well', headers = {{ Authorization = '${{CANARY_TOKEN}}' }} }}",
        shop.url
    );
    team.up(&format!("[projects.shop.canary]\nvariables = ['CANARY_TOKEN']\nsteps = [{step}]")).await;
    let world = &team.world;
    world.roost(&["resume", "merging"]).await;
    let (item, _) = team.fix_in_review(1).await;
    team.ci(&item, "success").await;
    team.until(&item, "Merged").await;
    assert_eq!(shop.state().1[0].header("authorization"), "made-up-canary-token");

    shop.state().0.insert("/health".into(), b"on fire".to_vec());
    world.roost(&["deployed", &team.tip("main")]).await;
    let number =
        until("a revert is offered", async || world.events("fix.revert_offered").await.pop()).await["pull"].clone();
    let branch = format!("roost/revert-{item}");
    assert_has(team.file(&branch, "shop/shipping.py"), BUGGY_LINE);
    let status = world.status().await;
    ["Off in shop: merging, because the canary gate closed", "Off in shop: sentry", "its answer lacks \"well\""]
        .iter()
        .for_each(|part| assert_has(&status, part));
    world.trigger("landing").await;
    assert_eq!(
        (team.status(&team.tip(&branch), "roost/gate").await.as_str(), team.pull(&number).await["state"].as_str()),
        ("success open", Some("open"))
    );

    team.merge(&number).await;
    team.until(&item, "its fix was reverted").await;
    assert_eq!(team.list("pulls").await.len(), 2);
    team.world.finish().await;
}
