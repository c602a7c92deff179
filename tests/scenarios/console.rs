//! The console, in real Chromium. With `SCREENSHOTS` set to a folder, every page is pictured there.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;

const PAGES: [&str; 11] =
    ["/", "/queue", "/requests", "/ask", "/outbox", "/papers", "/agents", "/lessons", "/ledger", "/health", "/people"];
const HOSTILE: &str = "=1+1 <img src=//evil.test/x onerror=alert(1)><script>alert(2)</script>";
/// A title, and the scores of business value, the architect, UX, effort and the devil's advocate.
const REPORTS: [(&str, [u8; 5]); 5] = [
    ("Coupon codes are rejected when typed in lower case", [9, 8, 9, 8, 3]),
    ("Order history shows dates in the wrong time zone", [6, 7, 7, 8, 6]),
    ("Let me export my invoices as one ZIP file", [4, 5, 6, 3, 3]),
    ("Search finds nothing for words with an umlaut", [5, 3, 8, 4, 4]),
    (HOSTILE, [1, 2, 1, 2, 1]),
];

fn judge(seen: &Seen) -> Option<Reply> {
    let (text, member) = (seen.text(), seen.asker());
    let (title, scores) = REPORTS.iter().find(|(title, _)| member != "aggregator" && text.contains(&title[..20]))?;
    let said = [
        ("business_value", "Customers meet this at checkout, and two have written about it today."),
        ("architect", "The comparison is in one function, and nothing else depends on it."),
        ("ux", "The message says that the code is invalid, so people give up rather than try again."),
        ("effort", "One line, and a test for each case."),
        (
            "devils_advocate",
            "Codes may be case-sensitive on purpose: SUMMER and summer could be two campaigns, and the report shows neither.",
        ),
    ];
    let changes = match said.iter().position(|(name, _)| *name == member) {
        Some(index) => {
            json!({ "score": scores[index], "reasoning": said[index].1, "sources": ["report", "shop/shipping.py"] })
        }
        None if member == "synthesizer" && *title == HOSTILE => json!({ "verdict": "defer", "reasoning": HOSTILE }),
        None if member == "synthesizer" => {
            json!({ "reasoning": "Codes are stored in upper case and compared as typed. Folding the case at that one comparison mends it, and no stored data changes." })
        }
        None => return None,
    };
    Some(panel_answer(member, changes))
}

fn script(seen: &Seen) -> Option<Reply> {
    let text = seen.text();
    let write = |path, content| Some(Reply::Calls(vec![("write_file", json!({ "path": path, "content": content }))]));
    match seen.turn() {
        0 if text.contains("# The question") => Some(Reply::Calls(vec![
            ("search", json!({ "pattern": "RATES" })),
            ("write_file", json!({ "path": "shop/rates.py", "content": "x" })),
        ])),
        _ if text.contains("# The question") => Some(Reply::Text(format!(
            "`cost` looks the country up in a table (shop/shipping.py:1-4), so one without a rate raises. See also shop/shipping.py:99 and shop/rates.py:1, at 10:30. {}",
            if text.contains("There is no tool write_file") && text.contains("shop/shipping.py:1:") {
                ""
            } else {
                "It could write."
            }
        ))),
        _ if seen.asker() == "reviewer" => None,
        0 if text.contains("Say hello instead") => write("shop/greeting.py", "TEXT = 'Hello'\n"),
        0 if text.contains("Add a greeting") => write("shop/greeting.py", "TEXT = 'Hi'\n"),
        _ if seen.asker() == "fixer" && text.contains("Add a greeting") => Some(Reply::Text("Done.".into())),
        _ => answers_plainly(seen).or_else(|| judge(seen)),
    }
}

#[tokio::test]
async fn a_founder_clears_the_inbox_by_keyboard_vetoes_a_mail_and_follows_up_on_a_request() {
    let mut team = Team::on("github", "test = 'python3 -m unittest'\n[bands]\ndirect = ['shop/greeting.py']\n").await;
    let smtp = Smtp::for_world(&mut team.world).await;
    team.up("[outbox]\nfrom = 'support@shop.test'\n[mail]\nreceivers = ['mx.shop.test']\n[people.ada]\nrole = 'founder'\nemail = 'ada@shop.test'").await;
    let (world, mut browser) = (&team.world, Browser::for_world(&team.world));
    world.model.script(script);
    world.roost(&["resume", "sending"]).await;
    world.roost(&["resume", "merging"]).await;
    let mut items = Vec::new();
    for (number, (title, _)) in REPORTS.iter().enumerate() {
        let body = format!("{title}\n\nIt happens every time, on the phone and on the laptop.");
        let report = json!({ "body": body, "email": format!("customer{number}@one.test"), "weight": if number == 0 { 20 } else { 1 } });
        items.push(filed(world.with_token("report", report.to_string())).await);
    }
    let (fix, _) = team.fix_in_review(1).await;
    world.mail(signed_mail("kim@one.test", "Sign-in", "", "Where is my link?")).await;
    for item in &items {
        world.until_state(item, "needs_human").await;
    }
    team.until(&fix, "its band is founder").await;

    let link = world.done(&world.owners_token(), "links", json!({ "person": "ada" })).await;
    browser.open(link["link"].as_str().unwrap()).await;
    browser.sees("#pane", REPORTS[0].0).await;
    ["Fix it", "Folding the case", "two campaigns"].iter().for_each({
        let brief = browser.step(&["text", ".brief"]).await;
        move |part| assert_has(&brief, part)
    });
    browser.step(&["audit", "inbox"]).await;
    for (name, address) in [
        ("inbox-chosen", format!("/?item={fix}")),
        ("item-fix-whole", format!("/items/{fix}")),
        ("item-hostile", format!("/items/{}", items[4])),
        ("outbox", "/outbox".into()),
    ] {
        browser.audit(name, &address).await;
    }

    // The keys come faster than the pages do. The first verdict is taken back, and the third is on a diff not yet seen.
    browser.press("g i").await;
    browser.sees("#pane", REPORTS[0].0).await;
    browser.press("d u r d j a").await;
    browser.sees("#toasts", "Read its diff first").await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    browser.press("a x k x d").await;
    browser.sees("#toasts", "Declined: 2 items").await;
    browser.sees("#pane", REPORTS[2].0).await;
    world.done(&world.token_of("writer").await, &format!("items/{}/decline", items[2]), json!({})).await;
    browser.press("a d").await;
    browser.sees("#pane", "Nothing needs you").await;
    browser.sees("#toasts .bad", "writer has already declined it").await;
    until("every verdict is in", async || world.api("search").await.filter(|found| found["items"] == json!([]))).await;
    assert_eq!([world.events("item.declined").await.len(), world.events("item.approved").await.len()], [5, 0]);
    assert_has(world.why(&fix).await, "ada approved commit");
    assert_has(&world.until_letter("customer0@one.test", "draft").await["text"], "not going to change this");
    assert_eq!(world.letters().await.len(), 2);

    browser.press("g o").await;
    browser.sees("form:has-text('kim@one.test')", "Goes in").await;
    browser.sees("form:has-text('kim@one.test')", "Where is my link?").await;
    browser.step(&["click", "form:has-text('kim@one.test') button:text-is('Veto')"]).await;
    world.until_letter("kim@one.test", "vetoed").await;
    browser.step(&["fill", "form:has-text('customer0') textarea", "Please type it in capitals."]).await;
    browser.step(&["click", "form:has-text('customer0') button:text-is('Send now')"]).await;
    smtp.until_mail("customer0@one.test", "in capitals").await;
    assert!(smtp.to("kim@one.test").is_empty());

    browser.sees("main", "No letter is waiting").await;
    browser.press("g r").await;
    browser.sees("h1", "Requests").await;
    browser.press("/").await;
    browser.step(&["type", "Add a greeting to the shop"]).await;
    browser.press("Control+Enter").await;
    browser.sees("#all", "Pull request #").await;
    let request = world.until_item("Add a greeting").await;
    let (id, branch) = (id_of(&request), request["branch"].as_str().unwrap());
    browser.step(&["fill", "#all textarea", "Say hello instead"]).await;
    browser.press("Control+Enter").await;
    until("the follow-up is pushed", async || team.file(branch, "shop/greeting.py").contains("Hello").then_some(()))
        .await;
    team.until(id, "In pull request").await;
    team.ci(id, "success").await;
    team.ci(&fix, "success").await;
    world.done(&world.owners_token(), &format!("items/{id}/approve"), json!({ "commit": team.tip(branch) })).await;
    team.until(&fix, "Merged").await;
    team.until(id, "as with every request").await;
    assert_eq!((team.list("pulls").await.len(), team.github().state().merges), (2, 1));

    browser.press("g a").await;
    browser
        .step(&["fill", "textarea[data-key]:near(:text('A question'))", "What happens for a country without a rate?"])
        .await;
    browser.press("Control+Enter").await;
    browser.sees("#answers", "2 citations could not be found").await;
    let answer = &world.api("questions").await.unwrap()[0]["answer"];
    assert_lacks(&answer["text"], "It could write");
    assert_has(&answer["citations"][0]["lines"], FIXED_LINE.trim());
    assert_eq!(answer["citations"].as_array().unwrap().len(), 3);

    world
        .done(&world.owners_token(), &format!("items/{fix}/assign"), json!({ "program": "Checkout", "owner": "ada" }))
        .await;
    world.until_settled().await;
    let ledger = world.api("ledger").await.unwrap();
    let measured: f64 =
        ledger["agents"].as_array().unwrap().iter().map(|agent| agent["measured_usd"].as_f64().unwrap()).sum();
    assert!((measured - world.model.seen().len() as f64 * ANSWER_COST).abs() < 1e-6, "{ledger}");
    assert_eq!(
        [&ledger["landed"], &ledger["decisions"], &ledger["programs"][0]["owner"]],
        [&json!(1), &json!(6), &json!("ada")]
    );
    assert_eq!(Vec::from_iter(ledger["funnel"].as_array().unwrap().iter().map(|step| &step[1])), [8, 8, 7, 2, 2, 1, 0]);
    let run = world.api("runs?agent=fixer").await.unwrap()[0]["position"].clone();
    browser.audit("transcript", &format!("/runs/{run}")).await;
    for page in ["queue", "requests", "ask", "ledger", "health"] {
        browser.audit(&format!("{page}{}", if page == "ledger" { "-whole" } else { "" }), &format!("/{page}")).await;
    }

    world.model.script(|_| Some(Reply::Status(400, None)));
    browser.open("/lessons").await;
    browser
        .step(&["fill", "textarea", "Coupon codes are never case-sensitive here, so do not hold that against a fix."])
        .await;
    browser.step(&["click", "button:text-is('Correct')"]).await;
    browser.sees("#toasts", "Noted").await;
    for job in ["lessons", "brief", "changelog"] {
        world.trigger(job).await;
    }
    for page in ["papers", "agents", "lessons"] {
        browser.audit(&format!("{page}-whole"), &format!("/{page}")).await;
    }
    browser.step(&["click", "button:text-is('Accept')"]).await;
    browser.sees("#lessons", "Active").await;
    browser.press("g w").await;
    browser.step(&["click", "button:text-is('Publish')"]).await;
    browser.sees("#papers", "Public page").await;
    browser.press("g e").await;
    browser.step(&["click", "section:has(h2:text-is('Wren')) button:text-is('Pause')"]).await;
    browser.sees("#agents", "Paused").await;
    browser.audit("changelog", "/changelog/shop").await;

    browser.open("/health").await;
    browser.step(&["click", "text=Stop everything"]).await;
    browser.sees("#stopped", "Work is stopped").await;

    browser.open("/?view=all").await;
    browser.press("/").await;
    browser.step(&["type", "UMLA"]).await;
    browser.sees("#pane", REPORTS[3].0).await;
    for (words, found) in [("customer1@one.test", &items[1]), (&fix[..7], &fix), ("shipping.py keyerror", &fix)] {
        assert_eq!(world.api(&format!("search?view=all&q={words}")).await.unwrap()["items"][0]["id"], **found);
    }
    let export =
        world.http.get(format!("{}/items.csv", world.url)).bearer_auth(world.owners_token()).send().await.unwrap();
    assert_has(export.text().await.unwrap(), &format!(",'{HOSTILE},"));
    browser.finish().await;
    team.world.finish().await;
}

#[tokio::test]
async fn the_first_start_prints_a_link_to_an_empty_console_that_says_what_to_connect() {
    let mut world = World::new("").await;
    world.write("roost.toml", "");
    world.variables.retain(|name, _| name == "PATH");
    world.up().await;
    let printed = || std::fs::read_to_string(world.path("up.log")).unwrap();
    let link = until("a link is printed", async || {
        printed().split_whitespace().find(|word| word.contains("/sign-in/")).map(String::from)
    })
    .await;
    let mut browser = Browser::for_world(&world);
    assert_eq!(browser.open("/ledger").await, 401);
    browser.step(&["audit", "empty-sign-in"]).await;
    assert_eq!(browser.open(&link).await, 200);
    browser.sees("#pane", "Run roost init").await;
    for page in PAGES {
        browser.audit(&format!("empty-{}", &page[1..]), page).await;
    }

    browser.step(&["fill", "[name=name]", "Grace"]).await;
    browser.press("Enter").await;
    browser.sees("#team", "Grace").await;
    let invitation = browser.step(&["text", "#toasts input"]).await;
    browser.step(&["click", "text=Sign out"]).await;
    browser.sees("h1", "Sign in").await;
    assert_eq!(browser.open(&link).await, 401);
    browser.open(invitation.as_str().unwrap()).await;
    browser.sees(".who", "Grace operator").await;
    browser.finish().await;

    world.restart().await;
    let item = world.json(&["report", "The cart is blank"]).await.value();
    assert_has(world.roost(&["open", &id_of(&item)[..5]]).await.stdout, &format!("?next=/items/{}", id_of(&item)));
    assert_eq!(std::fs::read_to_string(world.path("up.log")).unwrap().matches("/sign-in/").count(), 1);
    world.finish().await;
}

#[tokio::test]
async fn gitea_signs_in_those_who_are_among_the_people_and_nobody_else() {
    let (mut world, gitea) = (World::new("").await, Gitea::start().await);
    let application = json!({ "name": "roost", "redirect_uris": [format!("{}/oidc/callback", world.url)], "confidential_client": true });
    let application = gitea.call("founder", Method::POST, "user/applications/oauth2", application).await;
    world.set("ROOST_OIDC_SECRET", application["client_secret"].as_str().unwrap());
    world.configure(&format!(
        "[console]\nurl = '{}'\n[console.oidc]\nissuer = '{}'\nclient_id = {}",
        world.url, gitea.url, application["client_id"]
    ));
    world.up().await;
    let email = gitea.call("writer", Method::GET, "user", Value::Null).await["email"].as_str().unwrap().to_owned();

    let mut browser = Browser::for_world(&world);
    browser.open("/health").await;
    browser.step(&["click", "a.primary"]).await;
    browser.step(&["fill", "#user_name", "writer"]).await;
    browser.step(&["fill", "#password", PASSWORD]).await;
    browser.press("Enter").await;
    browser.step(&["click", "#authorize-app"]).await;
    browser.sees("[role=alert]", "is not among the people").await;

    world.roost(&["invite", "Wanda", "--role=viewer", "--email", &email.to_uppercase()]).await;
    browser.step(&["click", "a.primary"]).await;
    browser.sees("h1", "Health").await;
    browser.sees(".who", "Wanda viewer").await;
    assert_lacks(browser.step(&["text", "main"]).await, "Stop everything");
    browser.open("/oidc/callback?state=guessed&code=stolen").await;
    browser.sees("[role=alert]", "did not start in this browser").await;
    world.roost(&["remove", "wanda"]).await;
    assert_eq!(browser.open("/").await, 401);
    world.finish().await;
}
